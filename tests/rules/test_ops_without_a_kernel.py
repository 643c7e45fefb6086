"""Foreign operators that nothing here can run. Each fix is held against NumPy, at two sizes."""

import math

import numpy as np
import pytest
from one_node import assert_close, noise, one_node, run, softmax, weights

from onnxdoctor.testing import assert_fires, assert_fixes

MAP = "T[?,?,?,?] y"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def fast_gelu(x):
    return x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))) / 2


def normal(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def in_groups(x, gamma, beta, epsilon=1e-5):
    """Two groups, with the channels last."""
    grouped = x.reshape(len(x), -1, 2, x.shape[-1] // 2)
    return normal(grouped, (1, 3), epsilon).reshape(x.shape) * gamma + beta


def channels_first(formula):
    return lambda x, **rest: np.moveaxis(formula(np.moveaxis(x, 1, -1), *rest.values()), -1, 1)


def convolve(x, kernel):
    """Channels last in both."""
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[1:3], (1, 2))
    return np.einsum("bhwcij,mijc->bhwm", windows, kernel)


def skip_group_norm(x, skip, G, H, C):
    total = x + skip[:, None, None] + C
    return [in_groups(total, G, H) * sigmoid(in_groups(total, G, H)), total]


def gated(q, positions, C, W, D, Eco):
    heads = (q + C).reshape(*q.shape[:2], 2, 4).swapaxes(1, 2)
    update, reset = np.split(sigmoid((heads @ W + D).reshape(*heads.shape[:3], 2, 3).sum(-1)), 2, -1)
    return (update * (reset * Eco - 1) + 2) * positions


def gemma(angles, q, r, k, s):
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    return [q * cos + r * sin, k * cos + s * sin]


def nearest(x, grid):
    """With corners aligned, and the border repeated."""
    last = np.array(x.shape[:1:-1]) - 1
    columns, rows = np.moveaxis(np.clip(np.rint((grid + 1) / 2 * last), 0, last).astype(int), -1, 0)
    return np.stack([image[:, i, j] for image, i, j in zip(x, rows, columns)])


NORM = "T[6] G, T[6] H"
MICROSOFT = [
    (
        "unfuse-gelu",
        "GemmFastGelu (x, W, C)",
        "T[B,S,4] x, T[4,6] W, T[6] C",
        lambda x, W, C: fast_gelu(x @ W + C),
    ),
    (
        "unfuse-gelu",
        "BiasSplitGelu (x, C)",
        "T[B,S,6] x, T[6] C",
        lambda x, C: (x + C)[..., :3] * gelu(x + C)[..., 3:],
    ),
    ("unfuse-bias", "BiasAdd (x, C, z)", "T[B,S,6] x, T[B,S,6] z, T[6] C", lambda x, z, C: x + z + C),
    ("unfuse-bias", "BiasDropout (x, C)", "T[B,S,6] x, T[6] C", lambda x, C: x + C),
    (
        "unfuse-bias",
        "BiasSoftmax <axis=2, is_inner_broadcast=1> (x, z)",
        "T[B,S,6] x, T[B,1,6] z",
        lambda x, z: softmax(x + z),
    ),
    (
        "unfuse-bias",
        "BiasSoftmax <axis=2, is_inner_broadcast=0> (x, z)",
        "T[B,S,6] x, T[S,6] z",
        lambda x, z: softmax(x + z),
    ),
    (
        "unfuse-group-norm",
        "GroupNorm <groups=2, activation=0, epsilon=0.1> (x, G, H)",
        f"T[B,S,3,6] x, {NORM}",
        lambda x, G, H: in_groups(x, G, H, 0.1),
        MAP,
    ),
    (
        "unfuse-group-norm",
        "GroupNorm <groups=2, activation=0, channels_last=0> (x, G, H)",
        f"T[B,6,S,3] x, {NORM}",
        channels_first(in_groups),
        MAP,
    ),
    (
        "unfuse-group-norm",
        "SkipGroupNorm <groups=2, activation=1> (x, G, H, skip, C)",
        f"T[B,S,3,6] x, T[B,6] skip, {NORM}, T[6] C",
        skip_group_norm,
        f"{MAP}; T[?,?,?,?] sum",
    ),
    (
        "unfuse-conv",
        "NhwcConv (x, W, C)",
        "T[B,S,5,4] x, T[6,2,3,4] W, T[6] C",
        lambda x, W, C: convolve(x, W) + C,
        MAP,
    ),
    (
        "unfuse-conv",
        'NhwcFusedConv <activation="Tanh"> (x, W)',
        "T[B,S,5,4] x, T[6,4,2,3] W",
        lambda x, W: np.tanh(convolve(x, np.moveaxis(W, 1, -1))),
        MAP,
    ),
    (
        "unfuse-matmul",
        'FusedMatMulActivation <activation="Softmax", activation_axis=-1, transB=1> (x, W)',
        "T[B,S,4] x, T[6,4] W",
        lambda x, W: softmax(x @ W.T),
    ),
    (
        "unfuse-position-bias",
        "GatedRelativePositionBias <num_heads=2> (q, C, positions, W, D, Eco)",
        "T[B,S,8] q, T[1,2,S,S] positions, T[8] C, T[4,6] W, T[6] D, T[1,2,1,1] Eco",
        gated,
        MAP,
    ),
    (
        "unfuse-rotary-embedding",
        "GemmaRotaryEmbedding (angles, q, r, k, s)",
        "T[B,S,4] angles, " + ", ".join(f"T[B,2,S,4] {name}" for name in "qrks"),
        gemma,
        f"{MAP}; T[?,?,?,?] z",
    ),
]
X, SAMPLED = "T[B,S,6] x", "T[B,2,S,5] x, T[B,3,4,2] grid"
ATEN = [
    (
        '"layer_norm", normalized_shape=[6], eps=0.1> (x, G, H)',
        f"{X}, {NORM}",
        lambda x, G, H: normal(x, -1, 0.1) * G + H,
    ),
    (
        '"layer_norm"> (x, shape, "", "", eps)',
        "T[B,3,6] x, int64[2] shape = {3,6}, float eps = {0.1}",
        lambda x, **_: normal(x, (1, 2), 0.1),
    ),
    ('"group_norm", num_groups=2> (x, G, H)', f"T[B,6,S] x, {NORM}", channels_first(in_groups)),
    (
        '"grid_sampler", interpolation_mode=1, padding_mode=1, align_corners=1> (x, grid)',
        SAMPLED,
        nearest,
        MAP,
    ),
    ('"triu"> (x, k)', f"{X}, int64 k = {{1}}", lambda x, k: np.triu(x, 1)),
    ('"tril"> (x)', X, lambda x: np.tril(x)),
    ('"gelu", approximate="tanh"> (x)', X, fast_gelu),
    ('"silu"> (x)', X, lambda x: x * sigmoid(x)),
    ('"mish"> (x)', X, lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    ('"hardswish"> (x)', X, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    ('"hardsigmoid"> (x)', X, lambda x: np.clip(x + 3, 0, 6) / 6),
    ('"rsqrt"> (x)', X, lambda x: np.where(x > 0, abs(x) ** -0.5, np.nan)),
    ('"cumsum", dim=1> (x)', X, lambda x: x.cumsum(1)),
    ('"embedding"> (x, rows)', f"{X}, int64[2] rows = {{1,0}}", lambda x, rows: x[rows]),
    ('"roll", shifts=[2,-7], dims=[1,-1]> (x)', X, lambda x: np.roll(x, (2, -7), (1, 2))),
    (
        '"unfold", dimension=1, size=2, step=3> (x)',
        X,
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 1)[:, ::3],
        MAP,
    ),
]
CASES = [
    *((rule, f"com.microsoft.{call}", *rest) for rule, call, *rest in MICROSOFT),
    *(("aten-fallback", f"org.pytorch.aten.ATen <operator={call}", *rest) for call, *rest in ATEN),
    ("aten-fallback", "org.pytorch.aten.triu (x)", X, lambda x: np.triu(x)),
    (
        "mmdeploy-op",
        "mmdeploy.grid_sampler <interpolation_mode=1, padding_mode=1, align_corners=1> (x, grid)",
        SAMPLED,
        nearest,
        MAP,
    ),
    (
        "mmdeploy-op",
        "mmdeploy.TRTInstanceNormalization (x, G, H)",
        f"T[B,6,S,3] x, {NORM}",
        channels_first(lambda x, G, H: normal(x, (1, 2)) * G + H),
        MAP,
    ),
]


def samples(model):
    for sizes in ({"B": 2, "S": 5}, {"B": 3, "S": 9}):
        feeds = {}
        for index, each in enumerate(model.graph.input):
            shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in each.type.tensor_type.shape.dim]
            feeds[each.name] = noise(index + 1, *shape)[index]
        yield {name: array for name, array in feeds.items() if name not in weights(model)}


@pytest.mark.parametrize("case", CASES, ids=[case[1] for case in CASES])
def test_the_fix_computes_the_documented_formula(case):
    rule, call, inputs, formula, *outputs = case
    model = one_node(call, inputs, *outputs)
    names = [each.split(" = ")[0].split()[-1] for each in inputs.split(", ")]
    fixed = assert_fixes(rule, model, compared=False).model
    for feeds in samples(model):
        known = feeds | weights(model)
        expected = formula(**{name: known[name] for name in names})
        assert_close(run(fixed, **feeds), expected if isinstance(expected, list) else [expected])


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_positions_fall_in_t5s_buckets(both_ways):
    model = one_node(
        f"com.microsoft.RelativePositionBias <max_distance=20, is_bidirectional={both_ways}> (Table, n, n)",
        "T[S] x, T[8,2] Table",
        MAP,
        before="n = Size (x)",
    )
    fixed = assert_fixes("unfuse-position-bias", model, compared=False).model

    def bucket(offset):
        count, distance = (4, abs(offset)) if both_ways else (8, max(-offset, 0))
        near = count // 2
        if distance >= near:
            distance = min(count - 1, near + int(math.log(distance / near, 20 / near) * near))
        return distance + (count if both_ways and offset > 0 else 0)

    for length in (3, 30):
        buckets = [[bucket(j - i) for j in range(length)] for i in range(length)]
        assert_close(run(fixed, x=noise(length)), [weights(model)["Table"].reshape(1, 2, 8)[..., buckets]])


@pytest.mark.parametrize("modulated", [False, True])
def test_a_deformable_convolution_with_whole_offsets_is_a_shifted_one(modulated):
    call = "MMCVModulatedDeformConv2d" if modulated else "MMCVDeformConv2d"
    model = one_node(
        f"mmcv.{call} <stride=[1,1], padding=[0,0], dilation=[1,1], groups=1, deform_groups=1> "
        + ("(x, offsets, mask, W)" if modulated else "(x, offsets, W)"),
        "T[B,3,6,7] x, T[B,8,5,6] offsets, " + "T[B,4,5,6] mask, " * modulated + "T[4,3,2,2] W",
        MAP,
        opset=19,
    )
    fixed = assert_fixes("mmdeploy-op", model, compared=False).model
    x, down = noise(2, 3, 6, 7), np.zeros((2, 8, 5, 6), np.float32)
    down[:, ::2] = 1
    feeds = {"x": x, "offsets": down} | (
        {"mask": np.full((2, 4, 5, 6), 0.5, np.float32)} if modulated else {}
    )
    shifted = np.moveaxis(np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2), 1, -1)
    expected = np.moveaxis(convolve(shifted, np.moveaxis(weights(model)["W"], 1, -1)), -1, 1)
    assert_close(run(fixed, **feeds), [expected / (1 + modulated)])


@pytest.mark.parametrize(
    ("rule", "call", "inputs", "reason"),
    [
        ("aten-fallback", 'ATen <operator="svd"> (x)', X, "no rewrite for aten::svd"),
        ("aten-fallback", "aten.cumsum (x, dim)", f"{X}, int64 dim", "`dim` is not a constant"),
        ("unfuse-bias", 'com.microsoft.BiasDropout (x, x, "", "", on)', f"{X}, bool on", "training mode"),
    ],
)
def test_what_cannot_be_cured_says_why(rule, call, inputs, reason):
    (finding,) = assert_fires(rule, one_node(call, inputs))
    assert finding.fix == "none"
    assert reason in finding.fix_summary
