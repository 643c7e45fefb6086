"""From a failure in TensorRT's words to the rule that accounts for it, and to the node.

Nothing here knows a rule. Each declares the messages that it explains and the operators that it
looks at. Where the message is only that an operator is missing, the rules are run: on the model if
there is one, and else on a model of that one operator.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import onnx
import onnx_ir as ir

from ..builder.engine import Answer
from ..errors import OnnxDoctorError
from ..lint.checker import Hit, graph_path, node_label, run_rules
from ..lint.context import Context
from ..lint.rules import Rule
from ..logs import grammar
from ..logs.locate import Locator
from ..logs.records import Failure
from ..logs.symptom import failures_of
from ..model.document import Document
from ..model.reader import read
from ..model.walk import op_id, schema
from ..results import Finding
from ..settings import Settings
from ..targets import Target, all_targets
from .checking import every_rule

UNEXPLAINED = "build-failed"
_LONGEST_QUOTE = 500
_NOISE = re.compile(
    r" ?In \S{1,80} at /\S{1,200}?:\d+|\[\w+\.(?:cpp|h):[^\]]{0,200}\] ?|^.{0,200}?Error Code \d+: "
)


class Verdict(NamedTuple):
    finding: Finding
    target: Target | None = None
    """The release for which a rule gave the finding. None if it rests on the message alone."""
    confirmed: bool = False
    """Whether that was on the user's model."""


