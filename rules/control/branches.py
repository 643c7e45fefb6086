from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Severity,
    Shape,
    Size,
    Value,
    op_id,
    rejected,
    rule,
    safe,
    show,
    unsafe,
    walk,
    wrong_result,
)

from ..shapes.common import evidence
from .inlining import branch, decision, decisions_in_profile, inlined

_SQUEEZE = (
    "PyTorch exports `x.squeeze(axis)` as such an If when it does not know the axis's length; "
    "index the axis instead (`x[:, 0]`). Export the two halves of a merged decoder apart."
)


@rule(
    "if-branch-shapes",
    ops=["If"],
    releases="8.0.., rtx",
    explains=[
        r"IIfConditionalOutputLayer inputs must have the same shape",
        r"Must have inputs with equal ranks when condition is not a build-time constant",
        r"MyelinCheckException: utils\.cpp:\d+: CHECK\(static_cast<size_t>\(i\) < op->input_size",
    ],
)
def if_branch_shapes(node: Node, context: Context) -> Iterator[Problem]:
    """The two branches of an If give different shapes.

    Up to 10.10 TensorRT needs equal shapes, unless the condition is a stored
    constant. From 10.11, and in TensorRT-RTX, equal ranks suffice, and any ranks do
    if the builder can tell which branch is taken. TensorRT-RTX still fails, inside
    Myelin, if the branches differ on one axis and share a dynamic size on another.

    There are two usual sources. PyTorch exports `x.squeeze(axis)` as "if that axis
    is 1, Squeeze, else Identity". Optimum merges a decoder with and without its
    cache under one If.

    If the condition is the same on every run, the fix keeps the branch that is
    taken. If only your profile's sizes or the output's declared rank decide it,
    the same fix is unsafe.
    """
    if context.is_weights(node.inputs[0]):
        return
    judge = _equal_shapes if context.target.within("..10.10") else _equal_ranks
    for first, second in zip(branch(node, True).outputs, branch(node, False).outputs):
        a, b = context.shape(first), context.shape(second)
        if a is None or b is None or a == b or not (severity := judge(node, first, second, context)):
            continue
        # 8.0 computes both branches and broadcasts them together.
        report = wrong_result if context.target.within("8.0") and _broadcasts(a, b) else rejected
        what = "shape" if len(a) == len(b) else "rank"
        later = "Equal ranks suffice from 10.11. " if len(a) == len(b) and judge is _equal_shapes else ""
        yield report(
            node,
            f"{context.target} cannot take an If whose branches differ in {what}",
            help=later + _SQUEEZE,
            detail=f"{show(a)} and {show(b)}",
            severity=severity,
            evidence=evidence(context),
            fix=keep_one_branch(node, context),
        )
        return


def _broadcasts(a: Shape, b: Shape) -> bool:
    return not any(_clash(x, y) and 1 not in (x, y) for x, y in zip(a[::-1], b[::-1]))


def _clash(x: int | Size, y: int | Size) -> bool:
    return isinstance(x, int) and isinstance(y, int) and x != y


def differ(a: Shape | None, b: Shape | None, context: Context) -> Severity | None:
    """`error` if the shapes are known to differ, and `warning` if they do for some inputs."""
    if a is None or b is None:
        return None
    gaps = [x - y for x, y in zip(a, b) if x != y]
    if len(a) != len(b) or any(map(_is_never_zero, gaps)):
        return "error"
    return "warning" if any(map(context.facts.varies, gaps)) else None


def _is_never_zero(gap: int | Size) -> bool:
    """Given that no input is empty. A quotient or any other derived size may be 0 all the same."""
    return isinstance(gap, int) or (
        not gap.unknowns() and "(" not in repr(gap) and len({factor > 0 for _, factor in gap.terms}) == 1
    )


def _equal_shapes(node: Node, first: Value, second: Value, context: Context) -> Severity | None:
    opt = context.profile.get("opt")
    if opt and differ(opt.shape(first), opt.shape(second), context) == "error":
        return "error"
    return differ(context.shape(first), context.shape(second), context)


def _equal_ranks(node: Node, first: Value, second: Value, context: Context) -> Severity | None:
    seen = decisions_in_profile(node, context)
    if decision(node, context) is not None or seen in ({True}, {False}):
        return None
    varies = {True, False} <= seen or node.inputs[0] in context.shared(_from_data)
    a, b = context.shape(first) or (), context.shape(second) or ()
    if len(a) != len(b):
        return "error" if varies else "warning"
    shared = [axis for axis, dim in enumerate(a) if dim == b[axis] and isinstance(dim, Size)]
    if context.target.product != "rtx" or not shared or not differ(a, b, context):
        return None
    if not context.profile:
        return "warning"
    low, high = (context.profile[point].shape(first) or a for point in ("min", "max"))
    ranged = any(_clash(low[axis], high[axis]) for axis in shared)
    return ("error" if varies else "warning") if ranged else None


