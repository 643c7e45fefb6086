"""Models of one node, and their results, for the tests of fused operators."""

import re

import numpy as np
import onnxruntime
from onnx.numpy_helper import to_array

from onnxdoctor.testing import load

DOMAINS = '"com.microsoft": 1, "org.pytorch.aten": 1, "aten": 1, "mmdeploy": 1, "mmcv": 1'


def one_node(call, inputs, outputs="T[?,?,?] y", dtype="float", opset=17, before=""):
    """`T` stands for `dtype`. Inputs whose names are capitals are weights; `;` separates outputs."""
    results = ", ".join(each.split()[-1] for each in outputs.split(";"))
    declared = ", ".join(each for each in outputs.split(";") if '""' not in each)
    text = f"""<ir_version: 10, opset_import: ["": {opset}, {DOMAINS}]>
        g ({inputs}) => ({declared}) {{ {before} {results} = {call} }}"""
    return load(re.sub(r"\bT\b", dtype, text), weights=re.findall(r"\] ([A-Z]\w*)(?=,|$)", inputs))


def weights(model):
    return {tensor.name: to_array(tensor) for tensor in model.graph.initializer}


def run(model, **feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
