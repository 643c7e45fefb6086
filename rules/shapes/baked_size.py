from collections.abc import Iterator
from typing import Any

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Shape,
    Size,
    Value,
    operand,
    rejected,
    rule,
    show,
    unsafe,
    volume,
)

from .common import evidence


@rule(
    "baked-size",
    ops=["Reshape"],
    explains=[r"reshape would change volume", r"reshape changes volume", r"reshaping failed for tensor"],
)
def baked_size(node: Node, context: Context) -> Iterator[Problem]:
    """A Reshape has a fixed shape, although its input follows a dynamic size.

    Tracing turns `int(x.shape[0])` and `len(x)` into the numbers of the example
    input. So does an export at fixed sizes whose inputs were made dynamic
    afterwards. The model then works at that one size, and for any other TensorRT
    says "reshape would change volume". Without your sizes this is a warning.

    The fix puts -1 on the axis that the dynamic size goes to. It is unsafe: it gives
    a meaning to sizes that the model refused, and other numbers may be baked in
    too. A new export with `x.size(0)` is better.
    """
    source, target = context.shape(node.inputs[0]), context.entries(operand(node, 1))
    if source is None or not target or not all(isinstance(n, int) and n > 0 for n in target):
        return
    if not context.facts.varies(volume(source)) or not _is_plain(volume(source)):
        return
    failing = [point for point, facts in context.profile.items() if node in facts.conflicts]
    if (
        (context.profile and not failing)
        or node.graph is not context.graph
        or node.outputs[0] not in context.flow.live
    ):
        return
    yield rejected(
        node,
        "a Reshape to a fixed shape works at only one value of a dynamic size",
        help="Tracing left the example's size here. Export with `x.size(0)` or -1, not `len(x)`.",
        detail=f"{show(source)} to {show(target)}" + (f", at {' and '.join(failing)}" if failing else ""),
        severity="error" if "opt" in failing else "warning",
        evidence=evidence(context, "reported"),
        fix=_freed(node, source, target),
    )


def _is_plain(size: int | Size) -> bool:
    """Not a size that a Slice or the like limits, and that may well be the same for all real inputs."""
    return not any(word in repr(size) for word in ("min(", "slice(", "mod("))


def _freed(node: Node, source: Shape, target: list[Any]) -> Fix | Declined:
    dynamic = [axis for axis, dim in enumerate(source) if isinstance(dim, Size)]
    if len(dynamic) > 1:
        return Declined("several sizes vary, and the shape does not tell which goes where")
    (axis,) = dynamic
    before, rest = volume(source[:axis]), volume(source[:axis] + source[axis + 1 :])
    traced, remainder = divmod(volume(target), rest)  # type: ignore[operator]
    places = [
        i for i, n in enumerate(target) if not remainder and volume(target[:i]) == before and n % traced == 0
    ]
    if not places:
        return Declined("no axis of the shape holds the dynamic size")
    place = axis if axis in places else places[0]

    def free(op: Ops) -> Value:
        for value in op.context.flow.downstream(node.outputs, through_shapes=True):
            if value.shape is not None:  # what the file says of them holds for the traced size only
                value.shape = type(value.shape)([d if not isinstance(d, int) else None for d in value.shape])
        return op.Reshape(node.inputs[0], [*target[:place], -1, *target[place + 1 :]])

    return unsafe(
        free, "put -1 for the dynamic size; the model then takes sizes that it refused", whole_graph=True
    )
