"""An onnx-graphsurgeon script as a fix, which gains it the comparison and the build.

onnxdoctor fix --rules-from examples/surgery.py
"""

from onnxdoctor.rule_api import GraphSurgery, rejected, rule, safe


def replace_quick_gelu(graph):
    """Write QuickGelu as x * Sigmoid(alpha * x)."""
    import numpy as np
    import onnx_graphsurgeon as gs

    for node in [node for node in graph.nodes if node.op == "QuickGelu"]:
        (x,), (y,) = node.inputs, node.outputs
        alpha = gs.Constant(f"{y.name}_alpha", np.array(node.attrs.get("alpha", 1.702), np.float32))
        (scaled,) = graph.layer(op="Mul", inputs=[x, alpha], outputs=["scaled"])
        (gate,) = graph.layer(op="Sigmoid", inputs=[scaled], outputs=["gate"])
        node.outputs.clear()
        graph.layer(op="Mul", inputs=[x, gate], outputs=[y])


@rule("our-quick-gelu", ops=["com.microsoft::QuickGelu"])
def our_quick_gelu(node, context):
    """TensorRT has no QuickGelu, and we have had a script for that all along."""
    yield rejected(node, f"{context.target} has no QuickGelu", fix=safe(GraphSurgery(replace_quick_gelu)))
