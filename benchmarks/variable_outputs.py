"""Real models whose output sizes depend on data: after `fix --unsafe`, with none, some and all entries valid.

    python benchmarks/variable_outputs.py ZOO REPORTS

None and all are reached by moving the model's threshold on its scores.
Each fixed model must build, and its valid part must equal the original's outputs in onnxruntime.
The comparison here is independent of the one in `fix`. docs/variable-size-outputs.md has the figures.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from cures import feeds_for, mismatch, run

import onnxdoctor

TARGET = "rtx-1.7"
THRESHOLDS = {"none": 1e3, "some": None, "all": -1e3}
RNG = np.random.default_rng(0)


def with_threshold(path, threshold, copy):
    """A copy in which the last comparison of a score with a stored number has another number."""
    model = onnx.load(path)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    *_, node = (
        node
        for node in model.graph.node
        if node.op_type == "Greater" and stored[node.input[1]].data_type == onnx.TensorProto.FLOAT
    )
    if threshold is not None:
        node.input[1] = "threshold"
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(threshold), "threshold"))
    onnx.save(model, copy)
    return model


def keypoints(kind):
    """Only mutual best matches count, so all are valid only between an image and itself."""
    sizes = (48, 48 if kind == "all" else 40)
    first, second = ((RNG.random((1, n, 2)) * 96, RNG.standard_normal((1, n, 256)) * 5) for n in sizes)
    return (
        first[0],
        (first if kind == "all" else second)[0],
        first[1],
        (first if kind == "all" else second)[1],
    )


def valid_part(expected, actual):
    """The padded outputs cut to the count, which is the one output that the original lacks."""
    (count,) = (int(array) for name, array in actual.items() if name not in expected)
    cut = {
        name: actual[name][
            tuple(slice(count if a != b else None) for a, b in zip(want.shape, actual[name].shape))
        ]
        for name, want in expected.items()
    }
    return count, cut


def pad(path, sample, folder, **options):
    is_right, copy = True, folder / "original.onnx"
    for kind, threshold in THRESHOLDS.items():
        model = with_threshold(path, threshold, copy)
        result = onnxdoctor.fix(copy, unsafe=True, target=TARGET, **options)
        feeds = {info.name: array.astype(np.float32) for info, array in zip(model.graph.input, sample(kind))}
        expected = run(copy, feeds)
        count, cut = valid_part(expected, run(result.output, feeds))
        fault = mismatch(expected, cut, model)
        print(f"{path.stem}, {kind}: {result.build.status}, {count} valid, {fault or 'equal'}", flush=True)
        is_right &= result.ok and result.build.ok and not fault
    return is_right


def piper(path, folder):
    entry = {
        "dims": {"batch_size": 1, "phonemes": 20},
        "feeds": {"input": {"low": 1, "high": 100}, "input_lengths": [20], "scales": [0.0, 1.0, 0.0]},
    }
    result = onnxdoctor.fix(path, folder / path.name, target=TARGET, dims=entry["dims"], build=False)
    before, after = (
        Counter(node.op_type for node in onnx.load(each).graph.node) for each in (path, result.output)
    )
    feeds = feeds_for(path, entry)
    fault = mismatch(run(path, feeds), run(result.output, feeds), onnx.load(path))
    print(
        f"{path.stem}: {before['NonZero']} NonZero, {after['NonZero']} after safe fixes; {fault or 'equal'}"
    )
    for finding in result.errors:
        print(f"  remains: {finding.rule} at {finding.node}: {finding.message} ({finding.detail})")
    return not (fault or after["NonZero"])


def main(zoo, reports):
    def rows(_):
        return [RNG.standard_normal((20, 8))]

    def image(_):
        return [RNG.random((1, 3, 48, 64))]

    points = {"n0": (8, 48, 512), "n1": (8, 40, 512)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        outcomes = [
            pad(reports / "nonzero_mask_select.onnx", rows, folder),
            pad(reports / "compress_rows.onnx", rows, folder),
            pad(zoo / "kornia_lightglue_ts.onnx", keypoints, folder, dims=points),
            pad(zoo / "kornia_lightglue_dynamo.onnx", keypoints, folder, dims=points),
            pad(zoo / "superpoint_dynamo.onnx", image, folder, dims={"height": 48, "width": 64}),
            piper(zoo / "piper_ljspeech.onnx", folder),
        ]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
