"""Engines for a model and for pieces of it, held against onnxruntime."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from ..analysis.facts import Facts
from ..config.settings import Settings
from ..graph.document import Document
from ..graph.weights import Array
from ..targets.installed import Builder
from .compare.closeness import Tolerance, least_tolerance, tolerances
from .compare.engine_comparer import EngineComparer
from .compare.samples import Feeds
from .stage import Stage
from .tensorrt.device import run_engine
from .tensorrt.run import builder_flags, run_builder
from .tensorrt.spec import Profile, Spec


@dataclass(frozen=True)
class Built:
    builder: Builder
    document: Document
    path: Path
    spec: Spec
    shape_inputs: Sequence[str]
    engine: Path


class Bench:
    def __init__(self, built: Built, settings: Settings, scratch: Stage) -> None:
        self.built, self.settings, self.scratch = built, settings, scratch
        self.facts = Facts(built.document.model)
        self.limits = tolerances((built.document.model, self.facts))
        self.precisions = builder_flags(built.builder, built.spec).precisions

    def tolerance(self, model: ir.Model) -> Tolerance:
        """The least for the model, or for a piece of it."""
        return least_tolerance(model, self.precisions)

    def build(self, path: Path, profile: Profile, *, tf32: bool = True) -> Path | None:
        engine = self.scratch.path(".engine")
        spec = replace(self.built.spec, profile=profile, tf32=tf32)
        answer = run_builder(self.built.builder, path, spec, self.settings, engine)
        return engine if answer.stage == "ok" else None

    def run(self, engine: Path, feeds: Feeds) -> dict[str, Array]:
        """Raises `ChildError`."""
        return run_engine(self.built.builder, engine, feeds, self.settings.timeout, self.built.spec.libraries)

    @contextlib.contextmanager
    def comparer(self, model: ir.Model, path: Path, samples: list[Feeds]) -> Iterator[EngineComparer]:
        comparer = EngineComparer(model, path, samples, self.run, self.settings)
        try:
            yield comparer
        finally:
            comparer.close()
