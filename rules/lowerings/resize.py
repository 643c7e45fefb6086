"""Resize in any mode, one axis at a time: gather each output's neighbours and weigh them."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Value,
    attribute,
    lowering,
    operands,
    safe,
)

from .common import (
    along,
    at_least,
    axis_of,
    dtype_of,
    extended,
    folded,
    is_inside,
    movable,
    opset_of,
    rank_of,
    sizes,
    widened,
)
from .sampling import cubic
from .windows import gathered, spread

_SUPPORT = {"nearest": 0, "linear": 1, "cubic": 2}
_MAPPINGS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_NO_FLOAT_SHAPES = "..8.2"


@dataclass(frozen=True)
class _Axis:
    """Vectors of one element."""

    length: Value
    resized: Value
    scale: Value
    shrink: Value
    """1 / scale, rounded up."""


class _Resize:
    def __init__(self, node: Node, context: Context) -> None:
        self.node, self.context = node, context
        self.is_old = node.op_type == "Upsample" or opset_of(node, context) < 11
        self.x, self.roi, self.scales, self.sizes = operands(node, 4)
        if self.is_old:
            self.roi, self.scales = None, self.roi
        if context.static_size(self.sizes, 0) == 0:
            self.sizes = None
        self.rank = rank_of(context, self.x)
        self.axes = [axis_of(axis, self.rank) for axis in attribute(node, "axes") or range(self.rank)]
        self.mode = attribute(node, "mode", "nearest").removeprefix("bi")
        default = "asymmetric" if self.is_old else "half_pixel"
        self.mapping = attribute(node, "coordinate_transformation_mode", default)
        self.policy = attribute(node, "keep_aspect_ratio_policy", "stretch") if self.sizes else "stretch"
        known = context.constant(self.scales, 64) if self.scales else attribute(node, "scales")
        self.factors = None if known is None or self.sizes else [float(each) for each in known]

    def changed(self) -> list[int]:
        """Positions in `axes`, less those that are known to stay as they are."""
        shape, wanted = self.context.shape(self.x) or (), self.context.entries(self.sizes)
        roi = self.context.constant(self.roi, 64) if self.mapping == "tf_crop_and_resize" else None

        def stays(i: int) -> bool:
            if self.mapping == "tf_crop_and_resize" and (
                roi is None or [*roi[i :: len(self.axes)]] != [0, 1]
            ):
                return False
            if self.factors:
                return self.factors[i] == 1
            return self.policy == "stretch" and wanted is not None and wanted[i] == shape[self.axes[i]]

        return [i for i in range(len(self.axes)) if not stays(i)]

    def needs_float_sizes(self) -> bool:
        if self.policy != "stretch" or not (self.sizes or self.factors):
            lengths = [self.context.static_size(self.x, axis) for axis in self.axes]
            return None in lengths or not self.context.is_constant(self.sizes or self.scales)
        return any(
            self.context.static_size(self.x, axis) is None and _ratio(factor) is None
            for axis, factor in zip(self.axes, self.factors or ())
        )

    def only_enlarges(self) -> bool:
        wanted = self.context.entries(self.sizes) or [None] * len(self.axes)
        pairs = [(wanted[i], self.context.static_size(self.x, self.axes[i])) for i in self.changed()]
        if self.factors:
            return min(self.factors) >= 1
        return all(isinstance(new, int) and old is not None and new >= old for new, old in pairs)

    def measure(self, op: Ops, i: int) -> _Axis:
        length = op.size(self.x, self.axes[i])
        if self.sizes and self.policy == "stretch":
            resized = op.Gather(self.sizes, [i])
            shrink = op.Div(op.Add(length, op.Sub(resized, 1)), at_least(op, resized, 1))
            return _Axis(length, resized, op.Div(_real(op, resized), _real(op, length)), shrink)
        if self.sizes:
            ratios = op.Div(_real(op, self.sizes), _real(op, op.vector(*sizes(op, self.x, self.axes))))
            scale = (op.ReduceMin if self.policy == "not_larger" else op.ReduceMax)(ratios, [0])
        else:
            scale = op.constant(self.factors[i : i + 1]) if self.factors else op.Gather(self.scales, [i])
        if self.factors and (ratio := _ratio(self.factors[i])):
            resized = op.Div(op.Mul(length, ratio.numerator), ratio.denominator)
        else:
            exact = op.Mul(_real(op, length), scale)
            resized = op.cast(op.Floor(op.Add(exact, 0.5) if self.sizes else exact), DataType.INT64)
        return _Axis(length, resized, scale, op.cast(op.Ceil(op.Reciprocal(scale)), DataType.INT64))

    def source(self, op: Ops, i: int, axis: _Axis) -> Value:
        """Where each output lies in the input."""
        j, n, m = (_real(op, each) for each in (op.arange(axis.resized), axis.length, axis.resized))
        if self.mapping == "asymmetric":
            return op.Div(j, axis.scale)
        if self.mapping == "align_corners":
            return op.Div(op.Mul(j, op.Sub(n, 1)), op.Max(op.Sub(m, 1), 1))
        if self.mapping == "tf_crop_and_resize":
            start, stop = (_real(op, op.Gather(self.roi, [i + side])) for side in (0, len(self.axes)))
            span = op.Mul(op.Mul(op.Where(op.Greater(m, 1), j, 0.5), op.Sub(stop, start)), op.Sub(n, 1))
            return op.Add(op.Mul(start, op.Sub(n, 1)), op.Div(span, op.Max(op.Sub(m, 1), 1)))
        centre = op.Div(op.Add(j, 0.5), axis.scale)
        if self.mapping == "tf_half_pixel_for_nn":
            return centre
        if self.mapping == "half_pixel_symmetric":
            centre = op.Add(op.Mul(op.Mul(n, 0.5), op.Sub(1, op.Div(m, op.Mul(n, axis.scale)))), centre)
        position = op.Sub(centre, 0.5)
        return op.Where(op.Greater(m, 1), position, 0) if self.mapping == "pytorch_half_pixel" else position

    def nearest(self, op: Ops, position: Value, axis: _Axis) -> Value:
        rounding = attribute(self.node, "nearest_mode", "round_prefer_floor")
        if self.is_old:
            return op.Where(op.Less(axis.scale, 1), op.Ceil(position), op.Floor(position))
        if rounding in ("floor", "ceil"):
            return (op.Floor if rounding == "floor" else op.Ceil)(position)
        prefers_floor = rounding == "round_prefer_floor"
        return op.Ceil(op.Sub(position, 0.5)) if prefers_floor else op.Floor(op.Add(position, 0.5))

    def neighbours(self, op: Ops, position: Value, axis: _Axis) -> tuple[Value, Value]:
        """Indices and weights, [resized, taps]."""
        antialias = attribute(self.node, "antialias", 0)
        reach = op.Mul(axis.shrink if antialias else [1], _SUPPORT[self.mode])
        position = op.Unsqueeze(position, [1])
        steps = op.Sub(op.arange(op.Mul(reach, 2)), op.Sub(reach, 1))
        table = op.Add(op.cast(op.Floor(position), DataType.INT64), steps)
        distance = op.Abs(op.Sub(_real(op, table), position))
        distance = op.Mul(distance, op.Min(axis.scale, 1)) if antialias else distance
        if self.mode == "linear":
            weights = op.Max(op.Sub(1, distance), 0)
        else:
            weights = cubic(op, distance, attribute(self.node, "cubic_coeff_a", -0.75))
        if attribute(self.node, "exclude_outside", 0):
            weights = op.Where(is_inside(op, table, axis.length), weights, 0)
        return table, op.Div(weights, op.ReduceSum(weights, [1]))

    def by_gathering(self, op: Ops) -> Value:
        """Gather each output's neighbours and weigh them, one axis at a time."""
        y, beyond = (movable if self.mode == "nearest" else widened)(op, self.x), []
        for i in self.changed():
            number, axis = self.axes[i], self.measure(op, i)
            position = folded(op, self.source(op, i, axis))
            if self.mode == "nearest":
                index = op.cast(self.nearest(op, position, axis), DataType.INT64)
                y = op.Gather(y, folded(op, extended(op, index, axis.length, "edge")), axis=number)
            else:
                table, weights = self.neighbours(op, position, axis)
                terms = op.Mul(gathered(op, y, table, number), spread(op, op.cast(weights, y), y, number))
                y = op.ReduceSum(terms, [number + 1], keepdims=0)
            outside = op.Or(op.Less(position, 0), op.Greater(position, _real(op, op.Sub(axis.length, 1))))
            beyond.append((outside, number))
        for outside, number in beyond if self.mapping == "tf_crop_and_resize" else ():
            y = op.Where(
                along(op, outside, number, self.rank), attribute(self.node, "extrapolation_value", 0), y
            )
        return op.cast(y, self.x)

    def for_every_axis(self, op: Ops) -> list[Value]:
        """List the sizes or scales of every axis."""
        given = self.sizes or self.scales
        usual = op.Shape(self.x) if self.sizes else op.constant(np.ones(self.rank, np.float32))
        count = len(self.axes)
        order = [self.axes.index(axis) if axis in self.axes else count + axis for axis in range(self.rank)]
        full = folded(op, op.Gather(op.Concat(given, usual, axis=0), order))
        return op.copy(self.node, [self.x, None, *([None, full] if self.sizes else [full])], axes=None)


