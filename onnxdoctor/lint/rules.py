"""How rules and lowerings are declared."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from .problems import Fix, Problem

if TYPE_CHECKING:
    from .context import Context

NodeCheck = Callable[[ir.Node, "Context"], Iterable[Problem]]
ModelCheck = Callable[["Context"], Iterable[Problem]]
Lower = Callable[[ir.Node, "Context"], Fix | None]


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    page: str
    """Markdown. The first paragraph is the summary."""
    node_check: NodeCheck | None = None
    model_check: ModelCheck | None = None
    ops: tuple[str, ...] | None = None
    releases: str = "classic, rtx"
    explains: tuple[str, ...] = ()
    fallback: bool = False

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


@dataclass(frozen=True, eq=False)
class Lowering:
    ops: tuple[str, ...] | None
    lower: Lower


def rule(
    name: str,
    *,
    ops: Iterable[str] | None = None,
    releases: str = Rule.releases,
    explains: Sequence[str] = (),
    fallback: bool = False,
) -> Callable[[NodeCheck], Rule]:
    """Declare a rule that looks at one node at a time. The function's docstring is its page.

    ops: `Relu`, or `com.microsoft::Gelu` outside the standard domain. By default, every node.
    releases: the targets for which it runs, as in `Target.within`.
    explains: regular expressions for the messages in TensorRT's log that it accounts for.
    fallback: keep quiet about a node for which another rule has an error with the same effect.
    """

    def declare(check: NodeCheck) -> Rule:
        kinds = None if ops is None else (ops,) if isinstance(ops, str) else tuple(ops)
        return Rule(name, inspect.getdoc(check) or name, check, None, kinds, releases, (*explains,), fallback)

    return declare


def model_rule(
    name: str, *, releases: str = Rule.releases, explains: Sequence[str] = (), fallback: bool = False
) -> Callable[[ModelCheck], Rule]:
    """Declare a rule that looks at the model as a whole."""

    def declare(check: ModelCheck) -> Rule:
        return Rule(name, inspect.getdoc(check) or name, None, check, None, releases, (*explains,), fallback)

    return declare


def page(name: str, text: str, *, explains: Sequence[str] = ()) -> Rule:
    """Declare the page of a problem that is found before rules run, or only in a log."""
    return Rule(name, inspect.cleandoc(text), explains=tuple(explains))


def lowering(*ops: str) -> Callable[[Lower], Lowering]:
    """Declare how to spell operators in simpler ones; with no `ops`, a last resort for any.

    The function returns a `Fix`, returns None if it does not apply, or raises `Declined`. It finds no
    fault: rules ask for it with `context.lowering(node)`, and `Ops` uses it when a rewrite asks for an
    operator that the target or the model's opset lacks.
    """
    return lambda lower: Lowering(ops or None, lower)
