"""Types that a release has, and that an operator of it still refuses."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from onnxdoctor.rule_api import Context, Node, Target, operands

from .kinds import words

INTEGERS = "INT32 INT64"
HALVES = "FLOAT16 BFLOAT16"
ACTIVATIONS = "Elu HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"
UNARY = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal Round Sin Sinh Sqrt Tan"


class Gap(NamedTuple):
    ops: str
    types: str
    releases: str
    operand: int = 0
    when: Callable[[Node, Context], bool] | None = None
    condition: str = ""
    """`when`, in words."""


def _has_varying_bounds(node: Node, context: Context) -> bool:
    return any(value is not None and not context.is_constant(value) for value in node.inputs[1:])


def _varies(node: Node, context: Context) -> bool:
    return not all(map(context.is_constant, node.inputs))


def _is_no_activation(node: Node, context: Context) -> bool:
    """Whether a Clip is computed as Max and Min, for want of stored bounds with a lower one."""
    _, low, high = operands(node, 3)
    return _has_varying_bounds(node, context) or (low is None and high is not None)


def _is_empty(node: Node, context: Context) -> bool:
    return context.shape(node.outputs[0]) == (0,)


_FROM_SOURCE = (
    Gap("Abs Neg", INTEGERS, "..7.2"),
    Gap("Add Div Greater Less Max Min Mul Sub", "BOOL", "classic, rtx"),
    Gap("ArgMax ArgMin TopK", INTEGERS, "..8.5"),
    Gap("Celu", HALVES, "rtx"),
    Gap("Clip", INTEGERS, "..8.0"),
    Gap("Clip", "FLOAT16", "8.2..8.4", when=_has_varying_bounds, condition=" with bounds that vary"),
    Gap("Clip", "INT8", "rtx", when=_is_no_activation, condition=" with these bounds"),
    Gap("Concat Expand Slice Split Tile", "BOOL", "..7.2"),
    Gap("DeformConv GlobalLpPool HardSwish LpNormalization LpPool Mish", "BFLOAT16", "classic"),
    Gap("DepthToSpace Resize SpaceToDepth Upsample", "BOOL", "classic"),
    Gap("Equal Gather GatherElements GatherND", "BOOL", "..8.4"),
    Gap("Gemm LpNormalization LpPool MatMul PRelu", INTEGERS, "classic"),
    Gap("Pow", INTEGERS, "..10.11"),
    Gap("Pow", INTEGERS, "..10.7", operand=1, condition=" as its exponent"),
    Gap("Range", "FLOAT", "..8.2", when=_varies, condition=" with inputs that vary"),
    Gap("Range", "FLOAT", "..8.2", when=_is_empty, condition=" for an empty result"),
    Gap("Range", HALVES, "classic, rtx"),
    Gap("Resize Upsample", INTEGERS, "..8.4"),
    Gap("Upsample", f"{INTEGERS} BOOL", "rtx"),
    Gap("STFT", HALVES, "classic, rtx"),
    Gap("Where", "BOOL", "..8.4", operand=1),
    Gap(ACTIVATIONS, "INT32 BOOL", "..10.10"),
    Gap(UNARY, f"{INTEGERS} BOOL", "classic, rtx"),
)


@functools.cache
def _all_gaps() -> dict[str, list[Gap]]:
    """By operator. benchmarks/type_matrix.py measures those of TensorRT-RTX."""
    measured = json.loads(Path(__file__).with_name("rtx_gaps.json").read_bytes())
    rows = [Gap(ops, dtype, release) for release, types in measured.items() for dtype, ops in types.items()]
    by_op: dict[str, list[Gap]] = {}
    for gap in (*_FROM_SOURCE, *rows):
        for op_type in words(gap.ops):
            by_op.setdefault(op_type, []).append(gap)
    return by_op


def gaps(op_type: str, target: Target) -> list[Gap]:
    return [gap for gap in _all_gaps().get(op_type, ()) if target.within(gap.releases)]
