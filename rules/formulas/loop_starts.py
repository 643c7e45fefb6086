"""The first values of a Loop that TensorRT-RTX 1.4 mishandles, and the copies that it does not."""

from collections.abc import Container

from onnxdoctor.rule_api import DataType, Node, Ops, Value, made_by, source_of


def is_fed_in(start: Value) -> bool:
    """Whether it is an input of the model, or a TopK's result that has other readers."""
    source = source_of(start, "Identity")
    if source and made_by(source, "TopK"):
        return any(len(each.uses()) + each.is_graph_output() > 1 for each in (source, start))
    return start.is_graph_input()


def with_copies(op: Ops, loop: Node, starts: Container[Value]) -> list[Value]:
    """The builder drops an Identity anywhere but at an input of the model."""

    def copy(x: Value) -> Value:
        is_bool = op.context.dtype(x) == DataType.BOOL
        made: Value = op.Identity(x) if x.is_graph_input() else op.Or(x, x) if is_bool else op.Max(x, x)
        return made

    return op.copy(loop, [copy(value) if value and value in starts else value for value in loop.inputs])
