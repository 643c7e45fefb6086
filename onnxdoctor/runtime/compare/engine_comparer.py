"""Hold an engine against the model that it was built from."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ...analysis.dims import show
from ...analysis.facts import Facts
from ...config.settings import Settings
from ...core.child import ChildError
from ...core.results import Comparison
from ...graph.padded import padded_outputs
from ...graph.weights import Array
from .closeness import TF32, Difference, Tolerance, at_least, difference, tolerances
from .comparer import GIVE_INPUTS
from .evidence import lacking
from .expected import Case, Expected, Original, Results
from .noise import drawn_outputs
from .places import Terms
from .process import brief
from .roundoff import FLOAT32_STEP, TF32_STEP, Explained
from .samples import Feeds
from .trim import valid_part

RunEngine = Callable[[Path, Feeds], Mapping[str, Array]]
_MAGNIFIED = 10
_NARROWED = {("float64", "float32"), ("int64", "int32")}
DRAWS_RANDOM = "the results depend on random numbers, which TensorRT draws in its own way"
_SWAMPED = "the engine's rounding, to TF32 or float16, moves the model itself as far"


class EngineComparer:
    mismatch: tuple[Feeds, Difference] | None = None
    """The sample on which the last comparison failed, and how. No output is named if there was no result."""
    blurred: Feeds | None = None
    """The first sample on which it put a gross difference down to rounding."""

    def __init__(
        self, model: ir.Model, path: Path, samples: Iterable[Feeds], run: RunEngine, settings: Settings
    ) -> None:
        self._run_engine, self._padded = run, padded_outputs(model)
        facts = Facts(model)
        self._limits, self._drawn = tolerances((model, facts)), drawn_outputs(model.graph)
        self._always_empty = {each.name for each in model.graph.outputs if 0 in (facts.shape(each) or ())}
        self._expected = Expected(
            model.graph, [Original(path), Original(path, True)], samples, None, settings
        )

    @property
    def count(self) -> int:
        """Of the samples on which the model runs."""
        return len(self._expected.cases)

    def compare(self, engine: Path, least: Tolerance) -> Comparison:
        """No output is held to less than `least`."""
        cases, self.mismatch, self.blurred = self._expected.cases, None, None
        if not cases:
            return Comparison(status="not compared", detail=self._expected.failure)
        reference, limits = str(self._expected.original), at_least(self._limits, least, cases[0].results)
        compared, largest, note, is_drawn = list[Case](), 0.0, "", False
        for case in cases:
            try:
                actual = self._run(engine, case)
            except ChildError as error:
                detail = f"the original runs, and the engine does not: {brief(error)}"
                self.mismatch = None if error.stopped else (case.feeds, Difference(np.inf))
                return Comparison(
                    status="not compared" if error.stopped else "different",
                    reference=reference,
                    detail=detail,
                )
            drawn = {name: case.results[name] for name in self._drawn}
            if difference(drawn, actual, limits).excess > 1:  # no rounding, and no fault either
                is_drawn, actual = True, actual | drawn
            if difference(case.results, actual, limits).excess > 1:
                actual = self._expected.settle_ties(case, actual, limits)
            found = difference(case.results, actual, limits)
            explained = self._explained(case, actual, limits, least) if found.excess > 1 else {}
            is_swamped = Explained.SWAMPED in explained.values()
            if self.blurred is None and (is_swamped or found.excess > _MAGNIFIED):
                self.blurred = case.feeds
            if wrong := [name for name, how in explained.items() if how == Explained.NO]:
                self.mismatch = case.feeds, difference({wrong[0]: case.results[wrong[0]]}, actual, limits)
            elif is_swamped:
                note = f"a sample was left out: {_SWAMPED}"
                continue
            elif explained:
                note = "the difference is within what the engine's rounding does to the model itself"
            compared.append(case)
            largest = max(largest, found.largest)
            if self.mismatch:
                where = ", ".join(f"{name} {show(array.shape)}" for name, array in case.feeds.items())
                note = f"'{wrong[0]}' {self.mismatch[1].description}" + (where and f", for {where}")
                break
        if is_drawn and not self.mismatch:
            return Comparison(status="not compared", reference=reference, detail=DRAWS_RANDOM)
        shown = (valid_part(self._padded, case.results) for case in compared)
        empty = lacking({k: v for k, v in each.items() if k not in self._always_empty} for each in shown)
        if not self.mismatch and (empty or not compared):
            why = f"'{empty}' is empty or NaN in every sample" if empty else _SWAMPED
            return Comparison(status="not compared", reference=reference, detail=f"{why}. {GIVE_INPUTS}")
        return Comparison(
            status="different" if self.mismatch else "same",
            reference=reference,
            samples=tuple({name: array.shape for name, array in case.feeds.items()} for case in compared),
            largest_difference=largest,
            detail=note,
        )

    def _explained(
        self, case: Case, actual: Results, limits: Mapping[str, Tolerance], least: Tolerance
    ) -> dict[str, Explained]:
        try:
            return self._expected.rounding(
                case, actual, limits, Terms(), TF32_STEP if least >= TF32 else FLOAT32_STEP
            )
        except ChildError:
            return dict.fromkeys(case.results, Explained.SWAMPED)

    @np.errstate(over="ignore")
    def magnifies(self, tolerance: Tolerance, rounded: list[str]) -> bool:
        """Whether errors within the tolerance, in the inputs that are named, become far larger ones."""
        rng = np.random.default_rng(0)
        for feeds, results in self._expected.cases * 3:
            noisy = {
                name: np.asarray(
                    array * (1 + tolerance.relative * rng.uniform(-1, 1, array.shape)), array.dtype
                )
                for name in rounded
                if (array := feeds[name]).dtype.kind not in "iub"
            }
            try:
                if difference(results, self._expected.run(feeds | noisy), tolerance).excess > _MAGNIFIED:
                    return True
            except ChildError:
                break
        return False

    def _run(self, engine: Path, case: Case) -> Results:
        """An engine's types are the model's, except that it may have no 64-bit ones."""
        results = dict(self._run_engine(engine, case.feeds))
        for name in results.keys() & case.results.keys():
            wanted = np.asarray(case.results[name]).dtype
            if (wanted.name, results[name].dtype.name) in _NARROWED:
                results[name] = results[name].astype(wanted)
        return results

    def close(self) -> None:
        self._expected.close()
