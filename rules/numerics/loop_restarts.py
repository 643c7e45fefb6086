from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Node,
    Ops,
    Problem,
    Value,
    is_static,
    operands,
    rule,
    runs_out,
    safe,
    wrong_result,
)


@rule("loop-restarts", ops=["Loop"], releases="rtx-1.4")
def loop_restarts(node: Node, context: Context) -> Iterator[Problem]:
    """A `for` loop starts every pass from the model's input, and not from the last result.

    TensorRT-RTX 1.4 does this to a Loop with a constant trip count and a condition
    that is always true, as PyTorch exports `for`, if a carried value begins as an
    input of the model whose size varies over the profile. The result is that of one
    pass. Inside an If it is right. Engines of other releases have not been run.

    The fix puts an Identity between the input and the loop.
    """
    if node.graph is not context.graph:
        return
    count, condition = operands(node, 2)
    passes = context.constant(count, limit=1)
    if passes is None or passes.item() < 2 or condition is None or not runs_out(node, context.facts):
        return
    varying = [value for value in node.inputs[2:] if value and _is_varying_input(value, context)]
    if not varying:
        return

    def separate(op: Ops) -> list[Value]:
        """Pass the input through an Identity."""
        inputs = [op.Identity(value) if value in varying else value for value in node.inputs]
        return op.copy(node, inputs, outputs=len(node.outputs))

    yield wrong_result(
        node,
        f"{context.target} starts every pass of this Loop from the input",
        help="It does so where a carried value begins as an input of dynamic size.",
        detail=", ".join(f"'{value.name}'" for value in varying),
        evidence="measured",
        fix=safe(separate),
    )


def _is_varying_input(value: Value, context: Context) -> bool:
    if not value.is_graph_input():
        return False
    if context.profile:
        return context.profile["min"].shape(value) != context.profile["max"].shape(value)
    return not is_static(context.shape(value) or ())