class Diagnoser:
    def __init__(self, settings: Settings, document: Document | None = None) -> None:
        self._settings, self._catalogue = settings, every_rule(settings)
        self._patterns = [
            (rule, re.compile(each)) for rule in self._catalogue.rules for each in rule.explains
        ]
        self._context = Context(document, settings, self._catalogue.lowerings) if document else None
        self.locator = Locator(document.model.graph) if document else None
        self._hits: dict[object, list[Hit]] = {}
        self._lone: dict[object, Finding | None] = {}

    def is_explained(self, text: str) -> bool:
        return any(pattern.search(text) for _, pattern in self._patterns)

    def diagnose(self, failure: Failure, target: Target | None, nodes: Sequence[ir.Node] = ()) -> Verdict:
        """`target` is None where the release is not known. `nodes` are at fault, if that is known."""
        nodes = nodes or (self.locator.locate(failure) if self.locator else [])
        op = failure.op or (nodes[0].op_type if len(nodes) == 1 else "")
        domain = nodes[0].domain if nodes and nodes[0].op_type == op else failure.domain
        forms = grammar.releases_that_say(failure.text)
        targets = [target] if target else _newest_first([t for t in all_targets() if t.within(forms)])
        rules = self._explaining(failure, op, domain, targets)
        lacking = [each for each in targets if op and op not in each.ops]
        is_missing = failure.no_operator or bool(failure.kind == "parser" and not failure.reason and lacking)
        targets = (lacking or targets) if is_missing else targets
        if verdict := self._confirmed(failure, nodes, rules, targets):
            return verdict
        verdict = self._missing(op, domain, targets[0], rules) if is_missing else None
        verdict = verdict or Verdict(self._by_message(failure, rules[0] if rules else None, op))
        return verdict._replace(finding=self._placed(verdict.finding, failure, nodes))

    def _explaining(
        self, failure: Failure, op: str, domain: str | None, targets: Sequence[Target]
    ) -> list[Rule]:
        """The rules that declare the message, the most particular first."""
        ranks: dict[Rule, tuple[int, ...]] = {}
        for rule, pattern in self._patterns:
            if not (match := pattern.search(failure.text)):
                continue
            ours = _has_op(rule, op, domain)
            if rule.ops and not ours and failure.no_operator:
                continue
            fits_op = ours - bool(op and rule.ops and not ours)
            fits_release = any(each.within(rule.releases) for each in targets)
            rank = (fits_release, fits_op, not rule.fallback, min(len(match[0]), len(pattern.pattern)))
            ranks[rule] = max(rank, ranks.get(rule, rank))
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def _confirmed(
        self, failure: Failure, nodes: Sequence[ir.Node], rules: Sequence[Rule], targets: Sequence[Target]
    ) -> Verdict | None:
        """What `check` finds at that place, or for that message."""
        if self._context is None:
            return None
        names, places = [rule.name for rule in rules], set(nodes)
        for target in targets if rules else targets[:1]:
            # After the likeliest release, only the rules in question are run.
            hits = self._check(target, self._catalogue.rules if target is targets[0] else tuple(rules))
            hits = [hit for hit in hits if hit.finding.severity != "info"]
            explaining = [hit for hit in hits if hit.finding.rule in names]
            explaining.sort(key=lambda hit: names.index(hit.finding.rule))
            refused = [h for h in hits if (h.finding.severity, h.finding.effect) == ("error", "rejected")]
            is_exact = failure.kind != "warning" and (len(nodes) == 1 or failure.no_operator or not rules)
            found = [
                *(hit for hit in explaining if hit.node in places),
                *(hit for hit in refused if hit.node in places and is_exact),
                *(hit for hit in explaining if not (failure.no_operator and failure.op)),
            ]
            if found:
                return Verdict(found[0].finding, target, True)
        return None

    def _check(self, target: Target, rules: tuple[Rule, ...]) -> list[Hit]:
        assert self._context is not None
        if (target, rules) not in self._hits:
            settings = replace(self._settings, target=target)
            context = Context(self._context.document, settings, self._catalogue.lowerings)
            context.facts, context.flow = self._context.facts, self._context.flow
            self._hits[target, rules] = run_rules(context, rules)[0]
        return self._hits[target, rules]

    def _missing(self, op: str, domain: str | None, target: Target, rules: Sequence[Rule]) -> Verdict | None:
        """A log gives an operator's type and seldom its domain, so each that a rule knows is tried."""
        if not op:
            stranger = self._check_alone("Unheard", "custom", target)
            return Verdict(_from_page(self._catalogue.named(stranger.rule), "")) if stranger else None
        declared = self._catalogue.operators()
        foreign = [each.rpartition("::")[0] for each in declared if each.endswith(f"::{op}")]
        standard = [""] if schema(op) and (op not in target.ops or not foreign) else []
        domain = next(iter([*standard, *foreign]), "custom") if domain is None else domain
        if (key := (op, domain, target)) not in self._lone:
            self._lone[key] = self._check_alone(op, domain, target)
        finding = self._lone[key]
        # A rule for a fused operator may need shapes that the lone node lacks, and leave it to a fallback.
        owners = [rule for rule in (*rules, *self._catalogue.rules) if domain and _has_op(rule, op, domain)]
        if owners and not (finding and finding.rule in [rule.name for rule in owners]):
            return Verdict(_from_page(owners[0], f"{domain}::{op}"))
        if finding and domain == "custom":
            finding = replace(finding, op=op, message=finding.message.replace("custom::", ""))
        return Verdict(finding, target) if finding else None

    def _check_alone(self, op: str, domain: str, target: Target) -> Finding | None:
        definition = schema(op, None, domain)
        inputs = [f"x{index}" for index in range(max(1, definition.min_input if definition else 3))]
        outputs = [f"y{index}" for index in range(max(1, definition.min_output if definition else 1))]
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(op, inputs, outputs, domain=domain)],
            "alone",
            [onnx.ValueInfoProto(name=name) for name in inputs],
            [onnx.ValueInfoProto(name=name) for name in outputs],
        )
        opsets = {domain: 1, "": definition.since_version if definition and not domain else target.opset}
        model = onnx.helper.make_model(
            graph, opset_imports=[onnx.helper.make_opsetid(*x) for x in opsets.items()]
        )
        try:
            context = Context(read(model), Settings(target), self._catalogue.lowerings)
            # Whatever the lone node lacks in attributes and types is not the user's fault.
            fitting = [
                r
                for r in self._catalogue.rules
                if r.fallback or _has_op(r, op, domain) or _knows_absence(r, op)
            ]
            hits = run_rules(context, fitting)[0]
        except OnnxDoctorError:
            return None
        found = (hit.finding for hit in hits if hit.node and hit.finding.effect == "rejected")
        finding = next((each for each in found if each.severity == "error"), None)
        return finding and replace(finding, node=None, detail="", fix="none", fix_summary="")

    def _by_message(self, failure: Failure, rule: Rule | None, op: str) -> Finding:
        if rule is None:
            finding = Finding(
                rule=UNEXPLAINED,
                severity="error",
                effect="rejected",
                op=op or None,
                message=f"TensorRT fails, for a reason that no rule knows: {quote(failure)}",
                help="`onnxdoctor reduce MODEL -o small.onnx` cuts out the smallest piece that fails in this "
                "way, and prints the text for a bug report. Try the newest release as well.",
            )
        else:
            finding = _from_page(rule, op)
        return replace(finding, severity="warning") if failure.kind == "warning" else finding

    def _placed(self, finding: Finding, failure: Failure, nodes: Sequence[ir.Node]) -> Finding:
        if not (nodes and self._context):
            return replace(finding, node=failure.node or failure.output or grammar.subject_of(failure.text))
        first, last = nodes[0], node_label(nodes[-1])
        return replace(
            finding,
            graph=graph_path(first, self._context),
            node=node_label(first),
            op=op_id(first),
            detail=f"the first of {len(nodes):,} nodes in question, up to {last}" if len(nodes) > 1 else "",
        )


