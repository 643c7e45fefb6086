"""Test a rule the way the built-in ones are tested.

A model is ONNX text, a path to such text (`.onnxtxt`) or to an `.onnx` file, or a `ModelProto`.
`options` are those of `onnxdoctor.check`. The comparisons and builds are real: they need `tensorrt-rtx`.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import onnx

from .jobs.checking import check_model
from .jobs.fixing import FixPlan, fix_model
from .lint.discovery import Catalogue, installed
from .lint.rules import Rule
from .results import Finding, FixResult
from .settings import Options, make_settings

__all__ = ["assert_fires", "assert_fixes", "assert_fixture", "assert_silent", "load"]

Model = str | Path | onnx.ModelProto
_DIRECTIVE = re.compile(r"^# *([a-z_]+): *(.*?) *$", re.M)


def load(model: Model, weights: Iterable[str] = ()) -> onnx.ModelProto:
    """Parse a model. The inputs named in `weights`, or in a line `# weights: a, b`, become random weights."""
    if isinstance(model, Path):
        model = onnx.load(model) if model.suffix == ".onnx" else model.read_text(encoding="utf-8")
    if isinstance(model, str):
        weights = [*weights, *_listed(_directives(model).get("weights", ""))]
        model = onnx.parser.parse_model(model)
    rng = np.random.default_rng(0)
    for name in weights:
        (info,) = (each for each in model.graph.input if each.name == name)
        shape = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        if dtype.kind in "iu":
            array = rng.integers(max(np.iinfo(dtype).min, -128), min(np.iinfo(dtype).max, 255) + 1, shape)
        else:  # scaled, so that activations stay near 1
            array = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 4)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array).astype(dtype), name))
        model.graph.input.remove(info)
    return model


def assert_fires(rule: Rule | str, model: Model, **options: Unpack[Options]) -> list[Finding]:
    """The rule reports the model. Returns its findings."""
    found = _findings(rule, model, options)
    assert found, f"{_name(rule)} is silent"
    return found


def assert_silent(rule: Rule | str, model: Model, **options: Unpack[Options]) -> None:
    found = _findings(rule, model, options)
    assert not found, f"{_name(rule)} fires: {found[0].message}"


def assert_fixes(
    rule: Rule | str, model: Model, *, compared: bool = True, **options: Unpack[Options]
) -> FixResult:
    """The rule's fix keeps its promises.

    With every installed rule at work, as for a user: the fix is applied and settles, no error remains,
    inputs and outputs keep their names and order, the results are the same on random inputs of several
    sizes, and TensorRT builds the outcome. `compared=False` is for an original that nothing can run.
    """
    name, before = _name(rule), load(model)
    is_unsafe = any(finding.fix == "unsafe" for finding in _findings(rule, before, options))
    result = fix_model(before, make_settings(options), FixPlan(unsafe=is_unsafe), _catalogue(rule))
    left = [each for each in result.findings if each.rule == name or each.severity == "error"]
    left = [each for each in left if each.severity != "info" or each.fix != "none"]
    assert not left, f"after fixing, {left[0].rule} remains: {left[0].message} ({left[0].fix_summary})"
    assert any(finding.rule == name for finding in result.fixed), f"{name} fixed nothing"
    assert result.comparison and result.build, result.comparison
    assert result.comparison.status == ("same" if compared else "not compared"), result.comparison
    assert result.build.ok, result.build
    assert result.model is not None
    for part in ("input", "output"):
        old, new = ([each.name for each in getattr(m.graph, part)] for m in (before, result.model))
        assert (new[: len(old)] if is_unsafe else new) == old, f"the {part}s changed from {old} to {new}"
    return result


def assert_fixture(rule: Rule | str, path: Path) -> None:
    """Hold a file of ONNX text to what its comments say.

    # fires: 8.6, 10.3      targets on which the rule reports it; its fix, if any, must then work
    # silent: rtx-1.7       targets on which it does not
    # severity: warning     what the findings must have; likewise `effect` and `fix`
    # compared: no          nothing can run the original
    # dims: n=2:4:8         any keyword of `onnxdoctor.check`; `inputs` names a file beside this one
    """
    said = _directives(path.read_text(encoding="utf-8"))
    given: dict[str, Any] = {key: text for key, text in said.items() if key in Options.__annotations__}
    options = cast(Options, {key: int(text) if key == "max_items" else text for key, text in given.items()})
    if "inputs" in given:
        options["inputs"] = path.with_name(given["inputs"])
    fires, silent = _listed(said.get("fires", "")), _listed(said.get("silent", ""))
    assert fires or silent, f"{path} needs a line `# fires: TARGET` or `# silent: TARGET`"
    for options["target"] in silent:
        assert_silent(rule, path, **options)
    for options["target"] in fires:
        found = assert_fires(rule, path, **options)
        for key in said.keys() & {"severity", "effect", "fix"}:
            assert {getattr(finding, key) for finding in found} == {said[key]}, found
        if any(finding.fix != "none" for finding in found):
            assert_fixes(rule, path, compared=said.get("compared") != "no", **options)


def _directives(text: str) -> dict[str, str]:
    return dict(_DIRECTIVE.findall(text))


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _name(rule: Rule | str) -> str:
    return rule if isinstance(rule, str) else rule.name


def _catalogue(rule: Rule | str) -> Catalogue:
    name = _name(rule)
    if isinstance(rule, str):
        installed().named(name)
        return installed()
    others = tuple(each for each in installed().rules if each.name != name)
    return Catalogue(others, installed().lowerings).extended([rule])


def _findings(rule: Rule | str, model: Model, options: Options) -> list[Finding]:
    findings = check_model(load(model), make_settings(options), _catalogue(rule)).findings
    for finding in findings:
        assert finding.rule != "rule-crashed", finding.message
    return [finding for finding in findings if finding.rule == _name(rule)]
