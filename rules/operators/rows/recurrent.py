"""RNN, GRU, LSTM and Scan."""

from onnxdoctor.rule_api import Context, Fix, Node, attribute, operand, safe

from ..restriction import ALL, Attribute, given

_CELLS = "GRU LSTM RNN"
_ACTIVATIONS = {
    "Relu": (0, 0), "Tanh": (0, 0), "Sigmoid": (0, 0), "Softsign": (0, 0), "Softplus": (0, 0),
    "LeakyRelu": (0.01, 0), "ThresholdedRelu": (1, 0), "ScaledTanh": (1, 1), "HardSigmoid": (0.2, 0.5),
    "Elu": (1, 0), "Selu": (1.67326319, 1.05070102),
}  # fmt: skip
"""Those that the parser knows, each with the alpha and beta that it assumes."""


def _activation_count(node: Node) -> int:
    directions = 2 if attribute(node, "direction") == "bidirectional" else 1
    return directions * {"RNN": 1, "GRU": 2, "LSTM": 3}[node.op_type]


def _drop_spare_activations(node: Node, _: Context) -> Fix:
    names = attribute(node, "activations")[: _activation_count(node)]
    return safe(lambda op: op.copy(node, activations=names), "drop those of the absent direction")


def _directions_differ(node: Node, _: Context) -> bool:
    if attribute(node, "direction") != "bidirectional":
        return False
    count = _activation_count(node)
    names = attribute(node, "activations", ["Tanh"] * count)
    columns = [names]
    for index, key in enumerate(("activation_alpha", "activation_beta")):
        values = attribute(node, key, [])
        defaults = [_ACTIVATIONS.get(name, (0, 0))[index] for name in names[len(values) :]]
        columns.append([round(value, 6) for value in (*values, *defaults)])
    return any(column[: count // 2] != column[count // 2 : count] for column in columns)


def _state_hidden_size(node: Node, context: Context) -> Fix | None:
    size = context.static_size(operand(node, 2), -1)
    return safe(lambda op: op.copy(node, hidden_size=size), "take it from the weights") if size else None


ROWS = [
    Attribute(
        _CELLS,
        ALL,
        "different activations in its two directions",
        _directions_differ,
        "Use one node for each direction.",
    ),
    Attribute(
        _CELLS,
        ALL,
        "an activation that the parser does not know",
        given("activations", lambda names: any(name not in _ACTIVATIONS for name in names)),
        "Affine is missing, and the names are case-sensitive.",
    ),
    Attribute(
        _CELLS,
        "rtx-1.7..",
        "activations for a direction that it lacks",
        lambda node, _: len(attribute(node, "activations", [])) > _activation_count(node),
        "ONNX's own default for RNN lists two. Keep those of the first direction.",
        cure=_drop_spare_activations,
    ),
    Attribute(
        _CELLS,
        ALL,
        "no hidden_size",
        lambda node, _: "hidden_size" not in node.attributes,
        "ONNX makes the attribute optional; the parser needs it.",
        cure=_state_hidden_size,
    ),
    Attribute(
        "LSTM",
        ALL,
        "coupled input and forget gates",
        given("input_forget", bool),
        "Give the forget gate the input gate's weights, negated, and drop `input_forget`.",
    ),
    Attribute(
        "Scan",
        ALL,
        "opset 8's sequence_lens",
        lambda node, context: context.opset == 8 and operand(node, 0) is not None,
        "Export at a later opset.",
    ),
]
