from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Node,
    Ops,
    Problem,
    Value,
    attribute,
    rejected,
    rule,
    safe,
    show,
)

from .common import evidence


@rule(
    "dynamic-channels",
    ops=["Conv", "ConvTranspose"],
    explains=[
        r"number of channels in `?input`? tensor must not be dynamic",
        r"number of channels in input tensor to a (de)?convolution layer must not be dynamic",
    ],
)
def dynamic_channels(node: Node, context: Context) -> Iterator[Problem]:
    """The number of channels of a convolution's input is dynamic.

    It happens when every axis of an input is declared dynamic. The weights allow only
    one number, and TensorRT wants to see it in the shape. TensorRT-RTX asks this only
    of ConvTranspose. Whether classic releases from 9.0 take a Conv is not settled.

    The fix states the number with a Reshape, which costs nothing at run time and
    leaves the model's inputs as they are:

        Conv(Reshape(x, [0, channels, 0, 0]), w)
    """
    x, weights, target = node.inputs[0], node.inputs[1], context.target
    shape, is_plain = context.shape(x), node.op_type == "Conv"
    if (
        not shape
        or len(shape) < 3
        or not context.facts.varies(shape[1])
        or (is_plain and target.product == "rtx")
    ):
        return
    channels = context.static_size(weights, 1 if is_plain else 0)

    def state(op: Ops) -> list[Value]:
        """State the number of channels with a Reshape."""
        count = (channels or 0) * (attribute(node, "group", 1) if is_plain else 1)
        return op.copy(node, [op.Reshape(x, [0, count] + [0] * (len(shape) - 2)), *node.inputs[1:]])

    yield rejected(
        node,
        f"{target} needs a fixed number of channels for {node.op_type}",
        help="Leave the channel axis out of `dynamic_axes` when you export.",
        detail=f"input {show(shape)}",
        severity="warning" if is_plain and target.within("9.0..") else "error",
        evidence=evidence(context, "reported"),
        fix=safe(state) if channels else Declined("the weights have no fixed number of channels either"),
    )
