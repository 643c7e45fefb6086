"""Hold an engine against the model that it was built from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ..child import ChildError
from ..model.weights import Array
from ..settings import Settings
from . import sessions
from .closeness import Difference, Tolerance, difference
from .comparer import Comparer, Original
from .samples import Feeds

RunEngine = Callable[[Path, Feeds], Mapping[str, Array]]
_MAGNIFIED = 10
_TF32_STEP = 2**-10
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

    def magnifies(self, tolerance: Tolerance, rounded: list[str]) -> bool:
        """Whether errors within the tolerance, in the inputs that are named, become far larger ones."""
        moved = self._moved(self._cases, rounded, tolerance.relative, tolerance)
        return any(each.excess > _MAGNIFIED for each in moved)

    def tf32_explains(self, tolerance: Tolerance) -> bool:
        """Whether the model moves about as far as the mismatch when its inputs are rounded to 10 bits."""
        assert self.mismatch is not None
        feeds, found = self.mismatch
        cases = [(feeds, {found.output: want[found.output]}) for each, want in self._cases if each is feeds]
        moved = self._moved(cases, list(feeds), _TF32_STEP, tolerance)
        return any(found.excess <= 2 * each.excess < np.inf for each in moved)

    def _moved(
        self, cases: list[tuple[Feeds, dict[str, Any]]], names: list[str], by: float, tolerance: Tolerance
    ) -> Iterator[Difference]:
        """How the model differs from itself when these inputs are off by up to that fraction."""
        rng = np.random.default_rng(0)
        for feeds, expected in cases * 3:
            noisy = {
                name: np.asarray(array * (1 + by * rng.uniform(-1, 1, array.shape)), array.dtype)
                for name in names
                if (array := feeds[name]).dtype.kind not in "iub"
            }
            try:
                actual = self._run(self._original.runner, self._original.path, feeds | noisy)
            except ChildError:
                return
            yield difference(expected, actual, tolerance)

    def _samples(self, model: ir.Model) -> Iterator[Feeds]:
        yield from self._given

    def _run_other(
        self, path: Path, feeds: Feeds, expected: dict[str, Any], tolerance: Tolerance
    ) -> dict[str, Any]:
        """An engine's types are the model's, except that it may have no 64-bit ones."""
        self.ran = False
        results = dict(self._run_engine(path, feeds))
        self.ran = True
        for name in results.keys() & expected.keys():
            wanted = np.asarray(expected[name]).dtype
            if (wanted.name, results[name].dtype.name) in _NARROWED:
                results[name] = results[name].astype(wanted)
        return results
