"""Operators that move entries about, or make a tensor as long as a variable axis."""

from collections.abc import Sequence
from typing import Any

from onnxdoctor.rule_api import Declined, Dim, Node, Shape, Value, attribute, operand, operands, volume

from .axes import STEADY, Axis, Index, Indices
from .counts import entry_of
from .padding import Padding, Patch
from .rowwise import MIXES, broadcast, integers
from .trace import Trace

_TO_THE_END = 2**31 - 1


def carry(trace: Trace, source: Value | None, result: Value, indices: Indices) -> None:
    """The result holds indices from `source`, which keep their meaning."""
    if source is not None:
        trace.indices[result] = indices if len(indices.columns) > 1 else Indices(indices.columns)
        trace.understood.add(source)


def transpose(trace: Trace, node: Node) -> None:
    (x,), (result,) = operands(node, 1), node.outputs
    order = attribute(node, "perm") or list(range(len(trace.shape(x))))[::-1]
    trace.settle(result, {order.index(position): axis for position, axis in trace.axes(x).items()})
    if known := trace.indices.get(x):
        carry(
            trace,
            x,
            result,
            Indices(known.columns, None if known.along is None else order.index(known.along)),
        )


def reshape(trace: Trace, node: Node) -> None:
    """Each variable axis must have as much before it as it had. It may merge with what follows it."""
    x, (result,) = node.inputs[0], node.outputs
    if node.op_type == "Squeeze" and not integers(trace, node, 1, "axes"):
        raise Declined("has no axes, so its rank depends on the number of entries")
    before, after = trace.shape(x), trace.shape(result)
    old, new = trace.axes(x), {p: trace.axis(dim) for p, dim in enumerate(after) if trace.varies(dim)}
    if len(old) != len(new):
        raise Declined("gives the entries a shape that does not follow their number")
    kept = all(a is b for a, b in zip(old.values(), new.values()))
    for p, q in zip(old, new):
        same_after = kept and len(old) == 1 and volume(before[p + 1 :]) == volume(after[q + 1 :])
        if not (volume(before[:p]) == volume(after[:q]) or same_after) or (len(old) > 1 and not kept):
            raise Declined(MIXES)
    if not kept:
        for axis in (*old.values(), *new.values()):
            for each in (axis, *axis.parents):
                each.packed = True
    elif known := trace.indices.get(x) if x else None:
        if known.along is None:
            carry(trace, x, result, known)
        elif places := [q for q in range(len(after)) if _starts(after, q) == _starts(before, known.along)]:
            carry(trace, x, result, Indices(known.columns, places[0]))


def _starts(shape: Shape, position: int) -> tuple[Dim, Dim]:
    return volume(shape[:position]), shape[position]


def sizes(trace: Trace, value: Value | None) -> list[Any]:
    entries = trace.facts.entries(value)
    if entries is None or None in entries:
        raise Declined("has a size that cannot be followed")
    return entries


def expand(trace: Trace, node: Node) -> None:
    """Expand, ConstantOfShape and Tile."""
    x, wanted = (None, *node.inputs) if node.op_type == "ConstantOfShape" else operands(node, 2)
    before, after, (result,) = trace.shape(x) if x else (), sizes(trace, wanted), node.outputs
    if node.op_type == "Tile":
        if any(1 not in pair and any(map(trace.varies, pair)) for pair in zip(before, after)):
            raise Declined(MIXES)
    trace.settle(result, broadcast(trace, [before, tuple(after)]))
    known = trace.indices.get(x) if x else None
    if x not in trace.regions:
        trace.indices[result] = Indices((STEADY,))
    elif known and known.along is None:
        carry(trace, x, result, known)
    elif known and known.along is not None and node.op_type == "Expand":
        carry(trace, x, result, Indices(known.columns, known.along + len(trace.shape(result)) - len(before)))


