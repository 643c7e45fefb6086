"""Whether two results are the same, up to rounding."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model.dims import show
from ..model.facts import Facts
from ..model.walk import walk
from ..model.weights import Array

_PRODUCTS = ("Attention", "Conv", "DFT", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN", "STFT")
_QUANTISERS = ("Quantize", "QLinear", "QGemm", "QAttention", "QEmbed", "IntegerToFloat")


class Tolerance(NamedTuple):
    relative: float
    """Of each element, plus the typical size of the tensor's elements."""
    overall: bool = False
    """Judge the tensor's L2 error instead: one flipped rounding moves an element by a whole step."""


FLOAT32 = Tolerance(3e-4)
TF32 = Tolerance(1e-2)
"""By default a GPU rounds the factors of float32 products to 10 bits."""
FLOAT16 = Tolerance(2e-2)
QUANTISED = Tolerance(5e-2, overall=True)


def tolerance_for(model: ir.Model, facts: Facts) -> Tolerance:
    nodes = list(walk(model.graph))
    if any(word in node.op_type for node in nodes for word in _QUANTISERS):
        return QUANTISED
    dtypes = {facts.dtype(value) for node in nodes for value in (*node.inputs, *node.outputs)}
    return (
        QUANTISED if ir.DataType.BFLOAT16 in dtypes else FLOAT16 if ir.DataType.FLOAT16 in dtypes else FLOAT32
    )


def may_use_tf32(model: ir.Model) -> bool:
    return any(word in node.op_type for node in walk(model.graph) for word in _PRODUCTS)


class Difference(NamedTuple):
    excess: float = 0.0
    """The error as a multiple of the tolerance: above 1, the results differ."""
    largest: float = 0.0
    output: str = ""
    description: str = ""


def difference(expected: Mapping[str, Any], actual: Mapping[str, Any], tolerance: Tolerance) -> Difference:
    """Of the output that differs most. `actual` may have more outputs."""
    found = [
        _one(value, actual[name], tolerance)._replace(output=name)
        if name in actual
        else Difference(np.inf, 0.0, name, "is missing")
        for name, value in expected.items()
    ]
    return max(found, default=Difference())._replace(
        largest=max((each.largest for each in found), default=0.0)
    )


def _one(expected: Any, actual: Any, tolerance: Tolerance) -> Difference:
    if isinstance(expected, list) or isinstance(actual, list):
        if not (isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual)):
            return Difference(np.inf, description="is a different sequence")
        return max((_one(a, b, tolerance) for a, b in zip(expected, actual)), default=Difference())
    want, got = np.asarray(expected), np.asarray(actual)
    if want.shape != got.shape:
        return Difference(np.inf, description=f"has shape {show(got.shape)}, not {show(want.shape)}")
    if want.dtype != got.dtype:
        return Difference(np.inf, description=f"has type {got.dtype}, not {want.dtype}")
    if want.dtype.kind in "OUSc":
        return Difference(0.0 if np.array_equal(want, got) else np.inf, description="has other values")
    with np.errstate(all="ignore"):
        return _numbers(want.ravel(), got.ravel(), tolerance)


def _numbers(want: Array, got: Array, tolerance: Tolerance) -> Difference:
    unequal = (want != got) & ((want == want) | (got == got))
    if not unequal.any():
        return Difference()
    a, b = want.astype(np.float64), got.astype(np.float64)
    error = np.where(unequal, np.abs(a - b), 0.0)
    if not np.isfinite(error).all():
        return Difference(np.inf, np.inf, description="has infinities or NaNs in other places")
    largest = float(error.max())
    description = f"differs by up to {largest:.3g}, in {int(unequal.sum())} of {want.size} elements"
    quantised = tolerance.overall and want.dtype.itemsize == 1 and want.dtype.kind != "b"
    if want.dtype.kind in "iub" and not quantised:
        return Difference(np.inf, largest, description=description)
    sizes = np.abs(a[np.isfinite(a)])
    if tolerance.overall:
        ordinary = np.isfinite(a) & (np.abs(a) < 1e4 * max(np.median(sizes), 1.0))  # not a mask's fill value
        excess = float(np.linalg.norm(error[ordinary])) / max(float(np.linalg.norm(a[ordinary])), 1e-6)
        excess = max(excess, np.max(np.where(ordinary, 0.0, np.nan_to_num(error / np.abs(a)))))
    else:
        excess = np.max(error / (np.nan_to_num(np.abs(a), posinf=0.0) + _typical(sizes)))
    return Difference(float(excess) / tolerance.relative, largest, description=description)


def _typical(sizes: Array) -> float:
    """A quantile, because one mask value of -1e9 would make every other error look small."""
    ordinary = sizes[(sizes > 0) & (sizes < 1e4)] if np.any(sizes < 1e4) else sizes
    return max(float(np.quantile(ordinary, 0.9)) if ordinary.size else 0.0, 1e-3)


def close_elements(expected: Array, tolerance: Tolerance) -> Callable[[Array, Array], Array]:
    """A test, element by element, of a part of `expected` against other values."""
    if expected.dtype.kind in "iub":
        return np.equal
    sizes = np.abs(expected.astype(np.float64))
    slack = tolerance.relative * _typical(sizes[np.isfinite(sizes)])
    return lambda want, got: np.isclose(
        got.astype(np.float64), want.astype(np.float64), tolerance.relative, slack, equal_nan=True
    )
