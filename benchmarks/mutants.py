"""How many planted errors the comparison in `fix` catches, on real exports.

    python benchmarks/mutants.py FOLDER [--seed 1] [--each 8] [--only GLOB]

FOLDER has models and an index.json with their sizes. Each is fixed for two targets, unsafe fixes included.
Then one node that a fix has made gets one small error, `--each` times for each rule and model.
A mutant that the comparison lets through counts as missed if a plain search finds an input on which it
changes an output. Every such survivor is listed on standard error.
"""

import argparse
import contextlib
import fnmatch
import json
import random
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx_ir as ir
from cures import feeds_for, run, sizes_for

from onnxdoctor.config.settings import make_settings
from onnxdoctor.graph.reader import read
from onnxdoctor.graph.walk import stored_tensor, walk
from onnxdoctor.graph.writer import Snapshot
from onnxdoctor.lint.discovery import installed
from onnxdoctor.pipeline.prove import Proof
from onnxdoctor.pipeline.steps import Fixes
from onnxdoctor.rewrite.splice import lineage_of
from onnxdoctor.runtime.stage import finish, stage

TARGETS = ("rtx-1.7", "8.2")
SWAPS = {
    "Where": (1, 2),
    **dict.fromkeys(("Sub", "Div", "Pow", "MatMul", "Less", "Greater", "Concat"), (0, 1)),
}
SIGNS = {"Add": "Sub", "Sub": "Add", "Neg": "Identity", "Min": "Max", "Max": "Min"}
AXES_OPERANDS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "Unsqueeze", "CumSum")


def constant(node, array):
    """An operand for that node."""
    made = ir.node("Constant", [], {"value": ir.tensor(np.asarray(array))})
    made.outputs[0].name = f"mutant/{random.getrandbits(64)}"
    node.graph.insert_before(node, made)
    return made.outputs[0]


def small(value):
    tensor = stored_tensor(value)
    return tensor.numpy() if tensor is not None and 0 < tensor.size <= 4096 else None


def mutations(node, facts):
    """Each is a kind, and the node's new operator, operands by position and attributes."""
    kind, inputs, rank = node.op_type, node.inputs, facts.rank(node.inputs[0] if node.inputs else None) or 0
    if kind in SWAPS and len(inputs) > SWAPS[kind][1]:
        a, b = SWAPS[kind]
        if 0 not in (*(facts.shape(inputs[a]) or ()), *(facts.shape(inputs[b]) or ())):
            yield "swapped operand", kind, {a: inputs[b], b: inputs[a]}, {}
    if kind in ("Add", "Sub") and np.all(facts.constant(inputs[1], 4096) == 0):
        return  # the bias of an untrained layer
    if kind in SIGNS:
        yield "sign", SIGNS[kind], {}, {}
    for index, array in enumerate(map(small, inputs if kind in ("Mul", "Div", "Add") else ())):
        if array is not None and array.dtype.kind in "fi" and array.any():
            yield "sign", kind, {index: -array}, {}
            if kind == "Add":
                yield "dropped bias", kind, {index: np.zeros_like(array)}, {}
    if kind in ("Conv", "Gemm") and len(inputs) == 3 and np.any(facts.constant(inputs[2]) != 0):
        yield "dropped bias", kind, {2: None}, {}
    if kind == "HardSigmoid":
        yield "sign", kind, {}, {"alpha": -node.attributes.get_float("alpha", 0.2)}
        yield "dropped bias", kind, {}, {"beta": 0.0}
    for name, attr in node.attributes.items() if rank > 1 else ():
        if name == "axis" or (name == "axes" and len(attr.value) == 1):
            yield "axis", kind, {}, {name: ((np.array(attr.value) - 1) % rank).tolist()}
        elif name == "perm":
            yield "axis", kind, {}, {name: [*attr.value[:-2], *attr.value[:-3:-1]]}
    if kind in AXES_OPERANDS and rank > 1 and len(inputs) > 1 and (axes := small(inputs[1])) is not None:
        yield "axis", kind, {1: ((axes - 1) % rank).astype(axes.dtype)}, {}


@contextlib.contextmanager
def planted(document, node, op_type, operands, attributes):
    """The document has the error for so long. Yields its snapshot."""
    before = node.op_type, node.inputs, dict(node.attributes)
    node.op_type = op_type
    for index, value in operands.items():
        node.replace_input_with(index, value if isinstance(value, ir.Value | None) else constant(node, value))
    node.attributes.update(
        {name: ir.convenience.convert_attribute(name, v) for name, v in attributes.items()}
    )
    yield Snapshot(document)
    extra = set(node.inputs) - {*before[1], None}
    node.op_type = before[0]
    node.attributes.clear()
    node.attributes.update(before[2])
    for index, value in enumerate(before[1]):
        node.replace_input_with(index, value)
    node.graph.remove([value.producer() for value in extra])


