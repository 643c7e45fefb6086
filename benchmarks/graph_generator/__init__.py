"""Seeded, valid ONNX graphs. The recipes follow ONNX's operator definitions and know nothing of TensorRT."""

import random
from typing import NamedTuple

import onnx

from . import control, layers, tensors  # noqa: F401  (they register their recipes)
from .scope import Scope

OPSETS = (9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 17, 18, 18, 19, 20, 21, 22, 23)


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    dims: dict[str, tuple[int, int, int]]
    """Min, opt and max of each named dimension. The graph is valid at all three."""


def generate(seed: int, index: int) -> Case:
    rng = random.Random(f"{seed}/{index}")
    while True:
        scope = Scope(rng, rng.choice(OPSETS))
        for _ in range(rng.choice((1, 1, 2))):
            scope.new_input()
        scope.grow(rng.randint(2, 6))
        model = scope.model()
        if len(model.graph.node) < 2:
            continue
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            continue
        named = {dim.dim_param for each in model.graph.input for dim in each.type.tensor_type.shape.dim}
        return Case(f"{seed}-{index}", model, {k: v for k, v in scope.dims.items() if k in named})