def build_findings(
    answer: Answer, document: Document, settings: Settings, culprits: Sequence[ir.Node] = ()
) -> list[Finding]:
    """Why a build failed. `settings.target` is the release that built."""
    diagnoser, failures = Diagnoser(settings, document), failures_of(answer)
    findings = []
    for failure in failures if failures[0].kind == "parser" else failures[:1]:
        assert diagnoser.locator is not None
        nodes = culprits or diagnoser.locator.locate(failure, answer.layers)
        verdict = diagnoser.diagnose(failure, settings.target, nodes)
        finding = replace(verdict.finding, severity="error", effect="rejected", evidence="measured")
        if not verdict.confirmed and finding.rule != UNEXPLAINED:
            finding = replace(
                finding, detail=", ".join(filter(None, (finding.detail, f"TensorRT: {quote(failure)}")))
            )
        findings.append(finding)
    return list(dict.fromkeys(findings))


def quote(failure: Failure) -> str:
    """The telling part of the message."""
    has_reason = failure.reason and not grammar.INVALID_NODE.match(failure.reason)
    text = failure.reason if has_reason else grammar.without_prefix(failure.lines[-1])
    return " ".join(_NOISE.sub("", text).split())[:_LONGEST_QUOTE]


def _from_page(rule: Rule, op: str) -> Finding:
    return Finding(
        rule=rule.name,
        severity="error",
        effect="rejected",
        op=op or None,
        message=rule.summary.rstrip("."),
        help=next(_prose(rule), rule.summary),
        evidence="reported",
    )


def _prose(rule: Rule) -> Iterator[str]:
    """The paragraphs after the summary that are neither a formula nor a table."""
    for paragraph in rule.page.split("\n\n")[1:]:
        if paragraph.rstrip().endswith(".") and not paragraph.startswith((" ", "|", "#", "-")):
            yield " ".join(paragraph.split())


def _has_op(rule: Rule, op: str, domain: str | None) -> bool:
    pairs = (each.rpartition("::")[::2] for each in rule.ops or ())
    return any(kind == op and domain in (None, owner) for owner, kind in pairs)


def _knows_absence(rule: Rule, op: str) -> bool:
    said = f"No importer registered for op: {op}\nPlugin not found, are the plugin name, version"
    return any(re.search(pattern, said) for pattern in rule.explains)


def _newest_first(targets: Sequence[Target]) -> list[Target]:
    """Most logs are of classic TensorRT."""
    return sorted(targets, key=lambda each: (each.product == "classic", each.version), reverse=True)
