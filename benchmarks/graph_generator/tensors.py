"""Recipes: arithmetic, reductions, indexing, and shapes that the graph computes."""

import math

import numpy as np
from onnx import TensorProto as T
from onnx import numpy_helper

from .scope import need, recipe

UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BitwiseNot", "Ceil", "Celu", "Cos", "Cosh",
    "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity", "IsInf", "IsNaN",
    "LeakyRelu", "Log", "Mish", "Neg", "Not", "Reciprocal", "Relu", "Relu", "Relu", "Round", "Selu",
    "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh",
    "ThresholdedRelu",
)  # fmt: skip
BINARY = (
    "Add", "Add", "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "Div", "Equal", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mod", "Mul", "Mul", "Or", "PRelu",
    "Pow", "Sub", "Sum", "Xor",
)  # fmt: skip
REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Mean", "Min", "Prod", "Sum", "SumSquare")


def partner(g, x, dtype=None):
    """A tensor that broadcasts to `x`."""
    alike = [each for each in g.pool if each.shapes == x.shapes and each.dtype == (dtype or x.dtype)]
    if alike and g.chance(0.3):
        return g.rng.choice(alike)
    dims = [d if g.chance(0.6 if isinstance(d, int) else 0.2) else 1 for d in x.dims]
    return g.random(dtype or x.dtype, dims[g.rng.randint(0, x.rank) :])


def some_axes(g, rank):
    need(rank)
    axes = sorted(g.rng.sample(range(rank), g.rng.randint(1, min(rank, 2))))
    return [axis - rank for axis in axes] if g.opset >= 11 and g.chance(0.3) else axes


def size_of(g, x, axis):
    return g.op("Gather", g.op("Shape", x), g.constant([axis % x.rank]))


@recipe(14)
def unary(g, x):
    return g.op(g.pick(*UNARY), x, approximate=g.pick(None, "tanh"), alpha=g.pick(None, 0.5))


@recipe(14)
def binary(g, x):
    kind, other = g.pick(*BINARY), partner(g, x)
    is_float = x.dtype in (T.FLOAT, T.FLOAT16, T.DOUBLE, T.BFLOAT16)
    if kind in ("Div", "Mod", "Pow", "BitShift"):
        other = g.constant(g.pick(2, 3), g.pick(x.dtype, x.dtype, T.INT64) if kind == "Pow" else x.dtype)
    return g.op(kind, x, other, fmod=int(is_float or g.chance(0.3)), direction=g.pick("LEFT", "RIGHT"))


@recipe(4)
def cast(g, x):
    if g.chance(0.15):
        return g.op("CastLike", x, g.constant(1, g.any_type()))
    return g.op("Cast", x, to=g.any_type())


@recipe(3)
def where(g, x):
    condition = g.op("Greater", x, partner(g, x)) if g.chance(0.6) else partner(g, x, T.BOOL)
    return g.op("Where", condition, x, partner(g, x))


@recipe(2)
def clip(g, x):
    return g.op("Clip", x, min=g.pick(None, 0.0, 1.0), max=g.pick(None, 6.0))


@recipe(6)
def reduce(g, x):
    axes = some_axes(g, x.rank) if g.chance(0.85) else None
    return g.op(f"Reduce{g.pick(*REDUCTIONS)}", x, axes=axes, keepdims=g.pick(0, 1, 1))


@recipe(2)
def arg_extreme(g, x):
    last = g.pick(None, None, 1)
    return g.op(
        g.pick("ArgMax", "ArgMin"), x, axis=g.axis(x.rank), keepdims=g.pick(0, 1), select_last_index=last
    )


@recipe(3)
def softmax(g, x):
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax", "Hardmax"), x, axis=g.axis(x.rank))


@recipe(2)
def top_k(g, x):
    axis = g.axis(x.rank)
    if g.chance(0.1):
        x, axis = g.op("Tile", g.op("Reshape", x, shape=[-1]), repeats=[600]), 0
    k = g.rng.randint(1, min(x.least(axis), 8000))
    return g.op("TopK", x, outputs=2, k=k, K=[k], axis=axis, largest=g.pick(1, 1, 0))


