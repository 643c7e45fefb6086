"""Scatter, gather, ranking, and moving elements about."""

from onnxdoctor.rule_api import Context, Fix, Node, Ops, Value, attribute, operand, operands, safe, show

from ..restriction import ALL, REDUCTIONS, Attribute, OperandShape, changed, dynamic, given, ranked

_REDUCTION_ORIGIN = (
    "It comes from `scatter_add`, `scatter_reduce`, `index_add` or `index_put(accumulate=True)`."
)


def _more_indices_than_data(node: Node, context: Context) -> object:
    for facts in (context.facts, context.profile.get("min", context.facts)):
        data, indices = (facts.shape(value) or () for value in operands(node, 2))
        if any(isinstance(a, int) and isinstance(b, int) and b > a for a, b in zip(data, indices)):
            return f"data {show(data)}, indices {show(indices)}"
    return False


def _ranking_axis(node: Node, context: Context, rank: int) -> int:
    if node.op_type == "Hardmax" and context.opset < 13:
        return rank - 1  # it ranks the flattened tail
    return int(attribute(node, "axis", 0 if node.op_type.startswith("Arg") else -1)) % rank


def _ranks_an_early_axis(node: Node, context: Context) -> bool:
    rank = context.rank(operand(node, 0)) or 0
    return rank > 4 and _ranking_axis(node, context, rank) < rank - 4


def _on_the_last_axis(node: Node, context: Context) -> Fix:
    rank = context.rank(node.inputs[0]) or 0
    axis = _ranking_axis(node, context, rank)
    order = [*range(axis), *range(axis + 1, rank), axis]
    back = [order.index(each) for each in range(rank)]

    def transposed(op: Ops) -> list[Value]:
        """Move the axis to the end, and back."""
        results = op.copy(node, [op.Transpose(node.inputs[0], perm=order), *node.inputs[1:]], axis=rank - 1)
        kept = attribute(node, "keepdims", 1)
        return [op.Transpose(each, perm=back) if kept else each for each in results]

    return safe(transposed)


def _is_vector(node: Node, context: Context) -> bool:
    flattens = node.op_type.endswith("max") and context.opset < 13  # to two axes, by its definition
    return context.rank(operand(node, 0)) == 1 and not flattens


def _is_noop(node: Node, context: Context) -> bool:
    return bool(attribute(node, "noop_with_empty_axes") and not context.entries(operand(node, 1)))


def _as_vector(node: Node, _: Context) -> Fix:
    def reduce(op: Ops) -> list[Value]:
        """Reduce a vector of one element."""
        return op.copy(node, [op.Unsqueeze(node.inputs[0], [0])], keepdims=0, axes=None)

    return safe(reduce)


def _as_matrix(node: Node, _: Context) -> Fix:
    def ranked_as_row(op: Ops) -> Value:
        """Work on a matrix of one row."""
        (result,) = op.copy(node, [op.Unsqueeze(node.inputs[0], [0])], axis=1)
        return op.Squeeze(result, [0])

    return safe(ranked_as_row)


def _hardmax_length_varies(node: Node, context: Context) -> bool:
    x = operand(node, 0)
    axis = attribute(node, "axis", -1 if context.opset >= 13 else 1)
    axes = slice(axis, (axis + 1 or None) if context.opset >= 13 else None)
    if context.profile:
        return len({(facts.shape(x) or ())[axes] for facts in context.profile.values()}) > 1
    return bool(dynamic(0, axes)(node, context))


def _restores_two_dynamic_axes(node: Node, context: Context) -> bool:
    # The parser flattens the input, and reshapes the result back with -1 for each dynamic size.
    shape = context.shape(operand(node, 0)) or ()
    return context.opset < 13 and sum(not isinstance(size, int) for size in shape) > 1


