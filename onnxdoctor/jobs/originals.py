"""Ways to get a model's true results, even where onnxruntime cannot run it as it is."""

from collections.abc import Callable, Iterator, Sequence

from ..lint.discovery import Catalogue
from ..lint.problems import Fix
from ..lint.rewriter import rewrite
from ..model.document import Document
from ..model.facts import Facts
from ..model.reader import Source, read
from ..results import Finding
from ..settings import Settings
from ..verify import sessions
from ..verify.comparer import Original
from .staging import Stage, finish


def originals(
    source: Source,
    document: Document,
    facts: Facts,
    settings: Settings,
    scratch: Stage,
    catalogue: Catalogue,
    goes_beyond: Callable[[int], bool] = lambda _: False,
) -> Iterator[Original]:
    """The most direct first. `document` is `source` as read, and stays as it is.

    A repair with no independent spelling would be compared with itself. So repairs alone make an
    original only if the other model `goes_beyond` that many of them.
    """
    path = scratch.repeatable(document) or scratch.unchanged(document)
    yield Original(path)
    # The reference evaluator does not validate, and makes up a result for a pool of the wrong rank.
    if not any(node.op_type.endswith("Pool") for node in facts.conflicts):
        yield Original(path, sessions.REFERENCE)
    copy = read(source)
    applied = rewrite(copy, catalogue, settings, lambda fix: fix.reference).applied
    if applied and (any(fix.reference is not fix.rewrite for _, fix in applied) or goes_beyond(len(applied))):
        path = scratch.repeatable(copy) or scratch.save(finish(copy))
        yield Original(path, note=_preparation(applied))
        yield Original(path, sessions.REFERENCE, _preparation(applied))


def _preparation(applied: Sequence[tuple[Finding, Fix]]) -> str:
    """What had to be done to the original before anything could run it."""
    respelled = sorted({finding.rule for finding, fix in applied if fix.reference is not fix.rewrite})
    repaired = sorted({finding.rule for finding, fix in applied if fix.reference is fix.rewrite})
    notes = (
        respelled and f"the original's {', '.join(respelled)} nodes respelled independently so that it runs",
        repaired and f"except the fixes of {', '.join(repaired)}, whose input nothing can run",
    )
    return "; ".join(note for note in notes if note)
