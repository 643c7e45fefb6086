"""Operators that only move elements about."""

from onnxdoctor.rule_api import Context, Fix, Node, Ops, Value, attribute, lowering, operands, safe

from .common import along, movable, rank_of, reshape, sizes


@lowering("ReverseSequence")
def reverse_sequence(node: Node, context: Context) -> Fix:
    x, lengths = operands(node, 2)
    time, batch = attribute(node, "time_axis", 0), attribute(node, "batch_axis", 1)
    rank_of(context, x)

    def rewrite(op: Ops) -> Value:
        """Rewrite as Gather."""
        first, second, *rest = sizes(op, x)
        step, length = along(op, op.arange(op.size(x, time)), time, 2), along(op, lengths, batch, 2)
        source = op.Where(op.Less(step, length), op.Sub(op.Sub(length, 1), step), step)
        which = along(op, op.arange(op.size(x, batch)), batch, 2)
        row, column = (source, which) if time == 0 else (which, source)
        rows = reshape(op, movable(op, x), op.Mul(first, second), *rest)
        return op.cast(op.Gather(rows, op.Add(op.Mul(row, second), column)), x)

    return safe(rewrite)


@lowering("DepthToSpace", "SpaceToDepth")
def depth_and_space(node: Node, context: Context) -> Fix | None:
    (x,) = operands(node, 1)
    block, blocks_first = attribute(node, "blocksize", 1), attribute(node, "mode", "DCR") == "DCR"

    def rewrite(op: Ops) -> Value:
        """Rewrite as Reshape and Transpose."""
        n, c, h, w = sizes(op, x)
        if node.op_type == "DepthToSpace":
            c = op.Div(c, block * block)
            parts = (block, block, c) if blocks_first else (c, block, block)
            y = reshape(op, movable(op, x), n, *parts, h, w)
            y = op.Transpose(y, perm=[0, 3, 4, 1, 5, 2] if blocks_first else [0, 1, 4, 2, 5, 3])
            return op.cast(reshape(op, y, n, c, op.Mul(h, block), op.Mul(w, block)), x)
        h, w = op.Div(h, block), op.Div(w, block)
        y = reshape(op, movable(op, x), n, c, h, block, w, block)
        y = op.Transpose(y, perm=[0, 3, 5, 1, 2, 4] if blocks_first else [0, 1, 3, 5, 2, 4])
        return op.cast(reshape(op, y, n, op.Mul(c, block * block), h, w), x)

    return safe(rewrite) if rank_of(context, x) == 4 else None
