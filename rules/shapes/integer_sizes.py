"""Spell the arithmetic of sizes with the integer operators that every release allows for them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Size,
    Value,
    attribute,
    is_static,
    op_id,
    safe,
    unsafe,
)

_EXACT = 256
"""The largest numerator and denominator of a factor. Products with real sizes are then exact in float32."""
_MAX_DEPTH = 16

Ratio = Callable[[Ops], tuple[Any, Any]]
"""Builds the numerator and the denominator, both int64 and not negative; None stands for 1."""


def in_integers(cast: Node, context: Context) -> Fix | Declined:
    """For the Cast that ends a computation such as `floor(n * 1.5)`."""
    ratio = _ratio(cast.inputs[0], context, 0)
    if ratio is None:
        return Declined("its arithmetic has no exact form in integers")
    if context.dtype(cast.inputs[0]) not in (DataType.FLOAT, DataType.DOUBLE):
        summary = "compute the size in integers; one that half precision rounded is now exact"
        return unsafe(lambda op: op.cast(_floor(op, *ratio(op)), cast.outputs[0]), summary)
    return safe(
        lambda op: op.cast(_floor(op, *ratio(op)), cast.outputs[0]), "compute the same size in integers"
    )


def _floor(op: Ops, top: Value, bottom: Value | None) -> Value:
    return top if bottom is None else op.Div(top, bottom)


def _times(op: Ops, a: Value | None, b: Value | None) -> Value | None:
    return a if b is None else b if a is None else op.Mul(a, b)


def _ratio(value: Value | None, context: Context, depth: int) -> Ratio | None:
    dtype = context.dtype(value)
    allowed = (
        (DataType.FLOAT, DataType.DOUBLE) if context.target.product == "classic" else (DataType.FLOAT16,)
    )
    if dtype not in allowed or value is None or depth > _MAX_DEPTH:
        return None
    if (known := context.constant(value, limit=8)) is not None:
        known = known.astype(np.float64)
        scale = next((2**n for n in range(9) if np.all(known * 2**n % 1 == 0)), None)
        if scale is None or not np.all((known >= 0) & (known * scale <= (_EXACT if scale > 1 else 2**16))):
            return None
        top = (known * scale).astype(np.int64)
        return lambda op: (op.constant(top), op.constant(scale) if scale > 1 else None)
    node = value.producer()
    kind = op_id(node) if node else ""
    if node is None or kind not in ("Add", "Cast", "Ceil", "Div", "Floor", "Mul"):
        return None
    source = node.inputs[0]
    if kind == "Cast" and source is not None and (entries := context.entries(source)) is not None:
        is_size = all(
            n.is_nonnegative() if isinstance(n, Size) else n is not None and n >= 0 for n in entries
        )
        return (lambda op: (op.cast(source, DataType.INT64), None)) if is_size else None
    # A quotient is rounded in floating point, which does no harm only if Floor, Ceil or the Cast comes next.
    producers = [
        each.producer() for each in node.inputs if each is not None and not context.is_constant(each)
    ]
    if kind not in ("Floor", "Ceil") and any(each and op_id(each) == "Div" for each in producers):
        return None
    parts: list[Any] = [_ratio(each, context, depth + 1) for each in node.inputs]
    return None if None in parts else lambda op: _combine(op, kind, *(n for part in parts for n in part(op)))


def _combine(op: Ops, kind: str, a: Any, b: Any, c: Any = None, d: Any = None) -> tuple[Any, Any]:
    """a/b, or a/b with c/d."""
    if kind == "Cast":
        return a, b
    if kind in ("Floor", "Ceil"):
        return _floor(op, op.Add(a, op.Sub(b, 1)) if kind == "Ceil" and b is not None else a, b), None
    if kind == "Add":
        return op.Add(_times(op, a, d), _times(op, c, b)), _times(op, b, d)
    return (_times(op, a, c), _times(op, b, d)) if kind == "Mul" else (_times(op, a, d), _times(op, b, c))


def rearranged(node: Node, context: Context) -> Fix | None:
    """For the end of a chain that only moves the entries of a vector about, by way of more axes."""
    chain, source = [node], node.inputs[0]
    while (context.rank(source) or 0) > 1 and source and (maker := source.producer()):
        chain.append(maker)
        source = maker.inputs[0] if maker.inputs else None
    length = context.static_size(source, 0)
    if context.rank(source) != 1 or length is None or len(chain) < 2:
        return None
    picks: Any = np.arange(length)
    for step in reversed(chain):
        shape, given = context.shape(step.outputs[0]), [context.constant(v, 64) for v in step.inputs[1:]]
        if op_id(step) in ("Reshape", "Squeeze", "Unsqueeze", "Flatten") and is_static(shape):
            picks = picks.reshape(shape)
        elif op_id(step) == "Transpose":
            picks = picks.transpose(attribute(step, "perm"))
        elif op_id(step) == "Slice" and len(given) == 4 and all(each is not None for each in given):
            for start, end, axis, stride in np.transpose(np.array(given)).tolist():
                picks = picks.take(range(picks.shape[axis])[start:end:stride], axis)
        else:
            return None
    return safe(lambda op: op.Gather(source, np.asarray(picks, np.int64)), "pick the entries with Gather")


def respelled(node: Node, context: Context) -> Fix | Declined:
    kind, x, dtype = op_id(node), node.inputs[0], context.dtype(node.outputs[0])
    if kind == "OneHot":
        return _one_hot(node, context)
    if kind == "Not" and x is not None and "Xor" not in context.target.ops:
        return safe(lambda op: op.Equal(op.cast(x, DataType.INT32), 0), "compare it with 0")
    if kind == "Not":
        return safe(lambda op: op.Xor(x, True), "spell it as Xor")
    if dtype is not None and dtype.is_integer():
        if kind == "Neg":
            return safe(lambda op: op.Sub(0, x), "spell it as a subtraction")
        if kind in ("Abs", "Relu") and not context.target.within("..7.1.0"):
            return safe(
                lambda op: op.Where(op.Less(x, 0), op.Sub(0, x) if kind == "Abs" else 0, x),
                "spell it with Where",
            )
    return Declined("its result varies, and it has no spelling in the operators that are allowed")


def _one_hot(node: Node, context: Context) -> Fix | Declined:
    indices, depth = (context.constant(value, limit=64) for value in node.inputs[:2])
    if indices is None or depth is None or not 0 < depth.item() <= 64:
        return Declined("its indices or its depth vary")
    count, positions = int(depth.item()), indices.astype(np.int64)
    is_hot = np.where(positions < 0, positions + count, positions)[..., None] == np.arange(count)
    picks = np.moveaxis(is_hot, -1, attribute(node, "axis", -1)).astype(np.int64)
    return safe(lambda op: op.Gather(node.inputs[2], picks), "pick the two values with Gather")
