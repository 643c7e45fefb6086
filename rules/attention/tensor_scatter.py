from collections.abc import Iterator

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Value,
    attribute,
    lowering,
    op_id,
    operands,
    rejected,
    rule,
    safe,
)

from ..contrib.attention_math import take_steps
from ..contrib.verdict import is_dynamic

_NOT_FLOATS = (DataType.BOOL, DataType.INT32, DataType.INT64)


@lowering("TensorScatter")
def tensor_scatter(node: Node, context: Context) -> Fix:
    """present[b, j] = update[b, j - first[b]] where that exists, else past[b, j]."""
    past, update, first = operands(node, 3)
    rank = context.rank(past)
    if not rank or update is None:
        raise Declined("the rank of its cache is not known")
    axis = attribute(node, "axis", -2) % rank

    def spell_out(op: Ops) -> Value:
        """Rewrite as Concat and Gather."""
        room = op.size(past, axis)
        slots = op.arange(room)
        step = slots if first is None else op.Sub(slots, op.Unsqueeze(op.cast(first, DataType.INT64), [1]))
        if attribute(node, "mode") == "circular":
            step = op.Sub(step, op.Mul(op.Div(step, room), room))
            step = op.Where(op.Less(step, 0), op.Add(step, room), step)
        written = op.And(op.Greater(step, -1), op.Less(step, op.size(update, axis)))
        source = op.Where(written, op.Add(step, room), slots)
        return take_steps(op, op.Concat(past, update, axis=axis), source, axis)

    return safe(spell_out)


@rule(
    "tensor-scatter-form",
    ops=["TensorScatter"],
    releases="10.15.., rtx",
    explains=[
        r"The past_cache tensor is required to be 4D",
        r"Only linear mode is supported",
        r"Sequence dimension must be -2",
        r"The cache tensor must be a network input",
        r"The output tensor must be a network output",
        r"The KV cache tensor must have a static sequence length",
        r"Input index already mapped to an output_index",
    ],
)
def tensor_scatter_form(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT imports TensorScatter only as an update of a cache in place.

    The cache must be 4-D, with its steps on the second axis from the end, and the mode
    linear. TensorRT-RTX also needs a float cache of fixed length that is an input of
    the model and is updated once, and a result that is an output. From 1.5 its builder
    fails on a constant update.

    The fix gathers each step from the old cache or from the update. That copies the
    cache on every run, so export the form above if you can.
    """
    past, update = operands(node, 2)
    rank = context.rank(past)
    forms = {
        "on a cache that is not 4-D": rank not in (4, None),
        "along this axis": attribute(node, "axis", -2) not in (-2, 2),
        "in circular mode": attribute(node, "mode") == "circular",
    }
    if context.target.within("rtx") and past is not None:
        at_the_edges = past in context.inputs and node.outputs[0] in context.graph.outputs
        writers = [use for use in past.uses() if use.idx == 0 and op_id(use.node) == "TensorScatter"]
        forms |= {
            "on a cache that is not a float": context.dtype(past) in _NOT_FLOATS,
            "on a cache of dynamic length": is_dynamic(context, past, -2),
            "except from an input of the model to an output": not at_the_edges,
            "on a cache that another one updates": writers[0].node is not node,
            "with a constant update": context.target.within("rtx-1.5..") and context.is_weights(update),
        }
    if form := next((form for form, applies in forms.items() if applies), None):
        yield rejected(
            node,
            f"{context.target} has no TensorScatter {form}",
            help="TensorRT takes it only as an update, in place, of a 4-D cache that the caller owns.",
            fix=context.lowering(node),
            evidence="measured" if context.target.product == "rtx" else "source",
        )
