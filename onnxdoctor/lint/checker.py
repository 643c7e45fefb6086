"""Run rules over a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import onnx_ir as ir

from ..errors import OnnxDoctorError
from ..model.copier import SCOPE, SOURCE_NAME
from ..model.walk import op_id, walk
from ..results import Finding
from ..settings import IgnoredNode
from .context import Context
from .problems import Fix, Problem
from .rules import Rule
from .sketch import sketch


@dataclass(frozen=True)
class Hit:
    """A problem, with the finding that reports it."""

    problem: Problem
    finding: Finding

    @property
    def node(self) -> ir.Node | None:
        return node_of(self.problem)


def node_of(problem: Problem) -> ir.Node | None:
    return problem.where.producer() if isinstance(problem.where, ir.Value) else problem.where


def run_rules(context: Context, rules: Sequence[Rule]) -> tuple[list[Hit], list[Finding]]:
    """The problems, in the order of the graph, and a finding for each rule that raised."""
    active = [rule for rule in rules if context.target.within(rule.releases)]
    found: list[tuple[Rule, Problem]] = []
    crashes: dict[str, Finding] = {}

    def run(rule: Rule, node: ir.Node | None) -> None:
        try:
            if node is not None and rule.node_check:
                found.extend(_checked(rule, rule.node_check(node, context)))
            elif rule.model_check:
                found.extend(_checked(rule, rule.model_check(context)))
        except OnnxDoctorError:
            raise
        except Exception as error:
            # On a node that is not valid ONNX a rule may trip. Another one reports that node.
            if node is None or node not in context.facts.conflicts:
                crashes.setdefault(rule.name, crashed(rule.name, node, error))

    for rule in active:
        run(rule, None)
    by_op: dict[str, list[Rule]] = {}
    order: dict[ir.Node | None, int] = {None: -1}
    for node in walk(context.graph):
        order[node], kind = len(order), op_id(node)
        if kind not in by_op:
            by_op[kind] = [r for r in active if r.node_check and (r.ops is None or kind in r.ops)]
        for rule in by_op[kind]:
            run(rule, node)

    found = [(rule, p) for rule, p in found if node_of(p) not in context.flow.unparsed]
    claimed = {(node_of(p), p.effect) for rule, p in found if p.severity == "error" and not rule.fallback}
    kept = [
        (rule, p)
        for rule, p in found
        if not (rule.fallback and node_of(p) and (node_of(p), p.effect) in claimed)
    ]
    kept = [
        (rule, p) for rule, p in kept if not _is_ignored(rule, node_of(p), context.settings.ignored_nodes)
    ]
    kept.sort(key=lambda pair: (order.get(node_of(pair[1]), -1), pair[0].fallback))
    return [Hit(p, _finding(rule, p, context)) for rule, p in kept], list(crashes.values())


def _is_ignored(rule: Rule, node: ir.Node | None, ignored: Sequence[IgnoredNode]) -> bool:
    if node is None or not ignored:
        return False
    name = node_label(node)
    return any(
        fnmatchcase(rule.name, each.rule) and (name == each.node or fnmatchcase(name, each.node))
        for each in ignored
    )


def _checked(rule: Rule, problems: Iterable[object] | None) -> Iterable[tuple[Rule, Problem]]:
    for problem in problems or ():
        if not isinstance(problem, Problem):
            raise TypeError(f"it yielded a {type(problem).__name__}, not a problem")
        yield rule, problem


def crashed(rule: str, node: ir.Node | None, error: Exception) -> Finding:
    return Finding(
        rule="rule-crashed",
        severity="error",
        effect="rejected",
        node=node.name if node else None,
        op=op_id(node) if node else None,
        message=f"the rule '{rule}' failed, so the verdict is incomplete: {type(error).__name__}: {error}",
        help=f"This is a fault in the rule. Report it to its authors; `--ignore {rule}` leaves it out.",
    )


def _finding(rule: Rule, problem: Problem, context: Context) -> Finding:
    node, fix, where = node_of(problem), problem.fix, problem.where
    focus = [node] if node else [], where if isinstance(where, ir.Value) else None
    return Finding(
        sketch=sketch(context, *focus) if context.settings.sketches else None,
        rule=rule.name,
        severity=problem.severity,
        effect=problem.effect,
        graph=graph_path(node, context) if node else "main",
        node=node_label(node) if node else None,
        op=op_id(node) if node else None,
        message=problem.message,
        help=problem.help or rule.summary,
        fix=fix.safety if isinstance(fix, Fix) else "none",
        evidence=problem.evidence,
        fix_summary=fix.summary if isinstance(fix, Fix) else str(fix or ""),
        detail=problem.detail or (f"'{where.name}'" if isinstance(where, ir.Value) else ""),
    )


def node_label(node: ir.Node) -> str:
    """Its name in the file or, as in TensorRT's messages, its first output's."""
    name = node.meta.get(SOURCE_NAME) or node.name
    return name or (node.outputs[0].name if node.outputs else None) or node.op_type


def graph_path(node: ir.Node, context: Context) -> str:
    """`main/If_3/then_branch`, or `main/CALL/FUNCTION` inside a model-local function."""
    owner = context.flow.owners.get(node.graph) if node.graph is not context.graph and node.graph else None
    scope = node.meta.get(SCOPE, "")
    if owner is None:
        return f"main/{scope}".rstrip("/")
    branch = next((name for name, attr in owner.attributes.items() if attr.value is node.graph), "body")
    scope = scope.removeprefix(owner.meta.get(SCOPE, "")).strip("/")
    return f"{graph_path(owner, context)}/{node_label(owner)}/{branch}/{scope}".rstrip("/")
