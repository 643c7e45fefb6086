"""Products of integer codes, computed in float32."""

from collections.abc import Callable

from onnxdoctor.rule_api import Context, DataType, Declined, Node, Ops, Value, attribute, operands, volume

from ..types.bounds import FLOAT_INTEGERS
from .linear import centred

_LARGEST_TERM = 255 * 255
_EXACT_TERMS = int(FLOAT_INTEGERS.high) // _LARGEST_TERM


def matmul(op: Ops, a: Value, b: Value, a_zero: Value | None, b_zero: Value | None) -> Value:
    return op.MatMul(centred(op, a, a_zero, axis=-2), centred(op, b, b_zero, axis=-1))


def is_only_scaled(value: Value, context: Context) -> bool:
    """Whether these sums just become floats, perhaps after a bias. Then they may be rounded as floats."""
    pending = [value]
    while pending:
        current = pending.pop()
        if current.is_graph_output():
            return False
        for node in current.consumers():
            if node.op_type == "Add" and current is value:
                pending.append(node.outputs[0])
            elif (
                node.op_type != "Cast"
                or not (context.dtype(node.outputs[0]) or DataType.INT32).is_floating_point()
            ):
                return False
    return True


def integer_product(op: Ops, node: Node) -> Value | dict[Value, Value]:
    """A MatMulInteger or a ConvInteger. Where every bit counts, long sums are taken in exact pieces."""
    context = op.context
    x, w, x_zero, w_zero = operands(node, 4)
    if node.op_type == "MatMulInteger":
        x, w = centred(op, x, x_zero, axis=-2), centred(op, w, w_zero, axis=-1)
        compute: Callable[[Value, Value], Value] = op.MatMul
    else:
        x, w = centred(op, x, x_zero), centred(op, w, w_zero, axis=0)
        options = {name: attribute(node, name) for name in node.attributes}
        compute = lambda x, w: op.Conv(x, w, **options)  # noqa: E731
    if is_only_scaled(node.outputs[0], context):
        sums, readers = compute(x, w), node.outputs[0].consumers()
        if readers and all(each.op_type == "Cast" and each.graph is node.graph for each in readers):
            # No detour through int32: RTX 1.4 builds that after a product, and then cannot load the engine.
            return {each.outputs[0]: op.cast(sums, each.outputs[0]) for each in readers}
        return op.cast(sums, DataType.INT32)
    pieces = _matmul_pieces(op, x, w) if node.op_type == "MatMulInteger" else _conv_pieces(op, x, w, node)
    total, *rest = (op.cast(compute(*piece), DataType.INT32) for piece in pieces)
    for each in rest:
        total = op.Add(total, each)
    return total


def _matmul_pieces(op: Ops, a: Value, b: Value) -> list[tuple[Value, Value]]:
    axis = -1 if op.context.rank(b) == 1 else -2
    depth = op.context.static_size(a, -1) or op.context.static_size(b, axis)
    if depth is None:
        raise Declined("the length of its sums is not known, so float32 may not hold them exactly")
    if depth <= _EXACT_TERMS:
        return [(a, b)]
    spans = [([start], [start + _EXACT_TERMS]) for start in range(0, depth, _EXACT_TERMS)]
    return [(op.Slice(a, *span, [-1]), op.Slice(b, *span, [axis])) for span in spans]


def _conv_pieces(op: Ops, x: Value, w: Value, node: Node) -> list[tuple[Value, Value]]:
    shape = op.context.shape(w) or ()
    channels, window = op.context.static_size(w, 1), volume(shape[2:])
    if channels is None or not isinstance(window, int):
        raise Declined("the length of its sums is not known, so float32 may not hold them exactly")
    if channels * window <= _EXACT_TERMS:
        return [(x, w)]
    if not (step := _EXACT_TERMS // window):
        raise Declined("its window is so large that float32 may not hold the sums exactly")
    pieces = []
    for start in range(0, channels, step):
        part = range(start, min(start + step, channels))
        chosen = [group * channels + each for group in range(attribute(node, "group", 1)) for each in part]
        pieces.append((op.Gather(x, chosen, axis=1), op.Slice(w, [part.start], [part.stop], [1])))
    return pieces
