from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Value,
    attribute,
    op_id,
    operand,
    rejected,
    rule,
    runs_out,
    safe,
    show,
    walk,
)

from ..shapes.common import evidence
from .branches import differ
from .inlining import inlined

_NO_LIMIT = 2**31 - 1


@rule(
    "loop-varying-shape",
    ops=["Loop", "Scan"],
    explains=[
        r"inputs to IRecurrenceLayer have different (dimensions|shapes)",
        r"IRecurrenceLayer must have inputs with same shape",
        r"I(Recurrence|Iterator)Layer cannot be used to compute a shape tensor",
        r"makeScopeNodesContiguous",
    ],
)
def loop_varying_shape(node: Node, context: Context) -> Iterator[Problem]:
    """A shape changes from one pass of a loop to the next.

    TensorRT gives each tensor in a loop one shape for all passes. It refuses a
    carried value that grows, such as the tokens of a decoder, and a Slice, Range or
    Reshape whose bounds come from the number of the pass, even if its length stays
    the same. No release lifts this.

    The fix unrolls a loop of at most 128 passes whose number is known. Otherwise
    carry a buffer of the largest size and a position, take one element with Gather
    and not with Slice, or export only the body and run the loop in your program.
    """
    advice = "Carry a buffer of fixed size, or export only the body and loop in your program."
    opt = context.profile.get("opt")
    for facts in filter(None, (opt, context.facts)):
        for before, after in facts.first_pass.get(node, ()):
            if severity := differ(before, after, context):
                yield rejected(
                    node,
                    f"{context.target} needs a value that a {node.op_type} carries to keep its shape",
                    help=advice,
                    detail=f"{show(before)} becomes {show(after)}",
                    severity=severity,
                    evidence=evidence(context, "reported"),
                    fix=inlined(node, context),
                )
                return
    body = attribute(node, "body")
    if context.flow.shape_tensors.isdisjoint(body.inputs):
        return
    changing = context.flow.downstream(body.inputs)
    for inner in walk(body):
        if any(
            v in changing and not context.is_constant(v) for v in context.flow.shape_operands(inner).values()
        ):
            yield rejected(
                node,
                f"{context.target} cannot take a size or bound that varies by pass in a {node.op_type}",
                help=f"Take single elements with Gather, not Slice. {advice}",
                detail=f"{op_id(inner)} '{inner.name or inner.outputs[0].name}'",
                severity="error" if context.target.within("..8.2, rtx") else "warning",
                evidence=evidence(context),
                fix=inlined(node, context),
            )
            return


@rule(
    "unsupported-loop",
    ops=["Loop", "Scan"],
    explains=[
        r"cannot infer the shape of scan output",
        r"IIteratorLayer `axis` is \d+ but",
        r"ILoopOutputLayer has illegal `axis`",
    ],
)
def unsupported_loop(node: Node, context: Context) -> Iterator[Problem]:
    """A Loop or a Scan has a form that TensorRT's parser gets wrong.

    - A Loop stacks a result for each pass (a scan output) and has no trip count;
      the largest integer, which exporters write for `while`, counts as none. The
      stack then has no known length. Up to 10.9 it builds: see `loop-scan-length`.
    - The body reads the number of the pass, or the condition, and the Loop has no
      trip count, or no condition: "Node input was not registered".
    - A Scan has a negative axis, which the parser counts from 8 and not from the
      rank, or carries no state.

    The fixes supply what is missing. A stack of unknown length is cured only if the
    loop can be unrolled; otherwise write into a buffer of the largest size.
    """
    yield from _loop(node, context) if node.op_type == "Loop" else _scan(node, context)


