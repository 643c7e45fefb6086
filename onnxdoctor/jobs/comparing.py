"""`compare`."""

from ..model.facts import Facts
from ..model.padded import padded_outputs
from ..model.reader import Source, read
from ..results import Comparison
from ..settings import Settings
from ..verify import sessions
from ..verify.closeness import tolerance_for
from ..verify.comparer import Comparer, Original
from .checking import open_model
from .staging import stage


def compare_models(source: Source, other: Source, settings: Settings) -> Comparison:
    documents = open_model(source, settings), read(other)
    tolerance = max(tolerance_for(each.model, Facts(each.model)) for each in documents)
    with stage() as scratch:
        first, second = (scratch.repeatable(each) or scratch.unchanged(each) for each in documents)
        comparer = Comparer(
            documents[0].model, [Original(first), Original(first, sessions.REFERENCE)], settings
        )
        try:
            return comparer.compare(second, tolerance, padded=padded_outputs(documents[1].model))
        finally:
            comparer.close()
