"""Whether bundles of whole exports verify themselves, and stop doing so when a weight changes.

    python benchmarks/bundles.py FOLDER [NAME...] [--on onnxruntime] [--precision P] [--unsafe] [--last]

Each model gets the ranges of its entry in FOLDER/index.json, and the installed TensorRT as its target.
`run.py` runs in a process that cannot import onnxdoctor. A changed model also gets a new checksum, so that
only the numbers can tell. An entry's file may be a plan.json.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnx
from cures import sizes_for

import onnxdoctor
from onnxdoctor.standalone.verify import digest

ALONE = (
    "import runpy, sys; sys.modules['onnxdoctor'] = None; sys.path[0] = sys.argv.pop(1);"
    " runpy.run_path(sys.path[0] + '/run.py', run_name='__main__')"
)


def verify(folder, on):
    done = subprocess.run(
        [sys.executable, "-c", ALONE, folder, "--verify", "--on", on], capture_output=True, text=True
    )
    errors = map(float, re.findall(r"has an error of (\S+),", done.stdout))
    last = (done.stdout.splitlines() or done.stderr.splitlines() or [""])[-1]
    return f"status {done.returncode}, largest error {max(errors, default=0):.2g}" + (
        f": {last[:150]}" if done.returncode else ""
    )


def change_weights(folder, last):
    """Multiply by -8 the first output channel of the first layer that has float weights, or of the last."""
    order = reversed if last else iter
    manifest = json.loads((folder / "manifest.json").read_text())
    for part in (each for each in order(manifest["parts"]) if each["on"] == "tensorrt"):
        model = onnx.load(folder / part["file"])
        stored = {each.name: each for each in model.graph.initializer}
        for node in (each for each in order(model.graph.node) if each.op_type in ("Conv", "Gemm", "MatMul")):
            if weight := stored.get(node.input[1]):
                array = onnx.numpy_helper.to_array(weight).copy()
                (array if node.op_type == "Conv" else array.T)[0] *= -8
                weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
                onnx.save(model, folder / part["file"])
                manifest["checksums"][part["file"]] = digest(folder / part["file"])
                (folder / "manifest.json").write_text(json.dumps(manifest))
                (folder / part["engine"]).unlink(missing_ok=True)
                return True
    return False


def row(arguments, item):
    name, entry = item
    sizes = sizes_for(entry.get("ranges"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, options = (
            Path(scratch, "bundle"),
            {"precision": arguments.precision, "unsafe": arguments.unsafe},
        )
        result = onnxdoctor.bundle(arguments.folder / entry["file"], folder, config=False, **sizes, **options)
        if not result.output:
            return f"| {name} | | | | not written: {result.withheld} | |"
        verdict = verify(folder, arguments.on)
        is_changed = change_weights(folder, arguments.last)
        changed = verify(folder, arguments.on).partition(":")[0] if is_changed else "no weight"
    cells = name, len(result.parts), result.samples, len(result.unchecked), verdict, changed
    return f"| {' | '.join(map(str, cells))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--on", default="tensorrt")
    parser.add_argument("--precision")
    parser.add_argument("--unsafe", action="store_true")
    parser.add_argument("--last", action="store_true", help="change the last layer, not the first")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    print("| Model | Parts | Samples | Unchecked outputs | `--verify` | With a changed weight |")
    print("|---|--:|--:|--:|---|---|", flush=True)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for line in pool.map(
            partial(row, arguments), [(name, index[name]) for name in arguments.names or index]
        ):
            print(line, flush=True)


if __name__ == "__main__":
    main()
