"""NVIDIA's EfficientNMS_TRT plugin in standard operators, with the same four results of a fixed size."""

import math

from onnxdoctor.rule_api import (
    Allowed,
    Args,
    Context,
    Declined,
    Fix,
    Node,
    Ops,
    Value,
    in_float32,
    lowering,
    safe,
    signature,
    unsafe,
)

from ..formulas.greedy import GONE, alive, greedy, sides_of
from ..formulas.limits import TOP_K_LIMIT

_CANDIDATES = 5000
"""How many of the best scores the plugin looks at, on every device but a Jetson TX1 or TX2."""
_DENSE_BELOW = 0.007
"""Under this threshold the plugin keeps rejected boxes as candidates, with the score -32768."""
_FORM = signature(
    "boxes:34 scores:34 [anchors:3]",
    "count kept_boxes kept_scores classes",
    score_threshold=Allowed(lambda given: isinstance(given, float) and given >= 0, ...),
    iou_threshold=Allowed(lambda given: isinstance(given, float) and given > 0, ...),
    max_output_boxes=Allowed(lambda given: isinstance(given, int) and given > 0, ...),
    background_class=-1,
    score_activation=(0, 1),
    class_agnostic=(0, 1),
    box_coding=(0, 1),
    plugin_version=("1",),
    plugin_namespace=("",),
)


@lowering(*(f"{domain}EfficientNMS_TRT" for domain in ("", "TRT::", "trt::", "trt.plugins::")))
def efficient_nms(node: Node, context: Context) -> Fix:
    a, known = context.known.args(node, _FORM), context.known
    boxes, scores = known.shape(a.boxes, "the boxes"), known.shape(a.scores, "the scores")
    classes = known.size(a.scores, 2, "the number of classes")
    fits = boxes[2:-1] in ((), (1,), (classes,)) and scores[3:] in ((), (1,))
    is_uneven = isinstance(boxes[1], int) and isinstance(scores[1], int) and boxes[1] != scores[1]
    if not fits or is_uneven or boxes[-1] != 4 or (a.anchors and known.shape(a.anchors)[-1] != 4):
        raise Declined("it does not have boxes [B, N, 4] and scores [B, N, classes], which the plugin takes")
    if a.score_activation and a.score_threshold >= 1:
        raise Declined("no sigmoid reaches its threshold")

    @in_float32(a.boxes, a.scores, a.anchors)
    def rewrite(op: Ops, boxes: Value, scores: Value, anchors: Value | None) -> list[Value]:
        scores = op.Squeeze(scores, [3]) if op.known.rank(scores) == 4 else scores
        best, places = _candidates(op, _admitted(op, a, scores, classes))
        numbers = places / classes
        labels = places - numbers * classes
        is_shared = op.known.shape(boxes)[2:-1] in ((), (1,))
        if op.known.rank(boxes) == 4:
            boxes = op.reshape(boxes, op.size(boxes, 0), op.product(op.sizes(boxes, [1, 2])), 4)
        rows = _rows(op, _with_spare(op, boxes), numbers if is_shared else places)
        if anchors is not None:
            anchors = op.Expand(_with_spare(op, anchors), op.vector(op.size(scores, 0), 1, 1))
            anchors = _rows(op, anchors, numbers)
        return _suppress(op, a, _corners(op, rows, anchors, centred=a.box_coding), best, labels)

    summary = "suppress in a Loop of standard operators"
    if a.score_threshold < _DENSE_BELOW:
        return unsafe(rewrite, f"{summary}; boxes under the threshold no longer fill the free places")
    return safe(rewrite, summary)


def _admitted(op: Ops, a: Args, scores: Value, classes: int) -> Value:
    """[images, boxes * classes], with `GONE` under the threshold and for the background."""
    lowest = a.score_threshold
    if a.score_activation:
        lowest = math.log(lowest / (1 - lowest)) if lowest else -32768
    passes = scores >= float(op.known.dtype(a.scores).numpy().type(lowest))
    if 0 <= a.background_class < classes:
        passes = passes & op.constant([each != a.background_class for each in range(classes)])
    return op.Flatten(op.Where(passes, alive(op, scores), GONE), axis=1)


def _candidates(op: Ops, scores: Value) -> tuple[Value, Value]:
    """The best scores, and their places. They are more than one TopK keeps."""
    images, length = op.size(scores, 0), op.size(scores, 1)
    if (op.context.static_size(scores, 1) or math.inf) <= _CANDIDATES:
        return scores, op.Expand(op.arange(length), op.vector(images, length))
    scores = op.Concat(scores, op.Expand(op.constant(GONE), op.vector(images, _CANDIDATES)), axis=1)
    first, here = op.TopK(scores, [TOP_K_LIMIT], axis=1, outputs=2)
    rest = op.ScatterElements(scores, here, op.Expand(op.constant(GONE), op.Shape(here)), axis=1)
    second, there = op.TopK(rest, [_CANDIDATES - TOP_K_LIMIT], axis=1, outputs=2)
    return op.Concat(first, second, axis=1), op.at_most(op.Concat(here, there, axis=1), length)


def _with_spare(op: Ops, boxes: Value) -> Value:
    """One more box, for the candidates that stand for none."""
    return op.Concat(boxes, op.Expand(op.constant(0.0), op.vector(op.size(boxes, 0), 1, 4)), axis=1)


def _rows(op: Ops, boxes: Value, numbers: Value) -> Value:
    return op.GatherElements(boxes, op.Expand(op.Unsqueeze(numbers, [2]), [1, 1, 4]), axis=1)


def _corners(op: Ops, boxes: Value, anchors: Value | None, *, centred: bool) -> Value:
    def halves(x: Value) -> tuple[Value, Value]:
        return op.Slice(x, [0], [2], [2]), op.Slice(x, [2], [4], [2])

    def ordered(x: Value) -> Value:
        return op.Concat(op.Min(*halves(x)), op.Max(*halves(x)), axis=2)

    if not centred:
        return boxes if anchors is None else op.Add(ordered(boxes), ordered(anchors))
    centre, size = halves(boxes)
    if anchors is not None:
        origin, unit = halves(anchors)
        centre, size = centre * unit + origin, unit * op.Exp(size)
    return op.Concat(centre - size * 0.5, centre + size * 0.5, axis=2)


def _suppress(op: Ops, a: Args, boxes: Value, scores: Value, labels: Value) -> list[Value]:
    def loses(overlap: Value, best: Value) -> Value:
        is_close: Value = overlap >= a.iou_threshold
        if a.class_agnostic:
            return is_close
        return op.And(is_close, op.Unsqueeze(op.Equal(labels, op.GatherElements(labels, best, axis=1)), [1]))

    passes = op.constant([a.max_output_boxes])
    copy = op.Max(op.Unsqueeze(scores, [1]), GONE)  # or the Loop may strike out `scores`: see loop-overwrites
    picks = op.Squeeze(greedy(op, sides_of(op, boxes), copy, passes, loses), [1])
    kept, picks = picks > -1, op.at_least(picks, 0)
    scores = op.GatherElements(scores, picks, axis=1)
    return [
        op.ReduceSum(op.int32(kept), [1]),
        op.Where(op.Unsqueeze(kept, [2]), _rows(op, boxes, picks), 0),
        op.Where(kept, op.Sigmoid(scores) if a.score_activation else scores, 0),
        op.int32(op.Where(kept, op.GatherElements(labels, picks, axis=1), 0)),
    ]
