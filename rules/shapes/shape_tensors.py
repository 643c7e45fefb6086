from collections.abc import Iterator
from typing import Any, NamedTuple

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Evidence,
    Fix,
    Node,
    Problem,
    Severity,
    Value,
    is_static,
    op_id,
    rejected,
    rule,
    safe,
    show,
    volume,
)

from .common import evidence
from .integer_sizes import in_integers, rearranged, respelled

_MOST = 64


class Barred(NamedTuple):
    """Operators that may not compute a shape tensor."""

    ops: str
    releases: str
    severity: Severity = "error"
    evidence: Evidence = "source"


_BARRED = (
    Barred("And Equal Greater GreaterOrEqual Less LessOrEqual Or Xor", "..7.1.0"),
    Barred("Range", "..7.2"),
    Barred("If Scatter ScatterElements ScatterND", "..8.0"),
    Barred("Abs ArgMax ArgMin CumSum Einsum Loop MatMul Neg Not Pow ReduceMean Relu Scan Sign TopK", "..8.2"),
    Barred("OneHot", "8.5..8.6", evidence="reported"),
    Barred("OneHot", "9.0..", "warning", "reported"),
    Barred("Elu Erf If IsNaN LeakyRelu", "rtx", evidence="measured"),
)


@rule(
    "shape-tensor",
    explains=[
        r"output can ?not be used as (a )?shape tensor",
        r"Found unsupported shape-tensor producing layer",
        r"shape tensor must have (non-negative rank|build-time extent)",
        r"applied to shape tensor must have 0 or 1 reshape dimensions",
        r"Fp shape input to Myelin graph is not expected",
        r"Int8 not supported in shape calculations",
        r"\bI\w+Layer cannot be used to compute a shape tensor",
    ],
    fallback=True,
)
def shape_tensor(node: Node, context: Context) -> Iterator[Problem]:
    """A size is computed in a way that the target allows only for data.

    TensorRT works out shapes on the CPU. Each value that a Reshape, Expand, Slice,
    Tile or the like takes its sizes from, and all that this is computed from, is a
    shape tensor, and for those the rules are narrow:

    - Up to 8.2: integers only, and a short list of operators.
    - Up to 8.4: at most one axis. From 8.5: at most 64 elements.
    - Not OneHot, which PyTorch exports for `repeat_interleave`.
    - In TensorRT-RTX: not an If, some activations, float16 or int8.
    - Always: the number of its own elements must be fixed.

    The fix stores a result that is constant. Otherwise it spells the same sizes with
    what is allowed: `floor(n * 0.5)` becomes `n / 2`, OneHot of constant indices a
    Gather, and If a Where.
    """
    target = context.target
    if (
        op_id(node) == "Reshape"
        and len(node.inputs) > 1
        and any(map(context.facts.varies, context.shape(node.inputs[1]) or ()))
    ):
        message = f"{target} needs a fixed number of entries in the shape of a Reshape"
        yield rejected(node, message, help="The rank of a tensor cannot vary.", evidence=evidence(context))
    sizes = context.shared(_from_shapes)
    if sizes.isdisjoint(node.outputs) or node.op_type not in target.ops:
        return
    if fault := _barred(node, context) or _misshapen(node, context, sizes):
        what, options = fault
        yield rejected(node, f"{target} cannot compute a shape {what}", fix=_fix(node, context), **options)


def _from_shapes(context: Context) -> set[Value]:
    """Shape tensors that come from shapes, constants and integer inputs, and not from data."""
    data = [
        value
        for value in context.inputs
        if context.dtype(value) not in (DataType.INT32, DataType.INT64, DataType.BOOL)
        or not is_static(context.shape(value))
    ]
    sizes = context.flow.shape_tensors
    return sizes - context.flow.downstream(data) if not sizes.isdisjoint(data) else sizes


