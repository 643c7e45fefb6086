"""Normalization, and what is left over from training."""

from onnxdoctor.rule_api import Context, Fix, Node, attribute, operand

from ..restriction import (
    ALL,
    Attribute,
    OperandShape,
    Output,
    drop_unused_outputs,
    dynamic,
    given,
    names_more_outputs,
    ranked,
)

_EVAL = "The model was exported in training mode. Call `model.eval()` before the export."
_LRN_RANGES = {"alpha": (-1e20, 1e20), "beta": (0.00999999, 1e5), "bias": (0.999999e-5, 1e10)}


def _drops_at_random(node: Node, context: Context) -> bool:
    training = context.constant(operand(node, 2), 1)
    return attribute(node, "is_test") == 0 or (training is not None and bool(training.any()))


def _unused_statistics(node: Node, context: Context) -> Fix | None:
    # Before opset 14 the extra outputs are what asks for the batch's own statistics.
    return drop_unused_outputs(node, context) if context.opset >= 14 else None


def _lrn_out_of_range(node: Node, _: Context) -> str:
    values = ((name, attribute(node, name, low), low, high) for name, (low, high) in _LRN_RANGES.items())
    return ", ".join(f"{name}={value:g}" for name, value, low, high in values if not low <= value <= high)


def _normalises_one_element(node: Node, context: Context) -> bool:
    shape = context.shape(operand(node, 0)) or ()
    return set(shape[2:]) == {1} and attribute(node, "num_groups", shape[1]) == shape[1]


ROWS = [
    Attribute(
        "BatchNormalization",
        "8.6.., rtx",
        "training_mode",
        given("training_mode", bool),
        f"{_EVAL} A layer with `track_running_stats=False` is exported so regardless. Clearing the "
        "attribute changes the result.",
    ),
    OperandShape(
        "BatchNormalization",
        "8.0.., rtx",
        "statistics for each position (spatial=0)",
        ranked(lambda rank: rank > 1, 1),
        "MXNet's exporter wrote that form. Spell it out with Sub, Mul and Add.",
    ),
    Output(
        "BatchNormalization",
        "11.., rtx",
        "its statistics as outputs",
        lambda node, context: names_more_outputs(node, context) and not attribute(node, "training_mode"),
        _EVAL,
        cure=_unused_statistics,
    ),
    Output(
        "LayerNormalization",
        ALL,
        "its outputs Mean and InvStdDev",
        names_more_outputs,
        "They are kept for the backward pass; `native_layer_norm` is exported with them.",
        cure=drop_unused_outputs,
    ),
    OperandShape(
        "InstanceNormalization", "..7.1", "a dynamic shape", dynamic(), "Export with fixed input sizes."
    ),
    OperandShape(
        "InstanceNormalization",
        "7.2",
        "three spatial axes",
        ranked(lambda rank: rank == 5),
        "Reshape the spatial axes into one.",
    ),
    OperandShape(
        "InstanceNormalization",
        "7.2..9",
        "more than three spatial axes",
        ranked(lambda rank: rank > 5),
        "Reshape the spatial axes into one.",
    ),
    OperandShape(
        "InstanceNormalization GroupNormalization",
        "7.2.., rtx",
        "no spatial axis",
        ranked(lambda rank: rank < 3),
        "Add a last axis of length 1.",
    ),
    OperandShape(
        "InstanceNormalization GroupNormalization",
        "rtx",
        "a single element to normalise",
        _normalises_one_element,
        "The result is then the bias alone, as after a global pool. Take the layer out.",
    ),
    Attribute(
        "LRN",
        "rtx",
        "a size that is even or above 15",
        given("size", lambda size: size % 2 == 0 or size > 15),
        "Spell it out with a pool over the channels.",
    ),
    Attribute(
        "LRN",
        "rtx",
        "a beta below 0.01 or a bias below 0.00001",
        _lrn_out_of_range,
        "Spell it out with a pool over the channels.",
    ),
    OperandShape(
        "LRN", "rtx", "fewer than four axes", ranked(lambda rank: rank < 4), "Add a last axis of length 1."
    ),
    Attribute("Dropout", "8.0.., rtx", "training mode on", _drops_at_random, _EVAL),
    Output(
        "Dropout",
        "..7.2",
        "its mask output",
        lambda node, context: context.opset >= 10 and len(node.outputs) > 1,
        "Outside training the mask is all true. Remove the node.",
        cure=drop_unused_outputs,
    ),
]
