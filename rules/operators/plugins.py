from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, all_targets, attribute, op_id, rejected, rule, schema

from .upgrades import evidence_for, first_later, upgrade_advice

_STANDARD_PLUGINS = frozenset(name for target in all_targets() for name in target.plugins if not schema(name))
_PLUGIN_BACKED = frozenset({"DeformConv", "DFT"})
"""Standard operators that classic TensorRT imports through its plugin library, which RTX lacks."""
_RTX_VERSIONS = {"ROIAlign_TRT": "2"}
_SUCCESSORS = dict.fromkeys(
    ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "NMS_TRT", "NMSDynamic_TRT", "EfficientNMS_ONNX_TRT"),
    "EfficientNMS_TRT or the standard NonMaxSuppression",
)

# From 9.1 the parser knows these names only to refuse them, before it looks for a plugin or a function.
_REFUSED_BY_NAME = frozenset({
    "AffineGrid", "Bernoulli", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor",
    "CenterCropPad", "Col2Im", "Compress", "ConcatFromSequence", "ConvInteger", "DFT", "Det",
    "DynamicQuantizeLinear", "ImageDecoder", "MatMulInteger", "MaxRoiPool", "MaxUnpool", "MelWeightMatrix",
    "Multinomial", "NegativeLogLikelihoodLoss", "Optional", "OptionalGetElement", "OptionalHasElement",
    "QLinearConv", "QLinearMatMul", "RegexFullMatch", "SequenceAt", "SequenceConstruct", "SequenceEmpty",
    "SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "SoftmaxCrossEntropyLoss",
    "SplitToSequence", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer", "Unique",
})  # fmt: skip


def is_refused_by_name(op_type: str, context: Context) -> bool:
    target = context.target
    return op_type in _REFUSED_BY_NAME and op_type not in target.ops and target.within("9.1.., rtx")


def takes_as_plugin(node: Node, context: Context) -> bool:
    return context.has_plugin(node) and not is_refused_by_name(node.op_type, context)


def is_plugin_matter(node: Node, context: Context) -> bool:
    """Whether some release runs the node through one of NVIDIA's own plugins."""
    backed = context.target.product == "rtx" and op_id(node) in _PLUGIN_BACKED
    return backed or node.op_type in _STANDARD_PLUGINS


@rule(
    "missing-plugin",
    fallback=True,
    explains=[r"Plugin not found, are the plugin name"],
)
def missing_plugin(node: Node, context: Context) -> Iterator[Problem]:
    """The node needs one of NVIDIA's standard plugins, which the target lacks.

    The plugin library changes between releases: EfficientNMS_TRT came with 8.0, and
    11.0 dropped BatchedNMS_TRT and fifteen others. TensorRT-RTX has next to none,
    so it also refuses DeformConv and DFT, which are plugins underneath.

    A plugin is found by the node's type and its attributes `plugin_version` ("1" if
    absent) and `plugin_namespace` (empty if absent). If you build and load the
    plugin yourself, say so with `--plugin NAME`.

    Outside trtexec the library must be loaded before parsing, with
    `trt.init_libnvinfer_plugins(logger, "")`. This rule assumes that it is.
    """
    target = context.target
    if node.op_type in target.ops or not is_plugin_matter(node, context):
        return
    if not takes_as_plugin(node, context):
        yield rejected(
            node,
            f"{target} has no plugin for {op_id(node)}",
            help=_advice(node, context),
            fix=context.lowering(node),
            evidence=evidence_for(target),
        )
    elif {node.op_type, op_id(node)}.isdisjoint(context.settings.plugins):
        yield from _wrong_key(node, context)


def _wrong_key(node: Node, context: Context) -> Iterator[Problem]:
    target, name = context.target, node.op_type
    version, namespace = attribute(node, "plugin_version", "1"), attribute(node, "plugin_namespace", "")
    declare = f"If you register it that way yourself, say so with `--plugin {name}`."
    if namespace:
        yield rejected(
            node,
            f"{target} has {name}, but not in the namespace '{namespace}'",
            help=f"The standard plugins have an empty namespace: drop `plugin_namespace`. {declare}",
        )
    elif target.product == "rtx" and version != _RTX_VERSIONS.get(name, version):
        yield rejected(
            node,
            f"{target} has version {_RTX_VERSIONS[name]} of {name}, not version {version}",
            help=f"Set the node's `plugin_version`, if its inputs and attributes suit. {declare}",
            evidence="measured",
        )
    elif target.product == "classic" and version != "1":
        yield rejected(
            node,
            f"{target} has {name}, but perhaps not in version {version}",
            help=f"The node's `plugin_version` must be one that the release registers. {declare}",
            severity="warning",
        )


def _advice(node: Node, context: Context) -> str:
    target, name = context.target, node.op_type
    if first_later(target, lambda later: later.loads_plugins and name in later.plugins):
        return upgrade_advice(target, lambda later: later.loads_plugins and name in later.plugins)
    having = [each for each in all_targets() if each.product == "classic" and name in each.plugins | each.ops]
    if target.product == "rtx":
        classic = f" Classic TensorRT has it from {having[0].name}." if having else ""
        return f"TensorRT-RTX comes without NVIDIA's plugin library.{classic} Or leave this step to the host."
    return (
        f"It was removed after {having[-1]}. Use {_SUCCESSORS.get(name, 'standard operators')} instead, "
        f"or build the plugin from NVIDIA's source and say so with `--plugin {name}`."
    )
