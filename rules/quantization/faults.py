"""What keeps a QuantizeLinear or a DequantizeLinear from a target."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from onnxdoctor.rule_api import (
    Array,
    Context,
    DataType,
    Node,
    Value,
    attribute,
    is_static,
    operand,
    operands,
)

from ..types.carry import is_restored
from ..types.kinds import name_of, quantized_values
from .linear import grid_of, is_single

INT8, UINT8 = DataType.INT8, DataType.UINT8
CODE_TYPES = (INT8, DataType.FLOAT8E4M3FN, DataType.INT4, DataType.FLOAT4E2M1)
_READ_LIMIT = 1 << 22


class Fault(NamedTuple):
    kind: Literal["bias", "zero", "type", "scale"]
    message: str
    """It follows the name of the target."""
    keeps_int8: bool = False
    """Writing the node again, as int8 with a stored zero point of 0, cures it exactly."""
    is_refused: bool = True
    """If not, the engine builds and computes something else."""


def code_type(node: Node, context: Context) -> DataType | None:
    codes = node.outputs[0] if node.op_type == "QuantizeLinear" else node.inputs[0]
    return context.dtype(codes) or context.dtype(operand(node, 2))


def faults(node: Node, context: Context) -> list[Fault]:
    """The one that says most comes first."""
    dtype = code_type(node, context)
    if dtype is None or None in operands(node, 2):
        return []
    zero = grid_of(node).zero
    points = np.zeros(()) if zero is None else context.constant(zero, _READ_LIMIT)
    is_centred = (
        points is not None
        and dtype in (INT8, UINT8)
        and bool(np.all(points == (128 if dtype == UINT8 else 0)))
    )
    if dtype == DataType.INT32:
        return [Fault("bias", "cannot dequantise int32")]
    found = [
        *_zero_point(node, dtype, points, is_centred, context),
        *_type(node, dtype, is_centred, context),
        *_scale(node, dtype, context),
        *_layout(node, dtype, context),
    ]
    return sorted(found, key=lambda fault: not fault.is_refused)


def _zero_point(
    node: Node, dtype: DataType, points: Array | None, is_centred: bool, context: Context
) -> Iterator[Fault]:
    zero, target = grid_of(node).zero, context.target
    if zero is None:
        if target.within("..8.6") and dtype == INT8:
            yield Fault("zero", "needs the zero point to be given", is_centred)
    elif dtype == DataType.FLOAT8E4M3FN:
        return
    elif points is not None and np.any(points.astype(np.float32)) and target.within("8.0.., rtx"):
        yield Fault("zero", "takes no zero point but 0", is_centred)
    elif not _is_stored(zero, context):
        yield Fault("zero", "needs the zero point to be a stored constant", is_centred)


def _is_stored(zero: Value, context: Context) -> bool:
    if context.target.within("..7.2"):
        return context.is_weights(zero)
    if context.target.product == "classic":
        return context.is_constant(zero)
    while (node := zero.producer()) is not None and node.op_type in ("Cast", "Identity") and node.inputs[0]:
        zero = node.inputs[0]
    return context.is_weights(zero)


def _type(node: Node, dtype: DataType, is_centred: bool, context: Context) -> Iterator[Fault]:
    if node.op_type == "QuantizeLinear" and context.dtype(node.inputs[0]) == DataType.INT32:
        yield Fault("type", "quantises only floats", context.dtype(node.inputs[1]) != DataType.INT32)
    if dtype == INT8 and node.op_type == "DequantizeLinear" and is_restored(operands(node, 1)[0]):
        yield Fault("type", "should not dequantise what a Cast has made")
    if dtype == UINT8 and _is_read_as_int8(node, context):
        yield Fault("type", "quantises to int8 where the model says uint8", is_centred, is_refused=False)
    elif dtype not in CODE_TYPES or dtype.name not in context.target.types:
        yield Fault("type", f"has no quantisation to {name_of(dtype)}", is_centred)


def _is_read_as_int8(node: Node, context: Context) -> bool:
    """The parser widens the zero point to int32, and then falls back on int8."""
    if context.target.product != "rtx" or attribute(node, "output_dtype") == UINT8:
        return False
    if node.op_type == "DequantizeLinear":
        return node.inputs[0] in context.shared(quantized_values)
    return not (context.target.within("rtx-1.4") and node.outputs[0].is_graph_output())


def _scale(node: Node, dtype: DataType, context: Context) -> Iterator[Fault]:
    grid, target = grid_of(node), context.target
    if target.within("..7.2"):
        if not context.is_weights(grid.scale):
            yield Fault("scale", "needs the scale to be a stored constant", context.is_constant(grid.scale))
    elif (shape := context.shape(grid.scale)) is not None and not is_static(shape):
        yield Fault("scale", "needs the scale to have a fixed shape")
    elif context.is_weights(grid.scale) and not (target.product == "rtx" and dtype.bitwidth == 4):
        scales = context.constant(grid.scale, _READ_LIMIT)
        if scales is not None and not np.all(scales.astype(np.float32) > 0):
            yield Fault("scale", "takes only positive scales")


def _layout(node: Node, dtype: DataType, context: Context) -> Iterator[Fault]:
    grid, target = grid_of(node), context.target
    shape, scales = context.shape(node.inputs[0]), context.shape(grid.scale)
    if dtype.bitwidth == 4 and is_static(shape):
        if target.within("..10.5") and (shape or (1,))[-1] % 2:
            yield Fault("scale", "needs a 4-bit tensor's last axis to be even")
        elif math.prod(shape) % 2:
            yield Fault("scale", "needs a 4-bit tensor to have an even number of elements")
    if (
        not shape
        or not is_static(scales)
        or is_single(grid.scale, context)
        or not -len(shape) <= grid.axis < len(shape)
    ):
        return
    length = shape[grid.axis]
    if not grid.block and len(scales) == 1:
        if not isinstance(length, int):
            yield Fault("scale", "needs an axis with a scale for each index to have a fixed length")
        elif "axis" not in node.attributes and target.within("8.0..10.1"):
            yield Fault("scale", "takes an axis that is left out for 0, not 1", True, shape[0] != length)
    elif target.within("..9.3"):
        yield Fault("scale", "has no quantisation in blocks")
    elif len(scales) == len(shape) and isinstance(length, int) and scales[grid.axis]:
        if sum(isinstance(dim, int) and dim != count for dim, count in zip(shape, scales)) > 1:
            yield Fault("scale", "takes blocks along one axis only")
        elif grid.axis % len(shape) < len(shape) - 2 and length != scales[grid.axis]:
            yield Fault("scale", "takes blocks only along the last two axes")
        elif length % scales[grid.axis]:
            yield Fault("scale", "takes only whole blocks")
        elif scales[grid.axis] > 1 and grid.block and length % grid.block:
            yield Fault("scale", "ignores block_size, and cuts the axis into equal blocks", is_refused=False)
