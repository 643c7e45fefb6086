from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, attribute, operand, rule, wrong_result


@rule("resize-asymmetric", ops=["Resize"], releases="7.1..7.2")
def resize_asymmetric(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT 7.1 and 7.2 ask their layer to align corners for an `asymmetric` Resize.

    That is every linear Resize of opset 10, and those of later opsets with
    `coordinate_transformation_mode="asymmetric"` and `scales`.

    The parser's comments say that the flag means `asymmetric` when scales are
    given, and the layer's documentation says that it aligns the corners. Neither
    release was run, so this is a warning. For `nearest` the flag has no effect.
    """
    default = "asymmetric" if context.opset < 11 else "half_pixel"
    asymmetric = attribute(node, "coordinate_transformation_mode", default) == "asymmetric"
    if asymmetric and attribute(node, "mode") == "linear" and operand(node, 3) is None:
        yield wrong_result(
            node,
            f"{context.target} may align the corners in a linear Resize that asks for 'asymmetric'",
            help="Compare the engine with onnxruntime on the target. It is cured in TensorRT 8.0.",
            severity="warning",
            fix=context.lowering(node),
        )
