"""Einsum, products, transforms and generators."""

from collections import defaultdict

from onnxdoctor.rule_api import Context, DataType, Fix, Node, Ops, Value, attribute, operand, operands, safe

from ..restriction import ALL, Attribute, OperandShape, dynamic, given, ranked

_LISTED_CONSTANTS = ("value_int", "value_ints", "value_float", "value_floats")


def _terms(node: Node) -> list[str]:
    return str(attribute(node, "equation", "")).replace(" ", "").partition("->")[0].split(",")


def _has_diagonal(node: Node, _: Context) -> bool:
    return any(term.count(letter) > 1 for term in _terms(node) for letter in term if letter.isalpha())


def _broadcasts(node: Node, context: Context) -> bool:
    """Whether one subscript, or one place in the ellipsis, stands for 1 here and for more there."""
    sizes: dict[object, set[object]] = defaultdict(set)
    for term, value in zip(_terms(node), node.inputs):
        shape = context.shape(value) or ()
        head, _, tail = term.partition("...")
        places = range(len(shape) - len(head) - len(tail), 0, -1)
        for label, size in zip([*head, *places, *tail], shape):
            sizes[label].add(size)
    return any(1 in each and len(each) > 1 for each in sizes.values())


def _ellipses_differ(node: Node, context: Context) -> bool:
    ranks = ((context.rank(value), term) for term, value in zip(_terms(node), node.inputs) if "..." in term)
    return len({rank - len(term) for rank, term in ranks if rank is not None}) > 1


def _vector_times_batch(node: Node, context: Context) -> bool:
    # The parser makes a row of the vector, and then removes the result's first axis instead of the row's.
    vector, batch = operands(node, 2)
    shape = context.shape(batch) or ()
    return context.rank(vector) == 1 and len(shape) > 2 and shape[0] != 1


def _as_row(node: Node, context: Context) -> Fix:
    def multiply(op: Ops) -> Value:
        """Multiply by a matrix of one row."""
        vector, batch = node.inputs
        return op.Squeeze(op.MatMul(op.Unsqueeze(vector, [0]), batch), [(context.rank(batch) or 0) - 2])

    return safe(multiply)


def _is_float(dtype: DataType | None) -> bool:
    return dtype is not None and dtype.is_floating_point()


def _as_tensor(node: Node, context: Context) -> Fix:
    return safe(lambda op: op.constant(context.constant(node.outputs[0])), "store it as a tensor")


ROWS = [
    Attribute(
        "Einsum",
        ALL,
        "an upper-case letter",
        given("equation", lambda equation: equation != equation.lower()),
        "Use lower-case subscripts.",
    ),
    Attribute(
        "Einsum",
        "..8.6",
        "an ellipsis",
        given("equation", lambda equation: "..." in equation),
        "Give every axis a letter.",
    ),
    Attribute(
        "Einsum",
        "..8.6",
        "more than two inputs",
        lambda node, _: len(node.inputs) > 2,
        "Contract two inputs at a time.",
    ),
    Attribute(
        "Einsum",
        "..10.11",
        "a letter repeated within one input",
        _has_diagonal,
        "Take the diagonal first, by multiplying with an identity matrix.",
    ),
    OperandShape(
        "Einsum",
        "..10.11",
        "inputs that broadcast",
        _broadcasts,
        "Expand the smaller input, or squeeze its axis of length 1 away.",
    ),
    OperandShape(
        "Einsum",
        "rtx",
        "ellipses of different lengths",
        _ellipses_differ,
        "Give every axis a letter.",
    ),
    OperandShape(
        "MatMul",
        "8.0.., rtx",
        "a vector on the left and a batch of matrices on the right",
        _vector_times_batch,
        "The parser drops the wrong axis of the result. Make the vector a matrix of one row.",
        cure=_as_row,
    ),
    OperandShape(
        "Gemm",
        "8.0.., rtx",
        "an input that is not a matrix",
        lambda node, context: any(ranked(lambda rank: rank != 2, index)(node, context) for index in (0, 1)),
        "Use MatMul and Add.",
    ),
    OperandShape(
        "STFT",
        ALL,
        "a complex signal",
        lambda node, context: context.rank(x := operand(node, 0)) == 3 and context.static_size(x, 2) == 2,
        "Transform the real and the imaginary part separately, and combine them.",
    ),
    OperandShape(
        "EyeLike",
        ALL,
        "a dynamic shape",
        dynamic(),
        "Compare two Ranges instead, or export with fixed sizes.",
    ),
    OperandShape(
        "Trilu",
        "8.5",
        "more than three axes",
        ranked(lambda rank: rank > 3),
        "Merge the batch axes into one.",
    ),
    Attribute(
        "Constant",
        ALL,
        "a sparse value",
        lambda node, _: "sparse_value" in node.attributes,
        "Store the tensor dense.",
    ),
    Attribute(
        "Constant",
        "..7.2",
        "its value given as a number or a list",
        lambda node, _: any(name in node.attributes for name in _LISTED_CONSTANTS),
        "The parser reads only the attribute `value`. Export at opset 11.",
        cure=_as_tensor,
    ),
    Attribute(
        "Mod",
        ALL,
        "floating-point inputs and fmod=0",
        lambda node, context: _is_float(context.dtype(operand(node, 0))) and not attribute(node, "fmod"),
        "Write it as x - floor(x / y) * y.",
    ),
    Attribute(
        "RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
        ALL,
        "a dtype other than float32 or float16",
        given("dtype", lambda dtype: dtype not in (DataType.FLOAT, DataType.FLOAT16)),
        "Draw float32 numbers, and cast them.",
    ),
    Attribute(
        "BlackmanWindow HammingWindow HannWindow",
        "rtx",
        "an output_datatype other than float32",
        given("output_datatype", lambda dtype: dtype != DataType.FLOAT),
        "Make a float32 window, and cast it.",
    ),
    OperandShape(
        "RandomNormalLike RandomUniformLike",
        "rtx",
        "a scalar",
        lambda node, context: context.rank(operand(node, 0)) == 0,
        "Draw a vector of one element.",
    ),
    Attribute(
        "RandomNormalLike RandomUniformLike",
        "..10.10",
        "a constant input",
        lambda node, context: context.is_weights(operand(node, 0)),
        "Use RandomNormal or RandomUniform, with the constant's shape.",
    ),
]
