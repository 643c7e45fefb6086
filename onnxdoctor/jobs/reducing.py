"""`reduce`."""

import os
import platform
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from .. import __version__
from ..builder.engine import Answer
from ..builder.reducer import Reducer, Trial
from ..builder.run import Profile, builder_for, make_profile, run_builder, trtexec_command
from ..errors import UsageError
from ..lint.discovery import installed
from ..logs.locate import Locator
from ..logs.symptom import failures_of, symptoms
from ..model.document import Document
from ..model.facts import Facts
from ..model.reader import Source, read
from ..model.scrub import Keep, Scrubber
from ..model.walk import op_id, real_inputs, walk
from ..model.writer import Snapshot
from ..results import ReduceResult
from ..settings import POINTS, Settings, Sizes
from ..targets import find_target
from ..targets.installed import HOW_TO_INSTALL, Builder
from .checking import open_model
from .diagnosing import build_findings
from .staging import Stage, stage

_PUBLIC_DOMAINS = {"com.microsoft", "org.pytorch.aten", "trt", "trt.plugins"}


def reduce_model(source: Source, output: Path, settings: Settings, *, scrub: bool = False) -> ReduceResult:
    document = open_model(source, settings)
    _check_output(output, document)
    builder = builder_for(settings.target)
    if builder is None:
        return ReduceResult(status="not built", detail=f"no TensorRT is installed; {HOW_TO_INSTALL}")
    with stage() as scratch:
        return _Reduction(document, builder, settings, scratch).run(output, scrub)


def _check_output(output: Path, document: Document) -> None:
    for file in filter(None, (document.path, *document.external_files)):
        if output.exists() and output.samefile(file):
            raise UsageError(f"-o {output} would overwrite the model. Name another file")
    if (output.exists() and not output.is_file()) or not output.absolute().parent.is_dir():
        raise UsageError(f"cannot write {output}: name a file in a folder that exists")


