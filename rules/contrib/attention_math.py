"""The steps that every kind of fused attention is made of.

B is the batch, N the heads, H a head's size, S the queries, and T the keys, past ones included.
"""

import math

from onnxdoctor.rule_api import DataType, Ops, Value


def split_heads(op: Ops, x: Value, heads: int) -> Value:
    """[B, S, N*H] to [B, N, S, H]."""
    width = op.context.static_size(x, 2)
    return op.Transpose(op.Reshape(x, [0, 0, heads, width // heads if width else -1]), perm=[0, 2, 1, 3])


def merge_heads(op: Ops, x: Value) -> Value:
    """[B, N, S, H] to [B, S, N*H]."""
    heads, size = op.context.static_size(x, 1), op.context.static_size(x, 3)
    return op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, heads * size if heads and size else -1])


def scaled_scores(op: Ops, q: Value, k: Value, scale: float | None) -> Value:
    """[B, N, S, T]. The scale, by default 1/sqrt(H), goes in first: in float16 the product may overflow."""
    size = op.context.static_size(q, 3) or op.context.static_size(k, 3)
    if scale or size:
        q = op.Mul(q, scale or 1 / math.sqrt(size or 1))
    else:
        q = op.Div(q, op.cast(op.Sqrt(op.cast(op.size(q, 3), DataType.FLOAT)), q))
    return op.MatMul(q, op.Transpose(k, perm=[0, 1, 3, 2]))


def padding_bias(op: Ops, mask: Value, keys: Value, fill: float) -> Value:
    """To add to the scores: `fill` at padding. `mask` is [B] lengths, or [B, T] or [B, S, T] flags."""
    rank = op.context.rank(mask)
    if rank == 1:
        kept = op.Less(op.cast(op.arange(op.size(keys, 2)), mask), op.Unsqueeze(mask, [1, 2, 3]))
    else:
        kept = op.Greater(op.Unsqueeze(mask, [1, 2] if rank == 2 else [1]), 0)
    dtype = op.context.dtype(keys)
    lowest = -65504.0 if dtype == DataType.FLOAT16 else -math.inf
    return op.Where(kept, op.constant(0, dtype), op.constant(max(fill, lowest), dtype))


def hide_future(op: Ops, scores: Value, past: Value | None, *, last_sees_all: bool = False) -> Value:
    """Query i sees keys 0 to `past` + i. `past` is the number of earlier keys."""
    queries, keys = op.size(scores, 2), op.size(scores, 3)
    last = op.Unsqueeze(op.arange(queries), [1])
    if last_sees_all:
        last = op.Where(op.Less(last, op.Sub(queries, 1)), last, keys)
    future = op.Greater(op.arange(keys), last if past is None else op.Add(last, past))
    return op.Where(future, -math.inf, scores)
