"""The classification losses."""

from collections.abc import Sequence

from onnxdoctor.rule_api import Context, DataType, Fix, Node, Ops, Value, attribute, lowering, operands, safe

from .common import dtype_of, log1p, rank_of, widened
from .indexing import element_index


def log_softmax(op: Ops, x: Value, axes: Sequence[int]) -> Value:
    """Finite however far apart the scores are, and accurate where one of them takes nearly all."""
    gap = op.Sub(x, op.ReduceMax(x, axes))
    is_below = op.Less(gap, 0)
    ties = op.Sub(op.ReduceSum(op.cast(op.Not(is_below), x), axes), 1)
    return op.Sub(gap, log1p(op, op.Add(ties, op.ReduceSum(op.Where(is_below, op.Exp(gap), 0), axes))))


@lowering("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(node: Node, context: Context) -> Fix:
    scores, labels, weights = operands(node, 3)
    ignored, reduction = attribute(node, "ignore_index"), attribute(node, "reduction", "mean")
    dtype_of(context, scores), rank_of(context, scores), rank_of(context, labels)

    def rewrite(op: Ops) -> list[Value]:
        """Gather each label's score, and weigh it."""
        logs, label = widened(op, scores), op.cast(labels, DataType.INT64)
        if node.op_type == "SoftmaxCrossEntropyLoss":
            logs = log_softmax(op, logs, [1])
        skip = None if ignored is None else op.Equal(label, ignored)

        def counted(value: Value) -> Value:
            return value if skip is None else op.Where(skip, 0, value)

        label = counted(label)
        places = element_index(op, logs, op.Unsqueeze(label, [1]), 1)
        y = op.Neg(op.Squeeze(op.Gather(op.Reshape(logs, [-1]), places), [1]))
        if weights is None:
            weight = op.Expand(op.constant(1, context.dtype(y)), op.Shape(label))
        else:
            weight = op.Gather(widened(op, weights), label)
            y = op.Mul(y, weight)
        y = counted(y) if reduction == "none" else op.ReduceSum(counted(y), keepdims=0)
        if reduction == "mean":
            y = op.Div(y, op.ReduceSum(counted(weight), keepdims=0))
        return [op.cast(y, scores), op.cast(logs, scores)]

    return safe(rewrite)
