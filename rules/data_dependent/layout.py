"""Operators that move entries about."""

from collections.abc import Sequence
from typing import Any

from onnxdoctor.rule_api import Declined, Dim, Node, Shape, Size, Value, attribute, operands, volume

from .axes import Axis, Index, Indices, Repeat, Rest
from .counts import trailing_volume
from .padding import Padding, Patch
from .rowwise import MIXES, broadcast, integers
from .trace import Trace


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


def reshape(trace: Trace, node: Node) -> Patch | None:
    """Each variable axis must have as much before it as it had. It may merge with what follows it."""
    (x,), (result,) = operands(node, 1), node.outputs
    before, old, patch = trace.shape(x), trace.axes(x), None
    if node.op_type == "Squeeze" and old and not integers(trace, node, 1, "axes"):
        patch = _squeeze_all(trace, node)
    after = trace.shape(result)
    for p, axis in old.items():
        if axis.size * (times := volume(before[p + 1 :])) in after and isinstance(times, Size):
            trace.repeat(axis, times, trailing_volume(x, p + 1, len(before)))
    new = {p: trace.axis(dim) for p, dim in enumerate(after) if trace.varies(dim)}
    if len(old) != len(new):
        raise Declined("gives the entries a shape that does not follow their number")
    kept = all(a is b for a, b in zip(old.values(), new.values()))
    for p, q in zip(old, new):
        same_after = kept and len(old) == 1 and volume(before[p + 1 :]) == volume(after[q + 1 :])
        if not (volume(before[:p]) == volume(after[:q]) or same_after) or (len(old) > 1 and not kept):
            raise Declined(MIXES)
    if not kept:
        if len({_unrepeated(axis) for axis in (*old.values(), *new.values())}) > 1:
            for axis in (*old.values(), *new.values()):
                axis.pack()
    elif known := trace.indices.get(x) if x else None:
        if known.along is None:
            carry(trace, x, result, known)
        elif places := [q for q in range(len(after)) if _starts(after, q) == _starts(before, known.along)]:
            carry(trace, x, result, Indices(known.columns, places[0]))
    return patch


def _unrepeated(axis: Axis) -> Axis:
    while isinstance(axis, Repeat):
        (axis,) = axis.parents
    return axis


def _squeeze_all(trace: Trace, node: Node) -> Patch:
    """As in `mask.nonzero().squeeze()`, which also drops the variable axis if it has just one entry."""
    x = node.inputs[0]
    shape = trace.shape(x)
    if any(isinstance(dim, Size) and not trace.varies(dim) for dim in shape):
        raise Declined("has no axes, so its rank is not known")
    trace.regions[node].root.change = "a Squeeze keeps the axis of the entries even if there is only one"
    trace.facts.assume(node.outputs[0], tuple(dim for dim in shape if dim != 1), trace.facts.dtype(x))
    ones = [position for position, dim in enumerate(shape) if dim == 1]
    return lambda pad: pad.op.Squeeze(pad.now(x), ones) if ones else pad.op.Identity(pad.now(x))


def _starts(shape: Shape, position: int) -> tuple[Dim, Dim]:
    return volume(shape[:position]), shape[position]


def sizes(trace: Trace, value: Value | None) -> list[Any]:
    entries = trace.facts.entries(value)
    if entries is None or None in entries:
        raise Declined("has a size that cannot be followed")
    return entries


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
    total = next((trace.axis(n) for n in lengths if isinstance(trace.by_size.get(n), Rest)), None)
    if isinstance(total, Rest) and len(lengths) == 2 and sum(lengths) == total.whole:
        trace.settle(result, axes, (*shapes[0][:joined], total.whole, *shapes[0][joined + 1 :]))
    elif total is None:
        total = trace.axis(sum(lengths))
        total.pack()
        trace.settle(result, axes | {joined: total})
    else:
        raise Declined("joins a filler with entries that it was not made for")

    def patch(pad: Padding) -> Value:
        op = pad.op
        flags = [
            [True] * n if isinstance(n, int) else pad.room(trace.axis(n)).valid for n in lengths if n != 0
        ]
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
