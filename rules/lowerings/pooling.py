"""Pools of any size, dilation and rank. A box's maximum or sum is that of its rows' maxima or sums."""

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Value,
    attribute,
    is_used,
    lowering,
    operands,
    safe,
    unsafe,
)

from .common import (
    END,
    along,
    dtype_of,
    folded,
    is_inside,
    positions,
    product,
    rank_of,
    remainder,
    reshape,
    sizes,
    widened,
)
from .indexing import flat_index
from .normalization import power, root
from .windows import Window, gathered, pool_table, spread, windows_of


def _windows(node: Node, context: Context) -> dict[int, Window]:
    """By axis, from the last."""
    windows = windows_of(node, attribute(node, "kernel_shape", []))
    dtype_of(context, node.inputs[0])
    if rank_of(context, node.inputs[0]) != len(windows) + 2:
        raise Declined("its kernel does not fit the rank of its input")
    return dict(reversed(list(enumerate(windows, 2))))


@lowering("MaxPool")
def max_pool(node: Node, context: Context) -> Fix:
    (x,) = operands(node, 1)
    if len(node.outputs) > 1 and not is_used(node, 1):
        return safe(lambda op: op.copy(node, outputs=1, storage_order=None), "drop the unused indices")
    windows = _windows(node, context)

    def rewrite(op: Ops) -> list[Value | None]:
        """Gather each window and take its maximum, one axis at a time."""
        y = op.cast(x, DataType.DOUBLE if context.dtype(x) == DataType.DOUBLE else DataType.FLOAT)
        lengths, where = sizes(op, x), None
        for axis, window in windows.items():
            table, _ = pool_table(op, node, window, lengths[axis])
            contents = gathered(op, y, table, axis, -np.inf)
            if is_used(node, 1):
                places = spread(op, op.Mul(table, product(op, lengths[axis + 1 :])), y, axis)
                places = places if where is None else op.Add(places, gathered(op, where, table, axis))
                outside = spread(op, op.Not(is_inside(op, table, lengths[axis])), y, axis)
                loses = op.Or(op.Less(contents, op.ReduceMax(contents, [axis + 1])), outside)
                where = op.ReduceMin(op.Where(loses, END // 2, places), [axis + 1], keepdims=0)
            y = op.ReduceMax(contents, [axis + 1], keepdims=0)
        return [op.cast(y, x), where and _whole_index(op, node, x, where)]

    return safe(rewrite)


def _whole_index(op: Ops, node: Node, x: Value, where: Value) -> Value:
    """From a row-major index within one channel to an index into the whole tensor."""
    lengths = sizes(op, x)
    if attribute(node, "storage_order", 0):
        coordinates = []
        for length in lengths[:1:-1]:
            coordinates.append(remainder(op, where, length))
            where = op.Div(where, length)
        where = flat_index(op, coordinates, lengths[:1:-1])
    channel = flat_index(op, [positions(op, x, 0), positions(op, x, 1)], lengths)
    return op.Add(folded(op, op.Mul(channel, product(op, lengths[2:]))), where)


@lowering("AveragePool", "LpPool")
def summing_pool(node: Node, context: Context) -> Fix:
    (x,) = operands(node, 1)
    windows, is_mean, p = _windows(node, context), node.op_type == "AveragePool", attribute(node, "p", 2)

    def rewrite(op: Ops) -> Value:
        """Gather each window and sum it, one axis at a time."""
        y = widened(op, x) if is_mean else power(op, widened(op, x), p)
        for axis, window in windows.items():
            table, counted = pool_table(op, node, window, op.size(x, axis))
            y = op.ReduceSum(gathered(op, y, table, axis, 0), [axis + 1], keepdims=0)
            if is_mean:
                if not attribute(node, "count_include_pad", 0):
                    counted = is_inside(op, table, op.size(x, axis))
                count = op.Max(op.ReduceSum(op.cast(counted, y), [1], keepdims=0), 1)
                y = op.Div(y, along(op, count, axis, len(windows) + 2))
        return op.cast(y if is_mean else root(op, y, p), x)

    if is_mean and attribute(node, "count_include_pad", 0) and _may_overhang(node, context, windows):
        return unsafe(
            rewrite,
            "gather and average; like onnxruntime and PyTorch, and unlike ONNX's evaluator, "
            "it does not count what ceil_mode adds beyond the padding",
        )
    return safe(rewrite)


def _may_overhang(node: Node, context: Context, windows: dict[int, Window]) -> bool:
    def fits(length: int | None, w: Window) -> bool:
        return w.stride == 1 or (length is not None and (length + w.begin + w.end - w.span) % w.stride == 0)

    if not attribute(node, "ceil_mode", 0) or attribute(node, "auto_pad", "").startswith("SAME"):
        return False
    return not all(fits(context.static_size(node.inputs[0], axis), w) for axis, w in windows.items())


@lowering("GlobalLpPool", "GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, context: Context) -> Fix | None:
    (x,) = operands(node, 1)
    axes, p = list(range(2, rank_of(context, x))), attribute(node, "p", 2)

    def rewrite(op: Ops) -> Value:
        """Rewrite as a reduction over the spatial axes."""
        if node.op_type == "GlobalLpPool":
            return op.cast(root(op, op.ReduceSum(power(op, widened(op, x), p), axes), p), x)
        return (op.ReduceMax if node.op_type == "GlobalMaxPool" else op.ReduceMean)(x, axes)

    return safe(rewrite) if axes else None


@lowering("MaxUnpool")
def max_unpool(node: Node, context: Context) -> Fix:
    x, indices, shape = operands(node, 3)
    windows = _windows(node, context)
    if "ScatterElements" not in context.target.ops:
        raise Declined(f"it needs ScatterElements, which {context.target} lacks")

    def rewrite(op: Ops) -> Value:
        """Scatter the values into zeros."""
        lengths = sizes(op, x)
        for axis, w in windows.items():
            grown = op.Add(op.Mul(lengths[axis], w.stride), w.kernel - w.stride - w.begin - w.end)
            lengths[axis] = grown
        if shape is not None:
            lengths = [op.Gather(shape, [axis]) for axis in range(len(lengths))]
        zeros = op.Expand(op.constant(0, context.dtype(x)), product(op, lengths))
        flat = op.ScatterElements(zeros, op.Reshape(indices, [-1]), op.Reshape(x, [-1]))
        return reshape(op, flat, *lengths)

    return safe(rewrite)


@lowering("Col2Im")
def col2im(node: Node, context: Context) -> Fix:
    x, image, block = operands(node, 3)
    count = context.static_size(block, 0) or context.static_size(image, 0)
    if count is None:
        raise Declined("its number of axes is not known")
    windows = windows_of(node, [1] * count)
    dtype_of(context, x)

    def rewrite(op: Ops) -> Value:
        """Gather what falls on each pixel and sum it, one axis at a time."""
        lengths, kernel = ([folded(op, op.Gather(v, [i])) for i in range(count)] for v in (image, block))
        blocks = []
        for n, k, w in zip(lengths, kernel, windows):
            room = op.Sub(op.Add(n, w.begin + w.end + w.dilation - 1), op.Mul(k, w.dilation))
            blocks.append(folded(op, op.Add(op.Div(room, w.stride), 1)))
        y = op.Reshape(widened(op, x), op.vector(-1, *kernel, *blocks))
        y = op.Transpose(y, perm=[0, *(1 + i + half for i in range(count) for half in (0, count))])
        y = op.Reshape(y, op.vector(0, *map(op.Mul, kernel, blocks)))
        for axis, (n, k, number, w) in enumerate(zip(lengths, kernel, blocks, windows), 1):
            start = op.Sub(op.Unsqueeze(op.Add(op.arange(n), w.begin), [1]), op.Mul(op.arange(k), w.dilation))
            which = op.Div(start, w.stride)
            lands = op.And(op.Equal(op.Mul(which, w.stride), start), is_inside(op, which, number))
            table = op.Where(lands, op.Add(op.Mul(op.arange(k), number), which), -1)
            y = op.ReduceSum(gathered(op, y, table, axis, 0), [axis + 1], keepdims=0)
        channels = op.Div(op.size(x, 1), product(op, kernel))
        return op.cast(reshape(op, y, op.size(x, 0), channels, *lengths), x)

    return safe(rewrite)