def _real(op: Ops, x: Value) -> Value:
    return op.cast(x, DataType.FLOAT)


def _ratio(factor: float) -> Fraction | None:
    exact = Fraction(factor)
    return exact if max(exact.numerator, exact.denominator) <= 1024 else None


@lowering("Resize", "Upsample")
def resize(node: Node, context: Context) -> Fix:
    it = _Resize(node, context)
    if it.mode not in _SUPPORT or it.mapping not in _MAPPINGS or not (it.sizes or it.scales or it.factors):
        raise Declined("it is no Resize that ONNX defines")
    if it.policy == "stretch" and it.mapping in _MAPPINGS[:1] + _MAPPINGS[2:5]:
        if attribute(node, "antialias", 0):
            if it.mode == "nearest" or it.only_enlarges():
                return safe(
                    lambda op: op.copy(node, antialias=None), "drop antialias, which does nothing here"
                )
        elif attribute(node, "axes"):
            return safe(it.for_every_axis)
    if it.mode != "nearest" and not dtype_of(context, it.x).is_floating_point():
        raise Declined("it interpolates between integers, which runtimes round in different ways")
    if context.target.within(_NO_FLOAT_SHAPES) and it.needs_float_sizes():
        raise Declined(f"its size is computed from fractions at run time, which {context.target} cannot do")
    return safe(it.by_gathering)
