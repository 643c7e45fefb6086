from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Value,
    attribute,
    is_used,
    pooled_size,
    rule,
    safe,
    wrong_result,
)


@dataclass(frozen=True)
class Window:
    """A pool along one axis."""

    size: int
    stride: int
    begin: int
    end: int
    ceil: bool

    def onnx_length(self, length: int) -> int:
        return pooled_size(length, self.size, self.stride, self.begin, self.end, ceil=self.ceil)

    def tensorrt_length(self, length: int) -> int:
        room = length + self.begin + self.end - self.size
        return (-(-room // self.stride) if self.ceil else room // self.stride) + 1

    def disagrees(self, length: int) -> bool:
        return 0 < self.onnx_length(length) != self.tensorrt_length(length)

    def end_pad_for(self, length: int) -> int:
        """The end padding that gives onnxruntime's length without `ceil_mode`."""
        return max(0, (self.onnx_length(length) - 1) * self.stride + self.size - length - self.begin)


@rule(
    "pool-dim-mismatch",
    ops=["MaxPool", "AveragePool"],
    explains=[r"layer validation and shape analyzer disagree about dimensions"],
)
def pool_dim_mismatch(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT gives this pool another output size than onnxruntime and PyTorch do.

    They disagree in two cases:

    - The window is larger than the padded input. onnxruntime gives one element,
      and TensorRT none.
    - With `ceil_mode`, the last window would start in the end padding. onnxruntime
      drops that window, and TensorRT keeps it.

    TensorRT 7.1 has been reported to stop with "layer validation and shape analyzer
    disagree about dimensions". TensorRT-RTX builds the engine without a word.

    The fix turns `ceil_mode` off and sets the end padding that gives onnxruntime's
    size, which TensorRT then agrees with:

        end = max(0, (output - 1) * stride + window - input - begin)

    With a dynamic size the rule warns, and names the sizes at fault. A `ceil_mode`
    pool is then still fixed, by a padding that is right at every size. A window that
    is too large only for tiny inputs is reported when the profile reaches them.
    """
    windows, shape = windows_of(node), context.shape(node.inputs[0])
    if not windows or (shape is not None and len(shape) != len(windows) + 2):
        return
    lengths = [context.static_size(node.inputs[0], axis + 2) for axis in range(len(windows))]
    for axis, (window, length) in enumerate(zip(windows, lengths)):
        if length is not None and window.disagrees(length):
            detail = f"{window.tensorrt_length(length)} instead of {window.onnx_length(length)}"
            yield _problem(
                node, context, windows, lengths, f"axis {axis + 2} of length {length} becomes {detail}"
            )
            return
    for axis, (window, length) in enumerate(zip(windows, lengths)):
        if length is None and (sizes := _sizes_at_fault(node, axis + 2, window, context)):
            yield _problem(
                node, context, windows, lengths, f"when axis {axis + 2} has length {sizes}", dynamic=True
            )
            return


def _problem(
    node: Node,
    context: Context,
    windows: list[Window],
    lengths: list[int | None],
    detail: str,
    dynamic: bool = False,
) -> Problem:
    return wrong_result(
        node,
        f"{context.target} gives this {node.op_type} another output size than ONNX does, {detail}"
        if dynamic
        else f"{context.target} gives this {node.op_type} another output size than ONNX does",
        help="The last window lies beyond the input, and the two round differently. No upgrade cures this.",
        detail="" if dynamic else detail,
        severity="warning" if dynamic else "error",
        evidence="measured" if context.target.product == "rtx" else "source",
        fix=repadding(node, context, windows, lengths),
    )


def windows_of(node: Node) -> list[Window]:
    kernel, padding = attribute(node, "kernel_shape", []), attribute(node, "auto_pad", "NOTSET")
    rank = len(kernel)
    pads = (padding != "VALID" and attribute(node, "pads")) or [0] * 2 * rank
    strides, dilations = (attribute(node, name) or [1] * rank for name in ("strides", "dilations"))
    if padding.startswith("SAME") or len(pads) != 2 * rank or min(strides, default=0) < 1:
        return []
    return [
        Window((size - 1) * dilation + 1, stride, begin, end, bool(attribute(node, "ceil_mode")))
        for size, stride, dilation, begin, end in zip(kernel, strides, dilations, pads, pads[rank:])
    ]


def _sizes_at_fault(node: Node, axis: int, window: Window, context: Context) -> str:
    shapes = [facts.shape(node.inputs[0]) for facts in context.profile.values()]
    bounds = [size for shape in shapes if shape and isinstance(size := shape[axis], int)]
    low, high = (
        (min(bounds), max(bounds)) if len(bounds) == 3 else (window.size if not window.ceil else 1, 2**31)
    )
    span = min(window.size + 4 * window.stride, 100_000)
    sizes = [length for length in range(max(low, 1), min(high, low + span) + 1) if window.disagrees(length)]
    more = f", and so on every {window.stride}" if window.ceil and len(sizes) > 3 else ""
    return ", ".join(map(str, sizes[:3])) + (more or (", ..." if len(sizes) > 3 else ""))


def repadding(
    node: Node, context: Context, windows: list[Window], lengths: list[int | None]
) -> Fix | Declined:
    ends = []
    for window, length in zip(windows, lengths):
        if length is not None:
            ends.append(window.end_pad_for(length))
        elif window.ceil:  # rounding up is more padding, as far as a window still starts in the input
            ends.append(min(window.end + window.stride - 1, window.size - 1))
        elif _sizes_at_fault(node, len(ends) + 2, window, context):
            return Declined("no one padding is right at every size; raise the profile's minimum")
        else:
            ends.append(window.end)
    counts_padding = node.op_type == "AveragePool" and attribute(node, "count_include_pad")
    overhangs = any(window.ceil and end > window.end for end, window in zip(ends, windows))
    begins = [window.begin for window in windows]

    def repad(op: Ops, x: Value | None = node.inputs[0], **changes: object) -> list[Value]:
        """Set the end padding that gives ONNX's size."""
        changes = {"ceil_mode": None, "auto_pad": None, "pads": begins + ends} | changes
        return op.copy(node, [x], outputs=2 if is_used(node, 1) else 1, **changes)

    def pad_first(op: Ops) -> list[Value]:
        """Pad with the zeros that count, then pool over a padding that does not."""
        counted = [min(end, window.end) for end, window in zip(ends, windows)]
        pads = [0, 0, *begins, 0, 0, *counted]
        x = op.Pad(node.inputs[0], pads) if any(pads) else node.inputs[0]
        rest = [0] * len(windows) + np.subtract(ends, counted).tolist()
        return repad(op, x, pads=rest, count_include_pad=None)

    return safe(pad_first if counts_padding and overhangs else repad)