def _loop(node: Node, context: Context) -> Iterator[Problem]:
    body, count, target = attribute(node, "body"), operand(node, 0), context.target
    stored = context.constant(count, limit=1) if context.is_weights(count) else None
    endless = count is None or (
        stored is not None and stored.item() >= _NO_LIMIT and target.within("8.5.., rtx")
    )
    stacks = len(node.outputs) > max(len(node.inputs) - 2, 0)
    buffer = "Write the results into a carried buffer of the largest size, and return their number."
    if stacks and endless and target.within("10.10.., rtx"):
        message = f"{target} cannot tell the length of a scan output of a Loop without a trip count"
        yield rejected(node, message, help=buffer, evidence=evidence(context), fix=inlined(node, context))
    elif endless and body.inputs[0].uses():
        yield rejected(
            node,
            f"{target} gives a Loop without a trip count no iteration number",
            help="Give the loop a trip count, or count the passes in a carried value.",
            evidence=evidence(context),
            fix=safe(lambda op: _count_passes(op, node), "count the passes in a carried value"),
        )
    elif operand(node, 1) is None and body.inputs[1].uses():
        yield rejected(
            node,
            f"{target} gives the body of a Loop without a condition no condition to read",
            help="Let the body return a constant `true`, and not read its second input.",
            evidence=evidence(context),
            fix=safe(lambda op: _without_condition(op, node))
            if runs_out(node, context.facts)
            else Declined("the body's condition may be false, and runtimes disagree on what that means"),
        )


def _without_condition(op: Ops, node: Node) -> list[Value]:
    """Leave out the condition, which is always true."""
    body = attribute(node, "body")

    def one_pass(number: Value, going: Value, *state: Value) -> list[Value]:
        true = op.constant([True] if op.context.rank(going) else True)
        return [true, *op.inline(body, [number, true, *state])[1:]]

    inputs = [node.inputs[0], None, *node.inputs[2:]]
    return op.copy(node, inputs, outputs=len(node.outputs), body=op.subgraph(one_pass, body.inputs))


def _count_passes(op: Ops, node: Node) -> list[Value]:
    body = attribute(node, "body")
    zero = [0] if op.context.rank(body.inputs[0]) else 0

    def one_pass(_: Value, going: Value, number: Value, *state: Value) -> list[Value]:
        more, *results = op.inline(body, [number, going, *state])
        return [more, op.Add(number, 1), *results]

    new_body = op.subgraph(one_pass, [*body.inputs[:2], body.inputs[0], *body.inputs[2:]])
    inputs = [None, operand(node, 1), op.constant(zero), *node.inputs[2:]]
    return op.copy(node, inputs, outputs=len(node.outputs) + 1, body=new_body)[1:]


def _scan(node: Node, context: Context) -> Iterator[Problem]:
    count = attribute(node, "num_scan_inputs")
    kept = len(node.inputs) - count
    scanned = {"scan_input_axes": node.inputs[kept:], "scan_output_axes": node.outputs[kept:]}
    negative = {name: values for name, values in scanned.items() if min(attribute(node, name) or [0]) < 0}
    if negative:
        yield rejected(
            node,
            f"{context.target} misreads a negative axis of a Scan",
            help="Count the axes from the front. No upgrade cures this.",
            evidence=evidence(context),
            fix=_from_the_front(node, {k: list(map(context.rank, values)) for k, values in negative.items()}),
        )
    elif not kept and context.target.within("8.6.., rtx"):
        yield rejected(
            node,
            f"{context.target} cannot import a Scan that carries no state",
            help="Carry any value through it, or apply the body to the whole tensor.",
            evidence=evidence(context),
            fix=safe(lambda op: _with_state(op, node), "carry a value that nothing uses"),
        )


def _from_the_front(node: Node, ranks: dict[str, list[int | None]]) -> Fix | Declined:
    if not all(all(each) for each in ranks.values()):
        return Declined("the rank of a scanned tensor is not known")
    axes = {
        k: [axis % (rank or 1) for axis, rank in zip(attribute(node, k), each)] for k, each in ranks.items()
    }
    return safe(lambda op: op.copy(node, None, outputs=None, **axes), "count the axes from the front")


def _with_state(op: Ops, node: Node) -> list[Value]:
    body, zero = attribute(node, "body"), op.constant(0, DataType.FLOAT)

    def one_pass(state: Value, *items: Value) -> list[Value]:
        return [state, *op.inline(body, items)]

    new_body = op.subgraph(one_pass, [zero, *body.inputs])
    return op.copy(node, [zero, *node.inputs], outputs=len(node.outputs) + 1, body=new_body)[1:]
