from collections.abc import Iterator

from onnxdoctor.rule_api import (
    NEWEST_IR_VERSION,
    NEWEST_OPSET,
    Context,
    Problem,
    interface,
    model_rule,
    rejected,
    safe,
)


@model_rule("unsorted-nodes", explains=[r"Nodes in a graph must be topologically sorted"])
def unsorted_nodes(context: Context) -> Iterator[Problem]:
    """The file lists a node before the node that makes its input.

    ONNX forbids it. TensorRT and onnxruntime sort the nodes themselves, so the model
    builds; `onnx.checker`, and the many tools that call it, refuse the file. Scripts
    that append nodes to a graph, and converters to float16, are the usual source.

    The fix writes the nodes in order, moving as few as possible.
    """
    if early := context.unsorted:
        yield interface(
            None,
            "the nodes are not in topological order, which TensorRT accepts and onnx.checker does not",
            help="Sort the graph after editing it, as with graphsurgeon's `toposort()`.",
            detail=f"{len(early)} before their inputs, the first being '{early[0].name or early[0].op_type}'",
            severity="warning",
            evidence="measured" if context.target.product == "rtx" else "source",
            fix=safe(lambda op: early.clear(), "write the nodes in order"),
        )


@model_rule("newer-onnx", explains=[r"Unsupported model IR version"])
def newer_onnx(context: Context) -> Iterator[Problem]:
    """The model is of a newer ONNX than the installed `onnx` package knows.

    TensorRT refuses neither a new IR version nor a new opset: it reads what it knows
    and passes over the rest. onnxdoctor reads the nodes by the newest definitions
    that it has, so its verdict may be incomplete, and onnxruntime may refuse to run
    the model for a comparison.

    Upgrade with `pip install -U onnx onnxruntime`, or export with an older opset.
    """
    found = (("IR version", context.ir_version, NEWEST_IR_VERSION), ("opset", context.opset, NEWEST_OPSET))
    for what, version, newest in found:
        if version > newest:
            yield rejected(
                None,
                f"the check may be incomplete: the model has {what} {version}, "
                f"and the installed onnx stops at {newest}",
                help="A newer exporter wrote it. Run `pip install -U onnx onnxruntime`, "
                f"or export with opset {min(context.target.opset, NEWEST_OPSET)} or lower.",
                severity="warning",
            )
