from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, attribute, operand, rule, wrong_result


@rule(
    "groupnorm-groups",
    ops=["GroupNormalization"],
    releases="8.6.., rtx",
    explains=[r"scale dimensions not compatible for normalization"],
)
def groupnorm_groups(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT gets the groups of this GroupNormalization wrong.

    - With `num_groups=1` it normalises each channel by itself, as
      InstanceNormalization does, and not all of them together. PyTorch's
      `GroupNorm(1, C)` exports this from opset 18.
    - Opset 21 has a scale and a bias for each channel. Up to 10.8 the parser takes
      them for opset 18's, one for each group. The build may also stop there.

    The fix spells the normalisation out with ReduceMean.
    """
    groups, channels = attribute(node, "num_groups", 1), context.static_size(node.inputs[0], 1)
    if groups == 1 and channels != 1:
        yield wrong_result(
            node,
            f"{context.target} normalises each channel by itself in a GroupNormalization with one group",
            help="Its layer takes one group to mean InstanceNormalization. No upgrade is known to cure it.",
            evidence="measured" if context.target.product == "rtx" else "reported",
            fix=context.lowering(node),
        )
    elif (
        context.opset >= 21
        and context.target.within("..10.8")
        and groups not in (channels, context.static_size(operand(node, 1), 0))
    ):
        yield wrong_result(
            node,
            f"{context.target} misreads the scale and bias of opset 21's GroupNormalization",
            help="It expects one for each group, and may stop the build. It is cured in TensorRT 10.9.",
            fix=context.lowering(node),
        )
