"""Whether a fixed decoder generates the original's tokens: greedily, from an empty cache.

    python benchmarks/tokens.py [--engine] MODEL...

The original runs in onnxruntime. So does the result of `fix`, or with --engine it runs on the GPU.
A merged decoder is fixed twice, for the prompt and for the steps. Untrained weights tend to repeat a token,
so each model also generates with repeats forbidden. docs/cures.md has the figures.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import onnxdoctor
from onnxdoctor.graph.reader import read
from onnxdoctor.runtime.compare.interpreter import Arithmetic, Interpreter
from onnxdoctor.runtime.compare.sessions import open_session, run_session
from onnxdoctor.runtime.tensorrt.device import run_engine
from onnxdoctor.targets import find_target
from onnxdoctor.targets.installed import installed_builders

PROMPT, COUNT, FRAMES = (5, 17, 9, 30, 11), 32, 50
SWITCH, PAST = "use_cache_branch", "past_key_values."


class Text(NamedTuple):
    tokens: list
    logits: np.ndarray


def first_feeds(graph):
    """The prompt, an empty cache, and noise for an encoder's results."""
    rng, feeds = np.random.default_rng(0), {}
    for info in graph.input:
        kind = info.type.tensor_type
        sizes = [dim.dim_value for dim in kind.shape.dim]
        if info.name.startswith(PAST):
            array = np.zeros((1, sizes[1], FRAMES * (".encoder." in info.name), sizes[3] or head_size(graph)))
        elif info.name == "encoder_hidden_states":
            array = rng.standard_normal((1, FRAMES, sizes[2]))
        else:
            array = counted(PROMPT, 0)[info.name]
        feeds[info.name] = np.asarray(array, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return feeds


def head_size(graph):
    """The GenAI builder leaves it open. Its rotary tables hold half a head."""
    return 2 * next(each.dims[1] for each in graph.initializer if each.name.startswith("cos_cache"))


def counted(new, past):
    total = past + len(new)
    return {
        "input_ids": [new],
        "attention_mask": [[1] * total],
        "position_ids": [range(past, total)],
        SWITCH: [past > 0],
    }


def generate(run, graph, *, repeats=True, text=None):
    """`run(feeds)` gives the outputs by name. Each present is the next past; an encoder's is made once.

    With a `text`, each token is chosen after that text's tokens, so that one other choice spoils no more.
    """
    feeds, tokens, rows = first_feeds(graph), [], []
    for step in range(COUNT):
        results = run(feeds)
        rows.append(results["logits"][0, -1].astype(np.float32))
        ranked = np.argsort(-rows[-1], kind="stable")
        tokens.append(next(int(each) for each in ranked if repeats or each not in (text or tokens)[:step]))
        following = counted([(text or tokens)[step]], len(PROMPT) + step)
        for name, array in feeds.items():
            if name in following:
                feeds[name] = np.asarray(following[name], array.dtype)
            elif name.startswith(PAST) and not (step and ".encoder." in name):
                feeds[name] = results[name.replace(PAST, "present.")]
    return Text(tokens, np.stack(rows))


def in_onnxruntime(model):
    try:
        session = open_session(model.SerializeToString(), threads=1)
    except NotImplementedError:  # in an older release
        interpreter = Interpreter(read(model).model)
        return lambda feeds: interpreter.outputs(feeds, Arithmetic())
    return lambda feeds: run_session(session, feeds, [each.name for each in session.get_outputs()])


def fixed(model, engine, constants):
    """What runs the result of `fix`, at the sizes that it guesses. `engine` is a file to keep that in."""
    builder = installed_builders()[0]
    options = {"target": find_target(builder.version).name, "config": False}
    result = onnxdoctor.fix(model, build=not engine, set=constants, **options)
    if not result.ok:
        sys.exit(f"not fixed: {result.comparison} {result.errors} {result.build}")
    if not engine:
        return in_onnxruntime(result.model)
    build = onnxdoctor.build(result.model, save_engine=engine, **options)
    if not engine.exists():
        sys.exit(f"not built: {build}")
    return lambda feeds: run_engine(builder, engine, feeds, 300)


def lowered(model, folder=None):
    if all(each.name != SWITCH for each in model.graph.input):
        return fixed(model, folder and folder / "engine", [])
    both = [fixed(model, folder and folder / f"engine{n}", [f"{SWITCH}={n}"]) for n in (0, 1)]
    return lambda feeds: both[int(feeds[SWITCH][0])](feeds)


def judge(want, got):
    """Whether all tokens are the same, and a table's cells."""
    same = np.count_nonzero(np.equal(want.tokens, got.tokens))
    error = np.abs(want.logits - got.logits).max() / np.abs(want.logits).max()
    cells = f"{same} of {COUNT} | {len(set(want.tokens))} | {error:.1g}"
    if same < COUNT:
        leads = (row[ours] - row[theirs] for row, ours, theirs in zip(want.logits, want.tokens, got.tokens))
        cells += f" | the original's choice led by at most {max(leads) / np.abs(want.logits).max():.1g}"
    return same == COUNT, cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--engine", action="store_true", help="run TensorRT engines, which needs a GPU")
    options, verdicts = parser.parse_args(), []
    print("Model | Repeats | Same tokens | Distinct tokens | Difference in the logits, of the largest")
    for path in options.models:
        model = onnx.load(path)
        with tempfile.TemporaryDirectory() as scratch:
            runs = in_onnxruntime(model), lowered(model, Path(scratch) if options.engine else None)
            for repeats in (True, False):
                want = generate(runs[0], model.graph, repeats=repeats)
                verdict, cells = judge(
                    want, generate(runs[1], model.graph, repeats=repeats, text=want.tokens)
                )
                verdicts.append(verdict)
                print(f"{path.stem} | {'allowed' if repeats else 'forbidden'} | {cells}", flush=True)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
