"""Recipes: the layers of neural networks."""

import numpy as np
from onnx import TensorProto as T

from .scope import need, recipe


def window(g, x, dilates=True):
    rank = x.rank - 2
    need(rank >= 1)
    kernel = [g.pick(1, 2, 3, 3) for _ in range(rank)]
    dilations = [2] * rank if dilates and g.chance(0.15) else None
    spans = [(size - 1) * (2 if dilations else 1) + 1 for size in kernel]
    need(all(x.least(axis + 2) >= span for axis, span in enumerate(spans)))
    attributes = {"kernel_shape": kernel, "strides": [g.pick(1, 1, 2)] * rank, "dilations": dilations}
    if not dilations and g.chance(0.2):
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return attributes | {"pads": [g.rng.randint(0, size // 2) for size in kernel * 2]}


@recipe(20)
def convolution(g, x):
    attributes, channels, filters = window(g, x), x.fixed(1), g.pick(2, 4)
    group = g.pick(1, 1, 1, channels)
    bias = [g.random(x.dtype, [filters * group])] if g.chance(0.6) else []
    if g.chance(0.75):
        weights = g.random(x.dtype, [filters * group, channels // group, *attributes["kernel_shape"]])
        return g.op("Conv", x, weights, *bias, group=group, **attributes)
    weights = g.random(x.dtype, [channels, filters, *attributes["kernel_shape"]])
    extra = (
        [stride - 1 for stride in attributes["strides"]] if "pads" in attributes and g.chance(0.3) else None
    )
    return g.op("ConvTranspose", x, weights, *bias, group=group, output_padding=extra, **attributes)


@recipe(16)
def pool(g, x):
    kind = g.pick("Max", "Max", "Average", "Average", "Lp")
    if g.chance(0.25):
        need(x.rank > 2)
        return g.op(f"Global{kind}Pool", x)
    attributes = window(g, x)
    ceil = int(not any(attributes.get("pads", [1])) and min(attributes["kernel_shape"]) > 1 and g.chance(0.5))
    outputs = 2 if kind == "Max" and g.chance(0.15) else 1
    attributes |= {"ceil_mode": ceil, "count_include_pad": g.pick(0, 1), "p": g.pick(1, 2, 2, 3)}
    return g.op(f"{kind}Pool", x, outputs=outputs, **attributes)


@recipe(8)
def linear(g, x):
    size = x.fixed(-1)
    if x.rank == 2 and g.chance(0.5):
        flip, bias = g.pick(0, 1), [g.random(x.dtype, [4])] * (g.opset < 11 or g.chance(0.7))
        weights = g.random(x.dtype, [4, size] if flip else [size, 4])
        return g.op("Gemm", x, weights, *bias, transB=flip, alpha=g.pick(None, 0.5))
    return g.op("MatMul", x, g.random(x.dtype, g.pick([size, 4], [size, 8], [size])))


@recipe(2)
def einsum(g, x):
    need(2 <= x.rank <= 5)
    lead = g.pick("abc"[: x.rank - 2], "abc"[: x.rank - 2], "...", "ABC"[: x.rank - 2])
    if g.chance(0.3):
        return g.op("Einsum", x, equation=f"{lead}ij->{lead}{g.pick('ji', 'i')}")
    return g.op("Einsum", x, x, equation=f"{lead}ik,{lead}jk->{lead}ij")


@recipe(20)
def normalization(g, x):
    kind = g.pick("Batch", "Batch", "Instance", "Layer", "Layer", "Group", "RMS", "Lp", "MeanVariance", "LRN")
    need(x.rank >= (3 if kind in ("Instance", "Group") else 2))
    if kind in ("LRN", "MeanVariance"):
        need(x.rank == 4)
        return g.op("LRN" if kind == "LRN" else "MeanVarianceNormalization", x, size=3)
    if kind == "Lp":
        return g.op("LpNormalization", x, axis=g.axis(x.rank), p=g.pick(1, 2))
    size = x.fixed(-1 if kind in ("Layer", "RMS") else 1)
    count = {"Batch": 4, "RMS": 1, "Layer": g.pick(1, 2, 2)}.get(kind, 2)
    weights = [g.random(x.dtype, [size], 0.5) for _ in range(count)]
    if kind == "Group":
        groups = g.pick(1, size, 2 - size % 2)
        return g.op("GroupNormalization", x, *weights, num_groups=groups, like=[g.tensor(x.dtype, x.dims)])
    if kind == "Batch" and g.opset >= 14 and g.chance(0.1):
        return g.op("BatchNormalization", x, *weights, outputs=3, training_mode=1)[0]
    return g.op(f"{kind}Normalization", x, *weights, outputs=3 if kind == "Layer" and g.chance(0.1) else 1)


@recipe(6)
def resize(g, x):
    need(x.rank >= 3 and x.dtype != T.BOOL)
    scales = np.array([1, 1] + [g.pick(2, 2, 0.5, 1.5)] * (x.rank - 2), np.float32)
    mode = g.pick("nearest", "linear", *["cubic"] * (g.opset >= 11 and x.rank == 4))
    if g.opset < 11:
        return g.op("Resize" if g.opset == 10 else "Upsample", x, scales=np.ceil(scales), mode=mode)
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick(
            "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel",
            "half_pixel_symmetric" if g.opset >= 19 else "half_pixel",
        ),
        "nearest_mode": g.pick(None, "floor", "ceil", "round_prefer_ceil"),
        "antialias": int(mode != "nearest" and g.chance(0.15)),
        "roi": np.zeros(0, np.float32) if g.opset < 13 else None,
    }  # fmt: skip
    if g.chance(0.55):
        return g.op("Resize", x, scales=scales, **attributes)
    lead = g.op("Slice", g.op("Shape", x), starts=[0], ends=[2], axes=[0])
    sizes = g.op("Concat", lead, g.constant([g.pick(3, 10)] * (x.rank - 2)), axis=0)
    return g.op("Resize", x, scales=attributes["roi"], sizes=sizes, **attributes)


@recipe(10)
def blocks(g, x):
    need(x.rank == 4)
    if g.chance(0.5):
        need(x.fixed(1) % 4 == 0)
        return g.op("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    need(all(shape[2] % 2 == shape[3] % 2 == 0 for shape in x.shapes))
    return g.op("SpaceToDepth", x, blocksize=2)


@recipe(8)
def grid_sample(g, x):
    need(x.rank == 4 or (x.rank == 5 and g.opset >= 20))
    grid = g.random(x.dtype, [x.dims[0], *[3] * (x.rank - 2), x.rank - 2], -1, 1)
    modes = ("linear", "nearest", "cubic") if g.opset >= 20 else ("bilinear", "nearest", "bicubic")
    padding = g.pick("zeros", "border", "reflection")
    mode = g.pick(*modes[: 7 - x.rank])
    return g.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=g.pick(0, 1))


@recipe(14)
def recurrent(g, x):
    need(x.rank == 3)
    kind, gates = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction = g.pick("forward", "forward", "reverse", "bidirectional")
    ways, hidden = 1 + (direction == "bidirectional"), 4
    weights = [g.random(x.dtype, [ways, gates * hidden, size], -0.5, 0.5) for size in (x.fixed(2), hidden)]
    weights += [g.random(x.dtype, [ways, 2 * gates * hidden])] * g.chance(0.6)
    options = {"linear_before_reset": g.pick(0, 1), "clip": g.pick(None, None, None, 3.0)}
    return g.op(kind, x, *weights, outputs=g.pick(1, 2), hidden_size=hidden, direction=direction, **options)


@recipe(4)
def quantized(g, x):
    need(x.rank)
    if g.chance(0.12):
        return g.op("DequantizeLinear", *g.op("DynamicQuantizeLinear", x, outputs=3))
    dtype, axis = g.pick(T.INT8, T.INT8, T.UINT8), g.axis(x.rank)
    dims = [x.fixed(axis)] if g.opset >= 13 and g.chance(0.3) else []
    scale = g.random(x.dtype, dims, 0.02, 0.1)
    zero = g.constant(np.full(dims, g.pick(0, 0, 0, 5)), dtype)
    codes = g.op("QuantizeLinear", x, scale, zero, axis=axis)
    if not dims and g.chance(0.12):
        return g.op("MatMulInteger", codes, g.random(dtype, [x.fixed(-1), 4], 0, 9))
    return g.op("DequantizeLinear", codes, scale, zero, axis=axis)


@recipe(30)
def attention(g, x):
    need(x.rank == 4)
    if g.chance(0.7):
        return g.op("Attention", x, x, x, is_causal=g.pick(0, 1), scale=g.pick(None, 0.5))
    need(x.fixed(3) % 2 == 0)
    cos, sin = (g.random(x.dtype, [x.dims[0], x.dims[2], x.fixed(3) // 2]) for _ in range(2))
    return g.op("RotaryEmbedding", x, cos, sin, interleaved=g.pick(0, 1))


@recipe(1)
def dropout(g, x):
    return g.op(
        "Dropout", x, ratio=0.25 if g.opset < 12 else None, outputs=1 + (g.opset >= 12 and g.chance(0.2))
    )
