"""The made-up models of speed.py: `python speed_models.py KIND FILE SIZE`."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4096


def _save(path, nodes, weights, width, more_inputs=()):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "n", width]) for name in ("v0", "y"))
    graph = helper.make_graph(nodes, "g", [x, *more_inputs], [y], weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def _weight(index):
    array = np.random.default_rng(index).standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    return numpy_helper.from_array(array, f"w{index}")


def single(path, layers):
    """One file. A third of the weights each are initializers, Constant nodes, and inside an If."""
    nodes, weights = [], []
    for index in range(layers):
        x, w, y = f"v{index}", f"w{index}", f"v{index + 1}"
        if index % 3 == 2:
            branches = {}
            for side, op, held in (("then", "MatMul", [_weight(index)]), ("else", "Relu", [])):
                result = helper.make_tensor_value_info(f"{y}{side}", TensorProto.FLOAT, None)
                body = [helper.make_node(op, [x, w][: 1 + len(held)], [result.name])]
                branches[f"{side}_branch"] = helper.make_graph(body, side, [], [result], held)
            nodes.append(helper.make_node("If", ["deep"], [y], **branches))
            continue
        if index % 3:
            nodes.append(helper.make_node("Constant", [], [w], value=_weight(index)))
        else:
            weights.append(_weight(index))
        nodes.append(helper.make_node("MatMul", [x, w], [y]))
    nodes.append(helper.make_node("Relu", [f"v{layers}"], ["y"]))
    _save(path, nodes, weights, WIDTH, [helper.make_tensor_value_info("deep", TensorProto.BOOL, [])])


def external(path, layers):
    """External data, and one fused attention to fix."""
    weights = []
    with path.with_suffix(".data").open("wb") as file:
        for tensor in map(_weight, range(layers)):
            onnx.external_data_helper.set_external_data(
                tensor, Path(file.name).name, file.tell(), len(tensor.raw_data)
            )
            file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            weights.append(TensorProto.FromString(tensor.SerializeToString()))
    nodes = [
        helper.make_node("MatMul", [f"v{index}", f"w{index}"], [f"v{index + 1}"]) for index in range(layers)
    ]
    attention = {"domain": "com.microsoft", "num_heads": 32, "mask_filter_value": -1e4}
    nodes.append(helper.make_node("MultiHeadAttention", [f"v{layers}"] * 3, ["y"], **attention))
    _save(path, nodes, weights, WIDTH)


def long(path, count):
    """A chain, with a fused operator at every tenth node."""
    nodes = []
    for index in range(count):
        x, y = f"v{index}", f"v{index + 1}" if index + 1 < count else "y"
        op, domain = (
            ("BiasGelu", "com.microsoft") if index % 10 == 9 else (("Add", "Tanh", "Mul")[index % 3], "")
        )
        nodes.append(
            helper.make_node(op, [x] if op == "Tanh" else [x, "bias"], [y], f"n{index}", domain=domain)
        )
    _save(path, nodes, [numpy_helper.from_array(np.ones(8, np.float32), "bias")], 8)


if __name__ == "__main__":
    {"single": single, "external": external, "long": long}[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
