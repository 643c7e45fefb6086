from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, op_id, rejected, rule


@rule("unsupported-op", fallback=True)
def unsupported_op(node: Node, context: Context) -> Iterator[Problem]:
    """The target has no importer and no plugin for this operator.

    The build stops with "No importer registered" and "Plugin not found", or with a
    bare "false". If you have a plugin for it, say so with `--plugin NAME`.
    """
    if node.op_type in context.target.ops or context.has_plugin(node):
        return
    first = next((target for target in context.target.later() if node.op_type in target.ops), None)
    yield rejected(
        node,
        f"{context.target} has no {op_id(node)}",
        help=f"It arrives in {first}."
        if first
        else "No release has it. Export without it, or write a plugin.",
        fix=context.lowering(node),
    )
