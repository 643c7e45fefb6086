"""The fix loop: check, apply what can be applied, and again until nothing changes."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from ..errors import OnnxDoctorError
from ..model.document import Document
from ..model.walk import graphs, values
from ..results import Finding
from ..settings import Settings
from .checker import Hit, crashed, run_rules
from .context import Context
from .discovery import Catalogue
from .problems import Declined, Fix, Rewrite
from .sketch import sketch
from .spelling import NeedsOpset
from .splice import LINEAGE, Round
from .upgrade import raise_opset

MAX_REPEATS = 8
"""How often a rule may rewrite its own output before it is taken not to settle."""
MAX_ROUNDS = 1000

Choice = Callable[[Fix], Rewrite | None]
"""Which rewrite of a fix to apply, if any."""


@dataclass
class Rewritten:
    context: Context
    """Of the final state."""
    applied: list[tuple[Finding, Fix]] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def rewrite(
    document: Document, catalogue: Catalogue, settings: Settings, choose: Choice, limit: int | None = None
) -> Rewritten:
    """Fix the document in place. With `limit`, stop after that many fixes."""
    return _Loop(document, catalogue, settings, choose, limit).run()


class _Loop:
    def __init__(
        self, document: Document, catalogue: Catalogue, settings: Settings, choose: Choice, limit: int | None
    ) -> None:
        self._new_context = functools.partial(Context, document, settings, catalogue.lowerings)
        self._rules, self._choose, self._limit = catalogue.rules, choose, limit
        self._result = Rewritten(self._new_context())
        self._given_up: dict[object, str] = {}
        self._crashes: dict[str, Finding] = {}
        self._edits: Counter[object] = Counter()

    def run(self) -> Rewritten:
        result = self._result
        for round_number in range(MAX_ROUNDS + 1):
            hits, crashes = run_rules(result.context, self._rules)
            if round_number == MAX_ROUNDS or not self._round(hits):
                break
            result.context = self._new_context()
        result.remaining = [*map(self._as_left, hits), *crashes, *self._crashes.values()]
        if result.applied:
            _reconcile_annotations(result.context)
        return result

    def _as_left(self, hit: Hit) -> Finding:
        reason = self._given_up.get(_identity(hit))
        return hit.finding if reason is None else replace(hit.finding, fix="none", fix_summary=reason)

    def _round(self, hits: list[Hit]) -> bool:
        """Apply every local fix, or else one that needs the whole graph. False if nothing changed."""
        work = [
            (hit, fix, chosen)
            for hit in hits
            if isinstance(fix := hit.problem.fix, Fix)
            and (chosen := self._choose(fix))
            and _identity(hit) not in self._given_up
        ]
        edits, before = Round(self._result.context), len(self._result.applied)
        waiting: list[tuple[NeedsOpset, Hit]] = []
        for hit, fix, chosen in sorted(work, key=lambda item: item[1].whole_graph):
            done = len(self._result.applied)
            if (self._limit is not None and done >= self._limit) or (fix.whole_graph and done > before):
                break
            try:
                self._apply(edits, hit, fix, chosen)
            except NeedsOpset as need:
                waiting.append((need, hit))
        if len(self._result.applied) > before:
            edits.finish()
            self._credit(work)
            return True
        return any(self._raise_opset(*each) for each in sorted(waiting, key=lambda each: each[0].version))

    def _credit(self, work: list[tuple[Hit, Fix, Rewrite]]) -> None:
        """One fix of the whole graph may have removed the nodes of several problems that share it."""
        applied = self._result.applied
        last = applied[-1][1]
        if last.whole_graph:
            gone = [hit for hit, fix, _ in work if fix is last and hit.node and hit.node.graph is None]
            applied += [(hit.finding, last) for hit in gone if not self._edits[_identity(hit)]]

    def _apply(self, edits: Round, hit: Hit, fix: Fix, chosen: Rewrite) -> None:
        rule, node, identity = hit.finding.rule, hit.node, _identity(hit)
        try:
            repeats = node.meta.get(LINEAGE, ()).count(rule) if node else 0
            if max(repeats, self._edits[identity]) >= MAX_REPEATS:
                raise RuntimeError("its fix does not settle")
            if edits.apply(node, chosen, rule):
                self._edits[identity] += 1
                context = self._result.context
                after = sketch(context, edits.made) if context.settings.sketches else None
                self._result.applied.append((replace(hit.finding, after=after), fix))
        except Declined as reason:
            self._given_up[identity] = str(reason)
        except (NeedsOpset, OnnxDoctorError):
            raise
        except Exception as error:
            self._given_up[identity] = "the fix failed"
            self._crashes.setdefault(rule, crashed(rule, node, error))

    def _raise_opset(self, need: NeedsOpset, hit: Hit) -> bool:
        context = self._result.context
        old = context.opset
        try:
            if need.version > context.target.opset:
                raise Declined(f"{need}, and {context.target} stops at {context.target.opset}")
            raise_opset(context, need.version)
        except Declined as reason:
            if need.optional:  # the next round tries the rewrite again, without
                context.document.unreachable_opsets.add(need.version)
                return True
            self._given_up[_identity(hit)] = str(reason)
            return False
        self._result.notes.append(f"the opset was raised from {old} to {need.version}: {need}")
        return True


def _identity(hit: Hit) -> object:
    return hit.finding.rule, hit.problem.where, hit.problem.message, hit.problem.detail


def _reconcile_annotations(context: Context) -> None:
    """Correct the declared types and shapes that the graph contradicts; they would fail onnx's checker."""
    for graph in graphs(context.graph):
        for value in values(graph):
            if value.producer() is None or (value.type is None and not value.is_graph_output()):
                continue
            info = context.facts.info(value)
            if info.container or not isinstance(value.type, ir.TensorType | None):
                continue
            if info.dtype is not None and info.dtype != value.dtype:
                value.type = ir.TensorType(info.dtype)
            if info.shape is not None and value.shape is not None and _contradicts(value.shape, info.shape):
                value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in info.shape])


def _contradicts(declared: ir.Shape, inferred: tuple[object, ...]) -> bool:
    pairs = zip(declared, inferred)
    return len(declared) != len(inferred) or any(
        isinstance(a, int) and isinstance(b, int) and 0 <= a != b for a, b in pairs
    )
