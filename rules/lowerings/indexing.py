"""Operators that pick or mark elements, as comparisons of positions and plain Gather."""

from collections.abc import Sequence

from onnxdoctor.rule_api import Context, DataType, Fix, Node, Ops, Value, attribute, lowering, operands, safe

from .common import (
    along,
    axis_of,
    dtype_of,
    fixed_size,
    folded,
    from_start,
    movable,
    opset_of,
    pick,
    positions,
    product,
    rank_of,
    reshape,
    sizes,
    widened,
)


def flat_index(op: Ops, coordinates: Sequence[Value], lengths: Sequence[Value]) -> Value:
    """Where the coordinates lie once axes of those lengths are one."""
    index = coordinates[0]
    for coordinate, length in zip(coordinates[1:], lengths[1:]):
        index = op.Add(op.Mul(index, length if op.context.rank(index) else pick(op, length, 0)), coordinate)
    return folded(op, index)


def tuple_index(op: Ops, data: Value, indices: Value, batch: int, depth: int) -> Value:
    """The rows that GatherND's or ScatterND's tuples name, once the first `batch + depth` axes are one."""
    lengths, rank = sizes(op, data, range(batch + depth)), rank_of(op.context, indices) - 1
    coordinates = [along(op, op.arange(op.size(indices, axis)), axis, rank) for axis in range(batch)]
    coordinates += [from_start(op, pick(op, indices, i, rank), lengths[batch + i]) for i in range(depth)]
    return flat_index(op, coordinates, lengths)


def element_index(op: Ops, data: Value, indices: Value, axis: int) -> Value:
    """The elements that GatherElements' or ScatterElements' indices name in the flattened data."""
    lengths = sizes(op, data)
    coordinates = [
        from_start(op, indices, length) if each == axis else positions(op, indices, each)
        for each, length in enumerate(lengths)
    ]
    return flat_index(op, coordinates, lengths)


@lowering("GatherND")
def gather_nd(node: Node, context: Context) -> Fix:
    data, indices = operands(node, 2)
    batch, depth = (
        attribute(node, "batch_dims", 0),
        fixed_size(context, indices, -1, "the length of an index"),
    )
    rank_of(context, data)

    def rewrite(op: Ops) -> Value:
        """Rewrite as Gather from the flattened data."""
        lengths = sizes(op, data)
        rows = reshape(
            op, movable(op, data), product(op, lengths[: batch + depth]), *lengths[batch + depth :]
        )
        return op.cast(op.Gather(rows, tuple_index(op, data, indices, batch, depth)), data)

    return safe(rewrite)


@lowering("GatherElements")
def gather_elements(node: Node, context: Context) -> Fix:
    data, indices = operands(node, 2)
    axis = axis_of(attribute(node, "axis", 0), min(rank_of(context, data), rank_of(context, indices)))

    def rewrite(op: Ops) -> Value:
        """Rewrite as Gather from the flattened data."""
        flat = op.Reshape(movable(op, data), [-1])
        return op.cast(op.Gather(flat, element_index(op, data, indices, axis)), data)

    return safe(rewrite)


@lowering("OneHot")
def one_hot(node: Node, context: Context) -> Fix:
    indices, depth, values = operands(node, 3)
    rank = rank_of(context, indices) + 1
    axis = axis_of(attribute(node, "axis", -1), rank)

    def rewrite(op: Ops) -> Value:
        """Rewrite as a comparison with 0, 1, ... depth - 1."""
        length = folded(op, op.Reshape(op.cast(depth, DataType.INT64), [1]))
        wanted = from_start(op, op.Unsqueeze(indices, [axis]), length)
        hot, pair = op.Equal(wanted, along(op, op.arange(length), axis, rank)), movable(op, values)
        return op.cast(op.Where(hot, pick(op, pair, 1), pick(op, pair, 0)), values)

    return safe(rewrite)


@lowering("Hardmax")
def hardmax(node: Node, context: Context) -> Fix:
    (x,) = operands(node, 1)
    flattens = opset_of(node, context) < 13
    axis = axis_of(attribute(node, "axis", 1 if flattens else -1), rank_of(context, x))

    def rewrite(op: Ops) -> Value:
        """Mark the first position that holds the maximum."""
        y, over = (op.Flatten(x, axis=axis), 1) if flattens else (x, axis)
        # ArgMax would do, but TensorRT's need not choose the first of equals.
        y, place = widened(op, y), positions(op, y, over)
        candidates = op.Where(op.Less(y, op.ReduceMax(y, [over])), op.size(y, over), place)
        marks = op.cast(op.Equal(place, op.ReduceMin(candidates, [over])), x)
        return reshape(op, marks, op.Shape(x)) if flattens else marks

    return safe(rewrite)


def _diagonal_number(op: Ops, x: Value) -> Value:
    """Column less row, for each element of the last two axes."""
    return op.Sub(positions(op, x, -1), positions(op, x, -2))


@lowering("Trilu")
def trilu(node: Node, context: Context) -> Fix:
    x, k = operands(node, 2)
    axis_of(-2, rank_of(context, x))

    def rewrite(op: Ops) -> Value:
        """Rewrite with Where and a comparison of row and column."""
        beyond = op.Less if attribute(node, "upper", 1) else op.Greater
        return op.cast(op.Where(beyond(_diagonal_number(op, x), 0 if k is None else k), 0, movable(op, x)), x)

    return safe(rewrite)


@lowering("EyeLike")
def eye_like(node: Node, context: Context) -> Fix:
    (x,) = operands(node, 1)
    axis_of(-2, rank_of(context, x))
    dtype = DataType(attribute(node, "dtype") or dtype_of(context, x))

    def rewrite(op: Ops) -> Value:
        """Rewrite as a comparison of row and column."""
        return op.cast(op.Equal(_diagonal_number(op, x), attribute(node, "k", 0)), dtype)

    return safe(rewrite)
