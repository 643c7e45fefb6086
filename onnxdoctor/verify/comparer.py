"""Compare models with an original, in onnxruntime."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from ..child import Child, ChildError
from ..model.dims import show
from ..model.padded import Padded
from ..model.profile import InputSizes
from ..results import Comparison
from ..settings import Settings
from . import sessions
from .closeness import Difference, Tolerance, difference
from .samples import CannotSample, Feeds, make_feeds, sample_shapes
from .ties import Ties
from .trimming import NOTHING_VALID, trim
from .user_inputs import load_inputs

T = TypeVar("T")
SAMPLES = 3
_NUDGE = 1e-6
_RUNTIME_LACKS = re.compile(r"NOT_IMPLEMENTED|Unsupported model IR|official support|Numpy_type|numpy", re.I)
_TOO_NOISY = "on every sample, moving the original's weights by a millionth changes its results as much"
_child = Child("onnxruntime")


@dataclass(frozen=True)
class Original:
    """A file whose results count as right, and what runs it."""

    path: Path
    runner: str = sessions.RUNTIME
    note: str = ""


class Comparer:
    """Runs the first of `originals` that works, once, and holds other models against its results."""

    _other = "this model"
    mismatch: tuple[Feeds, Difference] | None = None
    """The sample for which a comparison has failed, and how."""

    def __init__(self, model: ir.Model, originals: Iterable[Original], settings: Settings) -> None:
        self._settings, self._graph = settings, model.graph
        self._cases: list[tuple[Feeds, dict[str, Any]]] = []
        self._failure, self._was_stopped = "", False
        # An input with an initializer may lose it in a fix, and must then be fed what it held.
        self._defaults = {
            v.name or "": v.const_value for v in model.graph.inputs if v.const_value is not None
        }
        settings.progress("running the original")
        samples = _Replay(self._samples(model))
        try:
            for self._original in originals:
                self._run_original(samples)
                if self._cases or self._was_stopped:
                    break
        except CannotSample as error:
            self._failure = str(error)

    def _samples(self, model: ir.Model) -> Iterator[Feeds]:
        if self._settings.inputs:
            yield from load_inputs(self._settings.inputs, model.graph)
            return
        values = InputSizes(model.graph, self._settings.sizes).values
        for seed, shapes in enumerate(sample_shapes(model, self._settings.sizes)):
            yield make_feeds(
                model, shapes, seed, {name: each[(seed + 1) % 3] for name, each in values.items()}
            )

    def _run_original(self, samples: Iterable[Feeds]) -> None:
        for feeds in samples:
            try:
                self._cases.append((feeds, self._run(self._original.runner, self._original.path, feeds)))
            except ChildError as error:
                self._failure = self._failure or f"onnxruntime cannot run the original: {_brief(error)}"
                self._was_stopped = error.fatal
                if error.fatal or "Load model" in str(error) or "NOT_IMPLEMENTED" in str(error):
                    return
            if len(self._cases) == SAMPLES + bool(self._settings.sizes) and not self._settings.inputs:
                return

    def _run(self, runner: str, path: Path, feeds: Feeds) -> dict[str, Any]:
        return _child.call(sessions.run, runner, str(path), feeds, seconds=self._settings.timeout)

    def keep_given_sizes(self) -> None:
        """Drop the samples that lie outside the user's profile."""
        given = InputSizes(self._graph, self._settings.sizes).given.items()
        self._cases = [
            (feeds, expected)
            for feeds, expected in self._cases
            if all(low <= feeds[axis.input].shape[axis.index] <= high for axis, (low, _, high) in given)
        ]

    def compare(
        self,
        path: Path,
        tolerance: Tolerance,
        freed: Iterable[str] = (),
        padded: Sequence[Padded] = (),
        retyped: Mapping[str, ir.DataType] | None = None,
    ) -> Comparison:
        """`freed` names the inputs that had an initializer in the original and have none in this model.

        `retyped` has the inputs and outputs to which an unsafe fix has given another type.
        """

        def converted(arrays: dict[str, Any]) -> dict[str, Any]:
            types = {
                name: dtype for name, dtype in (retyped or {}).items() if hasattr(arrays.get(name), "astype")
            }
            return arrays | {name: arrays[name].astype(dtype.numpy()) for name, dtype in types.items()}

        if not self._cases:
            return Comparison(status="not compared", detail=self._failure)
        self._settings.progress("comparing results")
        extra = {name: self._defaults[name].numpy() for name in freed if name in self._defaults}
        reference = ", ".join(filter(None, (self._original.runner, self._original.note)))
        try:
            results = [
                self._run_other(path, converted(feeds) | extra, expected, tolerance)
                for feeds, expected in self._cases
            ]
        except ChildError as error:
            detail = f"the original runs, and {self._other} does not: {_brief(error)}"
            return Comparison(status="different", reference=reference, detail=detail)
        if sum(self._settle_ties(*case, actual, tolerance) for case, actual in zip(self._cases, results)):
            reference += ", up to the order among ties"
        shapes, largest, detail, differs = [], 0.0, "", False
        overflow, empty, noisy = "", True, 0
        for (feeds, expected), actual in zip(self._cases, results):
            trimmed = trim(padded, converted(expected), actual)
            found = difference(trimmed.expected, trimmed.actual, tolerance)
            overflow = overflow or trimmed.overflow
            if found.excess > 1 and trimmed.overflow:
                continue  # the entries that were dropped may have had a say in the others
            if found.excess > 1 and found.output in expected:
                is_noise = self._is_quantisation_noise(feeds, expected, found, tolerance)
                if is_noise or self._is_unstable(feeds, expected, found, tolerance):
                    detail = "a sample was left out: rounding alone changes the original's result as much"
                    noisy += is_noise
                    continue
            shapes.append({name: array.shape for name, array in feeds.items()})
            largest, empty = max(largest, found.largest), empty and trimmed.empty
            if differs := found.excess > 1:
                self.mismatch = feeds, found
                where = ", ".join(f"{name} {show(shape)}" for name, shape in shapes[-1].items())
                detail = f"'{found.output}' {found.description}" + (f", for {where}" if where else "")
                break
        if overflow and not shapes and not detail:
            return Comparison(status="not compared", reference=reference, detail=overflow)
        if noisy == len(self._cases):
            return Comparison(status="not compared", reference=reference, detail=_TOO_NOISY)
        if not differs:
            detail = "; ".join(filter(None, (detail, overflow, NOTHING_VALID if empty else "")))
        return Comparison(
            status="different" if differs or not shapes else "same",
            reference=reference,
            samples=tuple(shapes),
            largest_difference=largest if shapes else None,
            detail=detail
            if shapes
            else "on every sample, though rounding alone changes the original as much",
        )

    def _run_other(
        self, path: Path, feeds: Feeds, expected: dict[str, Any], tolerance: Tolerance
    ) -> dict[str, Any]:
        """The two runners disagree on some operators, and that is no difference between the models."""
        actual = self._run_model(path, feeds)
        if self._original.runner == sessions.REFERENCE and difference(expected, actual, tolerance).excess > 1:
            with contextlib.suppress(ChildError):
                alike = self._run(sessions.REFERENCE, path, feeds)
                return alike if difference(expected, alike, tolerance).excess <= 1 else actual
        return actual

    def _run_model(self, path: Path, feeds: Feeds) -> dict[str, Any]:
        try:
            return self._run(sessions.RUNTIME, path, feeds)
        except ChildError as error:
            if error.fatal or not (
                self._original.runner == sessions.REFERENCE or _RUNTIME_LACKS.search(str(error))
            ):
                raise
            with contextlib.suppress(ChildError):
                return self._run(sessions.REFERENCE, path, feeds)
            raise

    def _settle_ties(
        self, feeds: Feeds, expected: dict[str, Any], actual: dict[str, Any], tolerance: Tolerance
    ) -> bool:
        """Put `actual` in the original's order where scores tie. True if nothing else set them apart."""
        if difference(expected, actual, tolerance).excess <= 1 or not (ties := Ties(self._graph)).watched:
            return False
        with contextlib.suppress(ChildError):
            seen = peek(self._original.path, feeds, ties.watched, self._settings)
            actual.update(ties.settle(expected, actual, seen, tolerance))
        return difference(expected, actual, tolerance).excess <= 1

    def _is_quantisation_noise(
        self, feeds: Feeds, expected: dict[str, Any], found: Difference, tolerance: Tolerance
    ) -> bool:
        """In a deep quantised model, one code that rounds the other way changes all that follow it."""
        for seed in range(3 if tolerance.overall else 0):
            with contextlib.suppress(ChildError):
                arguments = str(self._original.path), feeds, found.output, _NUDGE, seed
                again = in_runtime(sessions.run_nudged, self._settings, *arguments)
                own = difference({found.output: expected[found.output]}, again, tolerance)
                if found.excess <= 1.5 * own.excess < np.inf:
                    return True
        return False

    def _is_unstable(
        self, feeds: Feeds, expected: dict[str, Any], found: Difference, tolerance: Tolerance
    ) -> bool:
        """Whether the original disagrees with itself when its inputs move a hair, as at a tie."""
        rng = np.random.default_rng(0)
        for _ in range(0 if self._settings.inputs else 3):
            nudged = {
                name: np.asarray(array * (1 + _NUDGE * rng.standard_normal(array.shape)), array.dtype)
                if array.dtype == np.float32
                else array
                for name, array in feeds.items()
            }
            with contextlib.suppress(ChildError):
                again = self._run(self._original.runner, self._original.path, nudged)
                own = difference({found.output: expected[found.output]}, again, tolerance)
                if own.excess > max(1, found.excess / 4) or own.excess == np.inf:
                    return True
        return False

    def close(self) -> None:
        with contextlib.suppress(ChildError):
            _child.call(sessions.close, seconds=self._settings.timeout)


def in_runtime(function: Callable[..., T], settings: Settings, *args: Any) -> T:
    """`function(*args)` in onnxruntime's process. Raises `ChildError`, with a short message."""
    try:
        return _child.call(function, *args, seconds=settings.timeout)
    except ChildError as error:
        raise ChildError(_brief(error), fatal=error.fatal) from error


def peek(path: Path, feeds: Feeds, names: list[str], settings: Settings) -> dict[str, Any]:
    """Inner tensors of a model's main graph, by name. Raises `ChildError`."""
    return in_runtime(sessions.peek, settings, str(path), feeds, names) if names else {}


class _Replay:
    """An iterator that can be gone through again."""

    def __init__(self, items: Iterator[Feeds]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Feeds]:
        self._items, copy = itertools.tee(self._items)
        return copy


def _brief(error: ChildError) -> str:
    text = re.sub(
        r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:|/\S+\.(cc|h):\d+ ", "", str(error)
    )
    return " ".join(text.split())[:300]