@recipe(1.5)
def cumulative(g, x):
    return g.op("CumSum", x, axis=g.axis(x.rank), exclusive=g.pick(0, 0, 1), reverse=g.pick(0, 0, 1))


@recipe(4)
def transpose(g, x):
    return g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank) if g.chance(0.9) else None)


@recipe(5)
def reshape(g, x):
    axis = g.axis(x.rank) % x.rank
    if g.chance(0.2):
        return g.op("Flatten", x, axis=axis)
    if g.chance(0.4):
        return g.op("Reshape", x, shape=[0] * axis + [-1])
    parts = [size_of(g, x, each) for each in range(axis)]
    rest = [2, -1] if math.gcd(*(math.prod(shape[axis:]) for shape in x.shapes)) % 2 == 0 else [-1, 1]
    return g.op("Reshape", x, g.op("Concat", *parts, g.constant(rest), axis=0))


@recipe(3)
def squeeze(g, x):
    if g.chance(0.55):
        count = g.pick(1, 1, 1, 1, 2, 2, 4)
        return g.op("Unsqueeze", x, axes=sorted(g.rng.sample(range(x.rank + count), count)))
    ones = [axis for axis, dim in enumerate(x.dims) if dim == 1]
    need(ones)
    return g.op("Squeeze", x, axes=[g.pick(*ones)] if g.chance(0.7) else None)


@recipe(4)
def concat_or_split(g, x):
    axis = g.axis(x.rank)
    if g.chance(0.55):
        dims = x.dims
        dims[axis] = g.pick(1, 2, 3)
        return g.op("Concat", x, g.random(x.dtype, dims) if g.chance(0.5) else x, axis=axis)
    length = x.fixed(axis)
    need(length > 1)
    if g.chance(0.5):
        return g.op("Split", x, outputs=2, axis=axis, split=[1, length - 1])
    return g.op("Split", x, outputs=2, axis=axis, num_outputs=2)


@recipe(4)
def slicing(g, x):
    axis = g.axis(x.rank)
    start, end, step = g.pick((0, 1, 1), (1, 2**63 - 1, 1), (0, -1, 1), (0, 2**31 - 1, 2), (-1, -(2**31), -1))
    ends = g.op("Div", size_of(g, x, axis), g.constant([2])) if g.chance(0.2) else [end]
    return g.op("Slice", x, starts=[start], ends=ends, axes=[axis], steps=g.pick([step], [step], None))


@recipe(3)
def pad(g, x):
    mode = g.pick("constant", "constant", "reflect", "edge", *["wrap"] * (g.opset >= 19))
    axes = some_axes(g, x.rank)
    need(all(x.least(axis) > 2 for axis in axes))
    amounts = np.array([[g.pick(0, 1, 1, 2, -1 if mode == "constant" else 1) for _ in axes] for _ in "be"])
    if g.opset >= 18 and g.chance(0.3):
        return g.op("Pad", x, pads=amounts.ravel(), axes=axes, mode=mode)
    pads = np.zeros((2, x.rank), np.int64)
    pads[:, axes] = amounts
    value = g.pick(None, 1.0) if mode == "constant" else None
    return g.op("Pad", x, pads=pads.ravel().tolist(), mode=mode, value=value, constant_value=value)


@recipe(3)
def repeat(g, x):
    need(x.rank)
    if g.chance(0.5):
        return g.op("Tile", x, repeats=[g.pick(1, 1, 2, 3) for _ in x.dims])
    lead = g.constant([2]) if g.chance(0.5) else size_of(g, x, 0)
    return g.op("Expand", x, g.op("Concat", lead, g.op("Shape", x), axis=0))


