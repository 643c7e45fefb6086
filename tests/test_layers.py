"""Imports point one way, as docs/architecture.md says."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)


def imports(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), package)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_the_engine_imports_downward_and_no_rule():
    assert sorted(LAYERS) == sorted(path.parent.name for path in ROOT.glob("onnxdoctor/*/__init__.py"))
    for index, layer in enumerate(LAYERS):
        above = ("onnxdoctor_rules", *(f"onnxdoctor.{name}" for name in LAYERS[:index]))
        for path in (ROOT / "onnxdoctor" / layer).rglob("*.py"):
            assert not [name for name in imports(path) if name.startswith(above)], path


def test_rules_import_only_the_rule_api():
    for path in (ROOT / "rules").rglob("*.py"):
        assert {name for name in imports(path) if name.startswith("onnxdoctor")} <= {"onnxdoctor.rule_api"}, (
            path
        )
