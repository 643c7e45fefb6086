from onnxdoctor.rule_api import Context, Node, Problems, rule, wrong_result

from ..formulas.loop_starts import copied_first, is_fed_in
from .shapes import may_grow


@rule("loop-overruns", ops=["Loop"], releases="loop-overruns-count", measured=True)
def loop_overruns(node: Node, context: Context) -> Problems:
    """A Loop that should end at its trip count may never end.

    TensorRT-RTX 1.4 hangs as it runs a Loop that has both a trip count and a computed
    condition, if a carried value begins as an input of the model whose size varies over
    the profile, or as such a result of a TopK that has other readers. It ends in time if
    the condition turns false first. Engines of other releases have not been run.

    The fix begins with a copy.
    """
    a = context.args(node)
    varying = [x for x in a.v_initial if x and is_fed_in(x) and may_grow(x, "min", context)]
    if not (varying and a.M and a.cond) or node.graph is not context.graph or context.runs_out(node):
        return

    yield wrong_result(
        node,
        f"an engine of {context.target} may hang where this Loop reaches its trip count",
        help="It does so where a carried value begins as an input, or a TopK's result, of dynamic size.",
        detail=", ".join(f"'{value.name}'" for value in varying),
        fix=copied_first(node, varying),
        severity="warning",
    )
