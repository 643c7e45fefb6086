"""The standard Attention, spelled out."""

from functools import reduce
from math import inf

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Value,
    attribute,
    is_used,
    lowering,
    operands,
    safe,
)

from ..contrib.attention_math import merge_heads, repeat_heads, scaled_scores, soft_cap, split_heads

_SHORT_MASKS_SINCE = 24


@lowering("Attention")
def attention(node: Node, context: Context) -> Fix:
    """Softmax(cap(scale * Q K') + mask) V, and 0 for a query that sees no key."""
    query, key, value, mask, past_key, past_value, lengths = operands(node, 7)
    heads = [attribute(node, name) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")]
    rank = context.rank(query) or context.rank(key) or context.rank(value)
    if rank not in (3, 4) or (mask is not None and None in (context.rank(mask), context.dtype(mask))):
        raise Declined("the rank or type of an input is not known")
    if None in (query, key, value) or (rank == 3 and not all(heads)):
        raise Declined("it lacks an input or its numbers of heads, so it is not valid")

    def spell_out(op: Ops) -> list[Value]:
        """Rewrite as MatMul and Softmax."""
        q, k, v = (x if rank == 4 else split_heads(op, x, n) for x, n in zip((query, key, value), heads))
        if past_key is not None:
            k, v = op.Concat(past_key, k, axis=2), op.Concat(past_value, v, axis=2)
        raw = scaled_scores(op, q, repeat_heads(op, k, q), attribute(node, "scale"))
        capped = soft_cap(op, raw, attribute(node, "softcap"))
        bias = _bias(op, node, q, k)
        biased = capped if bias is None else op.Add(capped, bias)
        wide = attribute(node, "softmax_precision") in (DataType.FLOAT, DataType.DOUBLE)
        narrow = context.dtype(query) in (DataType.FLOAT16, DataType.BFLOAT16)
        weights = op.Softmax(op.cast(biased, DataType.FLOAT) if wide and narrow else biased)
        weights = op.cast(weights, q)
        y = op.MatMul(weights, op.cast(repeat_heads(op, v, q), q))
        # Selecting after the product leaves TensorRT the pattern that it fuses.
        if bias is not None and (mask is not None or lengths is not None or _window(node, "left") >= 0):
            blind = op.Equal(op.ReduceMax(bias, [-1]), -inf)
            y, weights = op.Where(blind, 0, y), op.Where(blind, 0, weights) if is_used(node, 3) else weights
        shown = dict(enumerate((raw, capped, biased, weights))).get(
            attribute(node, "qk_matmul_output_mode", 0)
        )
        return [y if rank == 4 else merge_heads(op, y), k, v, shown or raw]

    return safe(spell_out)


def _window(node: Node, side: str) -> int:
    return int(attribute(node, f"{side}_window_size", -1))


def _bias(op: Ops, node: Node, q: Value, k: Value) -> Value | None:
    """What is added to the scores: the mask, and minus infinity at each key that a query may not see."""
    mask, past_key, _, lengths = operands(node, 7)[3:]
    dtype, keys = op.context.dtype(q), op.arange(op.size(k, 2))
    seen, bias = [], op.constant(0, dtype)
    if mask is not None:
        is_flags = op.context.dtype(mask) == DataType.BOOL
        if not is_flags:
            mask = op.cast(mask, q)
        if not op.context.rank(mask):
            mask = op.Reshape(mask, [1])
        elif _may_be_short(op.context, mask, k):
            seen.append(op.Less(keys, op.size(mask, -1)))
            mask = op.Where(mask, bias, op.constant(-inf, dtype)) if is_flags else mask
            mask, is_flags = op.Gather(mask, op.Where(seen[0], keys, 0), axis=-1), False
        if is_flags:
            seen.append(mask)
        else:
            bias = mask
    steps = op.Unsqueeze(op.arange(op.size(q, 2)), [1])
    if past_key is not None:
        steps = op.Add(steps, op.size(past_key, 2))
    if lengths is not None:
        lengths = op.Reshape(op.cast(lengths, DataType.INT64), [-1, 1, 1, 1])
        seen.append(op.Less(keys, lengths))
        steps = steps if past_key is not None else op.Add(steps, op.Sub(lengths, op.size(q, 2)))
    if (ahead := 0 if attribute(node, "is_causal") else _window(node, "right")) >= 0:
        seen.append(op.Less(keys, op.Add(steps, ahead + 1)))
    if (behind := _window(node, "left")) >= 0:
        seen.append(op.Greater(keys, op.Sub(steps, behind + 1)))
    if not seen:
        return None if mask is None else bias
    return op.Where(reduce(op.And, seen), bias, op.constant(-inf, dtype))


def _may_be_short(context: Context, mask: Value, k: Value) -> bool:
    """From opset 24, the keys beyond the end of the mask are hidden."""
    have, need = (context.shape(mask) or (None,))[-1], (context.shape(k) or (None,) * 4)[2]
    if context.opset >= _SHORT_MASKS_SINCE:
        return have != need
    return isinstance(have, int) and isinstance(need, int) and 1 < have < need
