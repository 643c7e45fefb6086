"""A build's profile: from the flags, then from the user's samples, then by guessing."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ...analysis.dims import is_static
from ...analysis.facts import Facts
from ...analysis.flow import Flow
from ...analysis.guess import Guesser
from ...analysis.profile import InputSizes
from ...config.settings import Settings, Shapes, Sizes
from ...graph.walk import real_inputs, walk
from ..compare.samples import Feeds
from ..compare.user_inputs import load_inputs
from .spec import Profile, Range

_MAX_SHAPE_TENSOR = 64
_USUAL_VALUES = {"Resize": (16, 256, 2048), "Range": (1, 32, 512)}
"""For an input that holds the size of such a node."""
_END_THE_SEARCH = ("Conv", "ConvTranspose", "CumSum", "GRU", "LSTM", "RNN", "Softmax", "TopK")


def profile_for(model: ir.Model, facts: Facts, settings: Settings) -> Profile:
    sizes = InputSizes(model.graph, settings.sizes)
    samples = load_inputs(settings.inputs, model.graph) if settings.inputs else []
    if samples and sizes.free:
        _span(model, facts, sizes, samples)
    low, middle, high = points = next(Guesser(model, sizes, facts).candidates("build"))
    if settings.dla:  # which takes no range
        guesses = {axis.key: middle[axis.input][axis.index] for axis in sizes.free}
        low, high = sizes.shapes(0, guesses), sizes.shapes(2, guesses)
    profile = Profile(
        shapes={axis.input: (low[axis.input], middle[axis.input], high[axis.input]) for axis in sizes.axes},
        guessed=list(dict.fromkeys(axis.key for axis in sizes.free)),
    )
    for axis in sizes.free:
        if axis.name and "," not in axis.name and axis.name == axis.name.strip():
            profile.guessed_dims[axis.name] = tuple(each[axis.index] for each in profile.shapes[axis.input])
        else:
            profile.guessed_shapes.add(axis.input)
    for value in real_inputs(model.graph):
        name = value.name or ""
        count = math.prod(middle[name])
        if value.dtype not in (ir.DataType.INT32, ir.DataType.INT64) or count > _MAX_SHAPE_TENSOR:
            continue
        if name in sizes.values:
            profile.values[name] = (sizes.values[name][0], sizes.values[name][1], sizes.values[name][2])
        elif given := [tuple(sample[name].ravel().tolist()) for sample in samples]:
            alike = list(zip(*(each for each in given if len(each) == len(given[0]))))
            profile.values[name] = (tuple(map(min, alike)), given[0], tuple(map(max, alike)))
        else:
            is_fixed = name not in profile.shapes and count <= 3
            profile.values[name] = (is_fixed and _usual_values(model, value, points)) or ((1,) * count,) * 3
            profile.guessed_values.add(name)
    return profile


def shape_inputs_of(model: ir.Model) -> list[str]:
    """Those whose contents TensorRT will ask a range for, where no build can tell.

    It works backwards from each size, and gives up at some operators and at an input of dynamic shape.
    """
    flow, facts = Flow(model.graph), Facts(model)
    beyond = {
        value for node in walk(model.graph) if node.op_type in _END_THE_SEARCH for value in node.outputs
    }
    return [
        value.name or ""
        for value in real_inputs(model.graph)
        if value in flow.shape_tensors and is_static(facts.shape(value))
        if (flow.downstream([value], until=beyond) - beyond) & flow.sizes
    ]


def _span(model: ir.Model, facts: Facts, sizes: InputSizes, samples: Sequence[Feeds]) -> None:
    """Give each free axis the range of the samples. A sum must be one at min, opt and max too."""
    guesser, free = Guesser(model, InputSizes(model.graph, Sizes()), facts), sizes.free
    axes, ties = guesser.kinds.axes, guesser.ties
    seen = [{name: each[axis.input].shape[axis.index] for name, axis in axes.items()} for each in samples]
    for axis in free:
        own = sorted(sample[axis.input].shape[axis.index] for sample in samples)
        sizes.given[axis] = (own[0], own[len(own) // 2], own[-1])
    points = [ties.sizes({name: sizes.given[axis][n] for name, axis in axes.items()}) for n in range(3)]
    for axis in free:
        name = guesser.kinds.names[axis]
        if name in ties.formulas and all(ties.sizes(each)[name] == each[name] for each in seen):
            sizes.given[axis] = tuple(point[name] or 0 for point in points)


def _usual_values(model: ir.Model, value: ir.Value, points: Sequence[Shapes]) -> Range | None:
    flow, name = Flow(model.graph), value.name or ""
    if value not in flow.shape_tensors or value.dtype is None:
        return None
    fed = flow.downstream([value])
    kinds = {
        node.op_type for node in walk(model.graph) if not fed.isdisjoint(flow.shape_operands(node).values())
    }
    usual = next((triple for kind, triple in _USUAL_VALUES.items() if kind in kinds), None)
    for shapes, size in zip(points, usual or ()):
        contents = {name: np.full(shapes[name], size, value.dtype.numpy())}
        if Facts(model, shapes, contents).conflicts.keys() - Facts(model, shapes).conflicts.keys():
            return None
    count = math.prod(points[1][name])
    return usual and ((usual[0],) * count, (usual[1],) * count, (usual[2],) * count)