def _from_data(context: Context) -> set[Value]:
    return context.flow.downstream(context.inputs)


def _is_merely_unknown(condition: Value | None, context: Context) -> bool:
    """Whether it tests a size that inference has lost, and that may well be fixed."""
    test = condition.producer() if condition else None
    if test is None or condition in context.shared(_from_data):
        return False
    entries = [entry for value in test.inputs for entry in context.entries(value) or ()]
    return op_id(test) == "Equal" and not any(entry and context.facts.varies(entry) for entry in entries)


def keep_one_branch(node: Node, context: Context) -> Fix | Declined:
    if decision(node, context) is not None:
        return inlined(node, context)
    seen, why = decisions_in_profile(node, context), "the sizes of your profile take"
    if not seen and _is_merely_unknown(node.inputs[0], context):
        declared = [None if value.shape is None else len(value.shape) for value in node.outputs]
        ranks = {
            each: [context.rank(value) for value in branch(node, each).outputs] for each in (True, False)
        }
        seen = {each for each in ranks if ranks[each] == declared and None not in declared}
        why = "has the rank that the file declares"
    if seen not in ({True}, {False}):
        return Declined(
            "either branch may be taken"
            + ("" if context.profile or not context.sizes.axes else "; your sizes may settle it")
        )
    taken = branch(node, True in seen)
    return unsafe(
        lambda op: op.inline(taken, []),
        f"keep the branch that {why}; other sizes may need the other",
        given_sizes_only=True,
    )


@rule("if-dead-branch", ops=["If"], releases="8.0.., rtx")
def if_dead_branch(node: Node, context: Context) -> Iterator[Problem]:
    """A branch that is never taken has a node that TensorRT refuses.

    Unless the condition is a stored constant, TensorRT imports both branches and
    checks the shapes in both. PyTorch's `x.squeeze(axis)` on an axis that is not 1
    is the usual case: the branch with the Squeeze never runs, and stops the build
    with "reshape changes volume".

    The fix keeps only the branch that is taken. It is unsafe if that is known only
    for the sizes of your profile.
    """
    dead = dead_branch(node, context)
    conflicts = [facts.conflicts for facts in (context.facts, context.profile.get("opt", context.facts))]
    for inner in dead:
        conflict = conflicts[0].get(inner) or conflicts[1].get(inner)
        is_lacking = inner.op_type not in context.target.ops and not context.has_plugin(inner)
        if is_lacking or (conflict and conflict.kind == "shape"):
            yield rejected(
                node,
                f"{context.target} imports the branch that is never taken, and refuses a node in it",
                help="Export without the If. If it comes from `x.squeeze(axis)`, drop that call.",
                detail=f"{op_id(inner)}: {'no such operator' if is_lacking else conflict}",
                evidence=evidence(context),
                fix=keep_one_branch(node, context),
            )
            return


def dead_branch(node: Node, context: Context) -> list[Node]:
    """The nodes that the parser reads although no run, at the user's sizes, reaches them."""
    if context.is_weights(node.inputs[0]):
        return []
    seen = decisions_in_profile(node, context) or {decision(node, context)}
    return list(walk(branch(node, False in seen))) if seen in ({True}, {False}) else []


@rule(
    "if-output-names",
    ops=["If"],
    releases="8.0..",
    explains=[r"conditional subgraphs to have different output tensor names"],
)
def if_output_names(node: Node, context: Context) -> Iterator[Problem]:
    """Both branches of an If give their output the same name.

    ONNX allows it, since each branch is a scope of its own. The parser of 8.0 and
    8.2 stops with "TensorRT requires conditional subgraphs to have different output
    tensor names". Later parsers no longer test for it while their documentation
    still forbids it, so there this is a warning. TensorRT-RTX accepts it.

    The fix renames the outputs of the second branch.
    """
    pairs = zip(branch(node, True).outputs, branch(node, False).outputs)
    twins = [second for first, second in pairs if first.name == second.name]
    if not twins or context.is_weights(node.inputs[0]):
        return

    def rename(op: Ops) -> None:
        """Rename the outputs of one branch."""
        for value in twins:
            value.name = op.fresh_name(f"{value.name}_else")

    yield rejected(
        node,
        f"{context.target} needs the two branches of an If to name their outputs differently",
        help="Hand-written graphs and some converters reuse the name. Rename one of the two.",
        detail=f"both have '{twins[0].name}'",
        severity="error" if context.target.within("..8.2") else "warning",
        fix=safe(rename),
    )
