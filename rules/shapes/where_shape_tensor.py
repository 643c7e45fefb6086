from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Declined, Fix, Node, Ops, Problem, Value, op_id, rejected, rule, safe


@rule(
    "where-shape-tensor",
    ops=["Where"],
    releases="7.0..7.1.0",
    explains=[r"Where\w*'s output can ?not be used as (a )?shape tensor"],
)
def where_shape_tensor(node: Node, context: Context) -> Iterator[Problem]:
    """A Where computes a shape, which TensorRT allows only from 7.1.3.

    The build stops with "Layer: Where_N's output can not be used as shape tensor".
    The usual source is PyTorch's `Tensor.expand(size)`, whose export turns each -1
    of `size` into 1, whether or not there is one:

        Expand(x, Where(Equal(size, -1), 1, size))

    Where the result is constant, the fix stores it. Otherwise it uses that every
    valid entry is -1 or more, and computes the same with integer Add and Div:

        e = 1 / (size + 2)          1 for -1, and 0 for everything else
        Where(...) = size + e + e

    A Where whose condition is constant becomes a Gather. For any other, upgrade to
    7.1.3 (JetPack 4.4), or use `expand_as`, which exports without a Where.
    """
    if node.outputs[0] in context.flow.shape_tensors:
        yield rejected(
            node,
            f"{context.target} cannot compute a shape with Where",
            help="PyTorch exports Tensor.expand this way. TensorRT 7.1.3 and later accept it.",
            fix=_fix(node, context),
            evidence="reported",
        )


def _fix(node: Node, context: Context) -> Fix | Declined:
    condition, chosen, size = node.inputs
    if (folded := context.constant(node.outputs[0], limit=64)) is not None:
        return safe(lambda op: op.constant(folded), "store the constant result")
    flags = context.constant(condition, limit=64)
    if flags is not None and not flags.any() and context.shape(size) == context.shape(node.outputs[0]):
        return safe(lambda op: size, "remove it: its condition is never true")
    if size is not None and _is_all(chosen, 1, context) and _tests_for_minus_one(condition, size, context):

        def arithmetic(op: Ops) -> Value:
            """Compute the same sizes with Add and Div."""
            is_minus_one = op.Div(1, op.Add(size, 2))
            return op.Add(op.Add(size, is_minus_one), is_minus_one)

        return safe(arithmetic)
    if flags is not None and flags.ndim == 1 and context.shape(chosen) == context.shape(size) == flags.shape:
        picks = [index if flag else index + len(flags) for index, flag in enumerate(flags)]
        return safe(
            lambda op: op.Gather(op.Concat(chosen, size, axis=0), picks), "pick the entries with Gather"
        )
    return Declined("its condition varies, and is not the test for -1 that Tensor.expand exports")


def _tests_for_minus_one(condition: Value | None, size: Value, context: Context) -> bool:
    test = condition.producer() if condition else None
    if test is None or op_id(test) != "Equal" or context.shape(condition) != context.shape(size):
        return False
    return any(a is size and _is_all(b, -1, context) for a, b in (test.inputs, test.inputs[::-1]))


def _is_all(value: Value | None, number: int, context: Context) -> bool:
    entries = context.entries(value)
    return entries is not None and all(entry == number for entry in entries)
