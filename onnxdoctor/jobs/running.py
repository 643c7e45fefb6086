"""Run an engine, compare it with onnxruntime, and find the node at fault."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..builder.device import find_device, run_engine, unload_engine
from ..builder.run import Profile, run_builder
from ..child import ChildError
from ..lint.checker import node_label, run_rules
from ..lint.context import Context
from ..model.document import Document
from ..model.evaluate import RANDOM
from ..model.extract import Extractor, Piece
from ..model.facts import Facts
from ..model.walk import op_id, real_inputs, walk
from ..model.writer import Snapshot
from ..results import Comparison
from ..settings import Settings
from ..targets import Target, find_target
from ..targets.installed import Builder
from ..verify.closeness import TF32, may_use_tf32, tolerance_for
from ..verify.comparer import peek
from ..verify.divergence import first_divergence
from ..verify.engine_comparer import EngineComparer
from ..verify.samples import CannotSample, Feeds, make_feeds
from ..verify.user_inputs import load_inputs
from .checking import every_rule
from .staging import Stage, stage

_OPT_MIN_MAX = (1, 0, 2)
_RANDOM = "the results depend on random numbers, which TensorRT draws in its own way"
_UNSTABLE = "on generated inputs, rounding alone changes the model's results. Give real ones with --inputs"


@dataclass(frozen=True)
class Built:
    builder: Builder
    document: Document
    path: Path
    profile: Profile
    shape_inputs: Sequence[str]
    engine: Path


def compare_engine(built: Built, settings: Settings) -> Comparison:
    with stage() as scratch:
        try:
            result = _Examination(built, settings, scratch).run()
        finally:
            unload_engine()
    if result.status == "not compared" and not result.reference:
        return result  # there was nothing to hold the engine against, so it was not run
    return replace(result, engine=f"{find_device(built.builder).name} with {built.builder}")


class _Examination:
    def __init__(self, built: Built, settings: Settings, scratch: Stage) -> None:
        self._built, self._settings, self._scratch = built, settings, scratch
        self._model = built.document.model
        self._facts = Facts(self._model)
        self._tolerance = tolerance_for(self._model, self._facts)
        self._extractor = Extractor(built.document, self._facts)

    def run(self) -> Comparison:
        built = self._built
        try:
            samples = list(self._samples())
        except CannotSample as error:
            return Comparison(status="not compared", detail=str(error))
        rounded = may_use_tf32(self._model) and self._tolerance < TF32
        with self._comparer(self._model, built.path, samples) as comparer:
            result = comparer.compare(built.engine, TF32 if rounded else self._tolerance)
            if result.ok and (left := len(samples) - comparer.count):
                note = f"the model itself does not run on {left} more"
                return replace(result, detail="; ".join(filter(None, (result.detail, note))))
            if result.ok or not comparer.ran:
                return result
            if comparer.mismatch is None:
                random = any(node.op_type in RANDOM for node in walk(self._model.graph))
                return replace(result, status="not compared", detail=_RANDOM if random else _UNSTABLE)
            if rounded and (exact := self._build(built.path, built.profile)):
                again = comparer.compare(exact, self._tolerance)
                if again.ok:
                    note = f"That is with TF32 off. With it, as by default, {result.detail}"
                    return replace(again, detail=note)
        return self._blame(result, *comparer.mismatch)

    def _samples(self) -> Iterator[Feeds]:
        graph, profile = self._model.graph, self._built.profile
        if self._settings.inputs:
            yield from load_inputs(self._settings.inputs, graph)
            return
        for seed, point in enumerate(_OPT_MIN_MAX):
            shapes = {value.name or "": self._facts.shape(value) or () for value in real_inputs(graph)}
            shapes |= {name: each[point] for name, each in profile.shapes.items()}
            values = {n: profile.values[n][point] for n in self._built.shape_inputs if n in profile.values}
            yield make_feeds(self._model, shapes, seed, values)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _comparer(self, model: ir.Model, path: Path, samples: list[Feeds]) -> Iterator[EngineComparer]:
        builder, seconds = self._built.builder, self._settings.timeout
        comparer = EngineComparer(
            model,
            path,
            samples,
            lambda engine, feeds: run_engine(builder, engine, feeds, seconds),
            self._settings,
        )
        try:
            yield comparer
        finally:
            comparer.close()

    def _build(self, path: Path, profile: Profile) -> Path | None:
        """Without TF32, whose rounding would hide a small fault."""
        engine = self._scratch.path(".engine")
        answer = run_builder(self._built.builder, path, profile, self._settings, engine, tf32=False)
        return engine if answer.stage == "ok" else None

    def _differs(self, piece: Piece, feeds: Feeds, profile: Profile) -> bool | None:
        """None if the piece cannot be built or run."""
        files = Snapshot(piece.document).save(self._scratch.path())
        given = {value.name or "": feeds[value.name or ""] for value in piece.inputs}
        try:
            if (engine := self._build(files[0], profile)) is None:
                return None
            files.append(engine)
            with self._comparer(piece.document.model, files[0], [given]) as comparer:
                result = comparer.compare(engine, self._tolerance)
            return True if comparer.mismatch else False if result.ok else None
        finally:
            for file in files:
                file.unlink()

    def _blame(self, result: Comparison, feeds: Feeds, output: str) -> Comparison:
        self._settings.progress("looking for the first node that diverges")
        ends = [value for value in self._model.graph.outputs if value.name == output]
        nodes = self._extractor.upstream(ends).nodes

        def trial(values: list[ir.Value]) -> bool | None:
            shown = [v for v in values if self._facts.dtype(v) and not self._facts.info(v).container]
            return (
                self._differs(self._extractor.upstream(shown), feeds, self._built.profile) if shown else None
            )

        if not (suspects := first_divergence(nodes, trial)):
            return result
        if any(node.op_type in RANDOM for node in walk(suspects)):
            return replace(result, status="not compared", detail=_RANDOM)
        own = find_target(self._built.builder.version)
        known = self._foreseen(suspects, own)
        node = next(iter(known), suspects[-1])
        if len(suspects) == 1 or known:
            where = f"The first node that diverges is {node_label(node)} ({op_id(node)})"
            where += "" if known else self._by_itself(node, feeds)
        else:
            where = f"It diverges within the {len(suspects)} nodes up to {node_label(node)} ({op_id(node)})"
        detail = f"{result.detail}. {where}"
        result = replace(result, detail=detail, node=node_label(node), op=op_id(node), rule=known.get(node))
        if known and node not in self._foreseen(suspects, self._settings.target):
            why = f"the stand-in has a fault that {self._settings.target} has not, {result.rule}: {detail}"
            return replace(result, status="not compared", detail=why)
        return result

    def _foreseen(self, nodes: list[ir.Node], target: Target) -> dict[ir.Node, str]:
        """The nodes, these or inside them, for which a rule reports a wrong result on that release."""
        settings, places = replace(self._settings, target=target), set(walk(nodes))
        catalogue = every_rule(settings)
        hits, _ = run_rules(Context(self._built.document, settings, catalogue.lowerings), catalogue.rules)
        hits.sort(key=lambda hit: hit.finding.severity != "error")
        found: dict[ir.Node, str] = {}
        for hit in hits:
            if hit.node is not None and hit.node in places and hit.finding.effect == "wrong-result":
                found.setdefault(hit.node, hit.finding.rule)
        return found

    def _by_itself(self, node: ir.Node, feeds: Feeds) -> str:
        """Give the node onnxruntime's inputs, to tell its own fault from one of its company."""
        inputs = self._extractor.nodes([node]).inputs
        names = [value.name or "" for value in inputs]
        try:
            seen = feeds | peek(self._built.path, feeds, [n for n in names if n not in feeds], self._settings)
        except ChildError:
            return ""
        arrays = {v: np.asarray(seen[v.name or ""]) for v in inputs}
        piece = Extractor(self._built.document, self._facts, arrays).nodes([node])
        return {
            True: ", which is wrong by itself too",
            False: ". By itself it is right: it is fused wrongly, or it magnifies the rounding before it",
            None: "",
        }[self._differs(piece, seen, Profile())]
