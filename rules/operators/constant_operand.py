from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onnxdoctor.rule_api import (
    Array,
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Severity,
    Target,
    Value,
    attribute,
    op_id,
    operand,
    rejected,
    rule,
    safe,
)

from .restriction import ALL, REDUCTIONS, Test
from .rows.resampling import has_partial_axes, scales_of
from .upgrades import evidence_for, upgrade_advice


def _is_stored(value: Value, context: Context) -> bool:
    source = value.producer()
    if source and op_id(source) == "Transpose" and context.target.within("..8.2"):
        return context.is_weights(source.inputs[0])  # those parsers transpose weights themselves
    return context.is_weights(value)


def _is_stored_or_cast(value: Value | None, context: Context) -> bool:
    while value and (source := value.producer()) and op_id(source) in _PASSED_THROUGH:
        if op_id(source) in ("Max", "Min", "Sum") and len(source.inputs) > 1:
            return False
        value = operand(source, 0)
    return context.is_weights(value)


def _is_foldable(value: Value, context: Context) -> bool:
    return context.is_constant(value)


def _is_fixed_by_profile(value: Value, context: Context) -> bool:
    """Also an integer input of the model, to which the profile can give a single value."""
    if context.is_constant(value) or value not in context.flow.fed_by_inputs:
        return True
    if value in context.shared(_from_contents):
        return True
    at_points = [facts.constant(value, 1) for facts in context.profile.values()]
    return bool(at_points) and len({None if each is None else each.item() for each in at_points}) == 1


def _from_contents(context: Context) -> set[Value]:
    return context.flow.downstream(context.inputs)


def _is_stored_or_dequantized(value: Value, context: Context) -> bool:
    source = value.producer()
    return _is_stored(value, context) or (source is not None and source.op_type == "DequantizeLinear")


def _is_stored_or_varies(value: Value, context: Context) -> bool:
    """For what the parser takes computed in another type: `operand-type` reports a value that varies."""
    return _is_stored(value, context) or not context.is_constant(value)


def _scales_at(index: int) -> Test:
    return lambda node, context: scales_of(node, context) is operand(node, index)


def _of_type(*dtypes: DataType) -> Test:
    return lambda node, context: context.dtype(operand(node, 0)) in dtypes


@dataclass(frozen=True)
class Needs:
    """`releases` want these operands of the `ops` constant, in the sense of `accepts`."""

    ops: str
    releases: str
    operands: dict[int, str]
    accepts: Callable[[Value, Context], bool] = _is_stored
    when: Test = lambda *_: True
    severity: Severity = "error"

    def unmet(self, node: Node, context: Context) -> list[int]:
        given = ((index, operand(node, index)) for index in self.operands)
        unmet = [index for index, value in given if value and not self.accepts(value, context)]
        return unmet if unmet and self.when(node, context) else []


_PASSED_THROUGH = frozenset({"Identity", "Cast", "CastLike", "Max", "Min", "Sum"})

ROWS = [
    Needs("Clip", "..8.0", {1: "min", 2: "max"}),
    Needs("Clip", "8.2..8.4", {1: "min", 2: "max"}, _is_stored_or_varies, _of_type(DataType.FLOAT16)),
    Needs("Conv", "7.2", {1: "weights"}, _is_stored_or_dequantized),
    Needs("Conv", "..7.1, 8.0..8.4", {1: "weights"}, _is_stored_or_dequantized, severity="warning"),
    Needs("ConvTranspose", "..7.2", {1: "weights"}),
    Needs("ConvTranspose", "8.0..8.4", {1: "weights"}, _is_stored_or_dequantized, severity="warning"),
    Needs("Conv ConvTranspose", "..8.4", {2: "bias"}),
    Needs("CumSum", "..10.7", {1: "axis"}),
    Needs("CumSum", "10.8..", {1: "axis"}, _is_foldable),
    Needs("CumSum", "rtx", {1: "axis"}, _is_foldable, severity="warning"),
    Needs("Dropout", "8.0.., rtx", {2: "training_mode"}),
    Needs("If", "7.1..7.2", {0: "condition"}),
    Needs("InstanceNormalization", "..9", {1: "scale", 2: "bias"}),
    Needs("NonMaxSuppression", "..8.4", {2: "box limit", 3: "IoU threshold", 4: "score threshold"}),
    Needs("OneHot", "classic", {1: "depth"}, _is_foldable),
    Needs("OneHot", "rtx", {1: "depth"}, _is_fixed_by_profile),
    Needs("Pad", "..8.0", {1: "pads", 2: "value"}),
    Needs("Pad", "10.0..10.3", {3: "axes"}),
    Needs(
        "Range", "..8.2", {0: "start", 1: "limit", 2: "delta"}, _is_stored_or_varies, _of_type(DataType.FLOAT)
    ),
    Needs(REDUCTIONS, "8.0.., rtx-..1.5", {1: "axes"}),
    Needs(REDUCTIONS, "rtx-1.6..", {1: "axes"}, _is_stored_or_cast),
    Needs("Resize Upsample", "..8.2", {1: "scales"}, when=_scales_at(1)),
    Needs("Resize", "..8.2", {2: "scales"}, when=_scales_at(2)),
    Needs(
        "Resize",
        "10.0.., rtx",
        {2: "scales, since it has `axes`,"},
        when=lambda node, context: _scales_at(2)(node, context) and has_partial_axes(node, context),
    ),
    Needs("Slice", "..10.2", {3: "axes"}),
    Needs("Split", "8.0", {1: "lengths"}),
    Needs("Squeeze Unsqueeze", "8.0..10.6", {1: "axes"}),
    Needs("Squeeze Unsqueeze", "10.7.., rtx", {1: "axes"}, _is_foldable),
    Needs("STFT", ALL, {1: "frame step", 2: "window", 3: "frame length"}),
    Needs("TopK", "..8.5", {1: "K"}),
]

