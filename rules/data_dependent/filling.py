"""Operators that make a tensor as long as a variable axis, or as long as what it lacks."""

from functools import partial

from onnxdoctor.rule_api import Declined, Dim, Node, Size, Value, attribute, operand, operands

from .axes import STEADY, Axis, Index, Indices, Make, Rest
from .counts import entry_of
from .layout import carry, sizes
from .padding import Padding, Patch
from .rowwise import MIXES, along, broadcast
from .trace import Trace


def expand(trace: Trace, node: Node) -> Patch | None:
    """Expand, ConstantOfShape and Tile."""
    x, wanted = (None, *node.inputs) if node.op_type == "ConstantOfShape" else operands(node, 2)
    before, after, (result,) = trace.shape(x) if x else (), sizes(trace, wanted), node.outputs
    tiled = zip(before, after) if node.op_type == "Tile" else ()
    if any(1 not in pair and any(map(trace.varies, pair)) for pair in tiled):
        raise Declined(MIXES)
    rests = {p: rest for p, dim in enumerate(after) if (rest := _rest(trace, dim, entry_of(wanted, p)))}
    trace.settle(result, broadcast(trace, [before, tuple(after)]))
    known = trace.indices.get(x) if x else None
    if x not in trace.regions:
        trace.indices[result] = Indices((STEADY,))
    elif known and known.along is None:
        carry(trace, x, result, known)
    elif known and known.along is not None and node.op_type == "Expand":
        carry(trace, x, result, Indices(known.columns, known.along + len(trace.shape(result)) - len(before)))

    def patch(pad: Padding) -> list[Value]:
        shape = [
            pad.room(rests[p]).capacity if p in rests else entry_of(wanted, p)(pad) for p in range(len(after))
        ]
        return pad.copy(node, {len(node.inputs) - 1: pad.op.vector(*shape)})

    return patch if rests else None


def _rest(trace: Trace, size: Dim, make: Make) -> Axis | None:
    """The axis of a size such as `k - n`. `make` gives it as `k` less the capacity of `n`."""
    if not trace.varies(size) or not isinstance(size, Size):
        return None
    if size in trace.by_size:
        return trace.by_size[size] if isinstance(trace.by_size[size], Rest) else None
    for axis in list(trace.by_size.values()):
        if not isinstance(axis, Rest) and not trace.varies(whole := size + axis.size):
            return trace.add(
                Rest(size=size, parents=[axis], whole=whole, make_whole=partial(_plus, make, axis))
            )
    return None


def _plus(make: Make, axis: Axis, pad: Padding) -> Value:
    return pad.op.Add(make(pad), pad.room(axis).capacity)


def pad_to_size(trace: Trace, node: Node) -> Patch | None:
    """A Pad that fills a variable axis up to an ordinary size. Any other works along fixed axes only."""
    (x, amounts, filler), (result,) = operands(node, 3), node.outputs
    if amounts not in trace.counted:
        return along(trace, node)
    shape, pads, axes = trace.shape(x), sizes(trace, amounts), trace.axes(x)
    if attribute(node, "mode", "constant") != "constant" or len(pads) != 2 * len(shape) or operand(node, 3):
        raise Declined(MIXES)
    dims = tuple(dim + begin + end for dim, begin, end in zip(shape, pads, pads[len(shape) :]))
    if any(map(trace.varies, (*dims, *pads[: len(shape)]))):
        raise Declined("pads by the number of entries, and not up to a fixed size")
    for axis in axes.values():
        axis.pack()
    trace.settle(result, {}, dims)

    def patch(pad: Padding) -> list[Value]:
        value = pad.data(filler) or pad.op.constant(0, trace.facts.dtype(x))
        return pad.copy(node, {0: pad.choose(pad.valid(x), pad.now(x), value)})

    return patch


def arange(trace: Trace, node: Node) -> None:
    start, (limit,), step = (sizes(trace, value) for value in node.inputs)
    if start != [0] or step != [1]:
        raise Declined("counts the entries in steps, or not from zero")
    axis = trace.axis(limit)
    trace.settle(node.outputs[0], {0: axis})
    trace.indices[node.outputs[0]] = Indices((Index(limit, axis, (limit,)),))
