"""The steps of `bundle`, in order."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...config.settings import Settings
from ...core.child import ChildError
from ...core.errors import ModelError
from ...core.results import BundleResult, FixResult, OptimizeResult
from ...graph.reader import Source, path_of
from ...graph.sources import Sources
from ...lint.findings import open_model, result_for
from ...rewrite.tailor import read_tailored
from ...runtime.compare.noise import noise_of
from ...runtime.compare.samples import CannotSample, Feeds
from ...runtime.stage import Stage, finish, stage
from ..destinations import check_writable
from ..folders import WholeFolder
from ..originals import originals
from ..run import Plan, decisive
from . import manifest
from .adapt import adapted_member, rebuilt, with_probe
from .contents import Contents
from .members import Member, from_model, refitted, wants_speed
from .plans import is_plan, open_plan
from .ports import hold_noise
from .samples import Sampler, Samples
from .write import write_bundle

_SWITCH, _PROBE = "hold_noise", "verify_probe"


def make_bundle(
    source: Source, settings: Settings, plan: Plan, output: Path, *, triton: bool
) -> BundleResult:
    folder = WholeFolder(output, "bundle", manifest.NAME, manifest.others_in)
    with stage() as scratch:
        making = _Making(source, settings, plan, scratch, folder, triton=triton)
        try:
            result = making.result()
        except ModelError as error:
            result = BundleResult(**vars(result_for(source, settings, error)), unsafe=plan.unsafe)
    return replace(result, notes=(*result.notes, *folder.left_over(result, plan.dry_run)))


class _Making:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        plan: Plan,
        scratch: Stage,
        folder: WholeFolder,
        *,
        triton: bool,
    ) -> None:
        self._source, self._settings, self._plan, self._scratch = source, settings, plan, scratch
        self._folder, self._triton = folder, triton
        self._original = source
        self._members: list[Member] = []
        self._results: list[FixResult] = []

    def result(self) -> BundleResult:
        settings, plan, scratch = self._settings, self._plan, self._scratch
        if is_plan(self._source):
            self._original, self._members, sources = open_plan(
                Path(path_of(self._source) or ""), settings, scratch
            )
            self._check_folder(sources)
        else:
            document = open_model(self._source, settings)
            self._check_folder(sources := document.sources)
            with sources.watched():
                self._results, self._members = from_model(self._source, document, settings, plan, scratch)
        with sources.watched():
            is_done = self._results and (
                isinstance(self._results[-1], OptimizeResult) or not wants_speed(settings)
            )
            if not (is_done or self._objection()):
                self._refit()
            if objection := self._objection():
                return replace(self._summary(), withheld=objection)
            return self._finished(sources)

    def _check_folder(self, sources: Sources) -> None:
        self._folder.check(sources, self._settings)
        if not self._plan.dry_run:
            check_writable(self._folder.path)

    def _objection(self) -> str:
        """A result that could not be compared or built here may still be right on the device."""
        result = self._summary()
        if any(part.build and part.build.status == "failed" for part in result.parts):
            return "TensorRT refuses it"
        return result.withheld or ("problems remain" if result.errors else "")

    def _refit(self) -> None:
        """Random numbers would not do for what one part hands to the next, nor for a calibration."""
        settings, tensors = self._settings, list[Feeds]()
        if settings.inputs or (len(self._members) > 1 and settings.precision != "int8"):
            sampler = Sampler(read_tailored(self._original, settings).model, self._members, settings, {})
            with contextlib.suppress(CannotSample):
                for attempts in sampler.candidates():
                    with contextlib.suppress(ChildError, ValueError):
                        tensors.append(sampler.run(next(attempts)))
        made: set[str] = set()
        for number, member in enumerate(self._members):
            if member.part.on == "tensorrt":
                is_fed = settings.inputs or not made.isdisjoint(member.part.inputs)
                samples = [{name: each[name] for name in member.part.inputs} for each in tensors if is_fed]
                result, self._members[number] = refitted(member, samples, settings, self._plan, self._scratch)
                self._results.append(result)
            made.update(member.part.outputs)

    def _finished(self, sources: Sources) -> BundleResult:
        original = read_tailored(self._original, self._settings)
        switch = original.names.fresh(_SWITCH) if noise_of(original.model.graph) else ""
        hold_noise(original, switch, self._settings)
        held = self._scratch.save(finish(original)) if switch else self._original
        plain = self._members
        adapted = [
            adapted_member(each, switch, self._settings, self._scratch, triton=self._triton) for each in plain
        ]
        probe = original.names.fresh(_PROBE)
        self._members = with_probe(adapted, probe, self._scratch)
        samples = self._samples(held, switch)
        if not any(probe in each.checks for each in samples.kept):
            self._members, probe = adapted, ""
        self._members = [rebuilt(new, old, self._settings) for new, old in zip(self._members, plain)]
        if objection := self._objection():
            return replace(self._summary(), withheld=objection)
        result = self._summary()
        if samples.wrong:
            return replace(result, withheld=f"the parts give another '{samples.wrong}' than the original")
        contents = Contents.of(
            result, self._members, plain, samples, (switch, probe), self._settings, sources.mode
        )
        notes = [f"no sample for `run.py --verify` could be made: {samples.failure or 'none shows anything'}"]
        result = replace(
            result,
            notes=(*result.notes, *([] if samples.kept else notes), *contents.notes),
            samples=len(samples.kept),
            reference=samples.reference,
            unchecked=contents.unchecked,
            withheld=self._folder.objection(result),
        )
        if not (result.withheld or self._plan.dry_run):
            self._settings.progress(f"writing {self._folder.path}")
            with self._folder.draft() as draft:
                write_bundle(draft, contents, triton=self._triton)
                sources.check()
            result = replace(result, output=self._folder.path)
        return contents.named(result)

    def _samples(self, source: Source, switch: str) -> Samples:
        settings = replace(self._settings, set={}, end_at=()) if switch else self._settings
        document, result = read_tailored(source, settings), self._summary()
        is_unsafe = any(each.fix == "unsafe" and each.command == "fix" for each in result.fixed)
        runnable = originals(source, document, settings, self._scratch, self._plan.catalogue)
        may_differ = is_unsafe and not (result.comparison and result.comparison.ok)
        model = (read_tailored(self._original, self._settings) if switch else document).model
        sampler = Sampler(model, self._members, self._settings, {switch: np.array([True])} if switch else {})
        return sampler.samples(iter(()) if may_differ else runnable, are_padded=is_unsafe)

    def _summary(self) -> BundleResult:
        results, parts = self._results, tuple(member.part for member in self._members)
        tuned = [each for each in results if isinstance(each, OptimizeResult)]
        findings = [  # what an earlier step left to `optimize` is stale
            finding
            for each in results
            for finding in each.findings
            if finding.command == "fix" or not tuned or isinstance(each, OptimizeResult)
        ]
        checked = result_for(self._source, self._settings, list(dict.fromkeys(findings)))
        notes = dict.fromkeys(note for each in (checked, *results) for note in each.notes)
        return BundleResult(
            **vars(replace(checked, notes=tuple(notes), build=decisive(part.build for part in parts))),
            fixed=tuple(finding for each in results for finding in each.fixed),
            comparison=decisive(each.comparison for each in reversed(results)),
            unsafe=self._plan.unsafe,
            withheld=next((each.withheld for each in results if each.withheld), ""),
            parts=parts,
            accuracy=max(
                (each.accuracy for each in tuned if each.accuracy), key=lambda a: a.error, default=None
            ),
            precisions=tuned[-1].precisions if tuned and len(parts) == 1 else None,
        )
