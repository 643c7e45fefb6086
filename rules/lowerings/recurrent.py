"""LSTM, GRU and RNN in the forms that TensorRT has."""

from typing import Any

import numpy as np

from onnxdoctor.rule_api import Context, Declined, Fix, Node, Ops, Value, attribute, lowering, operands, safe

from .common import folded

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_TAKES = {
    "activation_alpha": ("affine", "scaledtanh", "hardsigmoid", "leakyrelu", "thresholdedrelu", "elu"),
    "activation_beta": ("affine", "scaledtanh", "hardsigmoid"),
}
_BY_DIRECTION = (1, 2, 3, 5, 6, 7)
"""The inputs whose first axis is the direction: W, R, B, the two initial states, and P."""


def _direction(node: Node, index: int) -> dict[str, Any]:
    """One direction's attributes. Each alpha and beta belongs to the next activation that takes one."""
    usual = _ACTIVATIONS[node.op_type]
    names = attribute(node, "activations") or usual * 2
    start, stop = index * len(usual), (index + 1) * len(usual)
    given: dict[str, Any] = {"activations": names[start:stop]}
    for key, takers in _TAKES.items():
        low, high = (sum(name.lower() in takers for name in names[:end]) for end in (start, stop))
        given[key] = attribute(node, key, [])[low:high] or None
    return given


@lowering("LSTM", "GRU", "RNN")
def unequal_directions(node: Node, context: Context) -> Fix | None:
    lists = [attribute(node, key, []) for key in ("activations", *_TAKES)]
    if attribute(node, "direction") != "bidirectional" or not any(lists):
        return None
    if _direction(node, 0) == _direction(node, 1) and not any(lists[1:]):
        return None
    layout = attribute(node, "layout", 0)

    def rewrite(op: Ops) -> list[Value | None]:
        """Run each direction by itself, and join the results."""
        halves = []
        for index, direction in enumerate(("forward", "reverse")):
            inputs = [
                folded(op, op.Slice(value, [index], [index + 1], [layout if slot in (5, 6) else 0]))
                if value is not None and slot in _BY_DIRECTION
                else value
                for slot, value in enumerate(node.inputs)
            ]
            halves.append(op.copy(node, inputs, direction=direction, **_direction(node, index)))
        return [
            op.Concat(*pair, axis=layout + (slot == 0)) if node.outputs[slot].name else None
            for slot, pair in enumerate(zip(*halves))
        ]

    return safe(rewrite)


@lowering("LSTM")
def coupled_gates(node: Node, context: Context) -> Fix | None:
    if not attribute(node, "input_forget", 0):
        return None
    if any(name.lower() != "sigmoid" for name in attribute(node, "activations", [])[::3]):
        raise Declined("its gates are coupled and are not sigmoids")
    if (hidden := attribute(node, "hidden_size") or context.static_size(node.inputs[2], 2)) is None:
        raise Declined("its hidden size is not fixed")

    def rewrite(op: Ops) -> list[Value]:
        """Give the forget gate the input gate's weights, negated: 1 - sigmoid(z) is sigmoid(-z)."""
        inputs = operands(node, 8)
        for slot, gates in ((1, "iofc"), (2, "iofc"), (3, "iofciofc"), (7, "iof")):
            if inputs[slot] is not None:
                forgets = np.repeat([gate == "f" for gate in gates], hidden)
                rows = op.Gather(inputs[slot], np.arange(forgets.size) - 2 * hidden * forgets, axis=1)
                signs = np.where(forgets, -1, 1)
                inputs[slot] = folded(op, op.Mul(rows, signs[:, None] if slot < 3 else signs))
        return op.copy(node, inputs, input_forget=None)

    return safe(rewrite)
