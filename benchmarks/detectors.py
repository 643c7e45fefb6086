"""What `fix --unsafe` makes of whole detectors, judged from the files that it writes.

    python benchmarks/detectors.py FOLDER NAME...

Each model is fixed and built for the ranges of its entry in FOLDER/index.json. The valid entries are then
held against the original's at the smallest, usual and largest sizes. So that nothing is found, the same is
done once more with every score threshold out of reach. docs/variable-size-outputs.md has the figures.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from cures import TARGET, feeds_for, run, sizes_for
from plans import error

import onnxdoctor
from onnxdoctor.runtime.compare.definitions.tensorrt import efficient_nms


def with_threshold(path, threshold, copy):
    """Scores pass a threshold in a Greater with a stored fraction, or in the suppression itself."""
    model = onnx.load(path)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(threshold, "f"), "threshold"))
    for node in graph.node:
        index = {"Greater": 1, "NonMaxSuppression": 4}.get(node.op_type, len(node.input))
        tensor = stored.get(node.input[index]) if index < len(node.input) else None
        number = np.zeros(()) if tensor is None else onnx.numpy_helper.to_array(tensor)
        if number.size == 1 and 0 < number.item() < 1:
            node.input[index] = "threshold"
        for each in node.attribute:
            if each.name == "score_threshold":
                each.f = threshold
    onnx.save(model, copy)
    return copy


def run_original(path, feeds):
    """An EfficientNMS_TRT at the end is computed by its definition."""
    model = onnx.load(path)
    graph, last = model.graph, model.graph.node[-1]
    if last.op_type != "EfficientNMS_TRT":
        return run(path, feeds)
    given = {each.name: onnx.helper.get_attribute_value(each) for each in last.attribute if not each.s}
    inputs, outputs = list(last.input), list(last.output)
    del graph.node[-1], graph.output[:]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inputs))
    return dict(zip(outputs, efficient_nms(*run(model.SerializeToString(), feeds).values(), **given)))


def run_fixed(path, feeds):
    """The valid part of each output, and how many objects were found, if an output says so."""
    model, found = onnx.load(path), run(path, feeds)
    records = {each.key: each.value for each in model.metadata_props}.get("onnxdoctor.padded_outputs", "[]")
    counts = [array for array in found.values() if array.dtype == np.int32 and array.size == len(array)]
    for record in json.loads(records):
        counts = [found[record["count"]]]
        for name, axes in record["outputs"].items():
            for axis in axes:
                found[name] = found[name].take(range(found[record["count"]]), axis)
    return found, int(counts[0].sum()) if counts else None


def measure(path, entry, folder, build):
    sizes = sizes_for(entry["ranges"])
    fixed, start = folder / "fixed.onnx", time.perf_counter()
    result = onnxdoctor.fix(path, fixed, unsafe=True, build=build, target=TARGET, config=False, **sizes)
    seconds = time.perf_counter() - start
    if result.errors or not result.output:
        return f"failed: {result.comparison} {result.build} {result.errors}"
    counts, errors = [], []
    for shapes in sizes.values():
        feeds = feeds_for(path, entry | {"shapes": shapes})
        (found, count), expected = run_fixed(fixed, feeds), run_original(path, feeds)
        counts.append(count)
        errors.append("no original" if expected is None else f"{np.nan_to_num(error(expected, found)):.0e}")
    built = f"{result.build.status} {result.build.errors or ''}" if build else "not built"
    return f"{built}, {result.comparison.status}, {seconds:.0f} s; found {counts}; errors {errors}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--thresholds", type=float, nargs="*", default=[2.0])
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    for name in arguments.names:
        path, entry = arguments.folder / f"{name}.onnx", index[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            print(f"{name}: {measure(path, entry, folder, build=True)}", flush=True)
            for threshold in arguments.thresholds:
                copy = with_threshold(path, threshold, folder / "moved.onnx")
                print(f"  threshold {threshold}: {measure(copy, entry, folder, build=False)}", flush=True)


if __name__ == "__main__":
    main()
