import numpy as np

from onnxdoctor.rule_api import (
    Context,
    Node,
    Ops,
    Problems,
    Value,
    attribute,
    made_by,
    rule,
    safe,
    source_of,
    volume,
    wrong_result,
)

from ..formulas.carry import FLOAT
from ..formulas.codes import is_single
from ..formulas.int8 import PASSES
from .faults import int8_dequantizer

_WORD = 4
_LOWEST = np.finfo(np.float32).min


@rule("int8-mixed-product", ops=["MatMul", "Gemm"], releases="mixes-up-int8-product", measured=True)
def int8_mixed_product(node: Node, context: Context) -> Problems:
    """TensorRT-RTX 1.4 multiplies float32 by INT8 wrongly, unless the INT8 rows fill whole words.

    Where one factor comes from a DequantizeLinear and the other is plain float32, the builder fuses
    them. If the last axis of the INT8 factor, as the product sees it, is no multiple of 4, the result is
    garbage: a classifier of 10 classes with INT8 weights, or attention over 25 positions. Around a
    Softmax the engine may not start at all. It is right in float16, for a single row, and where both
    factors are INT8. Engines of other releases have not been run.

    The fix takes the maximum of the INT8 factor and the lowest float32. That is exact, and keeps the
    two nodes apart.
    """
    a, b = node.inputs[:2]
    left, right = _is_int8(a, context), _is_int8(b, context)
    if not (a and b) or left == right or context.dtype(node.outputs[0]) != FLOAT:
        return
    coded, is_turned = (b, attribute(node, "transB", 0)) if right else (a, attribute(node, "transA", 0))
    length = context.static_size(coded, 0 if is_turned else -1)
    largest = context.at("max").shape(node.outputs[0])
    is_one_row = largest is not None and volume(largest[:-1]) == 1
    if is_one_row or (length and (length == 1 or length % _WORD == 0)):
        return

    def keep_apart(op: Ops) -> list[Value]:
        """Put a Max between the two, so that they are not fused."""
        return op.copy(node, [op.Max(x, _LOWEST) if x is coded else x for x in node.inputs])

    # A tiny product is unrolled, and a batch that shares its weights is not always merged into one.
    is_shared = right and context.rank(a) != context.rank(b) and volume(context.dims(a)[:-2]) != 1
    is_certain = (length or 0) > _WORD and not is_shared
    yield wrong_result(
        node,
        f"{context.target} {'miscomputes' if is_certain else 'may miscompute'} a product of float32 and INT8",
        help="It does so where the last axis of the INT8 factor is no multiple of 4. float16 is right.",
        detail=context.show(coded),
        fix=safe(keep_apart),
        severity="error" if is_certain else "warning",
    )


def _is_int8(value: Value | None, context: Context) -> bool:
    """The builder moves a DequantizeLinear past what only moves or scales numbers."""
    value = source_of(value, *PASSES)
    if (times := made_by(value, "Mul")) and is_single(times.inputs[1], context):
        return context.is_constant(times.inputs[1]) and _is_int8(times.inputs[0], context)
    return int8_dequantizer(value, context) is not None
