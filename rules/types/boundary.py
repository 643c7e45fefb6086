"""Give an input or an output of the model another type."""

from onnxdoctor.rule_api import Context, DataType, Declined, Fix, Ops, Value, unsafe

from .carry import integer_for, restored, widened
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
        stand_in = op.constant(0, wide)
        narrow = restored(op, stand_in, dtype, fits=True)
        op.nodes[-1].replace_input_with(0, value)
        value.dtype = wide
        return {value: narrow}

    def as_output(op: Ops) -> None:
        wider = op.Identity(widened(op, value, wide))
        wider.name, value.name = value.name, wider.name
        wider.dtype, wider.shape = wide, value.shape
        outputs = context.graph.outputs
        for index in [index for index, each in enumerate(outputs) if each is value]:
            outputs[index] = wider

    summary = f"make the {'input' if is_input else 'output'} {name_of(wide)}, with the same numbers"
    return unsafe(as_input if is_input else as_output, f"{summary}; callers must follow", whole_graph=True)