def arange(trace: Trace, node: Node) -> None:
    start, (limit,), step = (sizes(trace, value) for value in node.inputs)
    if start != [0] or step != [1]:
        raise Declined("counts the entries in steps, or not from zero")
    axis = trace.axis(limit)
    trace.settle(node.outputs[0], {0: axis})
    trace.indices[node.outputs[0]] = Indices((Index(limit, axis, (limit,)),))


def concat(trace: Trace, node: Node) -> Patch | None:
    shapes, (result,) = [trace.shape(value) for value in node.inputs], node.outputs
    joined = attribute(node, "axis", 1) % len(shapes[0])
    others = [tuple(1 if p == joined else dim for p, dim in enumerate(shape)) for shape in shapes]
    axes, lengths = broadcast(trace, others), [shape[joined] for shape in shapes]
    if any(shape[position] != axis.size for shape in shapes for position, axis in axes.items()):
        raise Declined("joins the entries with others that are not known to be equally many")
    if not any(map(trace.varies, lengths)):
        trace.settle(result, axes)
        _join_indices(trace, node, joined, lengths)
        return None
    total = trace.axis(sum(lengths))
    total.packed = True
    trace.settle(result, axes | {joined: total})

    def patch(pad: Padding) -> Value:
        op = pad.op
        flags = [pad.room(trace.axis(n)).valid if trace.varies(n) else [True] * n for n in lengths if n != 0]  # type: ignore[operator]
        places = pad.pack(op.Concat(*flags, axis=0), pad.room(total).capacity)
        return op.Gather(pad.copy(node)[0], places, axis=joined)

    return patch


def _join_indices(trace: Trace, node: Node, joined: int, lengths: Sequence[Dim]) -> None:
    columns: list[Index | None] = []
    for value, length in zip(node.inputs, lengths):
        known = (trace.indices.get(value) if value else None) or Indices((None,))
        if not isinstance(length, int) or length > 8 or known.along not in (None, joined):
            return
        columns += known.columns * (length if known.along is None else 1)
    for value in node.inputs if any(columns) else ():
        carry(trace, value, node.outputs[0], Indices(tuple(columns), joined))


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
    x, (result,) = node.inputs[0], node.outputs
    shape, axes = trace.shape(x), trace.axes(x)
    starts, ends = (
        attribute(node, name) or sizes(trace, operand(node, i)) for i, name in ((1, "starts"), (2, "ends"))
    )
    positions = [p % len(shape) for p in integers(trace, node, 3, "axes") or range(len(starts))]
    cuts = dict(zip(positions, zip(starts, ends, integers(trace, node, 4) or [1] * len(starts))))
    if len(shape) == 1 and cuts.get(0, ())[::2] == (0, 1) and _feeds_scatter(trace, node, ends[0]):
        return _deal(trace, node, trace.axis(ends[0]))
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
            axes[position].packed = True
        if isinstance(end, int) and end < 0:
            axes[position] = trace.axis(dim + end)
            for parent in (axes[position], *axes[position].parents):
                parent.packed = True
            continue
        if not isinstance(end, int) and not end.is_nonnegative():
            raise Declined("ends at a position that may be negative")
        whole = {dim: lambda pad, p=position: pad.op.size(pad.now(x), p)}
        limit = (
            entry_of(operand(node, 2), index) if operand(node, 2) else lambda pad, n=end: pad.op.constant([n])
        )
        axes[position] = trace.least({**whole, end: limit})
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


def _deal(trace: Trace, node: Node, rows: Axis) -> Patch:
    """Hand the source's first entries to the valid rows, in order."""
    source = node.inputs[0]
    for axis in trace.axes(source).values():
        axis.packed = True
    trace.settle(node.outputs[0], {0: rows})

    def patch(pad: Padding) -> Value:
        op, room, data = pad.op, pad.room(rows), pad.data(source)
        ranks = op.arange(room.capacity) if rows.packed else op.Where(room.valid, pad.ranks(room.valid), 0)
        spare = op.constant([0], trace.facts.dtype(source))  # the source may be empty
        return op.Gather(op.Concat(data, spare, axis=0), pad.smaller(ranks, op.size(data, 0)))

    return patch
