"""From an engine that differs, or gives no result, to the node at fault, and to the rule that foresees it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..analysis.extract import Extractor, Piece
from ..core.child import ChildError
from ..core.results import Comparison
from ..graph.walk import node_label, op_id, walk
from ..graph.writer import Snapshot
from ..lint.checker import run_rules
from ..lint.discovery import every_rule
from ..lint.verdicts import context_for
from ..runtime.bench import Bench
from ..runtime.compare.closeness import FLOAT32, Difference, Tolerance
from ..runtime.compare.divergence import first_divergence
from ..runtime.compare.engine_comparer import EngineComparer
from ..runtime.compare.expected import peek
from ..runtime.compare.samples import Feeds
from ..runtime.tensorrt.spec import Profile
from ..targets import Target, find_target

_COARSEST = 0.05


class Blame:
    def __init__(self, bench: Bench, feeds: Feeds, found: Difference) -> None:
        self._bench, self._feeds, self._found = bench, feeds, found
        self._document = bench.built.document
        self._extractor = Extractor(self._document, bench.facts)
        self._tolerance = max(bench.tolerance(self._document.model), bench.limits.get(found.output, FLOAT32))

    def explain(self, result: Comparison) -> Comparison:
        settings = self._bench.settings
        settings.progress("looking for the first node that diverges")
        ends = [
            value for value in self._document.model.graph.outputs if self._found.output in ("", value.name)
        ]
        verb = "diverges" if self._found.output else "fails"
        if not (suspects := first_divergence(self._extractor.upstream(ends).nodes, self._cut_differs)):
            return result
        known = self._foreseen(suspects, find_target(self._bench.built.builder.version))
        node = next(iter(known), suspects[-1])
        result = replace(result, node=node_label(node), op=op_id(node), rule=known.get(node))
        if len(suspects) > 1 and not known:
            where = f"It {verb} within the {len(suspects)} nodes up to {result.node} ({result.op})"
            return replace(result, detail=f"{result.detail}. {where}")
        detail = f"{result.detail}. The first node that {verb} is {result.node} ({result.op})"
        if not known:
            result = replace(result, detail=detail)
            return self._by_itself(node, result) if self._found.output else result
        if node in self._foreseen(suspects, settings.target):
            return replace(result, detail=detail)
        why = f"the stand-in has a fault that {settings.target} has not, {result.rule}: {detail}"
        return replace(result, status="not compared", detail=why)

    def _cut_differs(self, values: list[ir.Value]) -> bool | None:
        facts = self._bench.facts
        if not (
            shown := [value for value in values if facts.dtype(value) and not facts.info(value).container]
        ):
            return None
        # Rounding grows along a deep model. A gross error at the end is traced to a gross error inside.
        least = self._tolerance.relative
        coarse = self._tolerance._replace(relative=max(least, min(least * self._found.excess / 4, _COARSEST)))
        with self._opened(self._extractor.upstream(shown), self._feeds) as (path, comparer):
            return self._differs(path, comparer, self._bench.built.spec.profile, coarse)

    @contextlib.contextmanager
    def _opened(self, piece: Piece, arrays: Feeds) -> Iterator[tuple[Path, EngineComparer]]:
        files = Snapshot(piece.document).save(self._bench.scratch.path())
        feeds = {name: np.asarray(arrays[name]) for value in piece.inputs if (name := value.name)}
        with self._bench.comparer(piece.document.model, files[0], [feeds]) as comparer:
            yield files[0], comparer
        for file in files:
            file.unlink()

    def _differs(
        self, path: Path, comparer: EngineComparer, profile: Profile, limit: Tolerance
    ) -> bool | None:
        """None if the piece cannot be built or run."""
        if not comparer.count or (engine := self._bench.build(path, profile)) is None:
            return None
        result = comparer.compare(engine, limit)
        engine.unlink()
        has_failed = bool(comparer.mismatch and not comparer.mismatch[1].output)
        if not self._found.output:
            return has_failed
        return None if has_failed else True if comparer.mismatch else False if result.ok else None

    def _by_itself(self, node: ir.Node, result: Comparison) -> Comparison:
        """Give the node onnxruntime's inputs, to tell a fault of its own from one of its company."""
        bench, inputs = self._bench, self._extractor.nodes([node]).inputs
        inner = [name for value in inputs if (name := value.name) and name not in self._feeds]
        try:
            arrays = self._feeds | peek(bench.built.path, self._feeds, inner, bench.settings)
        except ChildError:
            return result
        seen = {value: np.asarray(arrays[value.name or ""]) for value in inputs}
        piece = Extractor(self._document, bench.facts, seen).nodes([node])
        with self._opened(piece, arrays) as (path, comparer):
            differs = self._differs(path, comparer, Profile(), bench.tolerance(piece.document.model))
            if differs:
                return replace(result, detail=f"{result.detail}, which is wrong by itself too")
            if comparer.magnifies(self._tolerance, [v.name for v in piece.inputs if v.name in inner]):
                why = ", which magnifies the rounding before it. Compare the model up to there"
                return replace(result, status="not compared", detail=result.detail + why)
        company = ". By itself it is right: it is fused wrongly, or the rounding before it has added up"
        return result if differs is None else replace(result, detail=result.detail + company)

    def _foreseen(self, nodes: list[ir.Node], target: Target) -> dict[ir.Node, str]:
        """The nodes, these or inside them, for which a rule reports a wrong result on that release."""
        settings, places = replace(self._bench.settings, target=target), set(walk(nodes))
        catalogue = every_rule(settings)
        hits, _ = run_rules(context_for(self._document, settings, catalogue), catalogue.rules)
        found: dict[ir.Node, str] = {}
        for hit in sorted(hits, key=lambda hit: hit.finding.severity != "error"):
            if hit.node is not None and hit.node in places and hit.finding.effect == "wrong-result":
                found.setdefault(hit.node, hit.finding.rule)
        return found
