"""Find layer norms and RMS norms that are spelled out in pieces."""

from dataclasses import dataclass

import numpy as np

from onnxdoctor.rule_api import Context, Node, Value, attribute, op_id, operand, walk


@dataclass(frozen=True)
class Norm:
    """`result = (x - mean) / sqrt(variance + epsilon)` over `axes`; without the mean if not `centred`."""

    x: Value
    result: Value
    axes: list[int]
    epsilon: float
    centred: bool
    nodes: list[Node]


def find_norms(context: Context) -> list[Norm]:
    means = (node for node in walk(context.graph) if op_id(node) == "ReduceMean")
    return [norm for node in means if (norm := _around(node, context))]


def _around(variance: Node, context: Context) -> Norm | None:
    """The norm whose variance this ReduceMean takes."""
    square, axes = _source(operand(variance, 0)), _axes(variance, context)
    if square is None or axes is None or not _is_square(square, context):
        return None
    offset, nodes, epsilon = _uncast(square.inputs[0], context), [square, variance], 0.0
    step = _sole_reader(variance)
    if step and op_id(step) == "Min" and _scalar_of(step, context) == np.inf:  # PyTorch's clamp(max=inf)
        nodes.append(step)
        step = _sole_reader(step)
    if step and op_id(step) == "Add" and (added := _scalar_of(step, context)) is not None and added >= 0:
        nodes, epsilon, step = [*nodes, step], added, _sole_reader(step)
    if offset is None or step is None or not (tail := _division(step, offset, context)):
        return None
    nodes, result = [*nodes, *tail], tail[-1].outputs[0]
    if (sub := _source(offset)) and op_id(sub) == "Sub" and (mean := _source(sub.inputs[1])):
        x = _uncast(sub.inputs[0], context)
        same = op_id(mean) == "ReduceMean" and _uncast(mean.inputs[0], context) is x
        if x is not None and same and _axes(mean, context) == axes:
            return Norm(x, result, axes, epsilon, True, [mean, sub, *nodes])
    return Norm(offset, result, axes, epsilon, False, nodes)


def _division(root: Node, offset: Value, context: Context) -> list[Node]:
    """The nodes from the square root to `offset / root`, in any of its spellings."""
    power = _scalar(operand(root, 1), context) if op_id(root) == "Pow" else 0.5 * (op_id(root) == "Sqrt")
    nodes, last = [root], _sole_reader(root)
    if power == 0.5 and last and _is_reciprocal(last, context):
        nodes, power, last = [root, last], -0.5, _sole_reader(last)
    if last is None or op_id(last) != {0.5: "Div", -0.5: "Mul"}.get(power or 0.0):
        return []
    others = last.inputs[:1] if power == 0.5 else last.inputs
    return [*nodes, last] if any(_is_same(each, offset, context) for each in others) else []


def _is_same(value: Value | None, offset: Value, context: Context) -> bool:
    """Exporters often subtract the mean twice: once for the variance, and once for the result."""
    value = _uncast(value, context)
    first, second = _source(value), _source(offset)
    twice = first and second and op_id(first) == op_id(second) == "Sub" and first.inputs == second.inputs
    return value is offset or bool(twice)


def _is_square(node: Node, context: Context) -> bool:
    if op_id(node) == "Mul":
        return node.inputs[0] is operand(node, 1)
    return op_id(node) == "Pow" and _scalar(operand(node, 1), context) == 2


def _is_reciprocal(node: Node, context: Context) -> bool:
    return op_id(node) == "Reciprocal" or (op_id(node) == "Div" and _scalar(node.inputs[0], context) == 1)


def _axes(mean: Node, context: Context) -> list[int] | None:
    """Counted from the end where the rank is known."""
    axes, rank = attribute(mean, "axes") or context.entries(operand(mean, 1)), context.rank(mean.inputs[0])
    if not axes or not attribute(mean, "keepdims", 1) or not all(isinstance(axis, int) for axis in axes):
        return None
    return sorted(axis - rank if rank and axis >= 0 else axis for axis in axes)


def _source(value: Value | None) -> Node | None:
    return value.producer() if value is not None else None


def _uncast(value: Value | None, context: Context) -> Value | None:
    """Past the Casts that change nothing."""
    while (node := _source(value)) and op_id(node) == "Cast":
        if context.dtype(value) != context.dtype(node.inputs[0]):
            break
        value = node.inputs[0]
    return value


def _sole_reader(node: Node) -> Node | None:
    readers = node.outputs[0].consumers()
    return readers[0] if len(readers) == 1 else None


def _scalar(value: Value | None, context: Context) -> float | None:
    array = context.constant(value, 1)
    return None if array is None or array.size != 1 else float(array.item())


def _scalar_of(node: Node, context: Context) -> float | None:
    found = (_scalar(value, context) for value in node.inputs if len(node.inputs) == 2)
    return next((each for each in found if each is not None), None)
