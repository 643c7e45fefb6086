"""Small models that several test files share."""

from onnxdoctor.testing import load

HEADER = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1, "acme": 1, "local": 1]>\n'
CLEAN = HEADER + "g (float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }"
FUSED = "unfuse-mha/packed_qkv"
CUSTOM = HEADER + 'g (float[n] x) => (float[n] y) { ["first"] a = acme.Frob(x) ["second"] y = acme.Frob(a) }'
OVERFLOWS = HEADER + "g (float[n, m] x) => (float[n, 1] y) { y = ReduceLogSumExp <axes = [1]> (x) }"
WEIGHTED = (
    "# weights: w\n"
    + HEADER
    + """g (float[1, n, 64] x, float[64, 64] w) => (float[1, n, 64] y) {
        ["project"] q = MatMul(x, w)
        ["attend"] y = com.microsoft.MultiHeadAttention <num_heads = 4, mask_filter_value = -9.0> (q, x, x)
    }"""
)
# So many scores lie close together that TF32 changes their order.
RANKED = (
    HEADER
    + """g (float[64, 256] x, float[256, 512] W) => (float[64, 400] picked) <int64[1] k = {400}> {
        ["score"] s = MatMul(x, W)
        ["squash"] p = Softsign(s)
        ["rank"] best, at = TopK(p, k)
        ["wave"] place = Cast <to = 1> (at)
        picked = Sin(place)
    }"""
)


# Nothing can run acme.Frob, nor tell what it hands to the node that is rewritten.
UNCOMPARABLE = (
    HEADER
    + """g (float[4] x) => (float[4] y) {
        f = acme.Frob(x)
        c = Cast <to = 1> (f)
        y = com.microsoft.QuickGelu(c)
    }"""
)

# Unique has no fix. The second product is reshaped by a size of the model's input.
PICKS = f"""# weights: w1, w2
{HEADER} g (float[n, 8] x, float[8, 8] w1, float[8, 4] w2) => (float[m, k] y, int64[m] kinds)
    <int64[1] rest = {{-1}}> {{
    a = MatMul(x, w1)
    best = ArgMax <axis = 1, keepdims = 0> (a)
    ["unique"] kinds, first = Unique(best)
    picked = Gather(a, first)
    ["second"] b = MatMul(picked, w2)
    count = Shape <end = 1> (kinds)
    shape = Concat <axis = 0> (count, rest)
    c = Reshape(b, shape)
    ["last"] y = Tanh(c)
}}"""
# As a speech model does: a length from a float input, and noise of that length.
SPEECH = f"""# weights: w1, w2
{HEADER} g (float[n, 8] x, float[1] speed, float[8, 8] w1, float[8, 4] w2) => (float[t, 4] y)
    <int64 zero = {{0}}, int64 one = {{1}}, float three = {{3}}, int64[1] axis = {{1}}> {{
    a = MatMul(x, w1)
    size = Size(x)
    wide = Cast <to = 1> (size)
    pace = Abs(speed)
    frames = Mul(wide, pace)
    more = Add(frames, three)
    total = ReduceSum <keepdims = 0> (more)
    length = Cast <to = 7> (total)
    steps = Range(zero, length, one)
    times = Cast <to = 1> (steps)
    column = Unsqueeze(times, axis)
    row = Gather(a, zero)
    grid = Mul(column, row)
    b = MatMul(grid, w2)
    noise = RandomNormalLike(b)
    y = Add(b, noise)
}}"""

# Two sets of three. trtexec can be told the first.
ODD_NAMES = (
    'a "b" $(touch pwned)',
    "x:0 `touch pwned` \\n\u2019",
    "file",
    "it's, $HOME",
    "a\nb/\u00e9",
    '"; {y}\\',
)


def oddly_named(names):
    """Its two inputs and its output."""
    ports = "(float[n, 8] a, float[n, 8] b, float[8, 8] w) => (float[n, 8] y)"
    model = load(f"{HEADER} g {ports} {{ c = Sub(a, b) y = MatMul(c, w) }}", ["w"])
    for port, name in zip((*model.graph.input, *model.graph.output), names, strict=True):
        port.name = name
    model.graph.node[0].input[:], model.graph.node[1].output[:] = names[:2], names[2:]
    return model
