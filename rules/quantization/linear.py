"""Linear quantisation, spelled in float32.

code = Clip(Round(x / scale) + zero)        x = (code - zero) * scale
"""

from typing import NamedTuple

import numpy as np

from onnxdoctor.rule_api import Context, DataType, Declined, Node, Ops, Value, attribute, operands

from ..types.bounds import range_of
from ..types.carry import widened

FLOAT = DataType.FLOAT


class Grid(NamedTuple):
    """One scale and zero point for a tensor, for each index of an axis, or for each block along it."""

    scale: Value
    zero: Value | None = None
    axis: int = 1
    block: int = 0


def grid_of(node: Node) -> Grid:
    """Of a QuantizeLinear or a DequantizeLinear."""
    _, scale, zero = operands(node, 3)
    return Grid(scale, zero, attribute(node, "axis", 1), attribute(node, "block_size", 0))


def is_single(value: Value | None, context: Context) -> bool:
    return context.shape(value) in ((), (1,))


def folded(op: Ops, value: Value) -> Value:
    """A stored constant in place of one that nodes compute."""
    array = None if op.context.is_weights(value) else op.context.constant(value)
    return value if array is None else op.constant(array)


def spread(op: Ops, parameter: Value, like: Value, axis: int, block: int = 0) -> Value:
    """A scale or a zero point as float32, in a shape that broadcasts to `like`."""
    context, value = op.context, widened(op, parameter, FLOAT)
    own, rank = context.rank(parameter), context.rank(like)
    if is_single(parameter, context):
        return folded(op, op.Squeeze(value, [0])) if own else value
    if own is None or (rank is None and not block and axis >= 0 and own == 1):
        raise Declined("the rank of an input is not known")
    if block:
        return folded(op, op.Gather(value, op.Div(op.arange(op.size(like, axis)), block), axis=axis))
    after = -axis - 1 if axis < 0 else (rank or 0) - axis - 1
    return folded(op, op.Reshape(value, [-1, *[1] * after])) if own == 1 and after > 0 else value


def centred(op: Ops, codes: Value, zero: Value | None, axis: int = 1, block: int = 0) -> Value:
    """code - zero."""
    levels = widened(op, codes, FLOAT)
    if zero is None or ((array := op.context.constant(zero)) is not None and not np.any(array)):
        return levels
    result = op.Sub(levels, spread(op, zero, codes, axis, block))
    return folded(op, result) if op.context.is_weights(levels) else result


def dequantized(op: Ops, codes: Value, grid: Grid) -> Value:
    levels = centred(op, codes, grid.zero, grid.axis, grid.block)
    result = op.Mul(levels, spread(op, grid.scale, codes, grid.axis, grid.block))
    return folded(op, result) if op.context.is_weights(levels) else result


def quantized(op: Ops, x: Value, grid: Grid, dtype: DataType) -> Value:
    """The codes, held in float32."""
    levels = op.Round(op.Div(op.cast(x, FLOAT), spread(op, grid.scale, x, grid.axis, grid.block)))
    if grid.zero is not None:
        levels = op.Add(levels, spread(op, grid.zero, x, grid.axis, grid.block))
    return op.Clip(levels, *range_of(dtype)[:2])


def dynamically_quantized(op: Ops, x: Value) -> tuple[Value, Value, Value]:
    """DynamicQuantizeLinear's codes, scale and zero point, all in float32."""
    low = op.Min(op.ReduceMin(x, keepdims=0), 0.0)
    extent = op.Sub(op.Max(op.ReduceMax(x, keepdims=0), 0.0), low)
    scale = op.Where(op.Greater(extent, 0.0), op.Div(extent, 255.0), 1.0)
    zero = op.Round(op.Clip(op.Div(op.Neg(low), scale), 0.0, 255.0))
    return quantized(op, x, Grid(scale, zero), DataType.UINT8), scale, zero
