"""Output shapes that onnx's inference leaves open or gets wrong: it cannot compute with sizes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from .dims import Dim, Shape, Size, fresh, is_static, show, volume
from .infer_node import Conflict
from .walk import attribute, op_id, operand

if TYPE_CHECKING:
    from .facts import Facts

_TO_THE_END = 2**31 - 1


def refine(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    """A better shape for the node's first output. Raises `Conflict`."""
    rule = _RULES.get(op_id(node))
    better = rule(node, facts, inferred) if rule and operand(node, 0) is not None else None
    return inferred if better is None else better


def intended(node: ir.Node, facts: "Facts") -> Shape | None:
    """The shape that a node in conflict was meant to give, so that faults behind it are found too."""
    source, kernel = facts.shape(operand(node, 0)), attribute(node, "kernel_shape")
    if (
        node.op_type.endswith("Pool")
        and source
        and isinstance(kernel, list)
        and len(source) == len(kernel) + 1
    ):
        return (source[0], *(fresh() for _ in kernel))
    return None


def _size(entry: Any) -> Dim:
    known = isinstance(entry, Size) or (entry is not None and entry >= 0)
    return entry if known else fresh()


def _reshape(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    source, entries = facts.shape(node.inputs[0]), facts.entries(operand(node, 1))
    if entries is None:
        return None
    dims = [_size(entry) for entry in entries]
    for axis, entry in enumerate(entries):
        if entry == 0 and not attribute(node, "allowzero"):
            dims[axis] = source[axis] if source is not None and axis < len(source) else fresh()
    if source is None or None in entries:
        return tuple(dims)
    if -1 in entries:
        axis = entries.index(-1)
        rest = volume(dims[:axis] + dims[axis + 1 :])
        dims[axis] = volume(source) // rest if rest != 0 else fresh()
    if is_static(source) and is_static(tuple(dims)) and volume(source) != volume(dims):
        raise Conflict("shape", f"{show(source)} cannot be reshaped to {show(entries)}")
    return tuple(dims)


def _expand(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    source, entries = facts.shape(node.inputs[0]), facts.entries(operand(node, 1))
    if source is None or entries is None:
        return None
    rank = max(len(source), len(entries))
    pairs = zip([1] * (rank - len(source)) + list(source), [1] * (rank - len(entries)) + entries)
    return tuple(_broadcast(a, _size(b)) for a, b in pairs)


def _broadcast(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1 or isinstance(b, int):
        return b
    return a if isinstance(a, int) else fresh()


def _filled(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    entries = facts.entries(node.inputs[0])
    return None if entries is None else tuple(map(_size, entries))


def _tile(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    source, repeats = facts.shape(node.inputs[0]), facts.entries(operand(node, 1))
    if source is None or repeats is None or len(source) != len(repeats):
        return None
    return tuple(dim * _size(times) for dim, times in zip(source, repeats))


def _range(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    start, limit, step = (facts.entries(operand(node, index)) or [None] for index in range(3))
    if is_static(inferred) or step != [1] or None in (*start, *limit):
        return None
    length = limit[0] - start[0]
    return (length,) if isinstance(length, Size) and length.is_nonnegative() else None


def _concat(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    shapes, axis = [facts.shape(value) for value in node.inputs], attribute(node, "axis", 1)
    if not inferred or any(shape is None or len(shape) != len(inferred) for shape in shapes):
        return None
    return _with(inferred, {axis: sum(shape[axis] for shape in shapes if shape)})


def _flatten(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    source, axis = facts.shape(node.inputs[0]), attribute(node, "axis", 1)
    return None if source is None else (volume(source[:axis]), volume(source[axis:]))


def _slice(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    source = facts.shape(node.inputs[0])
    starts, ends, axes, steps = (facts.entries(operand(node, index)) for index in range(1, 5))
    if source is None or starts is None or ends is None or is_static(inferred):
        return None
    axes = axes if operand(node, 3) is not None else list(range(len(starts)))
    steps = steps if operand(node, 4) is not None else [1] * len(starts)
    if axes is None or steps is None or not all(isinstance(axis, int) for axis in axes):
        return tuple(fresh() for _ in source)
    return _with(source, {a: _cut(source[a], *bounds) for a, *bounds in zip(axes, starts, ends, steps)})


def _cut(dim: Dim, start: Any, end: Any, step: Any) -> Dim:
    if all(isinstance(each, int) for each in (dim, start, end, step)) and step:
        return len(range(dim)[start:end:step])  # type: ignore[arg-type]
    to_the_end = end == dim or (isinstance(end, int) and end >= _TO_THE_END)
    return dim if start == 0 and step == 1 and to_the_end else fresh()


def _pad(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    source = facts.shape(node.inputs[0])
    pads = attribute(node, "pads") or facts.entries(operand(node, 1))
    if source is None or pads is None or operand(node, 3) is not None or len(pads) != 2 * len(source):
        return inferred if source is None or inferred is not None else tuple(fresh() for _ in source)
    sides = zip(source, pads, pads[len(source) :])
    return tuple(fresh() if None in (a, b) else _size(dim + a + b) for dim, a, b in sides)


def _resize(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    source, sizes = facts.shape(node.inputs[0]), facts.entries(operand(node, 3))
    if source is None or is_static(inferred):
        return None
    axes = attribute(node, "axes") or range(len(source))
    if sizes and attribute(node, "keep_aspect_ratio_policy", "stretch") == "stretch":
        return _with(source, {axis: _size(size) for axis, size in zip(axes, sizes)})
    scales = facts.constant(operand(node, 2 if len(node.inputs) > 2 else 1), limit=len(source))
    if sizes or scales is None or not scales.size or inferred is None:
        return inferred or tuple(fresh() for _ in source)
    whole = {a: source[a] * int(s) for a, s in zip(axes, scales.tolist()) if float(s).is_integer()}
    return (
        inferred
        if "crop" in attribute(node, "coordinate_transformation_mode", "")
        else _with(inferred, whole)
    )


def _top_k(node: ir.Node, facts: "Facts", _: Shape | None) -> Shape | None:
    source, k = facts.shape(node.inputs[0]), facts.entries(operand(node, 1))
    return _with(source, {attribute(node, "axis", -1): _size(k[0])}) if source and k else None


def pooled_size(length: int, window: int, stride: int, begin: int, end: int, *, ceil: bool) -> int:
    """The output length that onnxruntime gives a pool. `window` includes the dilation."""
    room = length + begin + end - window
    if not ceil:
        return (room // stride if room >= 0 else -(-room // stride)) + 1  # C's division
    size = -(-room // stride) + 1
    return size - 1 if (size - 1) * stride >= length + begin else size


def _window(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    source, weights = facts.shape(node.inputs[0]), facts.shape(operand(node, 1))
    if node.op_type == "Conv" and source and weights and len(source) == len(weights) > 2:
        have, need = source[1], weights[1] * attribute(node, "group", 1)
        if isinstance(have, int) and isinstance(need, int) and have != need:
            raise Conflict("shape", f"the input has {have} channels and the weights are for {need}")
    kernel = attribute(node, "kernel_shape") or (weights or ())[2:]
    if not source or not inferred or not is_static(kernel) or len(kernel) != len(source) - 2:
        return None
    rank, padding = len(kernel), attribute(node, "auto_pad", "NOTSET")
    pads = attribute(node, "pads") or [0] * 2 * rank
    strides, dilations = (attribute(node, name) or [1] * rank for name in ("strides", "dilations"))
    dims: dict[int, Dim] = {}
    for axis, (dim, size, stride, dilation) in enumerate(zip(source[2:], kernel, strides, dilations)):
        window, begin, end = (size - 1) * dilation + 1, pads[axis], pads[axis + rank]
        if padding.startswith("SAME"):
            dims[axis + 2] = (dim + stride - 1) // stride
        elif isinstance(dim, int):
            too_small = dim + begin + end < window
            pooled = pooled_size(dim, window, stride, begin, end, ceil=bool(attribute(node, "ceil_mode")))
            if too_small and (node.op_type == "Conv" or pooled < 1):
                raise Conflict("shape", f"a window of {window} does not fit an input of {dim}")
            dims[axis + 2] = pooled
        elif not attribute(node, "ceil_mode"):
            dims[axis + 2] = (dim + begin + end - window + stride) // stride
    return _with(inferred, dims)


def _same_rank(node: ir.Node, facts: "Facts", inferred: Shape | None) -> Shape | None:
    source = facts.shape(node.inputs[0])
    return tuple(fresh() for _ in source) if inferred is None and source is not None else None


def _with(shape: Shape, changes: dict[int, Dim]) -> Shape:
    dims = list(shape)
    for axis, dim in changes.items():
        dims[axis] = dim
    return tuple(dims)


_RULES: dict[str, Callable[[ir.Node, "Facts", Shape | None], Shape | None]] = {
    "AveragePool": _window,
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Conv": _window,
    "Expand": _expand,
    "Flatten": _flatten,
    "LpPool": _window,
    "MaxPool": _window,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
    "TopK": _top_k,
    "Upsample": _same_rank,
}
