"""Rules in an installed package: `pip install ./examples/package`, and every command has them."""

from onnxdoctor.rule_api import interface, model_rule


@model_rule("acme-dynamic-batch")
def dynamic_batch(context):
    """Our server batches requests, so every input needs a dynamic first axis.

    Export with `dynamic_axes={"input": {0: "batch"}}`.
    """
    for value in context.inputs:
        if (size := context.static_size(value, 0)) is not None:
            yield interface(value, f"the batch is fixed at {size}")
