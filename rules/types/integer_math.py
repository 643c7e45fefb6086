"""Operators that TensorRT has only for floats, spelled exactly for integers."""

import math
from collections.abc import Callable

from onnxdoctor.rule_api import Context, DataType, Node, Ops, Value, attribute, operands

from .bounds import bounds

Spelling = Callable[[Ops], Value]
_MAX_PRODUCTS = 2**24
"""The largest tensor that a MatMul may be spread into."""


def integer_spelling(node: Node, context: Context) -> Spelling | None:
    x, y, z = operands(node, 3)
    match node.op_type:
        case "Ceil" | "Floor" | "Round":
            return lambda op: x
        case "Neg":
            return lambda op: op.Sub(0, x)
        case "Abs":
            return lambda op: op.Mul(x, op.Sub(1, op.Mul(op.cast(op.Less(x, 0), x), 2)))
        case "Relu":
            return lambda op: op.Mul(x, op.cast(op.Greater(x, 0), x))
        case "PRelu":
            return lambda op: op.Where(op.Less(x, 0), op.Mul(x, y), x)
        case "Clip" if context.opset >= 11:
            return lambda op: _clip(op, x, y, z)
        case "Pow":
            return _power(x, y, context)
        case "MatMul" if _is_small_product(x, y, context):
            return lambda op: _matmul(op, x, y)
        case "Gemm" if _is_small_product(x, y, context) and _has_whole_factors(node):
            return lambda op: _gemm(op, node, x, y, z)
    return None


def sum_of_products(node: Node, context: Context) -> float:
    """A bound on every partial sum of a MatMul."""
    a, b = operands(node, 2)
    depth = context.static_size(a, -1)
    return math.inf if depth is None else depth * bounds(a, context).magnitude * bounds(b, context).magnitude


def _clip(op: Ops, x: Value, low: Value | None, high: Value | None) -> Value:
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)


def _power(base: Value, exponent: Value, context: Context) -> Spelling | None:
    """By squaring, one step for each bit that the exponent can have."""
    dtype, limits = context.dtype(base), bounds(exponent, context)
    if dtype is None or not limits.whole or limits.low < 0 or limits.high >= 64:
        return None
    is_fixed = limits.low == limits.high > 0 and context.shape(exponent) in (
        (),
        (1,) * min(context.rank(base) or 0, 1),
    )

    def spell(op: Ops) -> Value:
        square, factors = base, []
        rest = None if is_fixed else op.cast(exponent, DataType.INT32)
        for bit in range(max(int(limits.high).bit_length(), 1)):
            square = op.Mul(square, square) if bit else square
            if rest is not None:
                half = op.Div(rest, 2)
                is_set = op.cast(op.Sub(rest, op.Mul(half, 2)), dtype)
                factors.append(op.Add(op.Mul(op.Sub(square, 1), is_set), 1))
                rest = half
            elif int(limits.high) >> bit & 1:
                factors.append(square)
        result = factors[0]
        for factor in factors[1:]:
            result = op.Mul(result, factor)
        return result

    return spell


def _is_small_product(a: Value, b: Value, context: Context) -> bool:
    """A dynamic size counts as 1: a batch costs as much as it does in any other layer."""
    shapes = [context.shape(a), context.shape(b)]
    if not (shapes[0] and shapes[1]) or max(map(len, filter(None, shapes))) > 7:
        return False
    return math.prod(dim for dim in (*shapes[0][:-1], *shapes[1]) if isinstance(dim, int)) <= _MAX_PRODUCTS


def _matmul(op: Ops, a: Value, b: Value) -> Value:
    if op.context.rank(b) == 1:
        return op.ReduceSum(op.Mul(a, b), [-1], keepdims=0)
    columns = b if op.context.rank(a) == 1 else op.Unsqueeze(b, [-3])
    return op.ReduceSum(op.Mul(op.Unsqueeze(a, [-1]), columns), [-2], keepdims=0)


def _has_whole_factors(node: Node) -> bool:
    return all(float(attribute(node, name, 1.0)).is_integer() for name in ("alpha", "beta"))


def _gemm(op: Ops, node: Node, a: Value, b: Value, c: Value | None) -> Value:
    def scaled(value: Value, name: str) -> Value:
        factor = int(attribute(node, name, 1.0))
        return value if factor == 1 else op.Mul(value, factor)

    a, b = (
        op.Transpose(v, perm=[1, 0]) if attribute(node, flag) else v
        for v, flag in ((a, "transA"), (b, "transB"))
    )
    product = scaled(_matmul(op, a, b), "alpha")
    return product if c is None else op.Add(product, scaled(c, "beta"))
