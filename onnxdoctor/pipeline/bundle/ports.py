"""Small edits at a model's edge: a switch for its noise, a probe, and ports that NumPy and Triton take."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx_ir as ir

from ...analysis.dims import is_static
from ...analysis.facts import Facts
from ...analysis.flow import Flow
from ...config.settings import Settings
from ...core.errors import UsageError
from ...graph.document import Document
from ...graph.walk import reads, real_inputs, walk
from ...graph.weights import Array
from ...rewrite.context import Context
from ...rewrite.fix import Declined
from ...rewrite.upgrade import raise_opset
from ...runtime.compare.closeness import multiplies
from ...runtime.compare.margins import CHOICES
from ...runtime.compare.noise import held_at, noise_of
from ...targets import Target

_WHERE_OPSET = 9
_EVERY = 61
"""A prime, so that a probe meets every row, column and channel."""


def hold_noise(document: Document, switch: str, settings: Settings) -> bool:
    """Add a bool input. Where it is true, each random number is a constant, so that runs can be compared.

    TensorRT refuses a bool input of fixed shape that sizes follow from, so there its length of 1 is dynamic.
    """
    if not noise_of(document.model.graph):
        return False
    if document.opset < _WHERE_OPSET:
        try:
            raise_opset(Context(document, settings), _WHERE_OPSET)
        except Declined as reason:
            raise UsageError(
                f"holding its random numbers needs opset {_WHERE_OPSET}, and {reason}"
            ) from reason
    nodes, facts, graph = noise_of(document.model.graph), Facts(document.model), document.model.graph
    decides_sizes = not Flow(graph).shape_tensors.isdisjoint(node.outputs[0] for node in nodes)
    graph.inputs.append(port := ir.val(switch, ir.DataType.BOOL, [switch if decides_sizes else 1]))
    first = _constant(document, np.array(0, np.int64))
    graph.insert_before(graph[0], [first, picked := _node(document, "Gather", port, first.outputs[0])])
    held = picked.outputs[0]
    for node in nodes:
        noise, number = node.outputs[0], held_at(node)
        constant = _constant(document, np.array(number, (facts.dtype(noise) or ir.DataType.FLOAT).numpy()))
        choice = _node(document, "Where", held, constant.outputs[0], noise)
        _take_over(document, noise, choice.outputs[0], [constant, choice])
    return True


def add_probe(document: Document, name: str) -> bool:
    """Add a small output, drawn from the last layers before the model starts to select.

    On noise a detector finds nothing, or finds what rounding decides. These numbers can be checked anyway.
    """
    graph, facts = document.model.graph, Facts(document.model)
    flow, choosers = Flow(graph), [node for node in graph if any(n.op_type in CHOICES for n in walk([node]))]
    layers = [
        node.outputs[0]
        for node in graph
        if multiplies(node) and node.outputs[0] in flow.fed_by_contents and facts.shape(node.outputs[0])
    ]
    fed = flow.downstream(layers)
    chosen = flow.downstream(v for node in choosers if not fed.isdisjoint(reads(node)) for v in node.outputs)
    early = [value for value in layers if value not in chosen]
    inner = flow.upstream(each for value in early if (maker := value.producer()) for each in reads(maker))
    if not (chosen and (last := [value for value in early if value not in inner]) and document.opset >= 10):
        return False

    def add(op: str, *inputs: ir.Value, **attributes: int | ir.TensorProtocol) -> ir.Value:
        graph.append(node := _node(document, op, *inputs, **attributes))
        return node.outputs[0]

    flat, zero, end, step = (
        add("Constant", value=ir.tensor(np.array([n], np.int64))) for n in (-1, 0, 2**31 - 1, _EVERY)
    )
    pieces = [add("Slice", add("Reshape", value, flat), zero, end, zero, step) for value in last]
    probe = add("Concat", *(add("Cast", each, to=int(ir.DataType.FLOAT)) for each in pieces), axis=0)
    probe.name, probe.dtype, probe.shape = name, ir.DataType.FLOAT, ir.Shape([None])
    graph.outputs.append(probe)
    return True


def engine_type(dtype: ir.DataType, target: Target) -> ir.DataType:
    if dtype == ir.DataType.INT64 and not target.has("int64"):
        return ir.DataType.INT32
    return ir.DataType.FLOAT if dtype == ir.DataType.DOUBLE else dtype


def shape_inputs(model: ir.Model, profile: Collection[str]) -> list[str]:
    """Those whose profile is of their contents. No other input of a fixed shape has one."""
    facts = Facts(model)
    fixed = (value for value in real_inputs(model.graph) if is_static(facts.shape(value)))
    return [value.name for value in fixed if value.name and value.name in profile]


def adapt_ports(document: Document, target: Target, *, triton: bool, is_engine: bool) -> bool:
    """NumPy has no bfloat16. Triton has no scalars without batching, and one type for each tensor."""
    graph, facts, changed = document.model.graph, Facts(document.model), False
    for value in (*real_inputs(graph), *graph.outputs):
        dtype, is_scalar = facts.dtype(value), triton and facts.shape(value) == ()
        if dtype is None or facts.info(value).container:
            raise UsageError(
                f"'{value.name}' is not a tensor, and a bundle passes nothing else. See --end-at"
            )
        narrow = engine_type(dtype, target) if triton and not is_engine else dtype
        narrow = ir.DataType.FLOAT if dtype.numpy().kind == "V" else narrow
        if not (is_scalar or narrow != dtype):
            continue
        changed, is_input = True, value.is_graph_input()
        port = ir.val("", narrow, [1] if is_scalar else value.shape)
        last, nodes = port if is_input else value, list[ir.Node]()
        if is_scalar:
            nodes.append(_constant(document, np.array([] if is_input else [1], np.int64)))
            nodes.append(_node(document, "Reshape", last, nodes[0].outputs[0]))
            last = nodes[-1].outputs[0]
        if narrow != dtype:
            nodes.append(_node(document, "Cast", last, to=int(dtype if is_input else narrow)))
            last = nodes[-1].outputs[0]
        if is_input:
            port.name, graph.inputs[graph.inputs.index(value)] = value.name, port
            graph.insert_before(graph[0], nodes)
            for reader, index in value.uses():
                reader.replace_input_with(index, last)
        else:
            graph.extend(nodes)
            _rename(document, value, last)
            graph.outputs[graph.outputs.index(value)] = last
            last.type, last.shape = port.type, port.shape
    return changed


def _take_over(document: Document, old: ir.Value, new: ir.Value, nodes: Sequence[ir.Node]) -> None:
    maker = old.producer()
    assert maker is not None and maker.graph is not None
    for reader, index in old.uses():
        if reader not in nodes:
            reader.replace_input_with(index, new)
    maker.graph.insert_after(maker, nodes)
    new.type, new.shape = old.type, old.shape
    if old.is_graph_output():
        _rename(document, old, new)
        maker.graph.outputs[maker.graph.outputs.index(old)] = new


def _rename(document: Document, old: ir.Value, new: ir.Value) -> None:
    name, old.name = old.name, document.names.fresh("inner")
    new.name = name


def _constant(document: Document, array: Array) -> ir.Node:
    return _node(document, "Constant", value=ir.tensor(array))


def _node(document: Document, op: str, *inputs: ir.Value, **attributes: int | ir.TensorProtocol) -> ir.Node:
    node = ir.node(op, inputs, attributes, name=document.names.fresh(f"bundle_{op}"))
    node.outputs[0].name = document.names.fresh(f"{node.name}_output")
    return node
