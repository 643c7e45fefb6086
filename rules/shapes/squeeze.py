from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Node,
    Ops,
    Problem,
    Value,
    attribute,
    is_static,
    operand,
    rejected,
    rule,
    safe,
    show,
    unsafe,
)

from .common import evidence


@rule(
    "squeeze-without-axes",
    ops=["Squeeze"],
    explains=[
        r"Cannot infer squeeze dimensions from a dynamic shape",
        r"ISqueezeLayer without an axes input requires dimension",
    ],
)
def squeeze_without_axes(node: Node, context: Context) -> Iterator[Problem]:
    """A Squeeze names no axes, so the rank of its result depends on a dynamic size.

    `x.squeeze()` drops every axis of length 1, and with it a batch of one. TensorRT
    fixes each rank when it builds. It refuses the node if any size is dynamic, and
    7.x always. TensorRT-RTX from 1.7 assumes that no dynamic size is 1, and fails
    where one is: in the build for `opt`, and at run time for other sizes.

    The fix names the axes that are always 1. With a dynamic size it is unsafe:
    where that size happens to be 1 the result now keeps the axis, which is most
    likely what was meant. Better still, export `x.squeeze(axis)` or `x[:, 0]`.
    """
    x, target = node.inputs[0], context.target
    shape = context.shape(x)
    if attribute(node, "axes") or operand(node, 1) is not None or shape is None:
        return
    dynamic = [axis for axis, dim in enumerate(shape) if not isinstance(dim, int)]
    ones = {
        point: {axis for axis, dim in enumerate(facts.shape(x) or ()) if dim == 1 and axis in dynamic}
        for point, facts in context.profile.items()
    }
    varies = any(context.facts.varies(dim) for dim in shape)
    if target.within("rtx-1.7.."):
        is_sure, is_possible = bool(ones.get("opt")), any(ones.values()) if ones else varies
    else:
        is_sure = is_possible = varies or target.within("..7.2")
    if not is_possible:
        return
    always = set.intersection(*ones.values()) if ones else set()
    axes = [axis for axis, dim in enumerate(shape) if dim == 1 or axis in always]

    def name_axes(op: Ops) -> Value:
        """Name the axes of length 1."""
        return op.Squeeze(x, axes) if axes else op.Identity(x)

    yield rejected(
        node,
        f"{target} needs the axes of this Squeeze",
        help="`x.squeeze()` is exported without them. Write `x.squeeze(axis)`, or index the axis.",
        detail=f"input {show(shape)}",
        severity="error" if is_sure else "warning",
        evidence=evidence(context),
        fix=safe(name_axes)
        if is_static(shape)
        else unsafe(name_axes, "name the axes that are always 1; a dynamic axis stays even when it is 1"),
    )
