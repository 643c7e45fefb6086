import numpy as np

from onnxdoctor.rule_api import (
    Array,
    Context,
    DataType,
    Node,
    Ops,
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


@rule("size-factor-digits", ops=["Div", "Mul"], releases="conditions-as-text", measured=True)
def size_factor_digits(node: Node, context: Context) -> Problems:
    """A size is scaled by a float constant, of which TensorRT-RTX keeps only six digits.

    It computes sizes on the host, in a program that it stores in the engine as text. There a
    third is 0.333333, and `floor(600 * third)` is 199. The engine builds, and then has a tensor
    that is one too short, or stops with "Error during shape inference". The finding names the
    least number up to 4096 that comes out wrong.

    That was measured on 1.4. Later releases write the same text, and their engines were not run.

    The fix has the engine compute the constant, as a quotient of two integers.
    """
    y, flow = node.outputs[0], context.flow
    if y not in flow.shape_tensors or y in flow.fed_by_contents or context.dtype(y) != DataType.FLOAT:
        return
    stored = [index for index, value in enumerate(node.inputs) if context.is_constant(value)]
    factor = context.constant(node.inputs[stored[0]], 64) if len(stored) == 1 else None
    if factor is None or not (wrong := _first_wrong(node, factor, stored[0], context)):
        return
    fractions, exponents = np.frexp(factor.astype(float))
    ratio = np.ldexp(fractions, _BITS), np.ldexp(1.0, _BITS - exponents)
    if not np.all((ratio[1] > 1) & (ratio[1] <= _FINEST)):
        return

    def from_integers(op: Ops) -> list[Value]:
        """Compute the constant from integers, which keep all their digits."""
        size = context.args(node)[1 - stored[0]]
        even = (n := op.int64(size)) * (n + 1)
        zero = op.at_most(op.at_least(even - even / 2 * 2, 0), 1)  # the builder sees through simpler ones
        steps = [np.ceil(abs(each) / 2**20) * (_as_kept(factor) != factor) for each in ratio]
        top, bottom = (
            op.float32(zero * np.asarray(step, np.int64) + np.asarray(each, np.int64))
            for each, step in zip(ratio, steps)
        )
        return op.copy(node, [size, top / bottom] if stored[0] else [top / bottom, size])

    yield wrong_result(
        node,
        f"{context.target} keeps only six digits of a constant that a size is scaled by",
        help="The size is then off by one for some inputs. Compute it in integers.",
        detail=f"first where {wrong} is scaled",
        fix=safe(from_integers),
        severity="warning",
    )


def _as_kept(factor: Array) -> Array:
    return np.array([f"{each:.6g}" for each in factor.ravel()], np.float32).reshape(factor.shape)


def _first_wrong(node: Node, factor: Array, position: int, context: Context) -> int:
    """0 if there is none."""
    if not np.isfinite(factor).all():
        return 0
    operator = np.multiply if node.op_type == "Mul" else np.divide
    factors = factor.ravel(), _as_kept(factor).ravel()
    with np.errstate(all="ignore"):
        exact, cut = (operator(*(_SIZES, each)[:: 1 if position else -1]) for each in factors)
    differs = [np.any(how(exact) != how(cut), axis=1) for how in _roundings(node.outputs[0], context)]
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
