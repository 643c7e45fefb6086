"""Restrictions on types and operands, each just inside and just outside its releases."""

import numpy as np
import pytest
from typed_models import found, graph

CONSTANTS = {
    "two": np.array([2]),
    "halves": np.array([1, 1]),
    "twice": np.array([1, 1, 2, 2], np.float32),
    "scale": np.float32(0.1),
    "zero": np.int8(0),
    "step": np.array(8),
    "window": np.ones(16, np.float16),
    "codes": np.ones((64, 64), np.int8),
    "tiles": np.ones((2, 2), np.float32),
}
HEADS = "float16[2, 4, 8, 64] x, float16[2, 4, 8, 64] k"
DEFORMED = "[1, 1, 3, 3] x, {0}[1, 1, 2, 2] w, {0}[1, 8, 2, 2] o"

# rule | releases that refuse | releases that do not | opset | inputs | type of y | nodes
TABLE = f"""
operand-type | 7.0 11.4 | | 13 | bool[4] x | bool | y = Add(x, x)
operand-type | 7.0 11.4 | | 13 | bool[4] x | bool | y = Less(x, x)
operand-type | 7.0 11.4 | | 13 | int32[4] x | int32 | y = Sqrt(x)
operand-type | 7.0 11.4 | | 13 | bool[1, 1, 2, 2] x | bool | y = Resize(x, "", twice)
operand-type | 7.0 7.2 | 8.0 | 13 | bool[1] x | bool | y = Expand(x, two)
operand-type | 7.0 7.2 | 8.0 | 13 | bool[2] x | bool | y, z = Split(x, halves)
operand-type | 8.0 8.4 | 8.5 | 13 | bool[4] x | bool | y = GatherElements(x, two)
operand-type | 8.2 8.4 | 8.5 | 13 | bool[4] x | bool | y = GatherND(x, two)
operand-type | 8.0 11.4 | | 13 | int32[1, 1, 4, 4] x | int32 | y = LpPool<kernel_shape=[2, 2]>(x)
operand-type | 8.4 rtx-1.4 rtx-1.7 | 8.5 | 9 | int32[1, 1, 2, 2] x | int32 | y = Upsample(x, twice)
operand-type | rtx-1.5 rtx-1.7 | | 13 | int8[4] x | int8 | y = Clip(x, "", zero)
operand-type | | rtx-1.5 rtx-1.7 | 13 | int8[4] x | int8 | y = Clip(x, zero)
operand-type | 8.4 11.4 | | 27 | float16 x | float16 | y = Range(x, x, x)
operand-type | 10.5 11.4 | | 17 | float16[1, 64, 1] x | float16 | y = STFT(x, step, window)
operand-type | 10.1 | | 22 | bfloat16{DEFORMED.format("bfloat16")} | bfloat16 | y = DeformConv(x, w, o)
operand-type | | 10.1 | 22 | float16{DEFORMED.format("float16")} | float16 | y = DeformConv(x, w, o)
mixed-types | 10.1 11.0 | | 22 | float{DEFORMED.format("float16")} | float | y = DeformConv(x, w, o)
mixed-types | 8.4 8.6 11.0 | | 13 | float x, int32 n | float | y = Range(x, n, x)
unsupported-type | 8.6 | 9.0 | 13 | float[4] x | float | h = Cast<to=16>(x) y = Cast<to=1>(h)
unsupported-type | 7.0 11.4 | | 13 | float[4] x | string | y = Constant<value_string="a">()
quantization-scale | 7.0 7.2 | 8.0 | 13 | int8[4] x, float s | float | y = DequantizeLinear(x, s, zero)
quantization-zero-point | 7.0 7.2 | 8.0 | 13 | int8[4] x | float | z = Abs(zero) y = DequantizeLinear(x, scale, z)
quantization-scale | 10.0 11.4 | | 21 | float x | float | y = DequantizeLinear<block_size=32>(codes, tiles)
attention-form | 10.14 11.4 | 10.13 | 23 | {HEADS} | float16 | y = Attention<softmax_precision=1>(x, k, k)
attention-form | 10.14 11.4 | 10.13 | 23 | {HEADS} | float16 | y, "", "", z = Attention(x, k, k)
tensor-scatter-form | 10.15 11.4 | 10.14 | 24 | {HEADS} | float16 | y = TensorScatter<axis=1>(x, k)
"""  # noqa: E501


@pytest.mark.parametrize("row", TABLE.strip().splitlines(), ids=lambda row: row.rpartition("= ")[2])
def test_both_sides(row):
    rule, refusing, accepting, opset, inputs, dtype, nodes = map(str.strip, row.split("|"))
    model = graph(f"({inputs}) => ({dtype}[] y)", nodes, int(opset), **CONSTANTS)
    for target in (*refusing.split(), *accepting.split()):
        severities = [finding.severity for finding in found(rule, model, target)]
        assert ("error" in severities) == (target in refusing.split()), target
