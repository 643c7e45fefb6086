"""One row of the tables of restrictions, and the tests that rows share."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from onnxdoctor.rule_api import (
    Context,
    Declined,
    Evidence,
    Fix,
    Node,
    Problem,
    Severity,
    attribute,
    is_static,
    is_used,
    operand,
    rejected,
    safe,
    show,
)

from .upgrades import evidence_for, upgrade_advice

ALL = "classic, rtx"
REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare"
)

Test = Callable[[Node, Context], object]
"""Truthy where the row applies. A string goes into the finding's detail."""
Cure = Callable[[Node, Context], Fix | Declined | None]


@dataclass(frozen=True)
class Restriction:
    """`releases` refuse the `ops` with `what`. Where `cure` has nothing, the operator's lowering is asked."""

    ops: str
    releases: str
    what: str
    applies: Test
    help: str
    _: KW_ONLY
    cure: Cure | None = None
    severity: Severity = "error"
    evidence: Evidence = "source"
    """For classic releases."""

    def check(self, node: Node, context: Context) -> Iterator[Problem]:
        target = context.target
        if not (target.within(self.releases) and (found := self.applies(node, context))):
            return
        verb = "refuses" if self.severity == "error" else "may refuse"
        yield rejected(
            node,
            f"{target} {verb} {node.op_type} with {self.what}",
            help=f"{self.help} {upgrade_advice(target, lambda later: not later.within(self.releases))}",
            fix=(self.cure and self.cure(node, context)) or context.lowering(node),
            severity=self.severity,
            evidence=evidence_for(target, self.evidence),
            detail=found if isinstance(found, str) else "",
        )


class Attribute(Restriction):
    """A row of `unsupported-attribute`."""


class OperandShape(Restriction):
    """A row of `unsupported-shape`."""


class Output(Restriction):
    """A row of `unsupported-output`."""


class Opset(Restriction):
    """A row of `unsupported-opset`."""


def given(name: str, refused: Callable[[Any], object]) -> Test:
    """The node has the attribute, with a value that is refused."""

    def test(node: Node, _: Context) -> object:
        value = attribute(node, name)
        return value is not None and refused(value) and f"{name}={value}"

    return test


def ranked(refused: Callable[[int], bool], index: int = 0) -> Test:
    """An input's rank is known, and refused."""

    def test(node: Node, context: Context) -> object:
        shape = context.shape(operand(node, index))
        return shape is not None and refused(len(shape)) and f"shape {show(shape)}"

    return test


def dynamic(index: int = 0, axes: slice = slice(None)) -> Test:
    """One of an input's `axes` has no fixed length."""

    def test(node: Node, context: Context) -> object:
        shape = context.shape(operand(node, index))
        return shape is not None and not is_static(shape[axes]) and f"shape {show(shape)}"

    return test


def names_more_outputs(node: Node, _: Context) -> bool:
    return any(value.name for value in node.outputs[1:])


def changed(summary: str, **attributes: Any) -> Cure:
    """The same node with other attributes. None drops one."""
    return lambda node, _: safe(lambda op: op.copy(node, **attributes), summary)


def drop_unused_outputs(node: Node, _: Context) -> Fix | None:
    if any(is_used(node, index) for index in range(1, len(node.outputs))):
        return None
    return safe(lambda op: op.copy(node, outputs=1), "drop the outputs that nothing reads")
