from onnxdoctor.rule_api import Context, Node, Problems, Value, is_static, rule, wrong_result

from ..formulas.loop_starts import copied_first, is_fed_in


@rule("loop-restarts", ops=["Loop"], releases="restarts-loops", measured=True)
def loop_restarts(node: Node, context: Context) -> Problems:
    """A `for` loop starts every pass from the model's input, and not from the last result.

    TensorRT-RTX 1.4 does this to a Loop with a constant trip count and a condition
    that is always true, as PyTorch exports `for`, if a carried value begins as an
    input of the model whose size varies over the profile, or as such a result of a
    TopK that has other readers. The result is that of one pass. Inside an If it is
    right. Engines of other releases have not been run.

    The fix begins with a copy.
    """
    a = context.args(node)
    is_counted = (context.number(a.M) or 0) > 1 and a.cond and context.runs_out(node)
    if not is_counted or node.graph is not context.graph:
        return
    varying = [value for value in a.v_initial if value and _is_varying_input(value, context)]

    if varying:
        yield wrong_result(
            node,
            f"{context.target} starts every pass of this Loop from the input",
            help="It does so where a carried value begins as an input, or a TopK's result, of dynamic size.",
            detail=", ".join(f"'{value.name}'" for value in varying),
            fix=copied_first(node, varying),
        )


def _is_varying_input(value: Value, context: Context) -> bool:
    if not is_fed_in(value):
        return False
    if context.profile:
        return context.profile["min"].shape(value) != context.profile["max"].shape(value)
    return not is_static(context.dims(value))
