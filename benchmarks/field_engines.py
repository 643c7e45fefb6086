"""Whether the engines of whole exports run, and agree with onnxruntime.

    python benchmarks/field_engines.py FOLDER [NAME...] [--only COMMAND] [--jobs N]        on a GPU

Each model gets the ranges of its entry in FOLDER/index.json, and the installed TensorRT as its target.
One that a plain `fix` does not cure is tried with `--unsafe`, with `--set` for the inputs whose value the
index gives, and with `split`. docs/cures.md has the figures.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

from cures import sizes_for

import onnxdoctor


def verdict(build):
    if not (build and build.comparison):
        return f"{build.status}: {build.detail} {build.errors}" if build else "not built"
    found = build.comparison
    largest = f" ({found.largest_difference:.2g})" if found.largest_difference is not None else ""
    return f"{found.status}, on {len(found.samples)}{largest}" + (found.detail and f": {found.detail}")


def rows(path, entry, only):
    ranges = entry.get("ranges", {})
    values = {name: each for name, each in entry.get("feeds", {}).items() if isinstance(each, list)}
    constants = [f"{name}={','.join(f'{number:g}' for number in each)}" for name, each in values.items()]

    def attempt(label, command, **options):
        if only not in (None, label):
            return None
        given = {name: each for name, each in ranges.items() if not ("set" in options and name in values)}
        with tempfile.TemporaryDirectory() as scratch:
            start, output = time.monotonic(), Path(scratch, "result")
            result = command(path, output, config=False, **sizes_for(given), **options)
        if result.errors or not result.build:
            return None
        builds = [part.build for part in result.parts if part.on == "tensorrt"] or [result.build]
        rewrites = result.comparison.status if result.comparison else "none"
        cells = path.stem, label, rewrites, "; ".join(map(verdict, builds)), f"{time.monotonic() - start:.0f}"
        return f"| {' | '.join(cells)} |"

    if plain := attempt("fix", onnxdoctor.fix):
        return [plain]
    found = [attempt("fix --unsafe", onnxdoctor.fix, unsafe=True), attempt("split", onnxdoctor.split)]
    found += [attempt("fix --set", onnxdoctor.fix, set=constants)] if constants else []
    return list(filter(None, found)) or [f"| {path.stem} | | | no command cures it | |"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--only", choices=["fix", "fix --unsafe", "split", "fix --set"])
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    print("| Model | Command | Rewrites | Each engine, on how many samples (largest difference) | s |")
    print("|---|---|---|---|--:|", flush=True)
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        entries = [index[name] for name in arguments.names or index]
        for job in as_completed(
            [pool.submit(rows, arguments.folder / e["file"], e, arguments.only) for e in entries]
        ):
            print(*job.result(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