class _Reduction:
    def __init__(self, document: Document, builder: Builder, settings: Settings, scratch: Stage) -> None:
        self._document, self._builder, self._settings, self._scratch = document, builder, settings, scratch
        self._profile = make_profile(document.model, settings)
        self._answer = run_builder(builder, scratch.unchanged(document), self._profile, settings)
        self._locator = Locator(document.model.graph)
        self._symptom = symptoms(self._answer, self._locator)[0]
        self._before = self._smallest = sum(1 for _ in walk(document.model.graph))
        self._builds = 1

    def run(self, output: Path, scrub: bool) -> ReduceResult:
        builder, profile = self._builder, self._profile
        result = ReduceResult(status="builds", builder=str(builder), nodes_before=self._before, builds=1)
        if self._answer.stage == "start":
            why = f"{builder} does not start on this machine; {HOW_TO_INSTALL}"
            return replace(result, status="not built", detail=why)
        if self._answer.stage == "ok":
            return replace(result, detail=self._why_it_builds())
        notes = []
        if profile.guessed and self._answer.stage != "parse":
            notes.append(
                "It failed at guessed sizes, which may be the cause: give yours with --shapes or --dim."
            )
        if trial := self._search():
            document, profile = trial.piece.document, trial.profile
        else:
            document = self._document
            notes.append("No part of the graph fails by itself, so this is all of it.")
        if scrub:
            if not (scrubbed := self._scrubbed(document, profile)):
                why = (
                    "with other weights and names it no longer fails in the same way, so nothing was written"
                )
                return replace(result, status="not scrubbed", detail=why, builds=self._builds)
            document, profile, keep = scrubbed
            notes.append(f"Weights and names were replaced. Kept: operators, their settings, shapes, {keep}.")
        Snapshot(document).save(output)
        described = self._describe(
            replace(result, status="reduced", detail=" ".join(notes)), document, profile, output
        )
        return replace(described, scrubbed=scrub, builds=self._builds)

    def _why_it_builds(self) -> str:
        text, target = (
            f"{self._builder} builds this model, so there is nothing to reduce.",
            self._settings.target,
        )
        if self._profile.guessed:
            text += " The sizes were guessed: if it fails at yours, give them with --shapes or --dim."
        if find_target(self._builder.version).name != target.name:
            text += f" If {target} refuses it, run this where that is installed."
        return text

    def _search(self) -> Trial | None:
        model, profile = self._document.model, self._profile
        inputs = {value.name: value for value in real_inputs(model.graph)}
        points: dict[str, Facts] = {}
        keys = []
        for point in range(3):
            shapes = {name: each[point] for name, each in profile.shapes.items()}
            values = {
                name: np.array(profile.values[name][point]).reshape(-1 if inputs[name].shape else ())
                for name in self._answer.shape_inputs
                if name in profile.values
            }
            keys.append(repr((shapes, values)))
            if keys[-1] not in points:
                points[keys[-1]] = Facts(model, shapes, values)
        suspects = self._locator.locate(failures_of(self._answer)[0], self._answer.layers)
        is_dynamic = bool(profile.shapes or self._answer.shape_inputs)
        return Reducer(self._document, [points[key] for key in keys], self._trial_fails, is_dynamic).reduce(
            suspects
        )

    def _trial_fails(self, trial: Trial) -> bool:
        self._settings.progress(
            f"{self._smallest:,} of {self._before:,} nodes left; build {self._builds + 1}, of {trial.size:,}"
        )
        if fails := self._fails(trial.piece.document, trial.profile):
            self._smallest = trial.size
        return fails

    def _fails(self, document: Document, profile: Profile) -> bool:
        answer = self._build(document, profile)
        return answer.stage != "ok" and self._symptom in symptoms(answer, Locator(document.model.graph))

    def _build(self, document: Document, profile: Profile) -> Answer:
        self._builds += 1
        quiet = replace(self._settings, progress=Settings.progress)
        files = Snapshot(document).save(self._scratch.path())
        try:
            return run_builder(
                self._builder, files[0], profile, quiet, parse_only=self._answer.stage == "parse"
            )
        finally:
            for file in files:
                file.unlink()

    def _scrubbed(self, document: Document, profile: Profile) -> tuple[Document, Profile, Keep] | None:
        self._settings.progress("replacing weights and names")
        public = {op.rpartition("::")[0] for op in installed().operators()} | _PUBLIC_DOMAINS
        for keep in Keep:
            scrubber = Scrubber(document, keep, public)
            shapes = {scrubber.value(name): each for name, each in profile.shapes.items()}
            values = {scrubber.value(name): each for name, each in profile.values.items()}
            if self._fails(copy := read(scrubber.model), renamed := Profile(shapes, values)):
                return copy, renamed, keep
        return None

    def _describe(
        self, result: ReduceResult, document: Document, profile: Profile, output: Path
    ) -> ReduceResult:
        """From the piece alone, so that a scrubbed one gives nothing away."""
        answer, own = self._build(document, profile), find_target(self._builder.version)
        folder = os.fspath(self._scratch.path().parent) + os.sep
        said = dict.fromkeys([error.message for error in answer.parser_errors] or answer.log)
        errors = tuple(message.replace(folder, "") for message in said)
        ranges = profile.shapes | {
            name: profile.values[name] for name in answer.shape_inputs if name in profile.values
        }
        ops = tuple(op_id(node) for node in walk(document.model.graph))
        sizes = Sizes(
            {
                point: {name: each[i] for name, each in profile.shapes.items()}
                for i, point in enumerate(POINTS)
            }
        )
        settings = Settings(own, sizes=sizes, plugins=self._settings.plugins)
        report = [
            f"{self._builder} {'dies on' if answer.stage == 'crash' else 'refuses'} the attached model, "
            f"{output.name}: {', '.join(list(dict.fromkeys(ops))[:8])} (opset {document.opset}).",
            "",
            f"Releases: {self._builder}, onnx {onnx.__version__}, onnxdoctor {__version__}, "
            f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
            "",
            "Command:",
            "",
            f"    {trtexec_command(own, output.name, ranges, None)}",
            "",
            "Error:",
            "",
            *(f"    {line}" for error in errors for line in error.splitlines()),
        ]
        return replace(
            result,
            output=output,
            nodes=len(ops),
            ops=ops,
            errors=errors,
            findings=tuple(build_findings(answer, document, settings)),
            report="\n".join(report),
        )
