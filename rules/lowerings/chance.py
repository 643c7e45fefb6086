"""Operators that draw random numbers."""

import math

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Fix,
    Node,
    Ops,
    Value,
    attribute,
    is_used,
    lowering,
    operands,
    safe,
    unsafe,
)

from .common import dtype_of, opset_of


@lowering("Dropout")
def dropout(node: Node, context: Context) -> Fix:
    x, ratio, training = operands(node, 3)
    mode, share = context.constant(training, 1), context.constant(ratio, 1)
    mask_type = DataType.BOOL if opset_of(node, context) >= 10 else dtype_of(context, x)

    def identity(op: Ops) -> list[Value | None]:
        mask = op.cast(op.Expand(op.constant(1.0), op.Shape(x)), mask_type) if is_used(node, 1) else None
        return [x, mask]

    if training is None or (mode is not None and not mode) or (share is not None and not share):
        return safe(identity, "remove it: it drops nothing")
    return unsafe(
        identity, "remove it, as model.eval() does: nothing is dropped any more", tolerance=math.inf
    )


@lowering("Bernoulli")
def bernoulli(node: Node, context: Context) -> Fix:
    (p,) = operands(node, 1)
    dtype = DataType(attribute(node, "dtype") or dtype_of(context, p))

    def rewrite(op: Ops) -> Value:
        """Compare with uniform random numbers: the distribution is the same, and the draws are others."""
        chance = op.cast(p, DataType.FLOAT)
        return op.cast(op.Less(op.RandomUniformLike(chance), chance), dtype)

    return unsafe(rewrite, tolerance=math.inf)
