"""Give an input or an output of the model, or of a subgraph, another type."""

from onnxdoctor.rule_api import Context, DataType, Declined, Fix, Node, Ops, Value, subgraphs, unsafe

from .carry import exact_cast, integer_for, widened
from .kinds import name_of


def retyping(value: Value, dtype: DataType, context: Context) -> Fix | Declined:
    name, is_input = name_of(dtype), value.is_graph_input()
    if dtype == DataType.STRING or "COMPLEX" in dtype.name:
        return Declined(f"no other type holds a {name}; do that part outside the model")
    if dtype.bitwidth < 8 or (dtype.is_floating_point() and dtype.bitwidth == 8):
        return Declined(f"convert from and to {name} outside the model")
    if is_input and value.is_graph_output():
        return Declined("it is both an input and an output")
    wide = DataType.FLOAT if dtype.is_floating_point() or dtype.bitwidth == 8 else integer_for(dtype, context)

    def as_input(op: Ops) -> dict[Value, Value]:
        value.dtype = wide
        return {value: exact_cast(op, value, dtype)}

    def as_output(op: Ops) -> None:
        wider = op.Identity(widened(op, value, wide))
        wider.name, value.name = value.name, wider.name
        wider.dtype, wider.shape = wide, value.shape
        outputs = context.graph.outputs
        for index in [index for index, each in enumerate(outputs) if each is value]:
            outputs[index] = wider

    summary = f"make the {'input' if is_input else 'output'} {name_of(wide)}, with the same numbers"
    return unsafe(as_input if is_input else as_output, f"{summary}; callers must follow", whole_graph=True)


def retype_subgraphs(op: Ops, node: Node, dtype: DataType, wide: DataType) -> dict[Value, Value]:
    """Casts go on both sides of each crossing, where the fixes of the next round remove them."""
    context = op.context
    for graph in subgraphs(node):
        for index, value in enumerate(graph.outputs):
            if context.dtype(value) == dtype:
                graph.outputs[index] = wider = op.Cast(value, to=int(wide))
                wider.dtype, wider.shape = wide, value.shape
                graph.append(op.nodes.pop())
        for value in [each for each in graph.inputs if context.dtype(each) == dtype]:
            uses, value.dtype = value.uses(), wide
            narrow = exact_cast(op, value, dtype)
            graph.insert_before(graph[0], op.nodes.pop())
            for reader, index in uses:
                reader.replace_input_with(index, narrow)
    for index, given in enumerate(node.inputs):
        if given is not None and context.dtype(given) == dtype:
            node.replace_input_with(index, widened(op, given, wide))
    return {value: exact_cast(op, value, dtype) for value in node.outputs if context.dtype(value) == dtype}
