"""How many refused models `fix` cures: TensorRT builds the new file, and its results are the original's.

    python benchmarks/cures.py --operators FOLDER --reports FOLDER --zoo FOLDER

Each folder is optional. `--only GLOB` chooses models by name, and `--part` rows of the table. Every model
that is not plainly cured is listed on standard error. docs/cures.md has the method and the figures.
"""

import argparse
import fnmatch
import json
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import operator_tests

import onnxdoctor

TARGET = "rtx-1.7"
OLD_TARGETS = ("jetpack-4.6", "8.5")
PARTS = ("operators", "reports", "zoo", *OLD_TARGETS)
TYPES = onnx.TensorProto
PLAIN = {TYPES.FLOAT, TYPES.FLOAT16, TYPES.INT32, TYPES.INT64, TYPES.BOOL}
QUANTISED = ("Quantize", "QLinear", "QGemm", "QAttention", "QEmbed", "Integer")
RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass
class Case:
    path: Path
    feeds: dict
    published: dict | None = None
    options: dict = field(default_factory=dict)


def operator_cases(folder, wanted):
    for name, label in operator_tests.labels(folder).items():
        path = folder / f"{name}.onnx"
        if label["stage"] == "ok" or not wanted(name):
            continue
        graph = onnx.load(path).graph
        types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
        if len(graph.input) <= 1 and types <= PLAIN:
            yield Case(path, *operator_tests.published(path))


def indexed_cases(folder, wanted, chosen):
    for name, entry in json.loads((folder / "index.json").read_text()).items():
        if wanted(name) and chosen(entry):
            path = folder / entry.get("file", f"{name}.onnx")
            sizes = {"shapes": entry["shapes"]} if "shapes" in entry else {"dims": entry.get("dims", {})}
            yield Case(path, feeds_for(path, entry), options=sizes)


def sizes_for(ranges):
    """An entry's ranges as options: the least, the usual and the largest shapes. Empty if it has none."""
    points = enumerate(("min_shapes", "opt_shapes", "max_shapes") if ranges else ())
    return {option: {name: each[n] for name, each in ranges.items()} for n, option in points}


def feeds_for(path, entry):
    rng, graph, feeds = np.random.default_rng(0), onnx.load(path).graph, {}
    for info in graph.input:
        if any(tensor.name == info.name for tensor in graph.initializer):
            continue
        kind, given = info.type.tensor_type, entry.get("feeds", {}).get(info.name)
        shape = entry.get("shapes", {}).get(info.name) or [
            entry["dims"][dim.dim_param] if dim.dim_param else dim.dim_value for dim in kind.shape.dim
        ]
        if not isinstance(given, dict):
            array = rng.random(shape) if given is None else given
        elif "fill" in given:
            array = np.full(shape, given["fill"])
        else:
            array = rng.integers(given["low"], given["high"], shape)
        feeds[info.name] = np.asarray(array).astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return feeds