def _last_chunk_is_negative(node: Node, context: Context) -> bool:
    count, length = (
        attribute(node, "num_outputs"),
        context.static_size(operand(node, 0), attribute(node, "axis", 0)),
    )
    return bool(count and length and -(-length // count) * (count - 1) > length)


ROWS = [
    Attribute(
        "ScatterND",
        "10.0..10.8",
        'reduction="none" spelled out',
        given("reduction", lambda reduction: reduction == "none"),
        "The dynamo exporter writes the default, and the parser refuses the attribute whatever it holds.",
        cure=changed("drop the attribute, which holds the default", reduction=None),
    ),
    Attribute(
        "ScatterND",
        "10.0.., rtx",
        "a reduction",
        given("reduction", lambda reduction: reduction != "none"),
        f"{_REDUCTION_ORIGIN} Use a one-hot mask and a MatMul or a reduction.",
    ),
    Attribute(
        "ScatterElements",
        "rtx",
        "a reduction",
        given("reduction", lambda reduction: reduction != "none"),
        f"{_REDUCTION_ORIGIN} Classic TensorRT has a plugin for it from 10.0; TensorRT-RTX has none.",
    ),
    Attribute(
        "ScatterElements",
        "10.0..",
        "a reduction other than add, mul, max or min",
        given("reduction", lambda reduction: reduction not in ("none", "add", "mul", "max", "min")),
        "For a mean, add the values and the counts, and divide.",
    ),
    OperandShape(
        "Scatter ScatterElements",
        ALL,
        "indices that are longer than the data along an axis",
        _more_indices_than_data,
        "ONNX allows that along `axis`. Scatter into a longer tensor and slice it, or scatter in parts.",
    ),
    OperandShape(
        "GatherND",
        "rtx",
        "indices whose last axis is dynamic",
        dynamic(1, slice(-1, None)),
        "That axis sets the rank of the result. Give it a fixed length.",
    ),
    OperandShape(
        "GatherElements",
        "8.0",
        "a dynamic shape",
        lambda node, context: dynamic(0)(node, context) or dynamic(1)(node, context),
        "Export with fixed input sizes.",
    ),
    Attribute(
        "ArgMax ArgMin Hardmax TopK",
        "7.2.., rtx-..1.5",
        "an axis that is not among the last four",
        _ranks_an_early_axis,
        "Transpose that axis to the end.",
        cure=_on_the_last_axis,
    ),
    OperandShape(
        "ArgMax ArgMin Hardmax",
        "8.0.., rtx",
        "a vector",
        _is_vector,
        "The layer behind it needs two axes; `argmax()` without a dim flattens to one. Add an axis.",
        cure=_as_matrix,
    ),
    OperandShape(
        "LogSoftmax Softmax",
        "rtx",
        "a vector",
        _is_vector,
        "The layer behind it needs two axes. Add one of length 1.",
        cure=_as_matrix,
    ),
    OperandShape(
        REDUCTIONS,
        "rtx",
        "a scalar",
        lambda node, context: context.rank(operand(node, 0)) == 0 and not _is_noop(node, context),
        "It comes from `sum()` or `mean()` of a single number. Leave the reduction out.",
        cure=_as_vector,
    ),
    OperandShape(
        "Hardmax",
        ALL,
        "an axis whose length varies",
        _hardmax_length_varies,
        "Compare the ArgMax with a Range instead, or give that dimension a single size.",
    ),
    OperandShape(
        "Hardmax",
        "rtx",
        "two dynamic axes, before opset 13",
        _restores_two_dynamic_axes,
        "Export at opset 13 or later.",
    ),
    OperandShape(
        "DepthToSpace SpaceToDepth",
        ALL,
        "other than four axes",
        ranked(lambda rank: rank != 4),
        "ONNX itself asks for NCHW. Merge or add batch axes with a Reshape.",
    ),
    OperandShape(
        "ReverseSequence",
        "..8.5",
        "a dynamic batch",
        lambda node, context: dynamic(0, slice(axis := attribute(node, "batch_axis", 1), axis + 1))(
            node, context
        ),
        "Export with a fixed batch size.",
    ),
    Attribute(
        "Split",
        "10.0.., rtx",
        "more outputs than chunks of the rounded-up length",
        _last_chunk_is_negative,
        "ONNX leaves that case undefined. Give the lengths in the input `split`.",
    ),
]
