"""How much it shows that two results agree."""

import enum
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .closeness import is_float


class Evidence(enum.IntEnum):
    NONE = 0
    """The tensor is empty or has no finite element."""
    FLAT = 1
    """All its elements are one number, as behind a threshold that nothing passed."""
    VARIED = 2


def evidence_of(array: Any) -> Evidence:
    if isinstance(array, list):
        return max(map(evidence_of, array), default=Evidence.FLAT)
    if array is None:
        return Evidence.FLAT
    numbers = array[np.isfinite(array)] if is_float(array) and not np.isfinite(array).all() else array
    if not numbers.size:
        is_infinite = array.size and not np.isnan(array).all()  # which is a result, of a mask for one
        return Evidence.FLAT if is_infinite else Evidence.NONE
    return Evidence.VARIED if np.any(numbers != numbers.flat[0]) else Evidence.FLAT


def lacking(samples: Iterable[Mapping[str, Any]]) -> str | None:
    """An output of which no sample shows anything."""
    shown: dict[str, bool] = {}
    for results in samples:
        for name, array in results.items():
            shown[name] = shown.get(name) or evidence_of(array) > Evidence.NONE
    return next((name for name, is_shown in shown.items() if not is_shown), None)


def has_nan(array: Any) -> bool:
    return is_float(array) and bool(np.isnan(array).any())


def where_defined(expected: Any, actual: Any) -> Any:
    """`actual`, with a NaN wherever the original has one: a fix need not fail where the original does."""
    if not (has_nan(expected) and is_float(actual) and expected.shape == actual.shape):
        return actual
    return np.where(np.isnan(expected), expected, actual).astype(actual.dtype)
