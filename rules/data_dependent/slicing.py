"""Split and Slice."""

from typing import Any

from onnxdoctor.rule_api import Declined, Dim, Node, Value, attribute, operand, operands

from .axes import Axis, Indices, Make, Selection
from .capacity import most
from .counts import entry_of, trailing_volume
from .layout import carry, sizes
from .padding import Padding, Patch
from .rowwise import integers
from .trace import Trace

_TO_THE_END = 2**31 - 1


def split(trace: Trace, node: Node) -> None:
    x = node.inputs[0]
    position, axes = attribute(node, "axis", 0) % len(trace.shape(x)), trace.axes(x)
    if position in axes or operand(node, 1) in trace.counted:
        raise Declined("splits the entries by their position")
    start: Dim = 0
    for result in node.outputs:
        trace.settle(result, axes)
        end = start + trace.shape(result)[position]
        _cut_indices(trace, x, result, {position: (start, end, 1)})
        start = end


def _cut_indices(trace: Trace, x: Any, result: Value, cuts: dict[int, tuple[Any, ...]]) -> None:
    if (known := trace.indices.get(x)) is None:
        return
    if known.along is not None and known.along in cuts:
        if not all(isinstance(bound, int) for bound in cuts[known.along]):
            return
        known = Indices(known.columns[slice(*cuts[known.along])] or (None,), known.along)
    same_rows = all(trace.shape(result)[p] == axis.size for p, axis in trace.axes(x).items())
    carry(trace, x, result, known if same_rows else known.moved())


def cut(trace: Trace, node: Node) -> Patch | None:
    """Slice. Along a variable axis it may keep the first entries, and it may keep as many as one has."""
    (x,), (result,) = operands(node, 1), node.outputs
    shape, axes = trace.shape(x), trace.axes(x)
    starts, ends = (
        attribute(node, name) or sizes(trace, operand(node, i)) for i, name in ((1, "starts"), (2, "ends"))
    )
    positions = [p % len(shape) for p in integers(trace, node, 3, "axes") or range(len(starts))]
    cuts = dict(zip(positions, zip(starts, ends, integers(trace, node, 4) or [1] * len(starts))))
    if len(shape) == 1 and cuts.get(0, ())[::2] == (0, 1) and _feeds_scatter(trace, node, ends[0]):
        rows = trace.axis(ends[0])
        for axis in axes.values():
            axis.pack()
        trace.settle(result, {0: rows})
        return lambda pad: pad.deal(x, rows)
    takes_first = len(cuts) == 1 and cuts[positions[0]][::2] == (0, 1)
    taken = trace.by_size.get(ends[0]) if takes_first else None
    if isinstance(taken, Selection) and _fits(most(trace, taken.size), shape[positions[0]]):
        return _take_as_many(trace, node, positions[0], taken)
    dims = list(trace.shape(result))
    for index, (position, (start, end, step)) in enumerate(cuts.items()):
        dim = shape[position]
        if not any(map(trace.varies, (dim, start, end))):
            continue
        if (start, step) != (0, 1):
            raise Declined("takes entries by their position, other than the first few")
        if end == dim or (isinstance(end, int) and end >= _TO_THE_END):
            continue
        if position in axes:
            axes[position].pack()
        if isinstance(end, int) and end < 0:
            axes[position] = trace.axis(dim + end)
            axes[position].pack()
            continue
        if not isinstance(end, int) and not end.is_nonnegative():
            raise Declined("ends at a position that may be negative")
        limit = entry_of(operand(node, 2), index) if operand(node, 2) else _constant(end)
        axes[position] = trace.least({dim: trailing_volume(x, position, position + 1), end: limit})
    trace.settle(result, axes, tuple(dims))
    _cut_indices(trace, x, result, cuts)
    return None


def _feeds_scatter(trace: Trace, node: Node, end: Any) -> bool:
    """`masked_scatter` cuts its source to the number of true entries, which the source must reach."""
    uses = node.outputs[0].uses()
    if not trace.varies(end) or trace.shape(node.inputs[0]) == (end,) or node.outputs[0].is_graph_output():
        return False
    return bool(uses) and all(
        (reader.op_type, index) == ("ScatterND", 2)
        and (trace.facts.shape(reader.inputs[1]) or ())[:-1] == (end,)
        for reader, index in uses
    )


def _take_as_many(trace: Trace, node: Node, position: int, rows: Axis) -> Patch:
    """`x[:n]`, where x is known to have room for them all."""
    x = node.inputs[0]
    rows.pack()
    trace.settle(node.outputs[0], trace.axes(x) | {position: rows}, trace.shape(x))

    def patch(pad: Padding) -> Value:
        op, data = pad.op, pad.data(x)
        places = pad.smaller(op.arange(pad.room(rows).capacity), op.Sub(op.size(data, position), 1))
        return op.Gather(data, places, axis=position)

    return patch


def _fits(bound: Dim, room: Dim) -> bool:
    return bound == room or (isinstance(bound, int) and isinstance(room, int) and bound <= room)


def _constant(number: int) -> Make:
    return lambda pad: pad.op.constant([number])
