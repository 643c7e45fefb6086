"""Rewrite a node so that it computes in a type that the target has."""

from dataclasses import replace
from typing import Any

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Value,
    attribute,
    safe,
    subgraphs,
    unsafe,
)

from .boundary import retype_subgraphs
from .bounds import bounds, range_of
from .carry import integer_for, is_restored, restored, widened
from .kinds import CHOOSES, MOVES, has_int64, is_plain, name_of, words

_LOOKS = words("ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual NonZero OneHot Shape Size Unique")
_RING = words(
    "Add BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CumSum Einsum MatMul Mul Neg ReduceProd ReduceSum Sub"
)
"""The low bits of the result depend only on the low bits of the operands."""
_ARITHMETIC = _RING | words("Abs BitShift Div Mod Range ReduceL1 Sign")
_SOURCES = words("ConstantOfShape EyeLike")
_CONTROL = words("If Loop Scan")
_CASTS = words("Cast CastLike")


def widening(node: Node, dtype: DataType, context: Context) -> Fix | Declined:
    """Do without `dtype` at this node."""
    kind, name = node.op_type, name_of(dtype)
    if dtype == DataType.STRING or "COMPLEX" in dtype.name:
        return Declined(f"no other type holds a {name}; do that part outside the model")
    if dtype.is_floating_point() and dtype.bitwidth <= 8 and not _only_reads_constants(node, dtype, context):
        return Declined(f"no other type rounds as {name} does")
    if kind.startswith("Random"):
        return Declined("another type would draw other numbers; draw in float32, and cast")
    if kind in _CASTS:
        return _cast(node, dtype, context)
    wide = _carrier(node, dtype, context)
    if wide is not None and subgraphs(node):
        summary = f"pass {name_of(wide)} into and out of its subgraph"
        fix = safe(lambda op: retype_subgraphs(op, node, dtype, wide), summary, whole_graph=True)
        return _judged(fix, node, dtype, context)
    if wide is None:
        return Declined(f"what {kind} gives depends on the type being {name}")
    chosen = [index for index, value in enumerate(node.inputs) if context.dtype(value) == dtype]

    def rewrite(op: Ops) -> list[Value]:
        return computed_in(op, node, chosen, dtype, wide)

    if _interpolates(node) and dtype.is_integer():
        return unsafe(
            rewrite, "interpolate in float32 and round; runtimes differ by one step", tolerance=5e-2
        )
    return _judged(Fix(rewrite, "safe", f"compute in {name_of(wide)}"), node, dtype, context)


def computed_in(op: Ops, node: Node, chosen: list[int], old: DataType, wide: DataType) -> list[Value]:
    """The node again, with the `chosen` inputs as `wide`, and its outputs as they were."""
    inputs = [v and (widened(op, v, wide) if i in chosen else v) for i, v in enumerate(node.inputs)]
    changes: dict[str, Any] = {"dtype": int(wide)} if attribute(node, "dtype") == old else {}
    if node.op_type == "ConstantOfShape":
        changes["value"] = attribute(node, "value").numpy().astype(wide.numpy())
    if node.op_type == "BitShift":
        results = [_shifted(op, node, inputs[0], inputs[1], old)]
    else:
        results = op.copy(node, inputs, **changes)
    if _interpolates(node) and old.is_integer():
        results = [op.Clip(op.Round(results[0]), old.min, old.max)]
    if node.op_type in ("ReduceMax", "ReduceMin") and wide == DataType.FLOAT and not old.is_floating_point():
        results = [op.Clip(results[0], *range_of(old)[:2])]  # over no elements they are infinite
    fits = wide == DataType.FLOAT and node.op_type in MOVES | CHOOSES
    return [
        restored(op, new, op.context.dtype(value), fits=fits) if value.name else new
        for value, new in zip(node.outputs, results)
    ]


def _interpolates(node: Node) -> bool:
    return node.op_type in ("Resize", "Upsample") and attribute(node, "mode", "nearest") != "nearest"


def _only_reads_constants(node: Node, dtype: DataType, context: Context) -> bool:
    given = [
        value
        for value in node.inputs[: 1 if node.op_type in _CASTS else None]
        if context.dtype(value) == dtype
    ]
    return bool(given) and all(context.is_constant(v) or (v and is_restored(v)) for v in given)