def run(path, feeds):
    """By onnxruntime or, failing that, by onnx's evaluator. None if neither can."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(path, options)
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds)))
    except Exception:  # it has no kernel, or no such opset
        pass
    try:
        evaluator = onnx.reference.ReferenceEvaluator(onnx.load(path))
        with np.errstate(all="ignore"):
            return dict(zip(evaluator.output_names, evaluator.run(None, feeds)))
    except Exception:
        return None


def with_valid_pools(path, copy):
    """PyTorch pools a tensor without a batch axis, and ONNX does not: here each map is pooled alone."""
    model, nodes = onnx.load(path), []
    for node in model.graph.node:
        if node.op_type != "MaxPool":
            nodes.append(node)
            continue
        (x,), (y,) = node.input, node.output
        node.input[0], node.output[0] = f"{y}.maps", f"{y}.pooled"
        before = """{y}.one = Constant <value_ints = [-1, 1]> () {y}.hw = Shape <start = -2> ({x})
            {y}.to = Concat <axis = 0> ({y}.one, {y}.hw) {y}.maps = Reshape ({x}, {y}.to)"""
        after = """{y}.lead = Shape <end = -2> ({x}) {y}.new = Shape <start = -2> ({y}.pooled)
            {y}.back = Concat <axis = 0> ({y}.lead, {y}.new) {y} = Reshape ({y}.pooled, {y}.back)"""
        texts = (re.sub(r"\{[xy]\}[.\w]*", r'"\g<0>"', each).format(x=x, y=y) for each in (before, after))
        before, after = (onnx.parser.parse_graph(f"g () => () {{ {text} }}").node for text in texts)
        nodes += [*before, node, *after]
    onnx.save(
        onnx.helper.make_model(
            onnx.helper.make_graph(
                nodes, "g", model.graph.input, model.graph.output, model.graph.initializer
            ),
            opset_imports=model.opset_import,
            ir_version=model.ir_version,
        ),
        copy,
    )
    return copy


def mismatch(expected, actual, model):
    """What differs, or an empty string."""
    text = " ".join(node.op_type for node in model.graph.node)
    is_quantised = any(word in text for word in QUANTISED)
    types = [tensor.data_type for tensor in model.graph.initializer]
    types += [each.type.tensor_type.elem_type for each in (*model.graph.input, *model.graph.output)]
    tolerance = 5e-2 if is_quantised or TYPES.FLOAT16 in types else 1e-3
    for name, want in expected.items():
        want, got = np.asarray(want), np.asarray(actual.get(name))
        if (want.shape, want.dtype) != (got.shape, got.dtype):
            return f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        rounded = np.isfinite(want) & (want.dtype.kind == "f")
        if not np.array_equal(want[~rounded], got[~rounded], equal_nan=want.dtype.kind == "f"):
            return f"{name} has other integers, infinities or NaNs"
        a, b = want[rounded].astype(float), got[rounded].astype(float)
        scale = np.sqrt(np.mean(a**2)) if a.size else 0.0
        if is_quantised:
            is_close = np.linalg.norm(a - b) <= tolerance * np.linalg.norm(a)
        else:
            is_close = np.all(np.abs(a - b) <= tolerance * (np.abs(a) + scale))
        if not is_close:
            return f"{name} differs by up to {np.abs(a - b).max():.3g}, where {scale:.3g} is typical"
    return ""


def attempt(case, target, unsafe, folder):
    """The outcome, and a remark. An old target cannot be installed: there, `check` stands for the build."""
    output = Path(tempfile.mkdtemp(dir=folder)) / "fixed.onnx"
    result = onnxdoctor.fix(case.path, output, unsafe=unsafe, build=False, target=target, **case.options)
    left = Counter(f"{each.rule}: {each.message} ({each.fix_summary})" for each in result.errors)
    remark = "; ".join(f"{count} x {text}" for text, count in left.items())
    if result.comparison and result.comparison.status == "different":
        return "withheld", f"{result.comparison.rule}: {result.comparison.detail}"
    if not result.output:
        return "cured" if target != TARGET and not left else "remains", remark or "nothing was found"
    model = onnx.load(case.path)
    is_random = any(word in node.op_type for node in model.graph.node for word in RANDOM)
    original = case.path
    if any(each.rule == "pool-input-rank" for each in result.fixed):
        original = with_valid_pools(case.path, output.with_name("original.onnx"))
    expected = None if is_random else case.published or run(original, case.feeds)
    actual = expected and run(output, case.feeds)
    if actual and (difference := mismatch(expected, actual, model)):
        return "wrong", difference
    if target != TARGET and left:
        return "remains", remark
    if target == TARGET and not (built := onnxdoctor.build(output, target=target, **case.options)).ok:
        return "remains", remark or " ".join((built.detail, *built.errors))
    if expected and not actual:
        return "remains", "it builds, and nothing can run it"
    return ("cured", "") if expected else ("built", "nothing gives results to compare with")


def score(cases, target):
    counts = Counter()
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            outcome, remark = attempt(case, target, False, folder)
            found = (
                outcome == "remains" and onnxdoctor.check(case.path, target=target, **case.options).findings
            )
            if found and any(each.fix == "unsafe" for each in found):
                other, note = attempt(case, target, True, folder)
                outcome = {"cured": "unsafe", "built": "built"}.get(other, outcome)
                remark = f"with --unsafe, {other}: {note}"
        counts[outcome] += 1
        if outcome != "cured":
            print(
                f"{case.path.stem} {outcome}: {' '.join(remark.split())[:600]}", file=sys.stderr, flush=True
            )
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("operators", "reports", "zoo"):
        parser.add_argument(f"--{name}", type=Path, metavar="FOLDER")
    parser.add_argument("--only", action="append", metavar="GLOB")
    parser.add_argument("--part", action="append", choices=PARTS)
    given = parser.parse_args()

    def wanted(name):
        return any(fnmatch.fnmatch(name, pattern) for pattern in given.only or ["*"])

    def ready(entry):
        return entry["verdict"] == "ok"

    rows = {
        "operators": given.operators and operator_cases(given.operators, wanted),
        "reports": given.reports and indexed_cases(given.reports, wanted, lambda e: e.get("fix_confirmed")),
        "zoo": given.zoo and indexed_cases(given.zoo, wanted, lambda entry: entry["fixable"]),
        **{target: given.zoo and indexed_cases(given.zoo, wanted, ready) for target in OLD_TARGETS},
    }
    columns = {
        "cured": "cured",
        "unsafe": "cured with `--unsafe`",
        "built": "built, nothing to compare with",
        "remains": "not cured",
        "withheld": "withheld by `fix`",
        "wrong": "wrong after a safe fix",
    }
    print(f"| set | models | {' | '.join(columns.values())} |\n|---|{'--:|' * (len(columns) + 1)}")
    wrong = 0
    for part, cases in rows.items():
        if cases and part in (given.part or PARTS):
            counts = score(cases, part if part in OLD_TARGETS else TARGET)
            wrong += counts["wrong"]
            cells = [part, counts.total(), *(counts[key] for key in columns)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
