"""What `split` makes of whole exports, judged from the files that it writes.

    python benchmarks/plans.py FOLDER NAME...

Each model gets the ranges of its entry in FOLDER/index.json, or else guessed ones. The plan and the original
are run in onnxruntime on that entry's feeds. docs/cures.md has the figures.
"""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from cures import RANDOM, TARGET, feeds_for, run, sizes_for

import onnxdoctor

PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "Gemm")


def weights(path):
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if node.op_type in PRODUCTS for name in node.input}
    return sum(math.prod(tensor.dims) for tensor in graph.initializer if tensor.name in read)


def seeded(path):
    """The model, in which each random operator has a seed that follows from its result's name."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type.startswith(RANDOM) and all(each.name != "seed" for each in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", float(sum(node.output[0].encode()))))
    return model.SerializeToString()


def run_plan(folder, parts, feeds):
    """All tensors, and whether each engine's inputs were within its profile."""
    tensors, fits = dict(feeds), True
    for part in parts:
        for name, (low, _, high) in part.get("profile", {}).items():
            fits &= all(a <= b <= c for a, b, c in zip(low, tensors[name].shape, high))
        tensors |= run(seeded(folder / part["file"]), {name: tensors[name] for name in part["inputs"]})
    return tensors, fits


def error(expected, found):
    """The largest difference in any output, relative to that output's largest number."""
    if any(array.shape != found[name].shape for name, array in expected.items()):
        return math.inf
    pairs = [(array.astype(float), found[name]) for name, array in expected.items() if array.size]
    return max((np.abs(a - b).max() / (np.abs(a).max() or 1) for a, b in pairs), default=math.nan)


def measure(path, entry, folder):
    sizes = sizes_for(entry.get("ranges"))
    start = time.perf_counter()
    result = onnxdoctor.split(path, folder, target=TARGET, config=False, **sizes)
    seconds = time.perf_counter() - start
    if not result.ok:
        return f"failed: {result.comparison} {result.build and result.build.errors} {result.errors}"
    parts = json.loads((folder / "plan.json").read_text())["parts"]
    counts = [(part["on"] == "tensorrt", weights(folder / part["file"])) for part in parts]
    share = sum(count for is_engine, count in counts if is_engine) / sum(count for _, count in counts)
    errors, fit = [], True
    for shapes in sizes.values() or [entry.get("shapes", {})]:
        feeds = feeds_for(path, entry | {"shapes": shapes})
        found, fits = run_plan(folder, parts, feeds)
        errors.append(error(run(seeded(path), feeds), found))
        fit &= fits
    engines = sum(is_engine for is_engine, _ in counts)
    columns = len(parts), engines, f"{share:.1%}", f"{np.max(errors):.1g}", fit, f"{seconds:.0f} s"
    return " | ".join(map(str, (*columns, "; ".join(result.notes))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    options = parser.parse_args()
    index = json.loads((options.folder / "index.json").read_text())
    print("Model | Parts | Engines | Weights on TensorRT | Difference | Within the profiles | Time | Notes")
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(options.folder / index[name]["file"], index[name], Path(scratch, "plan"))
        print(f"{name} | {row}", flush=True)


if __name__ == "__main__":
    main()
