from collections.abc import Iterator
from dataclasses import replace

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
    operands,
    rejected,
    rule,
    safe,
    show,
)

from ..contrib.attention_math import rotate_heads
from ..contrib.verdict import is_dynamic, tokens_differ


@lowering("RotaryEmbedding")
def rotary_embedding(node: Node, context: Context) -> Fix:
    """(a, b) -> (a cos - b sin, b cos + a sin), for each pair in a head."""
    x, cos, sin, positions = operands(node, 4)
    heads, width = attribute(node, "num_heads", 0), attribute(node, "rotary_embedding_dim")
    if context.rank(x) not in (3, 4):
        raise Declined("the rank of its input is not known")
    if cos is None or sin is None or (context.rank(x) == 3 and not heads):
        raise Declined("it lacks its tables or num_heads, so it is not valid")

    def spell_out(op: Ops) -> Value:
        """Rewrite as Mul and Add."""
        cosines, sines = (each if positions is None else op.Gather(each, positions) for each in (cos, sin))
        interleaved = bool(attribute(node, "interleaved"))
        return rotate_heads(op, x, cosines, sines, heads, width, interleaved=interleaved)

    def widen(op: Ops) -> list[Value]:
        """onnxruntime, like TensorRT, does not broadcast over the batch."""
        tokens = [op.size(x, 0), op.size(x, -2)]
        if positions is not None:
            return op.copy(
                node, [x, cos, sin, op.Expand(op.cast(positions, DataType.INT64), op.vector(*tokens))]
            )
        return op.copy(node, [x, *(op.Expand(each, op.vector(*tokens, 1)) for each in (cos, sin))])

    fix = safe(spell_out)
    return (
        replace(fix, reference=widen) if node.graph and tokens_differ(context, x, positions or cos) else fix
    )


@rule(
    "rotary-embedding-form",
    ops=["RotaryEmbedding"],
    releases="10.15.., rtx",
    explains=[
        r"(cosCache|sinCache|positionIds) has (batch size|sequence length)",
        r"(cos|sin)Cache's last dimension",
        r"rotaryEmbeddingDim <= headSize",
    ],
)
def rotary_embedding_form(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT's RotaryEmbedding does not broadcast, and needs heads of a fixed size.

    PyTorch's exporter writes cosines and sines for one batch entry, whatever the batch
    of the input: "cosCache has batch size 1 but must have the same batch size".
    TensorRT compares the sizes as it parses, so a fixed size does not match a dynamic
    one, even with a profile that makes them equal. Classic TensorRT also needs int64
    positions.

    The fix writes the rotation out, which broadcasts as PyTorch did.
    """
    x, cos, _, positions = operands(node, 4)
    if tokens_differ(context, x, positions or cos):
        form = "whose tables or positions differ from its input in batch or length"
    elif any(is_dynamic(context, each, -1) for each in (x, cos)):
        form = "on heads of a dynamic size"
    elif context.target.within("classic") and context.dtype(positions) not in (DataType.INT64, None):
        form = "with positions that are not int64"
    elif len(node.inputs) > 3 and positions is None and context.target.within("rtx"):
        form = "with an empty name for its positions"
    else:
        return
    yield rejected(
        node,
        f"{context.target} has no RotaryEmbedding {form}",
        help="PyTorch writes it from opset 23; exporting at opset 22 or below gives the formula instead.",
        detail=f"{show(context.shape(x))} and {show(context.shape(positions or cos))}",
        fix=context.lowering(node),
        evidence="measured" if context.target.product == "rtx" else "source",
    )
