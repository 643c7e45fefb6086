"""From a trace to fixes: one for all that stays inside the graph, and one for all that does not."""

import functools
from collections.abc import Sequence

from onnxdoctor.rule_api import Context, DataType, Declined, Fix, Node, Ops, Value, op_id, safe, unsafe, walk

from .axes import Axis, Selection, selections
from .capacity import fixed_capacity, most, set_caps
from .padding import Padding
from .steps import begins, step
from .trace import SOURCES, Region, Trace

_SINCE = {"NonZero": "8.5..", "NonMaxSuppression": "8.0.."}


def is_lacking(node: Node, context: Context) -> bool:
    """Whether the target lacks this operator."""
    if node.op_type in _SINCE:
        return not context.target.within(_SINCE[node.op_type])
    return not context.has_plugin(node)


def traces(context: Context) -> list[Trace]:
    """One for each graph or subgraph in which a variable axis begins."""
    graphs = dict.fromkeys(node.graph for node in walk(context.graph) if op_id(node) in SOURCES)
    found = [Trace(context, graph, begins, step) for graph in graphs if graph is not None]
    for trace in found:
        _leave(trace)
        set_caps(trace)
    return found


def _leave(trace: Trace) -> None:
    """Note what the graph's outputs ask of each axis."""
    trace.need_true_positions(trace.graph.outputs)
    for output in trace.graph.outputs:
        dims = trace.facts.shape(output) or () if output in trace.regions else ()
        for position, axis in ((p, trace.by_size[dim]) for p, dim in enumerate(dims) if dim in trace.by_size):
            axis.pack()
            positions = axis.outputs.setdefault(output, [])
            positions += [position] * (position not in positions)
            for each in selections(axis):
                each.exposed = True
            if trace.graph is not trace.context.graph:
                region = trace.regions[output].root
                region.stop = region.stop or f"'{output.name}' takes the variable size out of a subgraph"


def fixes(context: Context) -> dict[Node, Fix | Declined]:
    """For each node at which a variable axis begins."""
    found: dict[Node, Fix | Declined] = {}
    for trace in context.shared(traces):
        sources = {
            n: trace.regions[n].root for n in trace.graph if op_id(n) in SOURCES and n in trace.regions
        }
        changing = {trace.regions[axis].root for axis in trace.by_size.values() if _is_reported(axis)}
        for region in changing if trace.graph is not context.graph else ():
            region.stop = region.stop or "the entries need a cap, and a subgraph cannot report an overflow"
        wanted = {region for node, region in sources.items() if is_lacking(node, context) and not region.stop}
        changing |= {region for region in wanted if region.change}
        inside, outside = wanted - changing, wanted & changing
        by_region = dict.fromkeys(
            inside, safe(functools.partial(_rewrite, trace, inside), _MASKED, whole_graph=True)
        )
        by_region |= dict.fromkeys(
            outside,
            unsafe(functools.partial(_rewrite, trace, outside), _summary(trace, outside), whole_graph=True),
        )
        found |= {node: by_region.get(region) or Declined(region.stop) for node, region in sources.items()}
    return found


_MASKED = "compute on every entry, and apply the mask where the entries are used"


def _is_reported(axis: Axis) -> bool:
    return bool(axis.outputs) or (isinstance(axis, Selection) and axis.cap is not None)


def _reported(trace: Trace, regions: set[Region]) -> list[Axis]:
    """The axes that get a count output."""
    return [a for a in trace.by_size.values() if _is_reported(a) and trace.regions[a].root in regions]


def _summary(trace: Trace, regions: set[Region]) -> str:
    parts = []
    for axis in _reported(trace, regions):
        names, bound = ", ".join(f"'{output.name}'" for output in axis.outputs), most(trace, axis.size)
        size = "the most that there can be" if str(bound) == "?" else f"{bound} entries"
        if isinstance(axis, Selection) and axis.cap:
            size += " (--max-items; any more are dropped)"
        parts.append(f"pad {names} to {size}" if names else f"keep at most {size}")
    parts += ["valid entries come first, and their count is a new output"] if parts else []
    return "; ".join([*parts, *sorted({region.change for region in regions} - {""})])


def _rewrite(trace: Trace, regions: set[Region], op: Ops) -> dict[Value, Value]:
    pad = Padding(trace, op)
    nodes = [node for node in trace.graph if node in trace.regions and trace.regions[node].root in regions]
    made = [value for node in nodes for value in node.outputs if value in trace.regions]
    # What an output holds is about to change, so whatever else reads it needs a value of its own.
    leaving = {v for v in made if v.is_graph_output() and (trace.axes(v) or v in trace.counted)}
    for node in nodes:
        results: Value | Sequence[Value] = ()
        if node in trace.patches:
            results = trace.patches[node](pad)
        elif not leaving.isdisjoint(node.inputs):
            results = op.copy(node, map(pad.now, node.inputs))
        pad.replaced.update(zip(node.outputs, [results] if isinstance(results, Value) else results))
    final = {value: _as_output(pad, value) for value in made if value in leaving}
    for axis in _reported(trace, regions):
        first = next(iter(axis.outputs), None) or axis.node.outputs[0]  # type: ignore[attr-defined]
        limit = axis.cap if isinstance(axis, Selection) else None
        op.append_count(op.Squeeze(pad.room(axis).total, [0]), f"{first.name}_count", axis.outputs, limit)
    for value in made:
        _annotate(trace, value)
    return {old: new for old, new in (pad.replaced | final).items() if old.name}


def _as_output(pad: Padding, value: Value) -> Value:
    """With zeros as padding, except in uint8, on which TensorRT computes nothing."""
    if pad.trace.axes(value) and pad.trace.facts.dtype(value) not in (DataType.UINT8, DataType.STRING):
        return pad.filled(value, 0)
    return pad.op.Identity(pad.data(value))


def _annotate(trace: Trace, value: Value) -> None:
    """The file may give the old length a name, or the number that it had in a trace."""
    if value.shape is not None and len(value.shape) == trace.facts.rank(value):
        shape = value.shape.copy()
        for position, axis in trace.axes(value).items():
            shape[position] = fixed_capacity(trace, axis) if value.is_graph_output() else None
        value.shape = shape
