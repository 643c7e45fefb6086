import math

from onnxdoctor.rule_api import Context, Declined, Fix, Node, attribute, is_static, operand, safe, show

from ..restriction import ALL, Attribute, OperandShape, dynamic, given, ranked
from .pooling import WINDOW_LIMIT


def _huge_kernel(node: Node, context: Context) -> object:
    kernel = (context.shape(operand(node, 1)) or ())[2:]
    return is_static(kernel) and len(kernel) < 3 and math.prod(kernel) >= WINDOW_LIMIT and show(kernel)


def _is_asymmetric(pads: list[int]) -> bool:
    return pads[: len(pads) // 2] != pads[len(pads) // 2 :]


def _total_pads(node: Node, context: Context) -> list[int | None]:
    """What a ConvTranspose's `output_shape` cuts from each axis; None where the size is dynamic."""
    sizes, kernel = ((context.shape(operand(node, index)) or ())[2:] for index in (0, 1))
    wanted, count = attribute(node, "output_shape"), len(sizes)
    if not wanted or attribute(node, "auto_pad", "NOTSET") != "NOTSET" or not is_static(kernel):
        return []
    strides, dilations = (attribute(node, name, [1] * count) for name in ("strides", "dilations"))
    extras = attribute(node, "output_padding", [0] * count)
    return [
        stride * (size - 1) + extra + (k - 1) * dilation + 1 - out if isinstance(size, int) else None
        for size, k, stride, dilation, extra, out in zip(
            sizes, kernel, strides, dilations, extras, wanted[-count:]
        )
    ]


def _has_negative_pad(node: Node, context: Context) -> bool:
    # The parser works the pads out with -1 for a dynamic size, and begins with half the total.
    return any(total is None or total < -1 for total in _total_pads(node, context))


def _with_explicit_pads(node: Node, context: Context) -> Fix | Declined:
    totals = [total for total in _total_pads(node, context) if total is not None and total >= 0]
    if len(totals) + 2 != context.rank(node.inputs[0]):
        return Declined("`output_shape` does not amount to fixed pads")
    pads = [total - total // 2 for total in totals] + [total // 2 for total in totals]
    return safe(lambda op: op.copy(node, output_shape=None, pads=pads), "give pads instead of output_shape")


def _pads_of(node: Node, context: Context) -> list[tuple[int, int]]:
    """A ConvTranspose's pads as the parser has them, less the output padding."""
    pads = attribute(node, "pads", [0] * 6)
    totals = [total or 0 for total in _total_pads(node, context)]
    sides = [(total // 2, total - total // 2) for total in totals] or zip(pads, pads[3:])
    extras = attribute(node, "output_padding", [0] * 3)
    return [(begin, end - extra) for (begin, end), extra in zip(sides, extras)]


def _asymmetric_3d(node: Node, context: Context) -> bool:
    if context.rank(operand(node, 0)) != 5:
        return False
    return any(begin != max(end, 0) for begin, end in _pads_of(node, context))


def _pads_depth(node: Node, context: Context) -> bool:
    return context.rank(operand(node, 0)) == 5 and any(end < 0 for _, end in _pads_of(node, context)[:1])


def _strided_and_dilated(node: Node, _: Context) -> bool:
    return all(max(attribute(node, name) or [1]) > 1 for name in ("strides", "dilations"))


ROWS = [
    OperandShape(
        "Conv ConvTranspose",
        ALL,
        "more than three spatial axes",
        ranked(lambda rank: rank > 5),
        "Write it as a sum of 3-D convolutions.",
    ),
    OperandShape(
        "Conv ConvTranspose",
        "8.0.., rtx",
        "weights of a dynamic shape",
        dynamic(1),
        "Weights may be computed, but their shape must be fixed. Per-sample kernels, as in StyleGAN2 and "
        "in trackers, put the batch size into it: export those with a fixed batch.",
    ),
    OperandShape(
        "Conv ConvTranspose",
        "rtx",
        f"a kernel of {WINDOW_LIMIT:,} elements or more",
        _huge_kernel,
        "Use a MatMul, or split the kernel.",
    ),
    Attribute(
        "ConvTranspose",
        ALL,
        "an `output_shape` that takes negative padding, or a dynamic input size",
        _has_negative_pad,
        "Give `pads` and `output_padding` instead of `output_shape`.",
    ),
    Attribute(
        "ConvTranspose",
        "rtx",
        "an `output_shape` for one spatial axis",
        lambda node, context: len(_total_pads(node, context)) == 1 and not _has_negative_pad(node, context),
        "Give `pads` and `output_padding` instead of `output_shape`.",
        cure=_with_explicit_pads,
    ),
    Attribute(
        "ConvTranspose",
        "7.0",
        "dilations other than 1",
        given("dilations", lambda dilations: any(each != 1 for each in dilations)),
        "Put zeros between the kernel's elements instead.",
    ),
    Attribute(
        "ConvTranspose",
        "rtx",
        "both strides and dilations",
        _strided_and_dilated,
        "Put zeros between the kernel's elements instead of dilating it.",
    ),
    Attribute(
        "ConvTranspose",
        "..8.2",
        "three spatial axes and asymmetric padding",
        _asymmetric_3d,
        "Leave the padding out, and crop the result with a Slice.",
    ),
    Attribute(
        "ConvTranspose",
        "..8.0",
        "`output_padding` on the depth axis",
        _pads_depth,
        "Choose a kernel size that needs no output padding.",
    ),
    OperandShape(
        "DeformConv",
        ALL,
        "more than two spatial axes",
        ranked(lambda rank: rank > 4),
        "The plugin behind it is two-dimensional.",
    ),
    Attribute(
        "DeformConv",
        ALL,
        "begin pads that differ from the end pads",
        given("pads", _is_asymmetric),
        "Pad with a Pad node, and convolve without padding.",
    ),
]
