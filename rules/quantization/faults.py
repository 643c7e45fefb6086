"""What keeps a QuantizeLinear or a DequantizeLinear from a target."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Node,
    Value,
    attribute,
    is_static,
    operands,
    source_of,
    type_name,
)

from ..formulas.carry import INT8, UINT8, is_restored
from ..formulas.codes import CODE_TYPES, code_type, grid_of, is_single, quantized_values
from ..formulas.int8 import dequantizer

Kind = Literal["bias", "zero", "type", "scale"]
_READ_LIMIT = 1 << 22


class Fault(NamedTuple):
    kind: Kind
    message: str
    """It follows the name of the target."""
    keeps_int8: bool = False
    """Writing the node again, as int8 with a stored zero point of 0, cures it exactly."""
    is_refused: bool = True
    """If not, the engine builds and computes something else."""


class Invalid(Fault):
    """ONNX forbids it too, so the node has no meaning that a fix could keep."""


def faults(node: Node, context: Context) -> list[Fault]:
    """The one that says most comes first."""
    return context.shared(_remembering)(node)


def int8_dequantizer(value: Value | None, context: Context) -> Node | None:
    """The DequantizeLinear that makes it, if the builder takes that as INT8."""
    node = dequantizer(value)
    return node if node and context.dtype(node.inputs[0]) == INT8 and not faults(node, context) else None


def _remembering(context: Context) -> Callable[[Node], list[Fault]]:
    return functools.cache(lambda node: sorted(_faults(node, context), key=lambda each: not each.is_refused))


def _faults(node: Node, context: Context) -> Iterator[Fault]:
    dtype, (x, scale, zero), target = code_type(node, context), operands(node, 3), context.target
    if not (dtype and x and scale):
        return
    if dtype == DataType.INT32:
        yield Fault("bias", "cannot dequantise int32")
        return
    points = context.constant(zero, _READ_LIMIT) if zero else np.zeros(())
    middle = {INT8: 0, UINT8: 128}.get(dtype)
    is_centred = middle is not None and points is not None and bool(np.all(points == middle))
    if zero is None and dtype == INT8 and not target.has("optional-zero-point"):
        yield Fault("zero", "needs the zero point to be given", is_centred)
    if zero and dtype != DataType.FLOAT8E4M3FN:
        if points is not None and np.any(points.astype(np.float32)) and target.has("explicit-quantization"):
            yield Fault("zero", "takes no zero point but 0", is_centred)
        elif not _has_stored_zero(node, context):
            yield Fault("zero", "needs the zero point to be a stored constant", is_centred)

    if node.op_type == "QuantizeLinear" and context.dtype(x) == DataType.INT32:
        yield Fault("type", "quantises only floats", context.dtype(scale) != DataType.INT32)
    if dtype == INT8 and node.op_type == "DequantizeLinear" and is_restored(x):
        yield Fault("type", "should not dequantise what a Cast has made")
    if dtype == UINT8 and _is_read_as_int8(node, context):
        yield Fault("type", "quantises to int8 where the model says uint8", is_centred, is_refused=False)
    elif dtype not in CODE_TYPES or dtype.name not in target.types:
        yield Fault("type", f"has no quantisation to {type_name(dtype)}", is_centred)

    if (
        node.op_type == "DequantizeLinear"
        and attribute(node, "output_dtype")
        and _takes_it_for_codes(node, context)
    ):
        yield Fault("type", "takes a DequantizeLinear's output_dtype for the type of the codes", is_centred)

    if not (target.has("explicit-quantization") or context.is_weights(scale)):
        yield Fault("scale", "needs the scale to be a stored constant", context.is_constant(scale))
    elif (shape := context.shape(scale)) is not None and not is_static(shape):
        yield Fault("scale", "needs the scale to have a fixed shape")
    elif context.is_weights(scale) and target.has("explicit-quantization"):
        may_be_negative = dtype.bitwidth == 4 and target.has("4-bit-negative-scales")
        scales = None if may_be_negative else context.constant(scale, _READ_LIMIT)
        if scales is not None and not np.all(scales.astype(np.float32) > 0):
            yield Fault("scale", "takes only positive scales")
    if dtype.bitwidth == 4 and is_static(sizes := context.shape(x)):
        if not target.has("4-bit-odd-last-axis") and math.prod(sizes[-1:]) % 2:
            yield Fault("scale", "needs a 4-bit tensor's last axis to be even")
        elif math.prod(sizes) % 2:
            yield Fault("scale", "needs a 4-bit tensor to have an even number of elements")
    yield from _layout(node, context)


def _has_stored_zero(node: Node, context: Context) -> bool:
    zero = node.inputs[2]
    if context.target.has("computed-zero-point"):
        return context.is_constant(zero)
    if context.target.has("explicit-quantization"):
        zero = source_of(zero, "Cast", "Identity")
    return context.is_weights(zero)


def _takes_it_for_codes(node: Node, context: Context) -> bool:
    has_zero = operands(node, 3)[2] is not None
    return context.target.has(
        "misreads-output-dtype-beside-zero-point" if has_zero else "misreads-output-dtype"
    )


def _is_read_as_int8(node: Node, context: Context) -> bool:
    """The parser widens the zero point to int32, and then falls back on int8."""
    if not context.target.has("quantizes-uint8-as-int8") or attribute(node, "output_dtype") == UINT8:
        return False
    if node.op_type == "DequantizeLinear":
        return node.inputs[0] in context.shared(quantized_values)
    return not (context.target.has("refuses-uint8-codes-as-output") and node.outputs[0].is_graph_output())


def _layout(node: Node, context: Context) -> Iterator[Fault]:
    """Of the scales over the tensor."""
    (scale, _, axis, block), target = grid_of(node), context.target
    shape, scales = context.dims(node.inputs[0]), context.shape(scale)
    if is_single(scale, context) and "axis" in node.attributes and target.has("quantization-axis-as-written"):
        yield Fault("scale", "takes no axis beside a single scale", keeps_int8=True)
    if not is_static(scales) or is_single(scale, context) or not -len(shape) <= axis < len(shape):
        return
    length = shape[axis]
    if not block and len(scales) == 1:
        if not isinstance(length, int):
            yield Fault("scale", "needs an axis with a scale for each index to have a fixed length")
        elif axis % len(shape) and shape[0] != length and not target.has("explicit-quantization"):
            yield Fault("scale", "takes a scale for each index only along the first axis")
        elif axis < 0 and target.has("quantization-axis-as-written"):
            yield Fault("scale", "takes no axis that is counted from the end")
        elif "axis" not in node.attributes and target.has("quantization-axis-defaults-to-0"):
            yield Fault("scale", "takes an axis that is left out for 0, not 1", True, shape[0] != length)
    elif not target.has("block-quantization"):
        yield Fault("scale", "has no quantisation in blocks")
    elif len(scales) == len(shape) and isinstance(length, int) and (blocks := scales[axis]):
        if sum(isinstance(dim, int) and dim != count for dim, count in zip(shape, scales)) > 1:
            yield Invalid("scale", "takes blocks along one axis only")
        elif len(shape) == 1 and length != blocks:
            yield Fault("scale", "takes no blocks in a vector")
        elif len(shape) > 1 and shape == scales:
            yield Fault("scale", "takes no blocks of one element")
        elif axis % len(shape) < len(shape) - 2 and length != blocks:
            yield Fault("scale", "takes blocks only along the last two axes")
        elif length % blocks:
            yield Fault("scale", "takes only whole blocks")
        elif blocks > 1 and block and length % block:
            yield Fault("scale", "ignores block_size, and cuts the axis into equal blocks", is_refused=False)
