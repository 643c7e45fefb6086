"""`compare`."""

from ..builder.device import find_device
from ..builder.run import builder_for
from ..model.facts import Facts
from ..model.padded import padded_outputs
from ..model.reader import Source, read
from ..results import BuildResult, Comparison
from ..settings import Settings
from ..targets.installed import HOW_TO_INSTALL
from ..verify.closeness import tolerance_for
from ..verify.comparer import Comparer
from .building import build_file
from .checking import every_rule, open_model, path_of
from .originals import originals
from .staging import stage


def compare_models(source: Source, other: Source, settings: Settings) -> Comparison:
    documents = open_model(source, settings), read(other)
    facts = [Facts(each.model) for each in documents]
    tolerance = max(tolerance_for(each.model, known) for each, known in zip(documents, facts))
    with stage() as scratch:
        first = originals(source, documents[0], facts[0], settings, scratch, every_rule(settings))
        second = scratch.repeatable(documents[1]) or scratch.unchanged(documents[1])
        comparer = Comparer(documents[0].model, first, settings)
        try:
            return comparer.compare(second, tolerance, padded=padded_outputs(documents[1].model))
        finally:
            comparer.close()


def compare_with_engine(source: Source, settings: Settings) -> tuple[Comparison, BuildResult | None]:
    """The build is None where this machine can run no engine."""
    document, builder = open_model(source, settings), builder_for(settings.target)
    problem = find_device(builder).problem if builder else f"no TensorRT is installed; {HOW_TO_INSTALL}"
    if problem:
        hint = "`onnxdoctor check` finds the known wrong results without running an engine"
        return Comparison(status="not compared", detail=f"{problem}. {hint}"), None
    with stage() as scratch:
        build = build_file(scratch.unchanged(document), path_of(source), settings)
    said = next(iter((*build.errors, build.detail)))
    return build.comparison or Comparison(status="not compared", detail=f"no engine was built: {said}"), build
