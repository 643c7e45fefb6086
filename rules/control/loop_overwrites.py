from onnxdoctor.rule_api import (
    Context,
    DataType,
    Node,
    Ops,
    Problems,
    Severity,
    Value,
    elements,
    op_id,
    rule,
    safe,
    source_of,
    wrong_result,
)


@rule("loop-overwrites", ops=["Loop"], releases="loop-overwrites-start", measured=True)
def loop_overwrites(node: Node, context: Context) -> Problems:
    """A Loop overwrites the tensor from which a carried value begins, though that is read later.

    TensorRT-RTX 1.4 updates a carried value in place. It makes a copy first if the value has
    other readers, but does not see those of the same numbers in another shape, across a Reshape,
    a Squeeze or an Unsqueeze. They get the result of the last pass. Engines of other releases
    have not been run.

    The fix begins with `Max(x, x)`, which is a real copy. An Identity is not.
    """
    a = context.args(node)
    found = {x: severity for x in a.v_initial if x and (severity := _read_later(x, node, context))}

    def copy_first(op: Ops) -> list[Value]:
        """Begin with a copy."""
        copies = {x: op.Or(x, x) if context.dtype(x) == DataType.BOOL else op.Max(x, x) for x in found}
        return op.copy(node, [copies.get(value, value) if value else None for value in node.inputs])

    if found:
        is_certain = "error" in found.values()
        yield wrong_result(
            node,
            f"{context.target} {'overwrites' if is_certain else 'may overwrite'} a tensor that is read later",
            help="It does so where a carried value begins as that tensor in another shape.",
            detail=", ".join(f"'{value.name}'" for value in found),
            fix=safe(copy_first),
            severity="error" if is_certain else "warning",
        )


def _read_later(start: Value, loop: Node, context: Context) -> Severity | None:
    """`error` if a reader must wait for the loop, and `warning` if it may be fused with one that must."""
    root = source_of(start, *elements.SAME_ORDER)
    if root is None or context.is_constant(root) or context.dtype(root) is None:
        return None
    aliases = [root]
    for value in aliases:
        views = (node for node, index in value.uses() if op_id(node) in elements.SAME_ORDER and not index)
        aliases += (node.outputs[0] for node in views if node.graph is loop.graph)
    others = [value for value in aliases if context.shape(value) != context.shape(start)]
    made = {each for value in others for each in context.flow.results(value)} - {*aliases, *loop.outputs}
    made = {each for each in made if each.graph is loop.graph}
    after = context.flow.downstream(loop.outputs)
    if made & after:
        return "error"
    feeding = context.flow.upstream(loop.outputs)
    return "warning" if context.flow.downstream(made - feeding) & after else None
