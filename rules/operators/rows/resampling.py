"""Resize, Upsample, GridSample and Pad."""

from onnxdoctor.rule_api import Context, Fix, Node, Ops, Value, attribute, is_static, operand, safe

from ..restriction import ALL, Attribute, OperandShape, Test, given, ranked

_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel")
_LOOPS = ("GRU", "LSTM", "Loop", "RNN", "Scan")
_COORDINATES_OF_7_2 = {
    ("nearest", "scales"): ("asymmetric",),
    ("nearest", "sizes"): ("asymmetric", "align_corners"),
    ("linear", "scales"): ("asymmetric", *_HALF_PIXEL),
    ("linear", "sizes"): ("align_corners", *_HALF_PIXEL),
}


def scales_of(node: Node, context: Context) -> Value | None:
    """The input that holds the scales, unless sizes are given."""
    if node.op_type == "Upsample" or context.opset < 11:
        return operand(node, 1)
    return None if operand(node, 3) else operand(node, 2)


def _mode(node: Node) -> str:
    return str(attribute(node, "mode", "nearest")).replace("bilinear", "linear")


def _coordinates(node: Node, context: Context) -> str:
    default = "half_pixel" if context.opset >= 11 else "asymmetric"
    return str(attribute(node, "coordinate_transformation_mode", default))


def _rounding(node: Node, context: Context) -> str:
    return str(attribute(node, "nearest_mode", "round_prefer_floor" if context.opset >= 11 else "floor"))


def _with_coordinates(*modes: str) -> Test:
    return lambda node, context: (mode := _coordinates(node, context)) in modes and mode


def _unfit_for_7_2(node: Node, context: Context) -> object:
    kind, mode = (_mode(node), "sizes" if operand(node, 3) else "scales"), _coordinates(node, context)
    known = mode in ("asymmetric", "align_corners", *_HALF_PIXEL)
    return known and mode not in _COORDINATES_OF_7_2.get(kind, (mode,)) and f"{', '.join(kind)}, {mode}"


def _axes(node: Node, rank: int) -> list[int]:
    return [axis % rank for axis in attribute(node, "axes", range(rank))]


def _scales_outside(mode: str, last: int) -> Test:
    def test(node: Node, context: Context) -> object:
        rank, scales = context.rank(operand(node, 0)), scales_of(node, context)
        stored = context.constant(scales, 8) if context.is_weights(scales) else None
        factors = attribute(node, "scales") if stored is None else stored.ravel().tolist()
        if _mode(node) != mode or not rank or not factors:
            return False
        outside = any(axis < rank - last and factor != 1 for axis, factor in zip(_axes(node, rank), factors))
        return outside and f"scales {factors}"

    return test


def _sizes_outside(node: Node, context: Context) -> bool:
    if _mode(node) != "linear" or operand(node, 3) is None:
        return False
    before, after = context.shape(node.inputs[0]) or (), context.shape(node.outputs[0]) or ()
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(before[:-3], after))


def has_partial_axes(node: Node, context: Context) -> bool:
    rank = context.rank(operand(node, 0))
    return bool(rank and _axes(node, rank) != list(range(rank)))


def _leaves_a_dynamic_axis(node: Node, context: Context) -> bool:
    # The parser fills stored sizes up with the input's, and takes a dynamic one for a length of -1.
    shape = context.shape(operand(node, 0)) or ()
    others = [size for axis, size in enumerate(shape) if axis not in _axes(node, len(shape))]
    return context.is_weights(operand(node, 3)) and not is_static(tuple(others))


def _size_every_axis(node: Node, context: Context) -> Fix | None:
    x, sizes = node.inputs[0], context.entries(node.inputs[3])
    if x is None or sizes is None or attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    rank = context.rank(x) or 0
    wanted = dict(zip(_axes(node, rank), sizes))

    def resize(op: Ops) -> list[Value]:
        """Give a size for every axis."""
        every = op.vector(*(wanted[axis] if axis in wanted else op.size(x, axis) for axis in range(rank)))
        return op.copy(node, [x, None, None, every], axes=None)

    return None if operand(node, 1) else safe(resize)


def _after_control_flow(context: Context) -> set[Value]:
    def is_live(node: Node) -> bool:
        if node.op_type == "If":
            return not context.is_constant(operand(node, 0))
        return node.op_type in _LOOPS and not all(map(context.is_constant, node.outputs))

    return context.flow.downstream(
        [value for node in context.graph if is_live(node) for value in node.outputs]
    )


def _is_lowered_after_control_flow(node: Node, context: Context) -> bool:
    """Images have a kernel of their own, unless it is cubic. The builder spells out the rest, wrongly."""
    before, after = (context.shape(value) or () for value in (operand(node, 0), node.outputs[0]))
    if (len(before) == 4 and _mode(node) != "cubic") or node.graph is not context.graph:
        return False
    is_dynamic = any(not isinstance(old, int) and old != new for old, new in zip(before, after))
    return is_dynamic and node.inputs[0] in context.shared(_after_control_flow)


def _padded_axes(node: Node, context: Context) -> list[int]:
    """Counted from the end: -1 is the last."""
    pads = attribute(node, "pads") or context.entries(operand(node, 1)) or []
    rank = len(pads) // 2
    return [axis - rank for axis in range(rank) if pads[axis] != 0 or pads[axis + rank] != 0]


def _pads_with_nonzero(node: Node, context: Context) -> bool:
    value = context.constant(operand(node, 2), 1)
    filled = attribute(node, "value") if value is None else value.any()
    return bool(filled) and attribute(node, "mode", "constant") == "constant"


