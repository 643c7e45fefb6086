"""Sizes that are not known until run time, with enough algebra to follow a Reshape."""

import itertools
from collections.abc import Iterable
from typing import TypeAlias, TypeGuard

_Product = tuple[str, ...]
_MAX_TERMS = 16
_MAX_NAME = 200
_counter = itertools.count()


class Size:
    """A polynomial in named dimensions. Equal objects are equal sizes; unequal ones still may be."""

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[_Product, int], ...]) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        parts = ["*".join(([str(n)] if n != 1 or not names else []) + list(names)) for names, n in self.terms]
        return "+".join(reversed(parts)).replace("+-", "-")

    def __str__(self) -> str:
        return "?" if "?" in (text := repr(self)) else text

    def __add__(self, other: "Dim") -> "Dim":
        return _collect((*self.terms, *_terms(other)))

    def __mul__(self, other: "Dim") -> "Dim":
        return _collect((tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in _terms(other))

    def __neg__(self) -> "Dim":
        return self * -1

    def __sub__(self, other: "Dim") -> "Dim":
        return self + -other

    def __rsub__(self, other: "Dim") -> "Dim":
        return -self + other

    def __floordiv__(self, other: "Dim") -> "Dim":
        return _divide(self, other)

    def __rfloordiv__(self, other: "Dim") -> "Dim":
        return _divide(other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def is_nonnegative(self) -> bool:
        return all(factor > 0 for _, factor in self.terms)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def named(name: str) -> Size:
    return Size((((name,), 1),))


def fresh() -> Size:
    """A size about which nothing is known."""
    return named(f"?{next(_counter)}")


def is_static(shape: Shape | None) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and all(isinstance(dim, int) for dim in shape)


def volume(shape: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in shape:
        total = total * dim
    return total


def show(shape: Iterable[object] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(str, shape))}]"


def _terms(dim: Dim) -> tuple[tuple[_Product, int], ...]:
    return dim.terms if isinstance(dim, Size) else (((), int(dim)),)


def _collect(terms: Iterable[tuple[_Product, int]]) -> Dim:
    total: dict[_Product, int] = {}
    for names, factor in terms:
        total[names] = total.get(names, 0) + factor
    kept = tuple(sorted((names, factor) for names, factor in total.items() if factor))
    if not any(names for names, _ in kept):
        return kept[0][1] if kept else 0
    too_big = len(kept) > _MAX_TERMS or any(len(names) > _MAX_TERMS or abs(n) > 2**63 for names, n in kept)
    return fresh() if too_big else Size(kept)


def _divide(top: Dim, bottom: Dim) -> Dim:
    """Exact where one polynomial divides the other; else a new name for the rounded quotient."""
    lead, factor = max(_terms(bottom), key=lambda term: (len(term[0]), term[0]))
    quotient: Dim = 0
    rest = top
    for _ in range(_MAX_TERMS if factor else 0):
        if rest == 0:
            return quotient
        names, number = max(_terms(rest), key=lambda term: (len(term[0]), term[0]))
        left = list(names)
        for name in lead:
            if name in left:
                left.remove(name)
        if number % factor or len(left) != len(names) - len(lead):
            break
        step = _collect([(tuple(left), number // factor)])
        quotient, rest = quotient + step, rest - step * bottom
    name = f"({top!r})//({bottom!r})"
    return named(name) if len(name) < _MAX_NAME else fresh()
