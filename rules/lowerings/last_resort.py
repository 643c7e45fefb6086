"""For a standard operator that the target lacks and that has no lowering of its own."""

from onnxdoctor.rule_api import Context, Fix, Node, by_definition, lowering, schema


@lowering()
def function_body(node: Node, context: Context) -> Fix | None:
    # Where the target has the operator, its body is made of others with the same restrictions.
    is_known = node.op_type in context.target.ops and schema(node.op_type, context.opset)
    return None if is_known else by_definition(node, context)
