"""Operands at the edge of what an operator allows: crossed bounds, negative pads and indices, no axes."""

from collections.abc import Callable, Iterator

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Node,
    Ops,
    Problem,
    Size,
    Value,
    attribute,
    operand,
    operands,
    rule,
    safe,
    wrong_result,
)

from .releases import evidence

_END = 2**31 - 1
_MAX_INDICES = 1 << 20


@rule("clip-crossed-bounds", ops=["Clip"])
def clip_crossed_bounds(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT returns `min` from a Clip whose `min` is above its `max`.

    ONNX and PyTorch return `max`. The fault is in the layer for constant bounds and
    floating-point data; computed bounds and integers are right. Crossed bounds are
    often a slip in the model itself, which the fix keeps: it sets both to `max`.
    """
    x, *bounds = operands(node, 3)
    low, high = (
        context.constant(value, 1) if context.is_weights(value) else attribute(node, name)
        for value, name in zip(bounds, ("min", "max"))
    )
    dtype = context.dtype(x)
    if low is None or high is None or not np.all(low > high) or not (dtype and dtype.is_floating_point()):
        return
    yield wrong_result(
        node,
        f"{context.target} returns min from a Clip whose min is above its max, and ONNX returns max",
        help="Check that the bounds are meant. No upgrade is known to cure it.",
        detail=f"min {low}, max {high}",
        evidence=evidence(context),
        fix=safe(lambda op: op.Clip(x, high, high), "set both bounds to max"),
    )


@rule("clip-missing-min", ops=["Clip"], releases="rtx-1.4")
def clip_missing_min(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT-RTX 1.4 gets a bfloat16 Clip wrong that has a `max` and no `min`.

    float16 and float32 are right, and so is a Clip with both bounds. Engines of
    other releases have not been run. The fix writes it as Min(x, max).
    """
    x, low, high = operands(node, 3)
    if low is None and high is not None and context.dtype(x) == DataType.BFLOAT16:
        yield wrong_result(
            node,
            f"{context.target} computes other values from a bfloat16 Clip without a min",
            help="It comes from `clamp(max=...)`. Use `minimum` instead.",
            evidence="measured",
            fix=safe(lambda op: op.Min(x, high), "rewrite as Min"),
        )


@rule("pad-wrap-negative", ops=["Pad"], releases="10.0.., rtx")
def pad_wrap_negative(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT wraps around the whole axis where Pad crops one end and pads the other.

    ONNX crops first, and wraps around what is left. Where the pads are computed
    and their signs are not known, this is a warning.

    The fix crops with a Slice, and pads after it.
    """
    x, pads, value, axes = operands(node, 4)
    entries = context.entries(pads) if attribute(node, "mode") == "wrap" else None
    if not entries or _is_clamped(pads, context):
        return
    count = len(entries) // 2
    ends = [(_signs(a), _signs(b)) for a, b in zip(entries, entries[count:])]
    if not any((-1 in a and 1 in b) or (1 in a and -1 in b) for a, b in ends):
        return
    certain = any({*a, *b} == {-1, 1} and len(a) == len(b) == 1 for a, b in ends)

    def crop_first(op: Ops) -> list[Value]:
        """Crop with a Slice, then pad."""

        def part(compute: Value) -> Value:
            known = op.context.constant(compute)
            return compute if known is None else op.constant(known)

        added, cut = part(op.Max(pads, 0)), op.Min(pads, 0)
        listed = op.constant(np.arange(count)) if axes is None else part(op.cast(axes, DataType.INT64))
        starts, before_end = op.Neg(op.Slice(cut, [0], [count])), op.Slice(cut, [count], [_END])
        stops = op.Add(op.Gather(op.Shape(x), listed), before_end)
        return op.copy(node, [op.Slice(x, part(starts), part(stops), listed), added, value, axes])

    yield wrong_result(
        node,
        f"{context.target} wraps around cells that a negative pad has cropped"
        + ("" if certain else ", if these pads are ever negative"),
        help="ONNX crops first and wraps around the rest. No upgrade is known to cure it.",
        severity="error" if certain else "warning",
        evidence=evidence(context),
        fix=safe(crop_first),
    )


def _signs(entry: int | Size | None) -> set[int]:
    if isinstance(entry, int):
        return {int(np.sign(entry))}
    return {0, 1} if entry is not None and entry.is_nonnegative() else {-1, 0, 1}


def _is_clamped(pads: Value, context: Context) -> bool:
    source = pads.producer()
    if source is None or source.op_type != "Max":
        return False
    floors = (context.constant(each, 64) for each in source.inputs)
    return any(floor is not None and (floor >= 0).all() for floor in floors)


@rule("negative-index", ops=["Gather", "GatherElements"], releases="..8.0")
def negative_index(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT before 8.2 does not count a negative index from the end.

    `x[:, -1]` and `x.shape[-1]` export as a Gather with the index -1, which these
    releases read as a place before the tensor. The fix adds the axis's length.

    Only constant indices are checked. Those that come from an input or from data
    must not be negative either.
    """
    x, index = operands(node, 2)
    indices, axis = context.constant(index, _MAX_INDICES), attribute(node, "axis", 0)
    if node.op_type not in context.target.ops or indices is None or not np.any(indices < 0):
        return

    def from_start(op: Ops) -> list[Value]:
        """Count the index from the start."""
        negative, length = (indices < 0).astype(np.int64), context.static_size(x, axis)
        if length is not None:
            return op.copy(node, [x, op.constant(indices + negative * length)])
        rank = context.rank(x)
        if rank is None:
            raise Declined("the rank of its input is not known")
        size = op.Gather(op.Shape(x), axis % rank)
        return op.copy(node, [x, op.Add(size if negative.all() else op.Mul(size, negative), indices)])

    yield wrong_result(
        node,
        f"{context.target} reads outside the tensor for a negative index in {node.op_type}",
        help="It comes from indexing such as x[:, -1]. It is cured in TensorRT 8.2.",
        detail=f"index {indices.min()}",
        fix=safe(from_start),
    )


# What is left of each reduction when it reduces nothing.
_ELEMENTWISE: dict[str, Callable[[Ops, Value], Value]] = {
    "ReduceL1": lambda op, x: op.Abs(x),
    "ReduceL2": lambda op, x: op.Abs(x),
    "ReduceLogSum": lambda op, x: op.Log(x),
    "ReduceSumSquare": lambda op, x: op.Mul(x, x),
}
_PLAIN = ("ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")


@rule("reduce-noop", ops=[*_ELEMENTWISE, *_PLAIN])
def reduce_noop(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT gets a reduction wrong that has `noop_with_empty_axes` and no axes.

    Before 10.0 it ignores the attribute and reduces over every axis. Later releases
    return the input as it is, which is wrong for ReduceL1, ReduceL2, ReduceLogSum
    and ReduceSumSquare: ONNX still takes the absolute value, logarithm or square.

    The fix leaves just that step.
    """
    x, axes = node.inputs[0], operand(node, 1)
    if x is None or not attribute(node, "noop_with_empty_axes") or attribute(node, "axes"):
        return
    ignored = context.target.within("..9.3")
    if (axes is not None and context.shape(axes) != (0,)) or not (ignored or node.op_type in _ELEMENTWISE):
        return
    step = _ELEMENTWISE.get(node.op_type, lambda op, x: x)
    yield wrong_result(
        node,
        f"{context.target} ignores noop_with_empty_axes, and reduces over every axis"
        if ignored
        else f"{context.target} returns the input of a {node.op_type} over no axes unchanged",
        help="The node reduces nothing, and can go.",
        evidence=evidence(context),
        fix=safe(lambda op: step(op, x), "leave the reduction out"),
    )
