"""Random numbers, which each runtime draws in its own way, and the constants that stand in for them."""

import numpy as np
import onnx_ir as ir

from ...analysis.evaluate import RANDOM
from ...analysis.flow import Flow
from ...graph.walk import attribute, op_id, walk

_NORMAL, _UNIFORM = ("RandomNormal", "RandomNormalLike"), ("RandomUniform", "RandomUniformLike")
_HELD_AT = 0.625
"""In deviations above the mean, or as a share of the range. At zero, what scales the noise had no say."""


def noise_of(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that draw normal or uniform numbers."""
    return [node for node in walk(graph) if op_id(node) in (*_NORMAL, *_UNIFORM)]


def _start_and_span(node: ir.Node) -> tuple[float, float]:
    if node.op_type in _NORMAL:
        return attribute(node, "mean", 0.0), attribute(node, "scale", 1.0)
    low = attribute(node, "low", 0.0)
    return low, attribute(node, "high", 1.0) - low


def held_at(node: ir.Node) -> float:
    start, span = _start_and_span(node)
    return start + _HELD_AT * span


def _spread(number: float) -> float:
    """One step of float32. At none, onnxruntime aborts and TensorRT refuses the model."""
    return max(float(np.spacing(np.float32(abs(number)))), 2.0**-100)


def silence(graph: ir.Graph) -> None:
    """Leave each distribution one number to draw."""
    for node in noise_of(graph):
        at = held_at(node)
        narrowed = (
            {"mean": at, "scale": _spread(at)}
            if node.op_type in _NORMAL
            else {"low": at, "high": at + _spread(at)}
        )
        for name, number in narrowed.items():
            node.attributes.add(ir.AttrFloat32(name, number))


def drawn_outputs(graph: ir.Graph) -> list[str]:
    """Those that depend on random numbers."""
    spans = {node: _start_and_span(node) for node in noise_of(graph)}
    silent = {node for node, (start, span) in spans.items() if abs(span) <= 2 * _spread(start)}
    noise = [node.outputs[0] for node in walk(graph) if node.op_type in RANDOM and node not in silent]
    fed = Flow(graph).downstream(noise) if noise else ()
    return [value.name or "" for value in graph.outputs if value in fed]
