from collections.abc import Callable, Iterable

import numpy as np

from onnxdoctor.rule_api import (
    Array,
    Context,
    DataType,
    Declined,
    Fix,
    Node,
    Ops,
    Problem,
    Problems,
    Value,
    elements,
    op_id,
    rule,
    safe,
    wrong_result,
)

_SIZES = np.arange(1, 4097, dtype=np.float32).reshape(-1, 1)
_ROUNDINGS = {"Cast": np.trunc, "Ceil": np.ceil, "Floor": np.floor, "Round": np.rint}
_BITS, _FINEST = 24, 2.0**62


@rule(
    "size-factor-digits",
    ops=["Div", "Mul", "Resize", "Upsample"],
    releases="conditions-as-text",
    measured=True,
)
def size_factor_digits(node: Node, context: Context) -> Problems:
    """A dynamic size is scaled by a float constant, of which TensorRT-RTX keeps only six digits.

    It computes sizes on the host, in a program that it stores in the engine as text. There a
    third is 0.333333, and `floor(600 * third)` is 199. The engine builds. Then the tensor has the
    right shape and wrong contents, or the run stops with "Error during shape inference". That holds
    for the `scales` of a Resize too. The finding names the least size up to 4096 that goes wrong.

    That was measured on 1.4. Later releases write the same text, and their engines were not run.

    The fix has the engine compute the constant, as a quotient of two integers. A Resize is first
    spelled as a Gather, which is slower; export it with `sizes` in integers to keep it.
    """
    yield from _product(node, context) if node.op_type in ("Div", "Mul") else _resize(node, context)


def _resize(node: Node, context: Context) -> Problems:
    a = context.args(node)
    if a.sizes or (scales := context.constant(a.scales, 64)) is None:
        return
    dynamic = [context.static_size(a.X, axis) is None for axis in a.axes or range(scales.size)]
    if len(dynamic) == scales.size and (wrong := _first_wrong(scales[dynamic], np.multiply, [np.floor])):
        yield _problem(node, context, wrong, context.lowering(node))


def _product(node: Node, context: Context) -> Problems:
    y, flow = node.outputs[0], context.flow
    if y not in flow.shape_tensors or y in flow.fed_by_contents or context.dtype(y) != DataType.FLOAT:
        return
    stored = [index for index, value in enumerate(node.inputs) if context.is_constant(value)]
    if len(stored) != 1 or (factor := context.constant(node.inputs[stored[0]], 64)) is None:
        return
    operator, order = np.multiply if node.op_type == "Mul" else np.divide, 1 if stored[0] else -1

    def from_integers(op: Ops) -> list[Value]:
        """Compute the constant from integers, which keep all their digits."""
        size = context.args(node)[1 - stored[0]]
        return op.copy(node, [size, _computed(op, factor, size)][::order])

    if wrong := _first_wrong(factor, lambda *both: operator(*both[::order]), _roundings(y, context)):
        yield _problem(node, context, wrong, safe(from_integers))


def _problem(node: Node, context: Context, wrong: int, fix: Fix | Declined | None) -> Problem:
    return wrong_result(
        node,
        f"{context.target} keeps only six digits of a constant that a size is scaled by",
        help="The result is then wrong at some sizes. Compute the size in integers.",
        detail=f"first where {wrong} is scaled",
        fix=fix,
        severity="warning",
    )


def _computed(op: Ops, factor: Array, size: Value) -> Value:
    """`factor`, by way of a zero that the builder cannot fold. It sees through `0 * size`."""
    fractions, exponents = np.frexp(factor.astype(float))
    ratio = np.ldexp(fractions, _BITS), np.ldexp(1.0, _BITS - exponents)
    if not np.all(np.isfinite(factor) & (ratio[1] >= 1) & (ratio[1] <= _FINEST)):
        raise Declined("the constant is no quotient of two int64 numbers")
    even = (n := op.int64(size)) * (n + 1)
    zero = op.at_most(op.at_least(even - even / 2 * 2, 0), 1)

    def unfolded(numbers: Array) -> Value:
        step = np.ceil(abs(numbers) / 2**20) * (_as_kept(factor) != factor)  # one that float32 would show
        return op.float32(zero * np.asarray(step, np.int64) + np.asarray(numbers, np.int64))

    return unfolded(ratio[0]) / unfolded(ratio[1])


def _as_kept(factor: Array) -> Array:
    return np.array([f"{each:.6g}" for each in factor.ravel()], np.float32).reshape(factor.shape)


@np.errstate(all="ignore")
def _first_wrong(factor: Array, scale: Callable[[Array, Array], Array], roundings: Iterable[np.ufunc]) -> int:
    """0 if there is none."""
    exact, cut = (scale(_SIZES, each.ravel()) for each in (factor, _as_kept(factor)))
    differs = [np.any(abs(how(exact) - how(cut)) > 0, axis=1) for how in roundings]
    return int(min((_SIZES[each.argmax(), 0] for each in differs if each.any()), default=0))


def _roundings(value: Value, context: Context) -> list[np.ufunc]:
    """The ways in which it becomes a whole number."""
    found: list[np.ufunc] = []
    for node in value.consumers():
        kind, result = op_id(node), node.outputs[0]
        if kind in elements.MOVES or (kind == "Cast" and context.dtype(result) == DataType.FLOAT):
            found += _roundings(result, context)
        elif kind in _ROUNDINGS:
            found.append(_ROUNDINGS[kind])
    return found
