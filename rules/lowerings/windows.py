"""Sliding windows, one axis at a time: a table of indices says what each window holds."""

from typing import Any, NamedTuple

from onnxdoctor.rule_api import Declined, Node, Ops, Value, attribute

from .common import at_least, at_most, extended, folded, is_inside, rank_of, unsqueeze


class Window(NamedTuple):
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


def windows_of(node: Node, kernel: list[int]) -> list[Window]:
    count = len(kernel)
    strides, dilations = (attribute(node, name) or [1] * count for name in ("strides", "dilations"))
    pads = attribute(node, "pads") or [0] * 2 * count
    if (
        not len(strides) == len(dilations) == len(pads) / 2 == count
        or min([*kernel, *strides], default=0) < 1
    ):
        raise Declined("its kernel, strides and pads do not fit each other")
    return [Window(*each) for each in zip(kernel, strides, dilations, pads, pads[count:])]


def pool_table(op: Ops, node: Node, window: Window, length: Value) -> tuple[Value, Value]:
    """Indices, [windows, kernel], and which of them lie within the padded axis."""
    stride, auto_pad = window.stride, attribute(node, "auto_pad", "NOTSET")
    begin, end = op.constant([window.begin]), op.constant([window.end])
    if auto_pad.startswith("SAME"):
        count = op.Div(op.Add(length, stride - 1), stride)
        total = at_least(op, op.Sub(op.Add(op.Mul(count, stride), window.span - stride), length), 0)
        begin = op.Div(op.Add(total, int(auto_pad == "SAME_LOWER")), 2)
        end = op.Sub(total, begin)
    else:
        slack = window.begin + window.end - window.span + stride
        ceil = attribute(node, "ceil_mode", 0)
        count = op.Div(op.Add(length, slack + ceil * (stride - 1)), stride)
        if ceil:  # no window starts in the padding at the end
            count = at_most(op, count, op.Div(op.Add(length, window.begin + stride - 1), stride))
    starts = op.Sub(op.Mul(op.arange(count), stride), begin)
    table = folded(op, op.Add(op.Unsqueeze(starts, [1]), list(range(0, window.span, window.dilation))))
    return table, op.Less(table, op.Add(length, end))


def spread(op: Ops, table: Value, x: Value, axis: int) -> Value:
    """A table of two axes, ready to broadcast against what `Gather(x, table, axis)` gives."""
    return folded(op, unsqueeze(op, table, range(2, rank_of(op.context, x) + 1 - axis)))


def gathered(op: Ops, x: Value, table: Value, axis: int, fill: Any = None) -> Value:
    """The windows' contents. Beyond the ends of the axis stands `fill`, or else the nearest element."""
    length = op.size(x, axis)
    contents = op.Gather(x, folded(op, extended(op, table, length, "edge")), axis=axis)
    if fill is None:
        return contents
    inside = spread(op, is_inside(op, table, length), x, axis)
    known = op.context.constant(inside)
    return contents if known is not None and known.all() else op.Where(inside, contents, fill)
