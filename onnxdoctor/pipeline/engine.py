"""Run an engine, and compare it with onnxruntime."""

from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from ..analysis.facts import Facts
from ..analysis.guess import Guesser
from ..analysis.profile import InputSizes
from ..config.settings import Settings, Shapes, Sizes
from ..core.results import Comparison
from ..diagnose.blame import Blame
from ..graph.reader import read
from ..graph.walk import real_inputs
from ..runtime.bench import Bench, Built
from ..runtime.compare.closeness import FLOAT32
from ..runtime.compare.engine_comparer import DRAWS_RANDOM
from ..runtime.compare.noise import drawn_outputs, silence
from ..runtime.compare.samples import CannotSample, Feeds, make_feeds
from ..runtime.compare.user_inputs import load_inputs
from ..runtime.layerwise import look_inside
from ..runtime.stage import finish, stage
from ..runtime.tensorrt.device import find_device, unload_engine
from ..runtime.tensorrt.spec import Profile

_OPT_MIN_MAX = (1, 0, 2)


def compare_engine(built: Built, settings: Settings) -> Comparison:
    with stage() as scratch:
        try:
            result = _compare(Bench(built, settings, scratch))
        except CannotSample as error:
            return Comparison(status="not compared", detail=str(error))
        finally:
            unload_engine()
    if not result.reference:
        return result  # there was nothing to hold the engine against, so it was not run
    return replace(result, engine=f"{find_device(built.builder).name} with {built.builder}")


def _compare(bench: Bench) -> Comparison:
    built, model = bench.built, bench.built.document.model
    samples, tolerance = list(engine_samples(built, bench.settings)), bench.tolerance(model)
    with bench.comparer(model, built.path, samples) as comparer:
        result = comparer.compare(built.engine, tolerance)
        if result.detail == DRAWS_RANDOM:
            return _without_noise(bench) or result
        if result.ok and (left := len(samples) - comparer.count):
            note = f"the model itself does not run on {left} more"
            result = replace(result, detail="; ".join(filter(None, (result.detail, note))))
        if (mismatch := comparer.mismatch) is None:
            return result if comparer.blurred is None else look_inside(bench, comparer.blurred, result)
        # TensorRT-RTX 1.4 keeps to TF32 whatever the flag says.
        can_be_exact = tolerance != FLOAT32 and built.builder.product == "classic"
        exact = bench.build(built.path, built.spec.profile, tf32=False) if can_be_exact else None
        if exact and (again := comparer.compare(exact, FLOAT32)).ok:
            return replace(again, detail=f"That is with TF32 off. With it, as by default, {result.detail}")
    return Blame(bench, *mismatch).explain(result)


def _without_noise(bench: Bench) -> Comparison | None:
    """Of a second engine, whose random numbers are constants."""
    document = read(bench.built.path)
    silence(document.model.graph)
    if drawn_outputs(document.model.graph):
        return None
    path = bench.scratch.save(finish(document))
    if (engine := bench.build(path, bench.built.spec.profile)) is None:
        return None
    twin = replace(bench.built, document=read(path), path=path, engine=engine)
    result = _compare(Bench(twin, bench.settings, bench.scratch))
    held = "That is for a second engine, whose random numbers are constants"
    return replace(result, detail=". ".join(filter(None, (result.detail, held))))


def engine_samples(built: Built, settings: Settings) -> Iterator[Feeds]:
    model, profile = built.document.model, built.spec.profile
    if settings.inputs:
        names = {value.name for value in real_inputs(model.graph)}  # an engine has no input with a default
        for sample in load_inputs(settings.inputs, model.graph):
            yield {name: array for name, array in sample.items() if name in names}
        return
    for seed, (point, shapes) in enumerate(profile_samples(model, profile)):
        values = {name: each[point] for name, each in profile.values.items() if name in built.shape_inputs}
        yield make_feeds(model, shapes, seed, values)


def profile_samples(model: ir.Model, profile: Profile) -> Iterator[tuple[int, Shapes]]:
    """Opt, min and max, each with its place; then what a decoder is there for, a prompt and a step."""
    points = [
        {
            name: profile.shapes[name][point]
            if name in profile.shapes
            else (value.shape or ir.Shape([])).numpy()
            for value in real_inputs(model.graph)
            if (name := value.name)
        }
        for point in range(3)
    ]
    yield from ((point, points[point]) for point in _OPT_MIN_MAX)
    uses = Guesser(model, InputSizes(model.graph, Sizes()), Facts(model)).uses(points)
    yield from ((1, shapes) for shapes in uses if shapes not in points)