@recipe(4)
def gather(g, x):
    axis, kind = g.axis(x.rank), g.pick("Gather", "Gather", "GatherElements", "GatherND")
    if kind == "GatherND":
        return g.op(kind, x, g.indices([2, 1], x.least(0)))
    dims = g.pick([], [3], [2, 2]) if kind == "Gather" else list(x.shapes[0])
    indices = g.indices(dims, x.least(axis))
    return g.op(kind, x, g.op("Cast", indices, to=T.INT32) if g.chance(0.15) else indices, axis=axis)


@recipe(2)
def scatter(g, x):
    need(x.rank)
    reduction = g.pick(None, None, None, "none", "add", "mul", *["max"] * (g.opset >= 18))
    if g.chance(0.5):
        updates = g.random(x.dtype, [1, *x.dims[1:]])
        return g.op("ScatterND", x, g.indices([1, 1], x.least(0)), updates, reduction=reduction)
    axis, dims = g.axis(x.rank), list(x.shapes[0])
    dims[axis] = 1
    kind = "ScatterElements" if g.opset >= 11 else "Scatter"
    return g.op(
        kind, x, g.indices(dims, x.least(axis)), g.random(x.dtype, dims), axis=axis, reduction=reduction
    )


@recipe(4)
def computed_size(g, x):
    """A length goes through some arithmetic, and then sizes a tensor."""
    size = size_of(g, x, g.axis(x.rank))
    if g.chance(0.5):
        size = g.op("Mul", g.op("Cast", size, to=T.FLOAT), g.constant(g.pick(0.5, 1.5), T.FLOAT))
        size = g.op("Cast", g.op(g.pick("Floor", "Ceil", "Sqrt", "Round", "Relu", "Abs"), size), to=T.INT64)
    elif g.chance(0.3):
        size = g.op("Where", g.op("Equal", size, g.constant([-1])), g.constant([1]), size)
    else:
        size = g.op(g.pick("Add", "Mul", "Div", "Max", "Min", "Mod", "Pow"), size, g.constant([g.pick(2, 7)]))
    need(max(each.item() for each in size.values) < 1000)
    if g.chance(0.5):
        fill = g.constant(1, g.any_type()).values[0].reshape(1)
        return g.op("ConstantOfShape", size, value=numpy_helper.from_array(fill))
    dtype = g.pick(T.INT64, T.INT64, T.INT32, T.FLOAT)
    limit = g.op("Cast", g.op("Squeeze", size, axes=[0]), to=dtype)
    return g.op("Range", g.constant(0, dtype), limit, g.constant(1, dtype))


@recipe(2)
def matrices(g, x):
    kind = g.pick("Trilu", "Trilu", "EyeLike", "Det", "OneHot", "ReverseSequence", "CenterCropPad")
    if kind == "OneHot":
        indices = g.op("ArgMax", x, axis=g.axis(x.rank), keepdims=0)
        return g.op(kind, indices, g.constant(12), g.constant([0, 1], x.dtype), axis=g.pick(-1, 0))
    need(x.rank >= 2)
    if kind == "ReverseSequence":
        lengths = g.constant([g.rng.randint(1, x.least(1)) for _ in range(x.fixed(0))])
        return g.op(kind, x, lengths, batch_axis=0, time_axis=1)
    if kind == "CenterCropPad":
        return g.op(kind, x, shape=[3, 5], axes=[-2, -1])
    return g.op(kind, x, upper=g.pick(0, 1), k=g.pick(None, 1))


@recipe(0.5)
def data_dependent(g, x):
    """These become outputs at once: nothing can be built on a size that is not known."""
    need(x.rank and not g.depth)
    kind, unknown = g.pick("NonZero", "Compress", "Unique"), (1, 2, 3)
    if kind == "NonZero":
        found = g.op(kind, x, like=[g.tensor(T.INT64, [x.rank, unknown])])
    else:
        mask = [g.random(T.BOOL, [x.least(0)])] if kind == "Compress" else []
        found = g.op(kind, x, *mask, like=[g.tensor(x.dtype, [unknown])])
    g.results.append(found)
    return g.op("Identity", x)
