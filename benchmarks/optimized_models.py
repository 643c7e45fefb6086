"""What `optimize` makes of real exports.

    python benchmarks/optimized_models.py FOLDER... [--only GLOB] [--fixed] [--no-inputs] [--jobs N]

Each FOLDER has an index.json. The models are those that TensorRT-RTX 1.7 builds as they are or, with
`--fixed`, those that it refuses. Each is optimized on one sample, made as the index says.
With a GPU, its engine runs on that sample, and is held against the original in onnxruntime.
"""

import argparse
import fnmatch
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from cures import feeds_for, run
from field_engines import verdict

import onnxdoctor
from onnxdoctor.analysis.facts import Facts
from onnxdoctor.graph.reader import read
from onnxdoctor.graph.walk import stored_tensor, walk
from onnxdoctor.runtime.tensorrt.device import run_engine
from onnxdoctor.targets.installed import installed_builders


def sources(value):
    if (tensor := stored_tensor(value)) is not None:
        return [tensor]
    node = value.producer()
    return [tensor for each in (node.inputs if node else ()) if each for tensor in sources(each)]


def narrow_share(path):
    """Of the stored numbers behind the constant factors of Conv, MatMul and Gemm."""
    model = read(path).model
    facts = Facts(model)
    layers = (
        node for node in walk(model.graph) if node.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm")
    )
    factors = (value for node in layers for value in node.inputs[:2] if facts.is_constant(value))
    tensors = {id(tensor): tensor for value in factors for tensor in sources(value)}.values()
    return sum(each.size for each in tensors if each.dtype.bitwidth <= 16) / (
        sum(t.size for t in tensors) or 1
    )


def engine_error(path, result, feeds, engine, given):
    """Relative, in the L2 norm, of the worst output."""
    if not (result.build and result.build.timing and (expected := run(path, feeds))):
        return ""
    onnxdoctor.build(result.output or path, save_engine=engine, config=False, **given)
    found = run_engine(installed_builders()[0], engine, feeds, 300)
    if any(array.shape != found[name].shape for name, array in expected.items()):
        return "other shapes"
    pairs = [(array.astype(float), found[name]) for name, array in expected.items()]
    return f"{np.max([np.linalg.norm(a - b) / (np.linalg.norm(a) or 1) for a, b in pairs]):.2%}"


def row(path, entry, scratch, arguments):
    feeds, start = feeds_for(path, entry), time.monotonic()
    np.savez(scratch / "sample.npz", **feeds)
    given = {"inputs": scratch / "sample.npz"}
    if arguments.no_inputs:
        given = {"shapes": {name: array.shape for name, array in feeds.items() if array.ndim}}
    result = onnxdoctor.optimize(path, scratch / "result.onnx", config=False, **given)
    accuracy, comparison = result.accuracy, result.comparison
    faults = [
        result.withheld,
        comparison and not comparison.ok and f"{comparison.status}: {comparison.detail}",
        result.build and not result.build.ok and f"{result.build.status}: {result.build.detail}",
        *dict.fromkeys(finding.rule for finding in result.errors),
    ]
    return [
        f"{narrow_share(result.output or path):.1%}",
        f"{accuracy.error:.2%}" if accuracy else "",
        str(len(accuracy.kept)) if accuracy else "",
        f"{time.monotonic() - start:.0f}",
        "; ".join(filter(None, faults))[:300] or "builds",
        verdict(result.build),
        engine_error(path, result, feeds, scratch / "engine", given),
    ]


def line(name, path, entry, arguments):
    with tempfile.TemporaryDirectory() as scratch:
        return f"| {name} | {' | '.join(row(path, entry, Path(scratch), arguments))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", action="append", metavar="GLOB")
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--no-inputs", action="store_true", help="give only the sample's sizes")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    print("| Model | Weights in 16 bits or fewer | Error | Kept | s | Outcome | Engine | Its error |")
    print("|---|--:|--:|--:|--:|---|---|--:|")
    chosen = []
    for folder in arguments.folders:
        for name, entry in json.loads((folder / "index.json").read_text()).items():
            is_wanted = any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only or ["*"])
            if is_wanted and (entry["verdict"] != "ok") == arguments.fixed:
                chosen.append((name, folder / entry["file"], entry, arguments))
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        for job in as_completed([pool.submit(line, *each) for each in chosen]):
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