_BY_OP: dict[str, list[Needs]] = defaultdict(list)
for _row in ROWS:
    for _op_type in _row.ops.split():
        _BY_OP[_op_type].append(_row)


@rule(
    "non-constant-operand",
    ops=_BY_OP,
    explains=[
        r"\.is_weights\(\)",
        r"(must|required to) (be )?an initializer|only supports (input K|the \w+ input) as an initializer",
        r"Axis input must resolve to a build-time constant",
        r"squeeze axis is not a constant|allValuesKnown\(\)",
        r"does not support dynamic axes",
        r"only supports multi-input conv for explicit precision",
        r"depthInterval\.isSingleInt64|Depth input of IOneHotLayer",
        r"OneHot does not support dynamic depth|axes\.valuesKnown\(\)",
    ],
)
def non_constant_operand(node: Node, context: Context) -> Iterator[Problem]:
    """TensorRT needs an operand as a constant, and the model computes it.

    The parser folds next to nothing: for it, a constant is an initializer or the
    output of a Constant node. So it also refuses a value that is the same on every
    run but goes through a Cast, a Reshape or an Identity, as exporters leave them.
    The fix stores such a value, at that operand only.

    A value that really depends on the model's inputs cannot be stored. Make it a
    plain number in the source model, or export with fixed sizes.
    """
    target = context.target
    if node.op_type not in target.ops:
        return
    for row in _BY_OP[node.op_type]:
        if not (target.within(row.releases) and (unmet := row.unmet(node, context))):
            continue
        foldable = all(context.is_constant(node.inputs[index]) for index in unmet)
        names = " and ".join(row.operands[index] for index in unmet)
        cause = (
            "It is the same on every run, but nodes compute it and the parser does not fold them."
            if foldable
            else "It depends on the model's inputs. Make it a plain number before the export."
        )
        verb = "needs" if row.severity == "error" else "may need"
        yield rejected(
            node,
            f"{target} {verb} {node.op_type}'s {names} to be constant",
            help=f"{cause} {_upgrade(node, context, unmet)}",
            fix=_fold(node, context, unmet) if foldable else context.lowering(node),
            severity=row.severity,
            evidence=evidence_for(target),
            detail=", ".join(f"'{value.name}'" for index in unmet if (value := node.inputs[index])),
        )


def _upgrade(node: Node, context: Context, unmet: list[int]) -> str:
    def accepts(later: Target) -> bool:
        rows = (row for row in _BY_OP[node.op_type] if later.within(row.releases))
        return all(set(unmet).isdisjoint(row.unmet(node, context)) for row in rows)

    return upgrade_advice(context.target, accepts)


def _fold(node: Node, context: Context, indices: list[int]) -> Fix:
    def contents(index: int) -> Array:
        if (array := context.constant(node.inputs[index])) is None:
            raise Declined("its value could not be computed")
        return array

    def store(op: Ops) -> list[Value]:
        """Store the computed value as a constant."""
        inputs = list(node.inputs)
        for index in indices:
            inputs[index] = op.constant(contents(index))
        return op.copy(node, inputs)

    def choose(op: Ops) -> list[Value]:
        """Keep only the branch that is taken."""
        return op.inline(attribute(node, "then_branch" if contents(0).all() else "else_branch"), [])

    return safe(choose if node.op_type == "If" else store)
