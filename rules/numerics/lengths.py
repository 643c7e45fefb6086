"""Outputs that TensorRT makes longer than ONNX does."""

from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Node,
    Problem,
    Value,
    attribute,
    is_used,
    operands,
    rule,
    wrong_result,
)

from .releases import evidence


@rule("loop-scan-length", ops=["Loop"])
def loop_scan_length(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT does not size a Loop's scan outputs by the rounds that ran.

    A scan output stacks one value from each round. TensorRT gives it the length of
    the trip count even when the condition ends the loop sooner, and 1024 when there
    is no trip count. The rows beyond the last round hold anything.

    There is no fix that keeps the outputs. Give the loop a trip count, carry a
    counter through it, and cut the output to that length after the engine has run.
    """
    count, condition = operands(node, 2)
    body = attribute(node, "body")
    scanned = any(is_used(node, index) for index in range(max(len(node.inputs) - 2, 0), len(node.outputs)))
    if not scanned or body is None or len(body.inputs) < 2 or not body.outputs:
        return
    none = Declined("the length depends on data; carry a counter, and cut the output on the host")
    if count is None and context.target.product == "classic":  # TensorRT-RTX refuses the model
        yield wrong_result(
            node,
            f"{context.target} gives the scan outputs of a Loop without a trip count the length 1024",
            help="It comes from a `while` loop that collects results. No upgrade cures it.",
            fix=none,
        )
    elif count is not None and condition is not None and _may_stop(body.outputs[0], body.inputs[1], context):
        yield wrong_result(
            node,
            f"{context.target} pads a Loop's scan outputs to the trip count, if the condition ends it sooner",
            help="It comes from a loop with a `break` that collects results. No upgrade cures it.",
            severity="warning",
            evidence=evidence(context),
            fix=none,
        )


def _may_stop(condition: Value, previous: Value, context: Context) -> bool:
    while (source := condition.producer()) and source.op_type in ("Identity", "Cast") and source.inputs[0]:
        condition = source.inputs[0]
    known = context.constant(condition, 1)
    return condition is not previous and not (known is not None and known.all())


@rule("nms-padded-output", ops=["NonMaxSuppression"], releases="8.0..8.4")
def nms_padded_output(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT 8.0 to 8.4 pad the output of NonMaxSuppression to a fixed size.

    These releases have no sizes that depend on data. They hand the node to a plugin,
    whose output has as many rows as could be selected at most, so what follows sees
    boxes that ONNX does not select.

    Filter the result by score after the engine has run, or upgrade to 8.5.
    """
    yield wrong_result(
        node,
        f"{context.target} pads the output of NonMaxSuppression to the most boxes that it could select",
        help="Filter the rows by score on the host. It is cured in TensorRT 8.5.",
        severity="warning",
    )
