"""Operators that the target has no importer for. Each node gets at most one of these three rules."""

from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Node, Problem, Target, op_id, rejected, rule, schema

from .plugins import is_plugin_matter, takes_as_plugin
from .upgrades import evidence_for, first_later, upgrade_advice

_ORT = (
    "onnxruntime's optimizer or quantizer put it there, and only onnxruntime runs it. "
    "Give TensorRT the model as it was exported, before that step."
)
_ATEN = (
    "PyTorch's exporter found no ONNX operator for the call and fell back to one of its own. Export with "
    "`dynamo=True` or a newer opset, and without `operator_export_type`, or rewrite that call."
)
_OPENMMLAB = (
    "It is an OpenMMLab operator. Load mmdeploy's TensorRT plugin library and say so with `--plugin NAME`, "
    "or export without mmdeploy's rewrites."
)
_CLASSIC_ML = (
    "TensorRT has none of ONNX's classical machine learning operators. Run this part outside the engine."
)
_TRAINING = "It belongs to a training graph. Export the model for inference."
_CUSTOM = (
    "It is not a standard operator. If you load a TensorRT plugin for it, say so with `--plugin NAME`; "
    "if not, export the model with standard operators in its place."
)
_BY_DOMAIN = {
    "com.microsoft": _ORT,
    "com.ms": _ORT,
    "org.pytorch": _ATEN,
    "aten": _ATEN,
    "prim": _ATEN,
    "pkg.torch": _ATEN,
    "mmdeploy": _OPENMMLAB,
    "mmcv": _OPENMMLAB,
    "ai.onnx.ml": _CLASSIC_ML,
    "ai.onnx.preview.training": _TRAINING,
    "ai.onnx.training": _TRAINING,
}
_BY_NAME = {"ATen": _ATEN, "SimplifiedLayerNormalization": _ORT}


def _is_missing(node: Node, context: Context) -> bool:
    if node.op_type in context.target.ops:
        return False
    return not (takes_as_plugin(node, context) or is_plugin_matter(node, context))


def _arrives(node: Node, target: Target) -> Target | None:
    """A later importer of the same name is no help to a foreign operator that means something else."""
    if node.domain and schema(node.op_type):
        return None
    return first_later(target, lambda later: node.op_type in later.ops)


@rule("op-too-new", fallback=True)
def op_too_new(node: Node, context: Context) -> Iterator[Problem]:
    """The operator came to TensorRT in a later release than the target.

    The build stops with "No importer registered for op" and "Plugin not found",
    although no plugin is at fault. Exporters choose such operators at high opsets:
    LayerNormalization from 17, Gelu from 20. An older opset often avoids them.

    The opset by itself is never the reason: TensorRT does not refuse a model for
    an opset above the one that it documents.
    """
    if _is_missing(node, context) and _arrives(node, context.target):
        yield rejected(
            node,
            f"{context.target} has no {op_id(node)}",
            help=upgrade_advice(context.target, lambda later: node.op_type in later.ops)
            + " Exporting at an older opset often avoids it.",
            fix=context.lowering(node),
            evidence=evidence_for(context.target),
        )


@rule(
    "unsupported-op",
    fallback=True,
    explains=[
        r"No importer registered for op",
        r"Plugin not found, are the plugin name",
        r"getPluginCreator could not find plugin",
        r"Op type \S+ is not supported in TensorRT-RTX",
        r"\(check\w+\): UNSUPPORTED_NODE: false",
        r"In function check\w+:\s*\[8\] false",
        r"failed to load \w+ plugin",
    ],
)
def unsupported_op(node: Node, context: Context) -> Iterator[Problem]:
    """No release of TensorRT has this operator, and no plugin is known for it.

    The build stops with "No importer registered" and "Plugin not found", or with a
    bare "false". The operator is a standard one that TensorRT never took up, or
    one of onnxruntime, PyTorch or another project.

    If you have a plugin for it, say so with `--plugin NAME`. From TensorRT 9.1 a
    plugin cannot stand in for most standard operators, which are refused first:
    give the node and the plugin a name of their own.
    """
    if _is_missing(node, context) and not _arrives(node, context.target):
        yield rejected(
            node,
            f"{context.target} has no {op_id(node)}",
            help=_advice(node, context),
            fix=context.lowering(node),
            evidence=evidence_for(context.target),
        )


def _advice(node: Node, context: Context) -> str:
    if context.has_plugin(node):
        return (
            "The parser refuses this standard name before it looks for a plugin. "
            "Give the node and your plugin a name of their own."
        )
    if not node.domain and schema(node.op_type):
        product = "TensorRT-RTX" if context.target.product == "rtx" else "TensorRT"
        return (
            f"It is standard ONNX, but no release of {product} has it, so an upgrade does not help. "
            "Write that step with other operators, or run it outside the engine."
        )
    known = (text for domain, text in _BY_DOMAIN.items() if f"{node.domain}.".startswith(f"{domain}."))
    advice = _BY_NAME.get(node.op_type) or next(known, _CUSTOM)
    if advice in (_CUSTOM, _OPENMMLAB) and not context.target.loads_plugins:
        upgrade = upgrade_advice(context.target, lambda later: later.loads_plugins)
        return (
            f"It is not a standard operator, and the parser of {context.target} cannot use a plugin for it. "
            f"Export the model with standard operators in its place. With a plugin, {upgrade}"
        )
    return advice
