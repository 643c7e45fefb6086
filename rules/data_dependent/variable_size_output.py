from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Dim, Problem, Size, Value, interface, model_rule, op_id, walk

from .capacity import most
from .plan import is_lacking, traces
from .size_from_data import reached_directly, sized_by_data
from .trace import SOURCES

_ALLOCATE = (
    "The engine reports its shape as -1 even after the inputs are set. Give the execution context an "
    "IOutputAllocator (set_output_allocator), whose notify_shape is told the real shape. Or allocate "
    "get_max_output_size(name) bytes once, and hand that buffer out from the allocator."
)


@model_rule("variable-size-output", releases="8.5.., rtx")
def variable_size_output(context: Context) -> Iterator[Problem]:
    """The size of an output depends on the data, so its buffer needs care.

    The target builds this. But `get_tensor_shape` gives -1 for the output until the
    engine has run, and code that multiplies the dimensions to allocate a buffer
    fails. The engine also waits for the GPU where it learns the size.

    Set an `IOutputAllocator` on the execution context. TensorRT asks it for memory,
    and tells it the shape. The finding gives the upper bound that follows from the
    graph; docs/variable-size-outputs.md has host code.
    """
    sources = [node for node in walk(context.graph) if op_id(node) in SOURCES]
    if any(is_lacking(node, context) for node in sources) or context.shared(reached_directly):
        return
    bounds = dict(_bounded(context))
    sized = [value for each in context.shared(sized_by_data) for value in each.node.outputs]
    made = [
        node.outputs[0] for node in sources if context.shared(traces) and _is_lost(context, node.outputs[0])
    ]
    doubtful = context.flow.downstream([*sized, *made], through_shapes=True) if sized or made else set()
    for output in context.graph.outputs:
        shape = context.shape(output)
        if output in bounds:
            detail = f"'{output.name}' is at most {bounds[output]}"
            message = "the size of this output depends on the data"
        elif output in doubtful and (shape is None or "?" in map(str, shape)):
            detail = f"'{output.name}', for which no bound follows from the graph"
            message = "the size of this output may depend on the data"
        else:
            continue
        yield interface(output, message, help=_ALLOCATE, severity="info", detail=detail)


def _is_lost(context: Context, value: Value) -> bool:
    """Whether the trace of this result ended at a node that it could not follow."""
    return any(value in trace.regions and trace.regions[value].root.stop for trace in context.shared(traces))


def _bounded(context: Context) -> Iterator[tuple[Value, str]]:
    for trace in context.shared(traces):
        for output in context.graph.outputs if trace.graph is context.graph else ():
            shape = trace.facts.shape(output) or ()
            varying = [dim for dim in shape if trace.varies(dim)]
            if varying and all(dim in trace.by_size for dim in varying):
                dims = [_show(context, most(trace, dim, capped=False)) for dim in shape]
                yield output, f"[{', '.join(dims)}]"


def _show(context: Context, dim: Dim) -> str:
    return "the size of the mask" if isinstance(dim, Size) and str(dim) == "?" else str(dim)
