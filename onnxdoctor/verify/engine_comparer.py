"""Hold an engine against the model that it was built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model.weights import Array
from ..settings import Settings
from . import sessions
from .comparer import Comparer, Original
from .samples import Feeds

RunEngine = Callable[[Path, Feeds], Mapping[str, Array]]
_NARROWED = {("float64", "float32"), ("int64", "int32")}


class EngineComparer(Comparer):
    """`compare` takes the path of an engine, which `run` runs."""

    _other = "the engine"
    ran = False
    """Whether the last run of an engine gave results."""

    def __init__(
        self, model: ir.Model, path: Path, samples: Iterable[Feeds], run: RunEngine, settings: Settings
    ) -> None:
        self._given, self._run_engine = samples, run
        super().__init__(model, [Original(path), Original(path, sessions.REFERENCE)], settings)

    @property
    def count(self) -> int:
        """Of the samples on which the model runs."""
        return len(self._cases)

    def _samples(self, model: ir.Model) -> Iterator[Feeds]:
        yield from self._given

    def _run_other(self, path: Path, feeds: Feeds) -> dict[str, Any]:
        """An engine's types are the model's, except that it may have no 64-bit ones."""
        self.ran = False
        results, expected = dict(self._run_engine(path, feeds)), self._cases[0][1]
        self.ran = True
        for name in results.keys() & expected.keys():
            wanted = np.asarray(expected[name]).dtype
            if (wanted.name, results[name].dtype.name) in _NARROWED:
                results[name] = results[name].astype(wanted)
        return results