def _carrier(node: Node, dtype: DataType, context: Context) -> DataType | None:
    kind = node.op_type
    if dtype.is_floating_point():
        return None if kind == "BitCast" else DataType.FLOAT
    if kind in _ARITHMETIC or attribute(node, "reduction", "none") != "none":
        return integer_for(dtype, context)
    if kind in MOVES | CHOOSES | _LOOKS | _SOURCES | _CONTROL or kind == "Pow":
        return DataType.FLOAT if dtype.bitwidth <= 16 else integer_for(dtype, context)
    return None


def _cast(node: Node, dtype: DataType, context: Context) -> Fix | Declined:
    source, result = node.inputs[0], node.outputs[0]
    old, new = context.dtype(source), context.dtype(result)
    if source is None or old is None or new is None or DataType.STRING in (old, new):
        return Declined("it converts from or to something that is not a number")
    if is_restored(result) and new == dtype:
        return Declined(f"what reads it needs {name_of(dtype)}")
    origin = source.producer()
    waits = old == dtype and not context.is_constant(source) and not (origin and origin.op_type in _CASTS)
    stuck = Declined(f"what it reads is made as {name_of(dtype)}")
    if waits and not (origin and is_plain(origin, context)):
        return stuck

    def rewrite(op: Ops) -> Value:
        value = source
        if old == dtype:
            is_small = old.is_floating_point() or (old.bitwidth <= 16 and new.is_floating_point())
            value = widened(op, source, DataType.FLOAT if is_small else integer_for(old, context))
            if any(op.current(source) in each.inputs for each in op.nodes):
                raise stuck
        return restored(op, value, new)

    # Running by itself puts it after the fix of the node that it reads, which leaves a Cast there.
    return _judged(safe(rewrite, f"do without {name_of(dtype)}", whole_graph=waits), node, dtype, context)


def _judged(fix: Fix, node: Node, dtype: DataType, context: Context) -> Fix:
    """A signed type of the same width has the same bits, but not the same order."""
    width = 64 if has_int64(context) else 32
    if not dtype.is_integer() or dtype.bitwidth < width:
        return fix
    touched = [v for v in node.inputs if v and context.dtype(v) == dtype]
    if dtype.bitwidth == width and _ignores_sign(node, context):
        return fix
    if dtype.bitwidth > width or node.op_type in _CASTS:
        touched += [v for v in node.outputs if context.dtype(v) == dtype]
    if all(bounds(value, context).high < 2 ** (width - 1) for value in touched):
        return fix
    return replace(fix, safety="unsafe", summary=f"{fix.summary}; wrong for values from 2^{width - 1} up")


def _ignores_sign(node: Node, context: Context) -> bool:
    if node.op_type in _CASTS:
        types = [context.dtype(node.inputs[0]), context.dtype(node.outputs[0])]
        are_whole = all(dtype and (dtype.is_integer() or dtype == DataType.BOOL) for dtype in types)
        return are_whole and (has_int64(context) or types[1] not in (DataType.INT64, DataType.UINT64))
    if node.op_type == "BitShift":
        return _distance(node, context) is not None
    reduces = attribute(node, "reduction") in ("max", "min")
    return (
        node.op_type in MOVES | _RING | _SOURCES | _CONTROL | {"Equal", "NonZero", "Shape", "Size"}
        and not reduces
    )


def _distance(node: Node, context: Context) -> int | None:
    """How far a BitShift moves every element."""
    array = context.constant(node.inputs[1], 1)
    is_scalar = array is not None and array.size == 1 and array.ndim <= (context.rank(node.inputs[0]) or 0)
    return int(np.ravel(array)[0]) if is_scalar and array is not None else None


def _shifted(op: Ops, node: Node, x: Value | None, by: Value | None, dtype: DataType) -> Value:
    assert x is not None
    direction, distance = attribute(node, "direction"), _distance(node, op.context)
    width = integer_for(dtype, op.context).bitwidth
    if distance is None or dtype.is_signed():
        return op.BitShift(x, by, direction=direction)
    if distance >= dtype.bitwidth:
        return op.Mul(x, 0)
    steps = [2**step for step in (min(distance, width - 2), distance - width + 2) if step > 0]
    if direction == "LEFT":
        for step in steps:
            x = op.Mul(x, step)
        return x
    if distance and bounds(x, op.context).low < 0 and dtype.bitwidth >= width:
        # The sign bit is a digit like any other: take it off, shift, and put it back where it lands.
        top = op.cast(op.Less(x, 0), x)
        rest = op.Sub(x, op.Mul(top, -(2 ** (width - 1))))
        for step in steps:
            rest = op.Div(rest, step)
        return op.Add(rest, op.Mul(top, 2 ** max(width - 1 - distance, 0)))
    for step in steps:
        x = op.Div(x, step)
    return x
