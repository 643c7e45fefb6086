import math

from onnxdoctor.rule_api import Context, Fix, Node, Ops, Value, attribute, safe

from ..restriction import (
    ALL,
    Attribute,
    OperandShape,
    Output,
    changed,
    drop_unused_outputs,
    dynamic,
    given,
    names_more_outputs,
)

_POOLS = "AveragePool LpPool MaxPool"
WINDOW_LIMIT = 100_000
"""A window or kernel of one or two axes must have fewer elements."""


def _pads(node: Node) -> list[tuple[int, int]]:
    pads = attribute(node, "pads", [])
    return list(zip(pads, pads[len(pads) // 2 :]))


def _lopsided(node: Node, _: Context) -> bool:
    return any(end - begin not in (0, 1) for begin, end in _pads(node)[:2])


def _window_fits_in_padding(node: Node, _: Context) -> bool:
    sides = zip(_pads(node), attribute(node, "kernel_shape", []))
    return not attribute(node, "count_include_pad") and any(max(pads) >= size for pads, size in sides)


def _as_global_pool(node: Node, context: Context) -> Fix | None:
    x = node.inputs[0]
    covers = (context.shape(x) or ())[2:] == tuple(attribute(node, "kernel_shape"))
    padded = any(attribute(node, "pads", [])) or attribute(node, "auto_pad", "").startswith("SAME")
    if not covers or padded or node.op_type == "LpPool" or len(node.outputs) > 1:
        return None

    def pool(op: Ops) -> Value:
        """Use a global pool, since the window covers the input."""
        return op.GlobalMaxPool(x) if node.op_type == "MaxPool" else op.GlobalAveragePool(x)

    return safe(pool)


def _as_two_dimensional(node: Node, _: Context) -> Fix:
    def pool(op: Ops) -> Value:
        """Pool in two axes, the second of length 1."""
        lengths = node.attributes.keys() & {"kernel_shape", "strides", "dilations"}
        attributes = {name: [*attribute(node, name), 1] for name in lengths}
        for begin, end in _pads(node):
            attributes["pads"] = [begin, 0, end, 0]
        (pooled,) = op.copy(node, [op.Unsqueeze(node.inputs[0], [3])], outputs=1, **attributes)
        return op.Squeeze(pooled, [3])

    return safe(pool)


ROWS = [
    Attribute(
        _POOLS,
        ALL,
        "dilations other than 1",
        given("dilations", lambda dilations: any(each != 1 for each in dilations)),
        "TensorRT's pooling layer has no dilation. Pool strided slices of the input instead.",
    ),
    OperandShape(
        _POOLS,
        ALL,
        "more than three spatial axes",
        given("kernel_shape", lambda window: len(window) > 3),
        "Merge axes with a Reshape, or pool in two steps.",
    ),
    OperandShape(
        "LpPool",
        ALL,
        "one spatial axis",
        given("kernel_shape", lambda window: len(window) == 1),
        "Add a last axis of length 1.",
        cure=_as_two_dimensional,
    ),
    OperandShape(
        _POOLS,
        "7.0",
        "ceil_mode and dynamic spatial sizes",
        lambda node, context: attribute(node, "ceil_mode") and dynamic(0, slice(2, None))(node, context),
        "Export with a fixed height and width.",
    ),
    Attribute(
        _POOLS,
        ALL,
        f"a window of {WINDOW_LIMIT:,} elements or more",
        given("kernel_shape", lambda window: len(window) < 3 and math.prod(window) >= WINDOW_LIMIT),
        "Adaptive pooling of a large image is exported that way. Use a global pool, or pool in two steps.",
        cure=_as_global_pool,
        evidence="reported",
    ),
    Attribute(
        "AveragePool",
        "..8.4",
        "end pads that are neither the begin pads nor one more",
        _lopsided,
        "Pad with a Pad node, and pool without padding.",
    ),
    Attribute(
        "AveragePool",
        "rtx",
        "uncounted padding as wide as the window",
        _window_fits_in_padding,
        "A window that holds only padding has no average. Use smaller pads, or count_include_pad=1.",
    ),
    Attribute(
        f"{_POOLS} Conv ConvTranspose",
        "10.0.., rtx",
        "both `pads` and a SAME `auto_pad`",
        lambda node, _: "pads" in node.attributes and attribute(node, "auto_pad", "").startswith("SAME"),
        "ONNX allows only one of the two; converters from TensorFlow sometimes write both. Drop `pads`.",
        cure=changed("drop `pads`, which auto_pad overrides", pads=None),
    ),
    Attribute(
        "LpPool LpNormalization",
        ALL,
        "a `p` other than 1 or 2",
        given("p", lambda p: p not in (1, 2)),
        "Spell the norm out with Abs, Pow and a sum.",
    ),
    Output(
        "MaxPool",
        "7.1.., rtx",
        "its second output, the indices",
        names_more_outputs,
        "It comes from `return_indices=True`, usually for an unpooling step. Upsample without the indices.",
        cure=drop_unused_outputs,
    ),
    Output(
        "MaxPool",
        "7.1..10.5",
        "an empty second output",
        lambda node, context: len(node.outputs) > 1 and not names_more_outputs(node, context),
        "Remove the empty name from the node's outputs.",
        cure=drop_unused_outputs,
    ),
]
