"""Small models with constants of any type, for the tests of types and quantisation."""

import numpy as np
import onnx
import onnxruntime

import onnxdoctor
from onnxdoctor.testing import load


def graph(signature, body, opset=17, **constants):
    model = load(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g {signature} {{{body}}}'
    )
    used = {name for node in _nodes(model.graph) for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name)
        for name, array in constants.items()
        if name in used
    )
    return model


def _nodes(body):
    for node in body.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def operators(model):
    return [node.op_type for node in _nodes(model.graph)]


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.002, 0.01, shape).astype(np.float32)


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_identical(before, after, **feeds):
    """Bit for bit, on inputs that reach the ends of their types, as random samples do not."""
    for wanted, got in zip(run(before, feeds), run(after, feeds), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def found(rule, model, target):
    findings = onnxdoctor.check(model, target=target).findings
    assert not [each.message for each in findings if each.rule == "rule-crashed"]
    return [each for each in findings if each.rule == rule]
