from onnxdoctor.rule_api import (
    Context,
    Declined,
    Node,
    Ops,
    Problems,
    Value,
    made_by,
    rejected,
    rule,
    safe,
    source_of,
)

from ..formulas.codes import grid_of, is_single
from ..formulas.int8 import PASSES
from ..formulas.quantized_weights import as_floats, reader
from .faults import int8_dequantizer


@rule(
    "int8-convolution",
    ops=["Conv", "ConvTranspose"],
    releases="not int8-convolution",
    measured=True,
    explains=[r"CHECK\(dtype == myelinTypeFloat \|\| dtype == myelinTypeHalf \|\| dtype == myelinTypeBF16"],
)
def int8_convolution(node: Node, context: Context) -> Problems:
    """TensorRT-RTX before 1.7 has no INT8 convolution.

    Where both operands come from a symmetric DequantizeLinear, the builder fuses the three nodes, and
    then stops with "CHECK(dtype == myelinTypeFloat || ...) failed". Matrix products in INT8 build, and
    so does a convolution of which one operand is plain floats.

    The fix stores the weights as floats. The results are the same, and the input is still rounded,
    which only costs time. `onnxdoctor optimize` drops that rounding, and keeps the weights in INT8.
    """
    x, w = (_dequantizers(value, context) for value in node.inputs[:2])
    if not (x and w and all(is_single(each.inputs[1], context) for each in x)):
        return
    grid, axis = grid_of(w[0]), int(node.op_type == "ConvTranspose")
    is_direct = node.inputs[1] is w[0].outputs[0]
    if (
        is_direct
        and not is_single(grid.scale, context)
        and (grid.axis - axis) % (context.rank(x[0].outputs[0]) or 4)
    ):
        return

    def float_weights(op: Ops) -> dict[Value, Value]:
        """Store the weights as floats, which grows them fourfold."""
        return {each.outputs[0]: _in_floats(op, each) for each in w}

    is_stored = all(context.is_constant(each.outputs[0]) for each in w)
    yield rejected(
        node,
        f"{context.target} has no INT8 convolution",
        help=f"{context.target.upgrade('not int8-convolution')} Or run `onnxdoctor optimize`.",
        fix=safe(float_weights) if is_stored else Declined("its weights are not constant"),
        severity="error" if len({context.number(each.inputs[1]) for each in x}) == 1 else "warning",
    )


def _dequantizers(value: Value | None, context: Context) -> list[Node]:
    """Those that all of it comes from, if the builder takes them as INT8."""
    value = source_of(value, *(op for op in PASSES if op != "Concat"))
    if join := made_by(value, "Concat"):
        parts = [_dequantizers(each, context) for each in join.inputs]
        return [node for part in parts for node in part] if all(parts) else []
    return [node] if (node := int8_dequantizer(value, context)) else []


def _in_floats(op: Ops, node: Node) -> Value:
    assert node.inputs[0] is not None
    return op.cast(as_floats(op, reader(op, node.inputs[0], grid_of(node))), node.outputs[0])
