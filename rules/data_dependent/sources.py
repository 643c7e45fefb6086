"""NonZero and Compress, where variable axes begin."""

from collections.abc import Hashable

from onnxdoctor.rule_api import DataType, Declined, Node, Shape, Value, attribute, op_id, operands, volume

from .axes import Index, Indices, Selection
from .padding import Padding, Patch
from .trace import Trace

_SAME_ORDER = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_TESTS = ("And", "Or", "Not", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_KEY_DEPTH = 3


def non_zero(trace: Trace, node: Node) -> Patch:
    (mask,), (result,) = operands(node, 1), node.outputs
    grid = trace.shape(mask)
    if not grid:
        raise Declined("is applied to a scalar")
    rows = select(trace, node, mask)
    trace.settle(result, {1: rows}, (len(grid), 0))
    columns = tuple(Index(extent, rows, grid, column) for column, extent in enumerate(grid))
    trace.indices[result] = Indices(columns, 0 if len(grid) > 1 else None)

    def patch(pad: Padding) -> Value:
        found = [pad.op.Unsqueeze(each, [0]) for each in pad.coordinates(rows, pad.now(mask), len(grid))]
        return pad.op.Concat(*found, axis=0) if len(found) > 1 else found[0]

    return patch


def compress(trace: Trace, node: Node) -> Patch:
    (x, mask), flat = operands(node, 2), attribute(node, "axis") is None
    if flat and trace.axes(x):
        raise Declined("flattens a tensor of variable size")
    shape: Shape = (volume(trace.shape(x)),) if flat else trace.shape(x)
    position = attribute(node, "axis", 0) % len(shape)
    fits = trace.shape(mask) == (shape[position],)
    if not fits and (trace.axes(mask) or position in trace.axes(x)):
        raise Declined("has a condition whose length is not known to be that of its input")
    rows = select(trace, node, mask)
    rows.packed |= not fits
    trace.settle(node.outputs[0], trace.axes(x) | {position: rows}, shape)

    def patch(pad: Padding) -> Value:
        op, room = pad.op, pad.room(rows)
        data = op.Reshape(pad.data(x), [-1]) if flat else pad.data(x)
        return op.Gather(data, room.places, axis=position) if rows.packed else op.Identity(data)

    return patch


def select(trace: Trace, node: Node, mask: Value) -> Selection:
    def flags(pad: Padding) -> Value:
        found = pad.op.cast(pad.data(mask), DataType.BOOL)
        return pad.op.And(found, pad.valid(mask)) if trace.axes(mask) else found

    parents, shape = list(trace.axes(mask).values()), trace.shape(mask)
    axis = trace.once(
        _key(trace, mask, _KEY_DEPTH, flat=not parents),
        lambda size: Selection(size=size, parents=parents, packed=False, node=node, shape=shape, mask=flags),
    )
    assert isinstance(axis, Selection)
    return axis


def _key(trace: Trace, value: Value | None, depth: int, *, flat: bool = False) -> Hashable:
    """Equal for masks that are equal, or with `flat` equal once flattened. Exporters repeat them."""
    facts = trace.facts
    while value is not None and (node := value.producer()) and node.inputs:
        source, kind = node.inputs[0], op_id(node)
        same_shape = facts.shape(source) is not None and facts.shape(source) == facts.shape(value)
        if not (
            (kind in _SAME_ORDER and (flat or same_shape))
            or (kind == "Expand" and same_shape)
            or (kind == "Cast" and facts.dtype(source) == facts.dtype(value))
        ):
            break
        value = source
    if facts.shape(value) == () and (number := facts.constant(value)) is not None:
        return number.dtype, number.item()
    node = None if value is None else value.producer()
    if node is None or not depth or op_id(node) not in _TESTS:
        return value
    return node.op_type, *(_key(trace, each, depth - 1) for each in node.inputs)
