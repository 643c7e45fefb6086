"""Reading an image between its pixels, as a weighted sum of Gathers."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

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
    dtype_of,
    extended,
    fixed_size,
    is_inside,
    move_axis,
    opset_of,
    pick,
    product,
    rank_of,
    reshape,
    sizes,
    unsqueeze,
    widened,
)
from .indexing import flat_index


class Tap(NamedTuple):
    """One of the pixels, along one axis, that a sample is made of."""

    position: Value
    weight: Value | None


def cubic(op: Ops, distance: Value, a: float) -> Value:
    """Keys' kernel, for distances from 0 up."""
    t = op.Min(distance, 2)
    near = op.Add(op.Mul(op.Mul(op.Sub(op.Mul(t, a + 2), a + 3), t), t), 1)
    far = op.Mul(op.Mul(op.Mul(op.Sub(t, 1), a), op.Sub(t, 2)), op.Sub(t, 2))
    return op.Where(op.Greater(t, 1), far, near)


def taps(op: Ops, position: Value, mode: str) -> list[Tap]:
    position = op.Min(op.Max(position, -1e9), 1e9)  # what int32 holds
    if mode == "nearest":
        return [Tap(op.cast(op.Round(position), DataType.INT64), None)]
    below = op.Floor(position)
    index, t = op.cast(below, DataType.INT64), op.Sub(position, below)
    if mode == "linear":
        return [Tap(index, op.Sub(1, t)), Tap(op.Add(index, 1), t)]
    return [Tap(op.Add(index, k), cubic(op, op.Abs(op.Sub(t, k)), -0.75)) for k in (-1, 0, 1, 2)]


def sample(op: Ops, x: Value, image: Value, by_axis: Sequence[Sequence[Tap]], beyond: str) -> Value:
    """x: [images, channels, *space]. `image` and the taps broadcast to [*points]. Gives [*points, channels].

    `beyond` is `zeros`, or a mode of `extended`.
    """
    images, channels, *space = sizes(op, x)
    pixels = reshape(op, move_axis(op, x, 1, -1), product(op, [images, *space]), channels)
    choices = [
        [
            (extended(op, index, n, "edge" if beyond == "zeros" else beyond), weight, is_inside(op, index, n))
            for index, weight in listed
        ]
        for listed, n in zip(by_axis, space)
    ]
    terms = []
    for corner in itertools.product(*choices):
        indices, weights, insides = zip(*corner)
        term = op.Gather(pixels, flat_index(op, [image, *indices], [images, *space]))
        if beyond == "zeros":
            term = op.Where(op.Unsqueeze(functools.reduce(op.And, insides), [-1]), term, 0)
        if weights[0] is not None:
            term = op.Mul(term, op.Unsqueeze(op.cast(functools.reduce(op.Mul, weights), x), [-1]))
        terms.append(term)
    return functools.reduce(op.Add, terms)


@lowering("GridSample")
def grid_sample(node: Node, context: Context) -> Fix:
    x, grid = operands(node, 2)
    rank, mode = rank_of(context, x), attribute(node, "mode", "linear").removeprefix("bi")
    aligned, padding = attribute(node, "align_corners", 0), attribute(node, "padding_mode", "zeros")
    beyond = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if aligned else "symmetric"}
    if mode not in ("nearest", "linear", "cubic") or padding not in beyond:
        raise Declined("ONNX has no such mode")
    if mode != "nearest" and not dtype_of(context, x).is_floating_point():
        raise Declined("it interpolates between integers")

    def rewrite(op: Ops) -> Value:
        """Rewrite as a weighted sum of Gathers."""
        points, by_axis = op.Add(widened(op, grid), 1), []
        for axis in range(2, rank):
            unit, length = pick(op, points, rank - 1 - axis, rank - 1), op.cast(op.size(x, axis), points)
            scaled = op.Mul(unit, op.Sub(length, 1)) if aligned else op.Sub(op.Mul(unit, length), 1)
            by_axis.append(taps(op, op.Mul(scaled, 0.5), mode))
        image = along(op, op.arange(op.size(x, 0)), 0, rank - 1)
        y = sample(op, widened(op, x), image, by_axis, beyond[padding])
        return op.cast(move_axis(op, y, -1, 1), x)

    return safe(rewrite)


@lowering("AffineGrid")
def affine_grid(node: Node, context: Context) -> Fix:
    theta, size = operands(node, 2)
    count = context.static_size(theta, 1) or fixed_size(context, size, 0, "its number of axes") - 2

    def rewrite(op: Ops) -> Value:
        """Apply the matrices to evenly spaced coordinates."""
        columns = unsqueeze(op, widened(op, theta), range(1, count + 1))
        grid = pick(op, columns, count, count + 2)
        for axis in range(count):
            length = op.Gather(size, [axis + 2])
            doubled, n = op.cast(op.Mul(op.arange(length), 2), columns), op.cast(length, columns)
            if attribute(node, "align_corners", 0):
                unit = op.Sub(op.Div(doubled, op.Max(op.Sub(n, 1), 1)), 1)
            else:
                unit = op.Sub(op.Div(op.Add(doubled, 1), n), 1)
            step = pick(op, columns, count - 1 - axis, count + 2)
            grid = op.Add(grid, op.Mul(along(op, unit, axis + 1, count + 2), step))
        return op.cast(grid, theta)

    return safe(rewrite)


@lowering("RoiAlign")
def roi_align(node: Node, context: Context) -> Fix:
    x, rois, images = operands(node, 3)
    ratio, bins = (
        attribute(node, "sampling_ratio", 0),
        [attribute(node, f"output_{n}", 1) for n in ("height", "width")],
    )
    default = "half_pixel" if opset_of(node, context) >= 16 else "output_half_pixel"
    shift = 0.5 if attribute(node, "coordinate_transformation_mode", default) == "half_pixel" else 0.0
    if ratio <= 0:
        raise Declined("with sampling_ratio=0, the number of samples depends on each box")
    if attribute(node, "mode", "avg") != "avg":
        raise Declined("runtimes disagree on what mode=max computes")
    rank_of(context, x)

    def rewrite(op: Ops) -> Value:
        """Sample each box with Gathers, and average."""
        corners = op.Sub(op.Mul(widened(op, rois), attribute(node, "spatial_scale", 1.0)), shift)
        corners, by_axis = op.Unsqueeze(corners, [1, 2]), []
        for axis, count in enumerate(bins):
            start, stop = pick(op, corners, 1 - axis, 3), pick(op, corners, 3 - axis, 3)
            extent = op.Sub(stop, start) if shift else op.Max(op.Sub(stop, start), 1)
            steps = op.constant(
                [(i + 0.5) / (count * ratio) for i in range(count * ratio)], context.dtype(extent)
            )
            position = op.Add(start, op.Mul(extent, along(op, steps, axis, 2)))
            is_far = op.Or(
                op.Less(position, -1), op.Greater(position, op.cast(op.size(x, axis + 2), position))
            )
            by_axis.append([Tap(i, op.Where(is_far, 0, w)) for i, w in taps(op, position, "linear")])
        y = sample(op, widened(op, x), op.Unsqueeze(op.cast(images, DataType.INT64), [1, 2]), by_axis, "edge")
        y = reshape(op, y, op.size(rois, 0), bins[0], ratio, bins[1], ratio, op.size(x, 1))
        return op.cast(move_axis(op, op.ReduceMean(y, [2, 4], keepdims=0), -1, 1), x)

    return safe(rewrite)
