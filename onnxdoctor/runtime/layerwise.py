"""Check an engine of a model that magnifies rounding, where its outputs alone show little.

A second engine shows what each product and each selection reads and makes. onnxruntime computes each of
those tensors from that engine's own tensors before it, so no rounding is passed on, and no ranking flips.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from ..analysis.extract import Extractor, Piece
from ..analysis.facts import Facts
from ..analysis.flow import Flow
from ..config.settings import Settings
from ..core.child import ChildError
from ..core.results import Comparison
from ..graph.document import Document
from ..graph.walk import node_label, op_id, reads, subgraphs
from ..graph.weights import Array
from ..graph.writer import Snapshot
from .bench import Bench
from .compare.closeness import FLOAT32, difference, least_tolerance, multiplies
from .compare.engine_comparer import EngineComparer
from .compare.margins import CHOICES
from .compare.samples import Feeds
from .stage import Stage


def _kind(node: ir.Node) -> str:
    return "product" if multiplies(node) else "choice" if node.op_type in CHOICES or subgraphs(node) else ""


@dataclass
class Layers:
    document: Document
    facts: Facts

    def __post_init__(self) -> None:
        graph = self.document.model.graph
        flow = Flow(graph)
        edges = (value for node in graph if _kind(node) for value in (*reads(node), *node.outputs))
        inner = (
            value
            for value in edges
            if value in flow.fed_by_contents and value in flow.live and value not in flow.shape_tensors
            if self.facts.dtype(value) and not self.facts.info(value).container
        )
        self.makers = {v: node for v in (*graph.outputs, *inner) if (node := v.producer())}

    def exposed(self) -> Piece:
        """The model, with those tensors as further outputs."""
        return Extractor(self.document, self.facts).upstream(list(self.makers))

    def compare(
        self, tensors: Mapping[str, Array], allowed: tuple[str, ...], settings: Settings, scratch: Stage
    ) -> Comparison:
        """`tensors` are the inputs and outputs of one run. `allowed` are the builder's own precisions."""
        seen = {value: tensors[value.name or ""] for value in self.makers}
        extractor, found = Extractor(self.document, self.facts, seen), []
        for kind in dict.fromkeys(map(_kind, self.makers.values())):
            made = {value.name: value for value, node in self.makers.items() if _kind(node) == kind}
            piece = extractor.upstream(list(made.values()), self.makers)
            model, path = piece.document.model, scratch.save(Snapshot(piece.document))
            types = {value.name or "": value.dtype.numpy() for value in model.graph.inputs if value.dtype}
            feeds = {name: tensors[name].astype(dtype, copy=False) for name, dtype in types.items()}
            comparer = EngineComparer(model, path, [feeds], lambda *_: tensors, settings)
            try:
                found.append(comparer.compare(path, least_tolerance(model, allowed)))
            finally:
                comparer.close()
            if comparer.mismatch:
                wrong = comparer.mismatch[1]
                node, detail = self.makers[made[wrong.output]], f"'{wrong.output}' {wrong.description}"
                return replace(found[-1], detail=detail, node=node_label(node), op=op_id(node))
        return max(found, key=lambda each: (not each.ok, each.largest_difference or 0))


def look_inside(bench: Bench, feeds: Feeds, whole: Comparison) -> Comparison:
    """`whole` is the comparison that rounding has blurred, on `feeds` among others."""
    built, layers = bench.built, Layers(bench.built.document, bench.facts)
    if len(layers.makers) <= len(built.document.model.graph.outputs):
        return whole
    bench.settings.progress("comparing the engine layer by layer")
    engine = bench.build(bench.scratch.save(Snapshot(layers.exposed().document)), built.spec.profile)
    if engine is None:
        return whole
    try:
        first, second = bench.run(built.engine, feeds), bench.run(engine, feeds)
    except ChildError:
        return whole
    inside = layers.compare({**feeds, **second}, bench.precisions, bench.settings, bench.scratch)
    twin = "a second engine that shows its inner tensors"
    if inside.status == "different":
        detail = f"in {twin}, {inside.detail}, from what onnxruntime makes of those before it"
        return replace(inside, detail=detail, samples=whole.samples)
    if not inside.ok:
        return whole
    apart = difference({name: first[name] for name in first.keys() & second.keys()}, second, FLOAT32)
    said = f"In {twin}{', and has the same outputs' * (apart.excess <= 1)}, each of {len(layers.makers):,}"
    said += " agrees with what onnxruntime makes of those before it"
    if whole.ok or apart.excess > 1:
        return replace(whole, detail=f"{whole.detail}. {said}")
    shapes = {name: array.shape for name, array in feeds.items()}
    why = "layer by layer, since the engine's rounding moves the whole model too far"
    return replace(inside, samples=(shapes,), detail=f"That is {why}. {said}")