def _barred(node: Node, context: Context) -> tuple[str, dict[str, Any]] | None:
    kind, target = op_id(node), context.target
    source, result = context.dtype(node.inputs[0] if node.inputs else None), context.dtype(node.outputs[0])
    if kind == "If" and (context.is_weights if target.product == "classic" else context.is_constant)(
        node.inputs[0]
    ):
        return None
    if target.product == "rtx" and context.is_constant(node.outputs[0]):
        return None
    if {op_id(reader) for reader in node.outputs[0].consumers()} == {"Where"} and target.within("..7.1.0"):
        return None  # that Where is reported, and its fix takes this node away
    for row in context.shared(_rows).get(kind, ()):
        later = next((each for each in target.later() if not each.within(row.releases)), None)
        advice = (
            f"It is allowed from {later}."
            if later and kind != "OneHot"
            else "Compute sizes with plain arithmetic."
        )
        return f"with {kind}", {"help": advice, "severity": row.severity, "evidence": row.evidence}
    is_float = result is not None and result.is_floating_point()
    if target.product == "rtx" and (kind, is_float) in (("Mod", True), ("Relu", False)):
        advice = "Compute sizes with plain integer arithmetic."
        return f"with {'a float Mod' if is_float else 'an integer Relu'}", {
            "help": advice,
            "evidence": "measured",
        }
    if kind != "Cast" or source is None or result is None:
        return None
    if target.within("..8.2") and source.is_floating_point() and result.is_integer():
        advice = "PyTorch exports `int(n * scale)` and `scale_factor` so. It is allowed from 8.4."
        return "in floating point", {"help": advice}
    if target.product == "rtx" and source in (DataType.FLOAT16, DataType.BFLOAT16, DataType.INT8):
        maker = node.inputs[0].producer() if node.inputs[0] else None
        if source == DataType.INT8 or not (
            result.is_integer() and maker and op_id(maker) in ("Cast", "Identity")
        ):
            advice = "A conversion of the model's types has reached its sizes. Keep them in int64 or float32."
            return f"in {source.name.lower()}", {"help": advice, "evidence": "measured"}
    return None


def _rows(context: Context) -> dict[str, list[Barred]]:
    rows: dict[str, list[Barred]] = {}
    for row in (row for row in _BARRED if context.target.within(row.releases)):
        for kind in row.ops.split():
            rows.setdefault(kind, []).append(row)
    return rows


def _misshapen(node: Node, context: Context, sizes: set[Value]) -> tuple[str, dict[str, Any]] | None:
    """Reported at the node that turns such a tensor into a proper one, where it can be folded away."""
    target = context.target

    def is_unfit(value: Value | None) -> bool:
        shape = context.shape(value) or ()
        if target.within("..8.4"):
            return len(shape) > 1
        return is_static(shape) and volume(shape) > _MOST  # type: ignore[operator]

    if not target.within("..10.10") or any(map(is_unfit, node.outputs)):
        return None
    unfit = next(
        (v for v in node.inputs if v in sizes and op_id(node) not in ("Shape", "Size") and is_unfit(v)), None
    )
    if unfit is None:
        return None
    options: dict[str, Any] = {"detail": f"'{unfit.name}' is {show(context.shape(unfit))}"}
    if target.within("..8.4"):
        advice = "PyTorch reorders the amounts of `F.pad` so. More axes are allowed from 8.5."
        return "from a tensor of more than one axis", options | {"help": advice}
    # From 8.5 such a size is taken for one that depends on data, which often builds.
    advice = "Compute sizes from shapes, not from large tensors."
    return f"from more than {_MOST} elements", options | {"help": advice, "severity": "warning"}


def _fix(node: Node, context: Context) -> Fix | Declined | None:
    folded = [context.constant(value, limit=_MOST) for value in node.outputs]
    if all(array is not None for array in folded):
        return safe(lambda op: [op.constant(array) for array in folded], "store the constant result")
    if op_id(node) == "Cast":
        return in_integers(node, context)
    if op_id(node) in ("If", "Loop", "Scan"):
        return context.lowering(node)
    return rearranged(node, context) or respelled(node, context)
