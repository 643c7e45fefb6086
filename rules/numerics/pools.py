from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    Node,
    Problem,
    Value,
    attribute,
    op_id,
    rule,
    safe,
    walk,
    wrong_result,
)

from ..pooling.dim_mismatch import Window, repadding, windows_of
from .releases import evidence

_NEVER_NEGATIVE = frozenset({"Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt"})
_OF_FIRST = frozenset(
    {"AveragePool", "Cast", "Dropout", "Identity", "MaxPool", "Pow", "Reshape", "Slice", "Transpose"}
)
_OF_ALL = frozenset({"Add", "Concat", "Div", "Mul", "Sum"})


@rule("average-pool-divisor", ops=["AveragePool"], fallback=True)
def average_pool_divisor(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT divides by the whole window where `ceil_mode` lets it hang over the edge.

    With `count_include_pad`, ONNX and PyTorch count the padding that was asked for,
    but not the room that `ceil_mode` adds beyond it. TensorRT counts both, so the
    last row and column come out too small. PyTorch's `AvgPool2d(ceil_mode=True)`
    exports this pair of attributes.

    The fix pads with the zeros that count, and pools without counting any other.
    With a dynamic size the rule warns: only some sizes leave a window hanging over.
    """
    if not (attribute(node, "ceil_mode") and attribute(node, "count_include_pad")):
        return
    if any(dilation != 1 for dilation in attribute(node, "dilations", [])):
        return  # TensorRT refuses it, and so computes nothing
    windows = windows_of(node)
    lengths = [context.static_size(node.inputs[0], axis + 2) for axis in range(len(windows))]
    pairs = list(zip(windows, lengths))
    certain = any(length and _overhangs(window, length) for window, length in pairs)
    possible = any(
        length is None and any(_overhangs(window, window.size + n) for n in range(min(window.stride, 64)))
        for window, length in pairs
    )
    if certain or possible:
        yield wrong_result(
            node,
            f"{context.target} makes the last row or column of this AveragePool too small"
            + ("" if certain else ", at sizes that the stride does not fit"),
            help="With ceil_mode and count_include_pad it also counts the cells beyond the padding."
            " No upgrade is known to cure it.",
            severity="error" if certain else "warning",
            evidence=evidence(context),
            fix=repadding(node, context, windows, lengths),
        )


def _overhangs(window: Window, length: int) -> bool:
    return window.end_pad_for(length) > window.end


@rule("lp-pool-sign", ops=["GlobalLpPool"], releases="7.1.., rtx")
def lp_pool_sign(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT leaves the absolute value out of GlobalLpPool.

    With an odd `p`, negative numbers then cancel positive ones, and the root of a
    negative sum is NaN. The rule is silent where the input is plainly never
    negative, as after a Relu. The fix puts an Abs in front.
    """
    x = node.inputs[0]
    if attribute(node, "p", 2) % 2 and x not in context.shared(_never_negative):
        yield wrong_result(
            node,
            f"{context.target} sums the powers in GlobalLpPool with their signs",
            help="It takes no absolute value, which matters for an odd p. No upgrade is known to cure it.",
            evidence=evidence(context),
            fix=safe(lambda op: op.copy(node, [op.Abs(x)]), "take the absolute value first"),
        )


def _never_negative(context: Context) -> set[Value | None]:
    found: set[Value | None] = set()

    def holds(value: Value | None) -> bool:
        scalar = context.constant(value, 1) if context.is_weights(value) else None
        return value in found or (scalar is not None and bool((scalar >= 0).all()))

    for node in walk(context.graph):
        kind, inputs = op_id(node), node.inputs
        if (
            kind in _NEVER_NEGATIVE
            or (kind in _OF_FIRST and any(map(holds, inputs[:1])))
            or (kind in _OF_ALL and all(map(holds, inputs)))
            or (kind == "Max" and any(map(holds, inputs)))
            or (kind == "Clip" and (attribute(node, "min", -1) >= 0 or any(map(holds, inputs[1:2]))))
        ):
            found.update(node.outputs[:1])
    return found
