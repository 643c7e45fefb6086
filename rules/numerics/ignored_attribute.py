import functools
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Fix,
    Node,
    Problem,
    attribute,
    rule,
    safe,
    schema,
    wrong_result,
)

from .attribute_fixes import rescale_hann
from .attribute_rows import NOT_IGNORED, ROWS, Row
from .releases import evidence, upgrade

_NEW_HAMMING = 29


@rule("ignored-attribute", fallback=True)
def ignored_attribute(node: Node, context: Context) -> Iterator[Problem]:
    """The target's parser does not read this attribute, and builds the node without it.

    TensorRT accepts any opset. What an operator has gained since the parser was
    written is passed over in silence, and so are a few older attributes:

    | Operator | Attribute | Ignored by |
    |---|---|---|
    | LSTM, GRU, RNN | `layout` | all |
    | SpaceToDepth | `mode` | all |
    | HammingWindow | `alpha`, `beta`, and their defaults | all |
    | MeanVarianceNormalization | `epsilon` | all |
    | Attention | `left_window_size`, `right_window_size` | all |
    | the Random operators | `seed` | all |
    | ScatterND, ScatterElements | `reduction` | to 9.3 |
    | Shape | `start`, `end` | to 9.3 |
    | Split | `num_outputs` | to 9.3 |
    | Resize | `antialias`, `axes`, `keep_aspect_ratio_policy` | to 9.3 |
    | LpPool | `ceil_mode` | to 9.3 |
    | BatchNormalization | `training_mode` | to 8.5 |
    | ReverseSequence | `time_axis` | to 8.5 |
    | TopK | `largest` | to 8.4 |
    | Resize | `exclude_outside` | to 8.4 |
    | Reshape | `allowzero` | to 7.2 |
    | ArgMax, ArgMin | `select_last_index` | to 7.2 |

    Any other attribute or input is reported if it is newer than the last opset that
    the target documents. Nothing is reported for a default value, or where the
    operands make the attribute idle, as for an even Split.

    The fix gets the same result in another way, such as a Transpose around an LSTM.
    """
    if node.domain or node.op_type not in context.target.ops or node.op_type == "Constant":
        return
    for name in node.attributes:
        row = ROWS.get((node.op_type, name))
        ignored = row and context.target.within(row.releases) and _is_set(node, name, context)
        if row and ignored and (severity := row.verdict(node, context)):
            yield wrong_result(
                node,
                f"{context.target} ignores {node.op_type}'s {name}: {row.effect}",
                help=f"Its parser does not read the attribute. {upgrade(context, row.releases)}",
                detail=f"{name}={attribute(node, name)}",
                severity=severity,
                evidence=evidence(context),
                fix=_fix(row, node, context),
            )
            return
    if context.opset > context.target.opset:
        yield from _too_new(node, context)


def _too_new(node: Node, context: Context) -> Iterator[Problem]:
    known, current = schema(node.op_type, context.target.opset), schema(node.op_type, context.opset)
    if known is None or current is None:
        return
    attributes = [
        name for name in node.attributes if name not in _defaults(node.op_type, context.target.opset)
    ]
    new = [n for n in attributes if (node.op_type, n) not in ROWS and _is_set(node, n, context)]
    if len(node.inputs) > known.max_input:
        formals = [formal.name for formal in current.inputs]
        new += [
            formals[index] if index < len(formals) else f"input {index}"
            for index in range(known.max_input, len(node.inputs))
            if node.inputs[index] is not None
        ]
    if name := next((name for name in new if name not in NOT_IGNORED), None):
        yield wrong_result(
            node,
            f"{context.target} ignores {node.op_type}'s {name}, which is newer than its parser",
            help=f"The model has opset {context.opset}. Export it at {context.target.opset}, or upgrade.",
            fix=context.lowering(node),
        )
    elif node.op_type == "HammingWindow" and context.opset >= _NEW_HAMMING:
        yield wrong_result(
            node,
            f"{context.target} is off by up to 0.007 in HammingWindow",
            help=f"Opset {_NEW_HAMMING} changed the default coefficients, and its parser has the old ones.",
            severity="warning",
            evidence=evidence(context),
            fix=safe(lambda op: rescale_hann(op, node), "rescale a Hann window"),
        )


@functools.cache
def _defaults(op_type: str, opset: int | None) -> dict[str, Any]:
    """The operator's attributes at that opset, with their defaults."""
    definition = schema(op_type, opset)
    return {
        name: _plain(formal.default_value)
        for name, formal in (definition.attributes if definition else {}).items()
    }


def _plain(default: Any) -> Any:
    values = {default.INT: default.i, default.FLOAT: default.f, default.STRING: default.s.decode()}
    return values.get(default.type, list(default.ints) or None)


def _is_set(node: Node, name: str, context: Context) -> bool:
    defaults = _defaults(node.op_type, None) | _defaults(node.op_type, context.opset)
    value, default = attribute(node, name), defaults.get(name)
    if isinstance(value, float) and isinstance(default, float):
        return bool(np.float32(value) != np.float32(default))
    return bool(value != default)


def _fix(row: Row, node: Node, context: Context) -> Fix | Declined | None:
    if (rewrite := row.rewrite) is None:
        return context.lowering(node)
    summary = (inspect.getdoc(rewrite) or "").rstrip(".")
    return safe(lambda op: rewrite(op, node), summary[:1].lower() + summary[1:])
