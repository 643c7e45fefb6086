"""Det, and the forms of Gemm and MatMul that TensorRT lacks."""

from onnxdoctor.rule_api import Context, Declined, Fix, Node, Ops, Value, attribute, lowering, operands, safe

from .common import END, dtype_of, fixed_size, move_axis, rank_of, widened

_LARGEST_DET = 16


@lowering("Det")
def det(node: Node, context: Context) -> Fix:
    (x,) = operands(node, 1)
    size, rank = fixed_size(context, x, -1, "the size of its matrices"), rank_of(context, x)
    if not 0 < size <= _LARGEST_DET:
        raise Declined(f"its matrices are larger than {_LARGEST_DET} by {_LARGEST_DET}")
    down, across = rank - 2, rank - 1

    def rewrite(op: Ops) -> Value:
        """Rewrite as Gaussian elimination with pivoting."""

        def first(matrix: Value, axis: int) -> Value:
            return op.Slice(matrix, [0], [1], [axis])

        def rest(matrix: Value, axis: int) -> Value:
            return op.Slice(matrix, [1], [END], [axis])

        a, factors = widened(op, x), []
        for _ in range(size - 1):
            marks = op.Hardmax(op.Abs(first(a, across)), axis=down)
            is_pivot, is_swapped = op.Greater(marks, 0), op.Less(first(marks, down), 1)
            row = op.ReduceSum(op.Where(is_pivot, a, 0), [down])
            pivot, others = first(row, across), rest(op.Where(is_pivot, first(a, down), a), down)
            factors.append(op.Where(is_swapped, op.Neg(pivot), pivot))
            multiples = op.Div(first(others, across), op.Where(op.Equal(pivot, 0), 1, pivot))
            a = op.Sub(rest(others, across), op.Mul(multiples, rest(row, across)))
        for factor in factors:
            a = op.Mul(a, factor)
        return op.cast(op.Squeeze(a, [down, across]), x)

    return safe(rewrite)


def _product(op: Ops, a: Value, b: Value) -> Value:
    """MatMul, of operands that have two axes or more by the time that TensorRT sees them."""
    is_row, is_column = (rank_of(op.context, each) == 1 for each in (a, b))
    a, b = op.Unsqueeze(a, [0]) if is_row else a, op.Unsqueeze(b, [1]) if is_column else b
    if dtype_of(op.context, a).is_floating_point():
        y = op.MatMul(a, b)
    else:
        y = op.ReduceSum(op.Mul(op.Unsqueeze(a, [-1]), op.Unsqueeze(b, [-3])), [-2], keepdims=0)
    added = [-2] * is_row + [-1] * is_column
    return op.Squeeze(y, added) if added else y


@lowering("MatMul")
def matmul(node: Node, context: Context) -> Fix | None:
    a, b = operands(node, 2)
    if not dtype_of(context, a).is_floating_point():
        rank_of(context, a), rank_of(context, b)
        return safe(lambda op: _product(op, a, b), "multiply and sum the integers, exactly")
    if min(rank_of(context, a), rank_of(context, b)) > 1:
        return None
    return safe(lambda op: _product(op, a, b), "give the vector a second axis")


@lowering("Gemm")
def gemm(node: Node, context: Context) -> Fix:
    a, b, c = operands(node, 3)
    alpha, beta, rank = attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0), rank_of(context, a)
    rank_of(context, b)
    if not dtype_of(context, a).is_floating_point() and (alpha % 1 or beta % 1):
        raise Declined("it scales integers by a fraction")

    def rewrite(op: Ops) -> Value:
        """Rewrite as MatMul and Add."""
        left = move_axis(op, a, -1, -2) if attribute(node, "transA", 0) and rank > 1 else a
        y = _product(op, left, op.Transpose(b, perm=[1, 0]) if attribute(node, "transB", 0) else b)
        y = y if alpha == 1 else op.Mul(y, alpha)
        return y if c is None or beta == 0 else op.Add(y, c if beta == 1 else op.Mul(c, beta))

    return safe(rewrite)
