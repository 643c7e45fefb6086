from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, rejected, rule

_SINCE = {"NonZero": "8.5..", "NonMaxSuppression": "8.0.."}


def is_refused(node: Node, context: Context) -> bool:
    if node.op_type in _SINCE and context.target.within(_SINCE[node.op_type]):
        return False
    if node.op_type in ("Compress", "Unique"):
        return not context.has_plugin(node)
    # What the parser takes and only the builder refuses is dropped first, if nothing reads it.
    parses = context.target.within("rtx" if node.op_type == "NonMaxSuppression" else "rtx-..1.5")
    return not (parses and node.outputs[0] not in context.flow.live)


@rule(
    "data-dependent-shape",
    ops=["NonZero", "Compress", "NonMaxSuppression", "Unique"],
    explains=[
        r"NonZero plugin creator version \d+ was not found",
        r"(NonZero|NonMaxSuppression)\S* has no runners that implement it",
        r"No importer registered for op: (NonZero|Compress|NonMaxSuppression|Unique)\b",
        r"could not find plugin:? (NonZero|Compress|NonMaxSuppression|Unique)\b",
        r"\bcheck(Compress|Unique)\b",
    ],
)
def data_dependent_shape(node: Node, context: Context) -> Iterator[Problem]:
    """The size of this operator's result depends on the data, and the target lacks it.

    Indexing with a mask, `torch.where(mask)` and `nonzero` export as NonZero.
    """
    if is_refused(node, context):
        yield rejected(
            node,
            f"{context.target} has no {node.op_type}, whose result has a size that depends on the data",
            help="Return the mask with results of a fixed size, and filter on the host.",
            evidence="measured" if context.target.product == "rtx" else "source",
            detail=f"the size starts to depend on data at '{node.outputs[0].name}'",
        )
