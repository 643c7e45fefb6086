from onnxdoctor.rule_api import (
    Context,
    Node,
    Ops,
    Problems,
    Value,
    made_by,
    rule,
    safe,
    source_of,
    wrong_result,
)

from ..formulas.carry import INT8
from ..formulas.codes import is_single
from ..formulas.int8 import PASSES, dequantizer
from .faults import faults


@rule("int8-mixed-product", ops=["MatMul", "Gemm"], releases="mixes-up-int8-product", measured=True)
def int8_mixed_product(node: Node, context: Context) -> Problems:
    """TensorRT-RTX 1.4 gets the product of floats and an INT8 activation wrong.

    PENDING
    """
    left, right = (_is_int8(value, context) for value in node.inputs[:2])
    index = int(right)
    is_turned = made_by(node.inputs[1], "Transpose") is not None
    if left == right or not (right or is_turned) or context.is_constant(node.inputs[index]):
        return

    def keep_apart(op: Ops) -> list[Value]:
        """Pass the INT8 factor through `Max(x, x)`, so that it is not fused."""
        return op.copy(node, [op.Max(x, x) if n == index else x for n, x in enumerate(node.inputs)])

    yield wrong_result(
        node,
        f"{context.target} miscomputes a product of floats and an INT8 activation",
        help="Quantise both factors, or neither.",
        fix=safe(keep_apart),
    )


def _is_int8(value: Value | None, context: Context) -> bool:
    """The builder moves a DequantizeLinear past what only moves or scales numbers."""
    value = source_of(value, *PASSES)
    if (times := made_by(value, "Mul")) and is_single(times.inputs[1], context):
        return context.is_constant(times.inputs[1]) and _is_int8(times.inputs[0], context)
    node = dequantizer(value)
    return bool(node and context.dtype(node.inputs[0]) == INT8 and not faults(node, context))