def searched(path, entry):
    """Inputs at the usual sizes and at several scales, with and without padding in masks."""
    rng, first = np.random.default_rng(1), feeds_for(path, entry)
    yield first
    for scale in (0.1, 1, 3, 10, 30, 100, 255):
        feeds = dict(first)
        for name, array in first.items():
            if name not in entry["feeds"] and array.dtype.kind == "f":
                draw = rng.random if scale in (3, 30, 255) else rng.standard_normal
                feeds[name] = (scale * draw(array.shape)).astype(array.dtype)
            elif "mask" in name and array.ndim == 2:
                feeds[name] = array * (np.arange(array.shape[1]) < rng.integers(8, 17, (len(array), 1)))
            elif "low" in entry["feeds"].get(name, ()):
                feeds[name] = rng.permuted(array)
        yield feeds


def changes(expected, actual):
    """By more than a thousandth of an element and its output's RMS, or 1% in float16."""
    for name, want in expected.items():
        got = np.asarray((actual or {}).get(name))
        if want.shape != got.shape:
            return True
        share = {"float16": 1e-2, "float32": 1e-3}.get(want.dtype.name, 0)
        want, got = want.astype(float), got.astype(float)
        rms = np.sqrt(np.mean(np.square(want[np.isfinite(want)]))) if np.isfinite(want).any() else 0
        if not np.allclose(got, want, share, share * rms, equal_nan=True):
            return True
    return False


def trials(path, entry, target, done, arguments):
    """The outcome for each mutant, by the rules that are not in `done` yet."""
    sizes = sizes_for(entry["ranges"])
    settings, step = make_settings({"target": target, **sizes}), Fixes(installed(), unsafe=True)
    document = read(path)
    rewritten = step(document, settings, None)
    candidates, live = defaultdict(lambda: defaultdict(list)), rewritten.context.flow.live
    for node in walk(document.model.graph):
        rules = [rule for rule in lineage_of(node).rules if rule != "opset"]
        if rules and rules[0] not in done and not live.isdisjoint(node.outputs):
            for kind, *change in mutations(node, rewritten.context.facts):
                candidates[rules[0]][kind].append((node, *change))
    if not candidates:
        return
    snapshot, rng = finish(document), random.Random(f"{arguments.seed} {path.stem}")
    with stage() as scratch:
        proof, fixed = Proof(path, installed(), settings, [step], scratch), scratch.save(snapshot)
        if not (sound := proof.compare(rewritten, snapshot, fixed)).ok:
            print(f"{path.stem} for {target} is {sound.status} as fixed: {sound.detail}", file=sys.stderr)
            return
        samples, expected = list(searched(path, entry)), {}
        for rule, kinds in candidates.items():
            done.add(rule)
            for each in kinds.values():
                rng.shuffle(each)
            turns = sorted((i, kind) for kind, each in kinds.items() for i in range(len(each)))
            count = 0
            for index, kind in turns[: 4 * arguments.each]:
                with planted(document, *kinds[kind][index]) as mutant:
                    file = scratch.save(mutant)
                    result = proof.compare(rewritten, mutant, file)
                outcome = "caught" if result.status == "different" else result.status
                if "this model does not" in result.detail or "not valid ONNX" in result.detail:
                    outcome = "does not run"
                elif result.ok:
                    expected = expected or dict(enumerate(run(fixed, feeds) for feeds in samples))
                    is_missed = any(w and changes(w, run(file, samples[i])) for i, w in expected.items())
                    outcome = "missed" if is_missed else "no effect found"
                if outcome not in ("caught", "does not run"):
                    name = kinds[kind][index][0].name
                    print(f"{path.stem} {target} {rule}, {kind} at {name}: {outcome}", file=sys.stderr)
                file.unlink()
                yield rule, outcome
                if (count := count + (outcome != "does not run")) == arguments.each:
                    break


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=8)
    parser.add_argument("--only", action="append", metavar="GLOB")
    arguments = parser.parse_args()
    counts = defaultdict(Counter)
    for name, entry in json.loads((arguments.folder / "index.json").read_text()).items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only or ["*"]):
            done, start = set(), time.monotonic()
            for target in TARGETS:
                for rule, outcome in trials(arguments.folder / entry["file"], entry, target, done, arguments):
                    counts[rule][outcome] += 1
            print(f"{name}: {len(done)} rules, {time.monotonic() - start:.0f} s", file=sys.stderr)
    columns = ("caught", "not compared", "missed", "no effect found", "does not run")
    total = sum(counts.values(), Counter())
    print(f"| Fix | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for rule, row in (*sorted(counts.items()), ("all", total)):
        print(f"| {rule} | {' | '.join(str(row[column]) for column in columns)} |")
    return int(total["missed"] > 0.01 * (total["caught"] + total["missed"]))


if __name__ == "__main__":
    sys.exit(main())
