"""Models on which one fix undoes or hides another, unless each minds what the target then does."""

import pytest

import onnxdoctor
from onnxdoctor.testing import load

# target, opset, graph
CASES = {
    "opset 12 inside a branch": (
        "7.1.3",
        13,
        """g (float[n, 3, 4] x) => (float[n, 4] y) <int64[1] axes = {1}, int64 count = {2}, bool on = {1}> {
            start = ReduceSum <keepdims = 0> (x, axes)
            y = Loop (count, on, start) <
            body = b (int64 i, bool go, float[n, 4] v) => (bool more, float[n, 4] w) {
                more = Identity(go)
                total = ReduceSum(v, axes)
                w = Sub(v, total)
            }>
        }""",
    ),
    "Not in a size, without Xor": (
        "7.1.3",
        12,
        """g (float[n] x) => (float[?] y) <int64[1] six = {6}, int64[1] two = {2}> {
            size = Shape(x)
            small = Less(size, six)
            large = Not(small)
            to = Where(large, size, two)
            y = ConstantOfShape(to)
        }""",
    ),
    "an int8 constant as an output": (
        "8.6",
        13,
        """g (float[n] x) => (float[n] y, int8[2, 1] z) <int8[2] codes = {3, -7}, int64[2] to = {2, 1}> {
            y = Neg(x)
            z = Reshape(codes, to)
        }""",
    ),
    "integers quantised by an integer scale": (
        "10.3",
        23,
        """g (int32[n, 2] x) => (int32[n, 1] y) <int32 scale = {2}, int8 zero = {0}, int8[2, 1] w = {3, -7}> {
            codes = QuantizeLinear(x, scale, zero)
            y = MatMulInteger(codes, w)
        }""",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fixes_settle_on_a_right_model(name):
    target, opset, graph = CASES[name]
    result = onnxdoctor.fix(load(f'<ir_version: 10, opset_import: ["": {opset}]> {graph}'), target=target)
    assert result.fixed
    assert not result.errors
    assert (result.comparison.status, result.build.status) == ("same", "built")
