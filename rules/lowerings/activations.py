"""Activations that are newer than the target."""

import math

from onnxdoctor.rule_api import DataType, Node, Ops, Value, attribute

from .common import expm1, formula, widened


@formula("Gelu")
def gelu(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite with Erf, or with Tanh where it is the approximate form."""
    if attribute(node, "approximate") == "tanh":
        cubic = op.Add(x, op.Mul(op.Mul(op.Mul(x, x), x), 0.044715))
        curve = op.Tanh(op.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        curve = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, 0.5), op.Add(curve, 1))


@formula("HardSwish")
def hard_swish(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite as x * HardSigmoid(x)."""
    return op.Mul(x, op.HardSigmoid(x, alpha=1 / 6, beta=0.5))


@formula("Mish")
def mish(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite as x * Tanh(Softplus(x))."""
    return op.Mul(x, op.Tanh(op.Softplus(x)))


@formula("Swish")
def swish(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite as x * Sigmoid(alpha * x)."""
    alpha = attribute(node, "alpha", 1.0)
    return op.Mul(x, op.Sigmoid(x if alpha == 1 else op.Mul(x, alpha)))


@formula("Celu")
def celu(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite with Elu."""
    alpha = attribute(node, "alpha", 1.0)
    if alpha == 1:
        return op.Elu(x)
    wide = widened(op, x)
    scaled = op.Div(wide, alpha)
    curve = op.Elu(scaled) if alpha > 0 else op.Where(op.Greater(wide, 0), scaled, expm1(op, scaled))
    return op.cast(op.Mul(curve, alpha), x)


@formula("Shrink")
def shrink(op: Ops, node: Node, x: Value) -> Value:
    """Rewrite with Where."""
    bias, limit = attribute(node, "bias", 0.0), attribute(node, "lambd", 0.5)
    dtype = op.context.dtype(x)
    wide = widened(op, x) if dtype and dtype.is_floating_point() else op.cast(x, DataType.FLOAT)
    above = op.Where(op.Greater(wide, limit), op.Sub(wide, bias), 0)
    return op.cast(op.Where(op.Less(wide, -limit), op.Add(wide, bias), above), x)