ROWS = [
    Attribute(
        "Resize",
        "..8.4",
        "cubic interpolation",
        given("mode", lambda mode: mode == "cubic"),
        "It often resizes position embeddings: do that before the export. Or interpolate linearly.",
    ),
    Attribute(
        "Resize Upsample",
        ALL,
        "linear interpolation outside the last three axes",
        _scales_outside("linear", 3),
        "Transpose the resized axes to the end.",
    ),
    Attribute(
        "Resize",
        "rtx",
        "linear interpolation to `sizes` outside the last three axes",
        _sizes_outside,
        "Transpose the resized axes to the end.",
    ),
    Attribute(
        "Resize",
        "8.5.., rtx",
        "cubic interpolation outside the last two axes",
        _scales_outside("cubic", 2),
        "Models from TensorFlow resize in NHWC. Transpose the resized axes to the end.",
    ),
    Attribute(
        "Resize",
        "7.0",
        "coordinates other than asymmetric",
        _with_coordinates("align_corners", *_HALF_PIXEL),
        "Bilinear `interpolate` is exported that way from opset 11.",
    ),
    Attribute(
        "Resize",
        "..7.2",
        "a nearest_mode other than floor",
        lambda node, context: _mode(node) == "nearest" and _rounding(node, context) != "floor",
        "ONNX's default is round_prefer_floor. PyTorch's nearest mode is exported with floor.",
    ),
    Attribute(
        "Resize",
        "7.2",
        "this combination of mode and coordinates",
        _unfit_for_7_2,
        "Nearest needs asymmetric coordinates, and align_corners needs `sizes`, not `scales`.",
    ),
    Attribute(
        "Resize",
        ALL,
        "tf_crop_and_resize or half_pixel_symmetric coordinates",
        _with_coordinates("tf_crop_and_resize", "half_pixel_symmetric"),
        "Use half_pixel coordinates, and GridSample or RoiAlign for a crop.",
    ),
    Attribute(
        "Resize",
        "..7.2",
        "tf_half_pixel_for_nn coordinates",
        lambda node, context: (
            _coordinates(node, context) == "tf_half_pixel_for_nn"
            and _rounding(node, context) == "round_prefer_floor"
        ),
        "tf2onnx writes them for `half_pixel_centers=True`. Convert without it.",
    ),
    Attribute(
        "Resize",
        ALL,
        "tf_half_pixel_for_nn coordinates and a nearest_mode other than round_prefer_floor",
        lambda node, context: (
            _coordinates(node, context) == "tf_half_pixel_for_nn"
            and _rounding(node, context) != "round_prefer_floor"
        ),
        "tf2onnx writes them at opsets 11 and 12. Convert at opset 13.",
    ),
    Attribute(
        "Resize",
        "10.0.., rtx",
        "antialiasing",
        given("antialias", bool),
        "torchvision's Resize antialiases by default. Export with `antialias=False`, which changes the "
        "result when shrinking, or resize before the engine.",
    ),
    Attribute(
        "Resize",
        "10.0.., rtx",
        "a keep_aspect_ratio_policy other than stretch",
        given("keep_aspect_ratio_policy", lambda policy: policy != "stretch"),
        "Work out the final sizes, and pass those.",
    ),
    Attribute(
        "Resize",
        "10.0.., rtx",
        "constant `sizes` for some `axes`, while another axis is dynamic",
        _leaves_a_dynamic_axis,
        "Give a size for every axis, taking the dynamic ones from a Shape node.",
        cure=_size_every_axis,
    ),
    OperandShape(
        "Resize Upsample",
        "rtx",
        "a dynamic length, after an If, a loop or a recurrent layer",
        _is_lowered_after_control_flow,
        "Only nearest and linear resizing of four axes builds there. Add axes of length 1, or fix the size.",
    ),
    OperandShape(
        "GridSample",
        "..11.1, rtx-..1.5",
        "three spatial axes",
        ranked(lambda rank: rank == 5),
        "It comes from `grid_sample` on a volume. Sample the depth slices in 2-D and blend them.",
    ),
    OperandShape(
        "GridSample",
        ALL,
        "neither two nor three spatial axes",
        ranked(lambda rank: rank not in (4, 5)),
        "Give a signal a second axis of length 1.",
    ),
    Attribute(
        "Pad",
        "..8.0",
        "a mode other than constant",
        given("mode", lambda mode: mode in ("reflect", "edge")),
        "It comes from reflection or replication padding. Build the border with Slice and Concat.",
    ),
    Attribute(
        "Pad",
        "..9",
        "the mode wrap",
        given("mode", lambda mode: mode == "wrap"),
        "It comes from circular padding. Build the border with Slice and Concat.",
    ),
    Attribute(
        "Pad", "..8.0", "a value other than 0", _pads_with_nonzero, "Concatenate a constant border instead."
    ),
    Attribute(
        "Pad",
        "..7.2",
        "padding outside the last two axes",
        lambda node, context: any(axis < -2 for axis in _padded_axes(node, context)),
        "Transpose the padded axes to the end.",
    ),
    Attribute(
        "Pad",
        "..8.0",
        "padding on more than two axes",
        lambda node, context: len(_padded_axes(node, context)) > 2,
        "Pad two axes at a time.",
    ),
    OperandShape(
        "Pad", "7.0", "fewer than four axes", ranked(lambda rank: rank < 4), "Add leading axes of length 1."
    ),
    Attribute(
        "Pad",
        "..9",
        "an `axes` input",
        lambda node, _: operand(node, 3) is not None,
        "Give pads for every axis, or export at opset 17.",
    ),
]
