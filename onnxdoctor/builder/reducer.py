"""Shrink a model for as long as TensorRT refuses it in the same way.

The nodes that the message names are tried first, then ever more of their neighbours, and last the
whole graph. From the first set that fails, halves, quarters and at last single nodes are taken away.
Fixed sizes are preferred; dynamic ones are kept only where the failure needs them.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ..model.contents import SMALL
from ..model.document import Document
from ..model.extract import Extractor, Piece
from ..model.facts import Facts
from ..model.walk import reads, stored_tensor, subgraphs, walk
from .engine import Range
from .run import Profile

_UNKNOWN_SIZE = (1, 4, 16)
_RADII = (1, 2, 4)
_MAX_SUSPECTS = 8


@dataclass(frozen=True)
class Trial:
    """A piece, with the profile to build it at."""

    piece: Piece
    profile: Profile
    cutter: "_Cutter"
    without: frozenset[ir.Node]

    @property
    def size(self) -> int:
        return sum(1 for _ in walk(self.piece.document.model.graph))


class _Cutter:
    """Cuts with the shapes of `facts`. `points` are the facts at min, opt and max."""

    def __init__(self, document: Document, facts: Facts, points: Sequence[Facts]) -> None:
        self._extractor, self._points = Extractor(document, facts), points

    def cut(self, nodes: Sequence[ir.Node], without: frozenset[ir.Node]) -> Trial:
        piece, profile = self._extractor.nodes(nodes, without=without), Profile()
        for value, copy in zip(piece.inputs, piece.document.model.graph.inputs):
            name, dims = copy.name or "", list(copy.shape or ())
            shapes = [facts.shape(value) for facts in self._points]
            fixed = [dim for dim in dims if isinstance(dim, int)]
            if len(fixed) < len(dims):
                profile.shapes[name] = _range(shapes, dims, _UNKNOWN_SIZE)
            elif copy.dtype in (ir.DataType.INT32, ir.DataType.INT64) and math.prod(fixed) <= SMALL:
                entries = [facts.entries(value) for facts in self._points]
                profile.values[name] = _range(entries, [None] * math.prod(fixed), (1, 1, 1))
        return Trial(piece, profile, self, without)


def _range(
    points: Sequence[Sequence[object] | None], fixed: Sequence[object], default: Sequence[int]
) -> Range:
    columns = []
    for index, size in enumerate(fixed):
        seen = [point[index] for point in points if point and len(point) == len(fixed)]
        known = sorted(each for each in seen if isinstance(each, int))
        columns.append([size] * 3 if isinstance(size, int) else known if len(known) == 3 else list(default))
    low, middle, high = (tuple(column[point] for column in columns) for point in range(3))
    return low, middle, high


class Reducer:
    """`fails` builds a trial, and tells whether TensorRT refuses it as it refused the model."""

    def __init__(
        self, document: Document, points: Sequence[Facts], fails: Callable[[Trial], bool], is_dynamic: bool
    ) -> None:
        self._graph, self._fails = document.model.graph, fails
        low, middle, high = points
        self._fixed = [_Cutter(document, each, [each] * 3) for each in dict.fromkeys((middle, high, low))]
        self._dynamic = [_Cutter(document, Facts(document.model), points)] if is_dynamic else []
        self._tried: set[object] = set()

    def reduce(self, suspects: Sequence[ir.Node]) -> Trial | None:
        """None if the failure is in nothing that a piece keeps: an unused weight, say."""
        for nodes in self._starts(suspects):
            for cutter in (self._fixed[0], *self._dynamic):
                if trial := self._attempt(cutter, nodes):
                    return self._finish(self._shrink(trial))
        return None

    def _starts(self, suspects: Sequence[ir.Node]) -> Iterator[list[ir.Node]]:
        yield from ([node] for node in suspects[:_MAX_SUSPECTS])
        if len(suspects) > 1:
            yield list(suspects)
        near = set(suspects[:1])
        for radius in range(1, _RADII[-1] + 1) if near else ():
            near.update([each for node in near for each in _neighbours(node)])
            if radius in _RADII:
                yield list(near)
        yield [node for node in self._graph if not _is_constant(node)]

    def _attempt(
        self,
        cutter: _Cutter,
        nodes: Sequence[ir.Node],
        without: frozenset[ir.Node] = frozenset(),
        below: float = math.inf,
    ) -> Trial | None:
        trial = cutter.cut(nodes, without)
        key = (cutter, tuple(trial.piece.nodes), without)
        if not trial.piece.outputs or trial.size >= below or key in self._tried:
            return None
        self._tried.add(key)
        return trial if self._fails(trial) else None

    def _shrink(self, trial: Trial) -> Trial:
        """Until nothing more can go: nodes, the control flow around a body, nodes within a body."""
        while True:
            before = trial
            trial = _halving(trial, lambda now: now.piece.nodes, self._less)
            for body in (body for node in trial.piece.nodes for body in subgraphs(node)):
                nodes = [node for node in body if not _is_constant(node)]
                if smaller := self._attempt(trial.cutter, nodes, below=trial.size):
                    trial = smaller
                    break
            else:
                trial = _halving(trial, _inner_nodes, self._hollowed)
            if trial is before:
                return trial

    def _less(self, trial: Trial, gone: set[ir.Node]) -> Trial | None:
        nodes = [node for node in trial.piece.nodes if node not in gone]
        return self._attempt(trial.cutter, nodes, trial.without, trial.size)

    def _hollowed(self, trial: Trial, gone: set[ir.Node]) -> Trial | None:
        return self._attempt(trial.cutter, trial.piece.nodes, trial.without | gone, trial.size)

    def _finish(self, trial: Trial) -> Trial:
        """What is left may fail at fixed sizes after all, where shape computations become constants."""
        for cutter in self._fixed if trial.cutter in self._dynamic else ():
            if fixed := self._attempt(cutter, trial.piece.nodes, trial.without, trial.size + 1):
                return self._shrink(fixed)
        return trial


def _halving(
    trial: Trial,
    candidates: Callable[[Trial], list[ir.Node]],
    remove: Callable[[Trial, set[ir.Node]], Trial | None],
) -> Trial:
    """Take runs of nodes away, the last first: a parser stops at the first fault."""
    length = len(candidates(trial))
    while length:
        length = (min(length, len(nodes := candidates(trial))) + 1) // 2
        for end in range(len(nodes), 0, -max(1, length)):
            trial = remove(trial, set(nodes[max(0, end - length) : end])) or trial
        if length == 1:
            break
    return trial


def _inner_nodes(trial: Trial) -> list[ir.Node]:
    outer = set(trial.piece.nodes)
    return [node for node in walk(trial.piece.nodes) if node not in outer and node not in trial.without]


def _is_constant(node: ir.Node) -> bool:
    return (
        bool(node.outputs)
        and stored_tensor(node.outputs[0]) is not None
        and not node.outputs[0].is_graph_output()
    )


def _neighbours(node: ir.Node) -> Iterator[ir.Node]:
    """Within the node's own graph."""
    readers = (reader for value in node.outputs for reader in value.consumers())
    for other in itertools.chain((value.producer() for value in reads(node)), readers):
        if other is not None and other.graph is node.graph and not _is_constant(other):
            yield other
