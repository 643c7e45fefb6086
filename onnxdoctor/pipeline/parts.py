"""Build the parts of a result, and describe them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..analysis.facts import Facts
from ..analysis.stages import loads
from ..config.settings import Settings
from ..core.child import ChildError
from ..core.results import Finding, PartResult
from ..graph.walk import real_inputs
from ..runtime.compare import sessions
from ..runtime.compare.process import brief, in_runtime
from ..runtime.stage import Stage
from ..runtime.tensorrt.ranges import shape_inputs_of
from ..runtime.tensorrt.run import specify
from .build import build_file
from .handover import Handover
from .steps import Part, Work


def built(part: Part, path: Path, shown: Path | None, *, build: bool) -> PartResult:
    graph = part.document.model.graph
    inputs, outputs = (tuple(v.name or "" for v in ports) for ports in (real_inputs(graph), graph.outputs))
    result = PartResult(on=part.on, inputs=inputs, outputs=outputs, nodes=len(graph), sampled=part.sampled)
    if not (build and part.on == "tensorrt"):
        return result
    part.document.sources.check()
    return replace(result, build=build_file(path, os.fspath(shown) if shown else None, part.settings))


def built_chain(
    work: Work,
    paths: Sequence[Path],
    shown: Sequence[Path | None],
    settings: Settings,
    scratch: Stage,
    *,
    build: bool,
) -> Iterator[PartResult]:
    """With all that a plan says of each part."""
    ends = {value.name for value in work.documents[0].model.graph.outputs}
    handover = Handover(work.documents[0], settings, scratch) if work.is_cut else None
    for part, path, name in zip(handover.sized(work.parts, paths) if handover else work.parts, paths, shown):
        result = built(part, path, name, build=build)
        if handover and result.build and handover.profile.guessed and not result.build.guessed:
            guess = handover.profile
            said = replace(result.build, guessed=tuple(guess.guessed), guessed_flags=guess.assumed_flags(()))
            result = replace(result, build=said if said.profile else result.build)
        final = tuple(name for name in result.outputs if name in ends)
        yield replace(described(part, result), model_outputs=final)


def described(part: Part, result: PartResult) -> PartResult:
    model = part.document.model
    weights = sum(load.weights for load in loads(model.graph, Facts(model)).values())
    return replace(result, weights=weights, profile=_profile(part, result))


def _profile(part: Part, result: PartResult) -> dict[str, tuple[tuple[int, ...], ...]]:
    if part.on != "tensorrt":
        return {}
    if result.build and result.build.status == "built":
        return result.build.profile
    model = part.document.model
    return dict(specify(model, part.settings).ranges(shape_inputs_of(model)))


def unloadable(work: Work, paths: Sequence[Path], settings: Settings) -> Iterator[Finding]:
    """A comparison has ways around an operator that onnxruntime lacks. A plan has none."""
    for number, (part, path) in enumerate(zip(work.parts, paths)):
        try:
            if part.on == "onnxruntime":
                in_runtime(sessions.load, settings, str(path))
        except ChildError as error:
            yield Finding(
                rule="unsupported-op",
                severity="error",
                effect="rejected",
                message=f"TensorRT does not take part {number}, and onnxruntime cannot load it either",
                help="`onnxdoctor check` names its nodes, and says if --unsafe or --plugin would help.",
                detail=brief(error),
                evidence="measured",
            )
