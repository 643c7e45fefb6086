"""fixtures/RULE/*.onnxtxt: each file says on which targets the rule fires and on which it stays silent."""

from pathlib import Path

import pytest

from onnxdoctor.lint.discovery import installed
from onnxdoctor.testing import assert_fixture

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = [path for path in sorted(FIXTURES.glob("*/*.onnxtxt")) if path.parent.name != "demo"]
BUILT_IN = [
    rule.name
    for rule in installed().rules
    if (check := rule.node_check or rule.model_check) and check.__module__.startswith("onnxdoctor_rules.")
]


@pytest.mark.parametrize("path", CASES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_fixture(path):
    assert_fixture(path.parent.name, path)


@pytest.mark.parametrize("rule", BUILT_IN)
def test_every_rule_has_a_hit_a_near_miss_and_a_page(rule):
    texts = "".join(path.read_text() for path in (FIXTURES / rule).glob("*.onnxtxt"))
    assert "# fires:" in texts
    assert "# silent:" in texts
    assert "\n\n" in installed().named(rule).page
