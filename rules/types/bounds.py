"""The least and the greatest value that a tensor can hold, whatever the model's inputs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxdoctor.rule_api import Context, DataType, Node, Value, attribute, operand

from .kinds import CHOOSES, MOVES, data_operands

_READ_LIMIT = 4096
_EXACT_UP_TO = {
    DataType.FLOAT: 2**24,
    DataType.FLOAT16: 2**11,
    DataType.BFLOAT16: 2**8,
    DataType.DOUBLE: 2**53,
}


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    """Every element is an integer, even if its type is a float."""

    def inside(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


FLOAT_INTEGERS = Bounds(-(2**24), 2**24, True)
"""What float32 holds exactly."""


def range_of(dtype: DataType | None) -> Bounds:
    if dtype == DataType.BOOL:
        return Bounds(0, 1, True)
    if dtype is None or not dtype.is_integer():
        return Bounds()
    low = -(2 ** (dtype.bitwidth - 1)) if dtype.is_signed() else 0
    return Bounds(low, low + 2**dtype.bitwidth - 1, True)


def bounds(goal: Value, context: Context) -> Bounds:
    known, pending = context.shared(_known), [goal]
    while pending:
        value = pending.pop()
        if value in known:
            continue
        node = value.producer()
        if context.is_constant(value) and (found := _of_constant(value, context)):
            known[value] = found
        elif node is None or node.domain or node.op_type not in _RULES or value is not node.outputs[0]:
            known[value] = range_of(context.dtype(value))
        elif missing := [each for each in node.inputs if each is not None and each not in known]:
            pending += [value, *missing]
        else:
            given = [Bounds() if each is None else known[each] for each in node.inputs] + [Bounds()] * 2
            known[value] = _held_in(_RULES[node.op_type](node, given), context.dtype(value))
    return known[goal]


def _known(context: Context) -> dict[Value, Bounds]:
    return {}


def _of_constant(value: Value, context: Context) -> Bounds | None:
    array, dtype = context.constant(value, _READ_LIMIT), context.dtype(value)
    if array is None or dtype is None or not array.size or array.dtype.kind in "OUSc":
        return None
    if not dtype.is_floating_point():
        return Bounds(int(array.min()), int(array.max()), True)
    numbers = array.astype(np.float64)
    if np.isnan(numbers).any():
        return Bounds()
    return Bounds(float(numbers.min()), float(numbers.max()), bool((numbers == np.round(numbers)).all()))


def _held_in(result: Bounds, dtype: DataType | None) -> Bounds:
    """Integers wrap around, and large floats are rounded."""
    if dtype in _EXACT_UP_TO:
        exact = _EXACT_UP_TO[dtype]
        low = min(result.low, exact) if result.low >= -exact else -math.inf
        return Bounds(low, max(result.high, -exact) if result.high <= exact else math.inf, result.whole)
    limits = range_of(dtype)
    if not (limits.whole and dtype != DataType.BOOL and result.inside(limits)):
        return limits
    return Bounds(math.floor(result.low), math.ceil(result.high), True)


def _each(low: Callable[..., float], high: Callable[..., float], parts: list[Bounds]) -> Bounds:
    return Bounds(low([b.low for b in parts]), high([b.high for b in parts]), all(b.whole for b in parts))


def _either(node: Node, given: list[Bounds]) -> Bounds:
    parts = [given[index] for index in data_operands(node)]
    if not parts or attribute(node, "reduction", "none") != "none" or attribute(node, "mode") == "cubic":
        return Bounds()
    if node.op_type in ("Pad", "Trilu", "Resize"):  # they may fill with zeros
        parts.append(Bounds(0, 0, node.op_type != "Resize" or attribute(node, "mode") in (None, "nearest")))
    return _each(min, max, parts)


def _clip(node: Node, given: list[Bounds]) -> Bounds:
    result = given[0]
    for index, name, choose in ((1, "min", max), (2, "max", min)):
        if operand(node, index) is not None:
            result = _each(choose, choose, [result, given[index]])
        elif (limit := attribute(node, name)) is not None:
            result = _each(choose, choose, [result, Bounds(limit, limit, float(limit).is_integer())])
    return result


def _product(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
    return Bounds(min(corners), max(corners), a.whole and b.whole)


def _negated(b: Bounds) -> Bounds:
    return Bounds(-b.high, -b.low, b.whole)


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    if not (b.low > 0 and a.magnitude < math.inf):
        return Bounds()
    return Bounds(min(a.low / b.low, 0), max(a.high / b.low, 0))


def _remainder(node: Node, given: list[Bounds]) -> Bounds:
    a, b = given[:2]
    if b.low <= 0 or not (a.whole and b.whole):
        return Bounds()
    return Bounds(1 - b.high if attribute(node, "fmod") and a.low < 0 else 0, b.high - 1, True)


def _shift(node: Node, given: list[Bounds]) -> Bounds:
    x, by = given[:2]
    if x.low < 0 or by.low < 0:
        return Bounds()
    if attribute(node, "direction") == "RIGHT":
        return Bounds(0, int(x.high) >> int(min(by.low, 64)), True) if x.high < math.inf else Bounds()
    return Bounds(0, x.high * 2 ** min(by.high, 64), True)


def _masked(node: Node, given: list[Bounds]) -> Bounds:
    highs = [each.high for each in given[:2] if each.low >= 0]
    return Bounds(0, min(highs), True) if highs else Bounds()


def _rounded(node: Node, given: list[Bounds]) -> Bounds:
    return Bounds(float(np.floor(given[0].low)), float(np.ceil(given[0].high)), True)


_RULES: dict[str, Callable[[Node, list[Bounds]], Bounds]] = {
    **dict.fromkeys(MOVES | CHOOSES, _either),
    **dict.fromkeys(("Cast", "CastLike"), lambda _, given: given[0]),
    **dict.fromkeys(("Ceil", "Floor", "Round"), _rounded),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "Shape", "Size"), lambda *_: Bounds(0, 2**31 - 1, True)),
    **dict.fromkeys(("HardSigmoid", "Sigmoid", "Softmax"), lambda *_: Bounds(0, 1)),
    "Abs": lambda _, given: Bounds(0, given[0].magnitude, given[0].whole),
    "Add": lambda _, given: _each(sum, sum, given[:2]),
    "BitShift": _shift,
    "BitwiseAnd": _masked,
    "Clip": _clip,
    "Div": lambda _, given: _quotient(*given[:2]),
    "Max": lambda _, given: _each(max, max, given[:-2]),
    "Min": lambda _, given: _each(min, min, given[:-2]),
    "Mod": _remainder,
    "Mul": lambda _, given: _product(*given[:2]),
    "Neg": lambda _, given: _negated(given[0]),
    "Relu": lambda _, given: _each(max, max, [given[0], Bounds(0, 0, True)]),
    "Sub": lambda _, given: _each(sum, sum, [given[0], _negated(given[1])]),
    "Tanh": lambda *_: Bounds(-1, 1),
}
