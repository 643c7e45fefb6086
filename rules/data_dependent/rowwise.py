"""Operators that treat each entry of a variable axis alike, and those that combine the entries."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from onnxdoctor.rule_api import DataType, Declined, Node, Shape, attribute, operand, operands

from .axes import Axis
from .padding import Patch
from .trace import Trace

MIXES = "would mix the padding into valid results"


def match(trace: Trace, shapes: Iterable[tuple[Shape, Sequence[Hashable]]]) -> dict[Hashable, Axis]:
    """Given a letter for each dimension, as in Einsum: the letters that stand for variable axes."""
    sizes: dict[Hashable, set[object]] = {}
    found: dict[Hashable, Axis] = {}
    for shape, letters in shapes:
        for dim, letter in zip(shape, letters):
            sizes.setdefault(letter, set()).update({dim} - {1})
            if trace.varies(dim):
                found[letter] = trace.axis(dim)
    if any(len(sizes[letter]) > 1 for letter in found):
        raise Declined("pairs the entries with others that are not known to be equally many")
    return found


def broadcast(trace: Trace, shapes: Sequence[Shape]) -> dict[int, Axis]:
    rank = max(map(len, shapes))
    found = match(trace, [(shape, range(rank - len(shape), rank)) for shape in shapes])
    return {position: found[position] for position in range(rank) if position in found}


def elementwise(trace: Trace, node: Node) -> Patch | None:
    inputs = [value for value in node.inputs[: 1 if node.op_type == "CastLike" else None] if value]
    axes = broadcast(trace, [trace.shape(value) for value in inputs])
    for result in node.outputs:
        trace.settle(result, axes)
    dtype, divisor = trace.facts.dtype(node.outputs[0]), operand(node, 1)
    if node.op_type in ("Div", "Mod") and dtype and dtype.is_integer() and trace.axes(divisor):
        return lambda pad: pad.copy(node, {1: pad.filled(divisor, 1)})
    is_copy = len(inputs) == 1 and node.op_type in ("Identity", "Cast", "CastLike", "Max", "Min")
    if is_copy and inputs[0] in trace.indices and dtype in (DataType.INT32, DataType.INT64):
        trace.indices[node.outputs[0]] = trace.indices[inputs[0]]
        trace.understood.add(inputs[0])
    return None


def contract(trace: Trace, node: Node) -> Patch | None:
    """Sums of products. Zeros in the padding add nothing."""
    letters, result = _subscripts(trace, node)
    inputs = operands(node, len(letters))
    axes = match(trace, [(trace.shape(x), each) for x, each in zip(inputs, letters) if x])
    shape = trace.facts.shape(node.outputs[0])
    trace.settle(node.outputs[0], {p: axes[each] for p, each in enumerate(result) if each in axes}, shape)
    summed = {
        index: positions
        for index, (x, each) in enumerate(zip(inputs, letters))
        if (positions := [p for p in trace.axes(x) if each[p] not in result])
    }
    if not summed:
        return None
    return lambda pad: pad.copy(node, {i: pad.filled(inputs[i], 0, ps) for i, ps in summed.items()})


def _subscripts(trace: Trace, node: Node) -> tuple[list[Sequence[Hashable]], Sequence[Hashable]]:
    ranks = [len(trace.shape(value)) for value in node.inputs if value]
    if node.op_type == "Gemm":
        a, b = "ki" if attribute(node, "transA") else "ik", "jk" if attribute(node, "transB") else "kj"
        return [a, b, *("ij"[2 - rank :] for rank in ranks[2:])], "ij"
    if node.op_type == "MatMul":
        rows, columns = ["i"] * (ranks[0] > 1), ["j"] * (ranks[1] > 1)
        first, second, both = (range(2 - rank, 0) for rank in (*ranks, max(ranks)))
        return [[*first, *rows, "k"], [*second, "k", *columns]], [*both, *rows, *columns]
    given, arrow, result = attribute(node, "equation", "").replace(" ", "").partition("->")
    if not arrow:
        raise Declined("has an equation without '->'")

    def expand(term: str, rank: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *(range(len(before + after) - rank, 0) if dots else ()), *after]

    terms: list[Sequence[Hashable]] = [expand(term, rank) for term, rank in zip(given.split(","), ranks)]
    return terms, expand(result, len(trace.shape(node.outputs[0])))


def sample(trace: Trace, node: Node) -> Patch:
    """GridSample and RoiAlign, at a variable number of places. Those in the padding are set to zero."""
    image, *places = (value for value in node.inputs if value)
    if node.op_type == "GridSample":
        axes = {position + 1: axis for position, axis in trace.axes(places[0]).items()}
        allowed = range(2, len(trace.shape(image)))
    else:
        axes, allowed = broadcast(trace, [trace.shape(value)[:1] for value in places]), range(1)
    if trace.axes(image) or not axes or not axes.keys() <= set(allowed):
        raise Declined(MIXES)
    trace.settle(node.outputs[0], axes)
    return lambda pad: pad.copy(node, {i: pad.filled(v, 0) for i, v in enumerate(places, 1) if trace.axes(v)})


def along(trace: Trace, node: Node) -> Patch | None:
    """Operators that work along some axes of their first input, and leave the others as they are."""
    x = node.inputs[0]
    if any(value in trace.regions for value in node.inputs[1:]):
        raise Declined(MIXES)
    axes, touched = trace.axes(x), _touched(trace, node, len(trace.shape(x)))
    mixed = [position for position in axes if position in touched]
    filler = {"Softmax": -np.inf, "LogSoftmax": -np.inf, "CumSum": 0, "LpNormalization": 0}.get(node.op_type)
    if mixed and filler is None:
        raise Declined(MIXES)
    for result in node.outputs:
        if result.name:
            trace.settle(result, axes)
    return (lambda pad: pad.copy(node, {0: pad.filled(x, filler or 0, mixed)})) if mixed else None


def _touched(trace: Trace, node: Node, rank: int) -> Sequence[int]:
    kind, opset = node.op_type, trace.context.opset
    if kind in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
        return range(attribute(node, "axis", 1) % rank, rank)
    if kind in ("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        return [attribute(node, "axis", -1) % rank]
    if kind in ("LayerNormalization", "RMSNormalization"):
        return range(attribute(node, "axis", -1) % rank, rank)
    if kind == "CumSum":
        return [each % rank for each in integers(trace, node, 1)]
    if kind == "Pad":
        pads = integers(trace, node, 1, "pads")
        padded = integers(trace, node, 3) if operand(node, 3) else range(rank)
        return [p % rank for p, a, b in zip(padded, pads, pads[len(padded) :]) if a or b]
    if kind in ("QuantizeLinear", "DequantizeLinear"):
        scale = trace.shape(node.inputs[1])
        return (
            []
            if scale in ((), (1,))
            else [attribute(node, "axis", 1) % rank]
            if len(scale) == 1
            else range(rank)
        )
    if kind == "BatchNormalization":
        return range(rank) if attribute(node, "training_mode") or len(node.outputs) > 1 else [1]
    if kind == "Conv":
        pointwise = set(trace.shape(node.inputs[1])[2:]) | set(attribute(node, "strides", [1])) == {1}
        return [1] if pointwise and not any(attribute(node, "pads", [])) else range(1, rank)
    if kind == "Resize":
        same = trace.shape(node.outputs[0])[:1] == trace.shape(node.inputs[0])[:1]
        return range(same, rank)
    if kind == "Trilu":
        return range(rank - 2, rank)
    return range(rank) if len(node.outputs) > 1 else range(1, rank)  # on each item of a batch


def integers(trace: Trace, node: Node, index: int, name: str = "") -> list[int]:
    """An operand that must be constant, or the attribute that it was in earlier opsets."""
    if operand(node, index) is None:
        return list(attribute(node, name, []))
    known = trace.facts.constant(operand(node, index), 64)
    if known is None:
        raise Declined("works along axes that are not constant")
    return [int(each) for each in known.flat]
