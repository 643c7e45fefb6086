"""Take a model back to opset 12, the last before axes became inputs.

onnx's converter has no way down for most operators. Few changed their meaning, though: the
others need only lose the attributes that they have gained since, if those hold their defaults.
"""

import functools
import operator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ..model.operands import REDUCTIONS
from ..model.walk import attribute, operand, schema, subgraphs, walk
from .context import Context
from .ops import Ops
from .problems import Declined
from .splice import Round

OPSET = 12
_AXES_INPUTS = {**dict.fromkeys((*REDUCTIONS, "Squeeze", "Unsqueeze"), "axes"), "Split": "split"}


def restore_opset_12(context: Context) -> None:
    """The whole of a `whole_graph` rewrite. Raises `Declined`, with the model unchanged, if it cannot."""
    plans = {node: _respelled(node, context) for node in walk(context.graph) if not node.domain}
    context.document.model.opset_imports[""] = context.opset = OPSET
    for call in context.document.calls:
        call.keep_expanded = True  # the functions are written for the other opset
    edits = Round(context)
    # Chosen before the first edit, which changes other nodes' inputs. A copy of an If or a Loop
    # would take its body along as it is.
    changed = [node for node, plan in plans.items() if not subgraphs(node) and _differs(node, *plan)]
    for node in changed:
        edits.apply(node, functools.partial(_copy, node, *plans[node]), "opset")
    edits.finish()


def _differs(node: ir.Node, inputs: list[Any], changes: dict[str, Any]) -> bool:
    return bool(changes) or len(inputs) != len(node.inputs) or any(map(operator.is_not, inputs, node.inputs))


def _copy(node: ir.Node, inputs: list[Any], changes: dict[str, Any], op: Ops) -> list[ir.Value]:
    return op.copy(node, inputs, **changes)


def _respelled(node: ir.Node, context: Context) -> tuple[list[Any], dict[str, Any]]:
    """The node's inputs at opset 12, and the attributes to set or, with None, to drop."""
    kind, inputs, changes = node.op_type, list[Any](node.inputs), dict[str, Any]()
    now, then = schema(kind, context.opset), schema(kind, OPSET)
    if now is None or (then is not None and now.since_version == then.since_version):
        return inputs, changes

    def require(holds: object, what: str) -> None:
        if not holds:
            raise Declined(f"it needs opset {OPSET}, which has no {kind}{what}")

    require(then and kind in context.target.ops, f" that {context.target} reads")
    assert then is not None
    if kind in _AXES_INPUTS and (given := operand(node, 1)) is not None:
        axes = context.constant(given, 1024)
        require(axes is not None, " with a computed operand")
        inputs, changes[_AXES_INPUTS[kind]] = inputs[:1], np.ravel(axes).tolist() or None  # type: ignore[arg-type]
        if changes[_AXES_INPUTS[kind]] and kind in REDUCTIONS:
            changes["noop_with_empty_axes"] = None
    elif kind == "Split" and (count := attribute(node, "num_outputs")):
        length = context.static_size(inputs[0], attribute(node, "axis", 0))
        require(length is not None and length % count == 0, " into unequal parts")
        changes["num_outputs"] = None
    elif kind in ("Softmax", "LogSoftmax", "Hardmax"):
        last = (-1, (context.rank(inputs[0]) or 0) - 1)
        require(attribute(node, "axis", -1) in last, " over a single inner axis")
        changes["axis"] = -1
    elif kind == "Resize":
        inputs[1:3] = [operand(node, index) or np.zeros(0, np.float32) for index in (1, 2)]
    elif kind in ("QuantizeLinear", "DequantizeLinear"):
        require(context.rank(operand(node, 1)) == 0, " with a scale for each channel")
    for name in node.attributes.keys() - then.attributes.keys() - changes.keys():
        require(attribute(node, name) == _default(now, name), f" with `{name}`")
        changes[name] = None
    while inputs and inputs[-1] is None:
        inputs.pop()
    require(len(inputs) <= then.max_input, f" with {len(inputs)} inputs")
    for value, formal in zip(inputs, () if subgraphs(node) else then.inputs):
        dtype = context.dtype(value) if isinstance(value, ir.Value) else None
        require(dtype is None or f"tensor({dtype.name.lower()})" in formal.types, " for that type")
    return inputs, changes


def _default(definition: onnx.defs.OpSchema, name: str) -> Any:
    formal = definition.attributes.get(name)
    if formal is None or not formal.default_value.type:
        return None
    value = onnx.helper.get_attribute_value(formal.default_value)
    return value.decode() if isinstance(value, bytes) else value
