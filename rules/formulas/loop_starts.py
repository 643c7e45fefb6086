"""The first values of a Loop that TensorRT-RTX 1.4 mishandles, and the copies that it does not."""

from collections.abc import Container

from onnxdoctor.rule_api import DataType, Fix, Node, Ops, Value, made_by, safe, source_of


def is_fed_in(start: Value) -> bool:
    """Whether it is an input of the model, or a TopK's result that has other readers."""
    source = source_of(start, "Identity")
    if source and made_by(source, "TopK"):
        return any(len(each.uses()) + each.is_graph_output() > 1 for each in (source, start))
    return start.is_graph_input()


def copied_first(loop: Node, starts: Container[Value]) -> Fix:
    def rewrite(op: Ops) -> list[Value]:
        """Begin with a copy."""
        return op.copy(loop, [_copy(op, x) if x and x in starts else x for x in loop.inputs])

    return safe(rewrite)


def _copy(op: Ops, x: Value) -> Value:
    """The builder drops an Identity anywhere but at an input of the model."""
    is_bool = op.context.dtype(x) == DataType.BOOL
    made: Value = op.Identity(x) if x.is_graph_input() else op.Or(x, x) if is_bool else op.Max(x, x)
    return made
