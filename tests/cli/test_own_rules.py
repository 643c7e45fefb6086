import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from models import CLEAN, FUSED, HEADER

import onnxdoctor
from onnxdoctor.testing import load

EXAMPLES = Path(__file__).parents[2] / "examples"
CHAIN = (
    HEADER
    + """g (float[n, m] x) => (float[n, m] y) {
    ["a"] a = Sin(x) ["b"] b = Cos(a) ["c"] c = Tanh(b) ["d"] y = Sin(c)
}"""
)
PREAMBLE = "from onnxdoctor.rule_api import *\n"


@pytest.fixture
def rules(tmp_path):
    def write(source):
        (tmp_path / "mine.py").write_text(PREAMBLE + source)
        return tmp_path / "mine.py"

    return write


def test_the_file_example_is_short_passes_its_test_and_fixes(cli, save):
    example = EXAMPLES / "slow_power.py"
    assert len(example.read_text().splitlines()) < 40
    runpy.run_path(str(example))["test_slow_power"]()
    outcome = cli(
        "fix", save(example.with_suffix(".onnxtxt")), "-t", "8.2", "--rules-from", example, "--format", "json"
    )
    assert [finding["rule"] for finding in outcome.models[0]["fixed"]] == ["slow-power"]


def test_the_surgery_example_is_compared_built_and_keeps_metadata():
    model = load(
        HEADER
        + """g (float[n, 4] x, float[4] w) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}> {
            ["scale"] a = Mul(x, w)
            y = com.microsoft.QuickGelu <alpha = 1.5> (a)
        }"""
    )
    onnx.helper.set_model_props(model, {"names": "cat, dog"})
    model.graph.doc_string = model.graph.node[0].doc_string = model.graph.input[0].doc_string = "kept"
    model.graph.node[0].metadata_props.add(key="source", value="net.py:12")
    result = onnxdoctor.fix(model, rules=["our-quick-gelu"], rules_from=[EXAMPLES / "surgery.py"])
    assert result.ok and result.comparison.ok and result.build.ok
    graph = result.model.graph
    assert [node.op_type for node in graph.node] == ["Mul", "Mul", "Sigmoid", "Mul"]
    assert (result.model.metadata_props, graph.doc_string) == (model.metadata_props, "kept")
    assert (graph.node[0], graph.input, graph.output) == (
        model.graph.node[0],
        model.graph.input,
        model.graph.output,
    )


def test_the_package_example_is_found_once_installed(save, tmp_path):
    source, site = shutil.copytree(EXAMPLES / "package", tmp_path / "source"), tmp_path / "site"
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    command = [sys.executable, "-m", "onnxdoctor", "check", save(CLEAN.replace("batch", "1"))]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "error[acme-dynamic-batch]" in done.stdout


def test_code_beside_a_model_is_never_loaded(save, tmp_path):
    for name in (
        "onnxruntime",
        "tensorrt_rtx",
        "tensorrt",
        "onnxdoctor_rules",
        "rules",
        "conftest",
        "pickle",
    ):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    save(FUSED)
    assert subprocess.run([Path(sys.executable).with_name("onnxdoctor"), "fix"], cwd=tmp_path).returncode == 0
    assert not (tmp_path / "ran").exists()


def test_a_wrong_rewrite_is_not_written_and_is_named(cli, save, rules, tmp_path):
    file = rules("""
@rule("right", ops=["Sin", "Cos"])
def right(node, context):
    if node.name in "abd":
        yield slow(node, "again", fix=safe(lambda op: op.Neg(op.Neg(op.copy(node)[0]))))

@rule("wrong", ops=["Tanh"])
def wrong(node, context):
    yield slow(node, "nearly", fix=safe(lambda op: op.Softsign(node.inputs[0])))
""")
    outcome = cli("fix", save(CHAIN), "--rules-from", file)
    assert outcome.status == 1
    assert "At fault: the fix of wrong at c" in outcome.flat
    assert not (tmp_path / "model.fixed.onnx").exists()


@pytest.mark.parametrize(
    "rewrite",
    [
        "op.Transpose(x, perm=[1, 0])",  # right on a square, symmetric input
        "op.Expand(op.Slice(x, [0], [1], [0]), op.Shape(x))",  # right at batch 1
        "op.Relu(x)",  # right on positive numbers
        "op.Mul(x, 1.003)",
    ],
)
def test_samples_expose_a_fix_that_is_right_on_trivial_inputs(rules, rewrite):
    file = rules(f"""
@rule("wrong", ops=["Identity"])
def wrong(node, context):
    x = node.inputs[0]
    yield slow(node, "remove it", fix=safe(lambda op: {rewrite}))
""")
    result = onnxdoctor.fix(
        load(HEADER + "g (float[n, m] x) => (float[?, ?] y) { y = Identity(x) }"), rules_from=[file]
    )
    assert (result.comparison.status, result.comparison.rule, result.model) == ("different", "wrong", None)


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("yield 1 / 0", "check"),
        ("yield 'oops'", "check"),
        ("yield slow(node, 'x', severity='info', fix=safe(lambda op: op.Sin(op.Nonsense())))", "fix"),
        ("yield slow(node, 'x', severity='info', fix=safe(lambda op: op.copy(node)))", "fix"),
    ],
)
def test_a_broken_rule_is_named_and_never_gives_a_clean_verdict(cli, save, rules, body, command):
    file = rules(f"@rule('broken', ops=['Tanh'])\ndef broken(node, context):\n    {body}\n")
    outcome = cli(command, save(CHAIN.replace(" x)", " x, float unused)", 1)), "--rules-from", file)
    assert outcome.status == 1
    assert "the rule 'broken' failed" in outcome.flat
    assert "lost-input" in outcome.out


@pytest.mark.parametrize(
    ("source", "said"), [("1 / 0", "line 2: ZeroDivisionError"), ("", "declares no rule")]
)
def test_a_bad_rule_file_is_explained(cli, save, rules, source, said):
    outcome = cli("check", save(CLEAN), "--rules-from", rules(source))
    assert outcome.status == 2
    assert said in outcome.err
