import json
import shlex
import subprocess
import sys

import pytest
from models import CLEAN, CUSTOM, FUSED, HEADER, OVERFLOWS

from onnxdoctor.lint.discovery import installed


def test_json_has_the_promised_fields(cli, save):
    save("unfuse-mha/in_function_and_branch")
    outcome = cli("check", "model.onnx", "--target", "10.3", "--format", "json", "--rule", "unfuse-mha")
    assert outcome.status == 1
    assert json.loads(outcome.out)["schema"] == 1
    (model,) = outcome.models
    assert (model["path"], model["target"]) == ("model.onnx", "10.3")
    assert [finding["graph"] for finding in model["findings"]] == ["main/Attend", "main/y/then_branch/Attend"]
    finding = model["findings"][0]
    assert finding["message"] and finding["help"] and finding["node"]
    assert [finding[key] for key in ("rule", "severity", "effect", "op", "fix", "evidence")] == [
        *("unfuse-mha", "error", "rejected", "com.microsoft::MultiHeadAttention", "safe", "source")
    ]


def test_repeats_are_grouped_and_the_last_line_is_a_command_that_works(cli, save):
    save("demo/lightglue", "my model.onnx")
    outcome = cli("check", "--target", "jetpack-6.0", "--dim", "n0=8:16:32")
    *body, last = outcome.out.splitlines()
    assert body[0] == "my model.onnx · TensorRT 8.6 (from --target)"
    assert outcome.out.count("error[unfuse-mha]  2 nodes") == 1
    assert max(map(len, body)) <= 80
    assert "\x1b" not in outcome.out
    assert cli(*shlex.split(last.partition(": onnxdoctor ")[2])).status == 0


@pytest.mark.parametrize(
    ("model", "flags", "status"),
    [(CLEAN, [], 0), (OVERFLOWS, [], 0), (OVERFLOWS, ["--fail-on", "warning"], 1), (CUSTOM, [], 1)],
)
def test_exit_status(cli, save, model, flags, status):
    assert cli("check", save(model), "--target", "8.6", *flags).status == status


def test_an_unreadable_file_does_not_stop_the_others(cli, save, tmp_path):
    (tmp_path / "a.onnx").write_bytes(b"")
    save(FUSED, "b.onnx")
    outcome = cli("check", "--format", "json")
    assert (outcome.status, outcome.rules) == (2, ["unreadable-model", "unfuse-mha"])


def test_the_search_leaves_out_hidden_folders_and_environments(cli, save, tmp_path):
    for name in ("deep/er/a.onnx", ".cache/b.onnx", "env/c.onnx"):
        save(CLEAN, name)
    (tmp_path / "env/pyvenv.cfg").touch()
    assert [model["path"] for model in cli("check", "--format", "json").models] == ["deep/er/a.onnx"]


def test_rules_are_chosen_with_commas_and_globs(cli, save):
    save(HEADER + "g (float[n, m] x, float z) => (float[n, 1] y) { y = ReduceLogSumExp <axes = [1]> (x) }")
    check = ("check", "-t", "8.6", "--format", "json")
    assert cli(*check, "--rule", "lost-*,logsumexp-overflow").rules == ["lost-input", "logsumexp-overflow"]
    assert cli(*check, "--rule", "lo*", "--ignore", "lost-input").rules == ["logsumexp-overflow"]


def test_several_targets_give_a_table(cli, save):
    save("unfuse-mha/plain_form")
    rows = [line.split() for line in cli("check", "-t", "8.6,10.3", "-t", "rtx-1.7").out.splitlines()]
    assert ["8.6", "10.3", "rtx-1.7"] in rows
    assert ["verdict", "fails", "fails", "passes"] in rows
    models = cli("check", "-t", "8.6", "-t", "rtx-1.7", "--format", "json").models
    assert [(model["target"], len(model["findings"])) for model in models] == [("8.6", 1), ("rtx-1.7", 0)]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        *(
            ("8.6.1.6", "8.6"),
            ("v8601", "8.6"),
            ("TensorRT v100300", "10.3"),
            ("10.10", "10.10"),
            ("7.1", "7.1.3"),
        ),
        *(("7.1.0.16", "7.1.0"), ("jetpack-4.6", "8.0"), ("jetpack-4.6.4", "8.2"), ("JetPack-5.1.2", "8.5")),
        *(("1.5.0.114", "rtx-1.5"), ("8.5.2-1+cuda11.4", "8.5"), ("12.3", "11.4"), ("rtx-2.0", "rtx-1.7")),
    ],
)
def test_targets_as_people_write_them(cli, save, given, name):
    (model,) = cli("check", save(CLEAN), "--target", given, "--format", "json").models
    assert model["target"] == name
    assert bool(model["notes"]) == (given in ("12.3", "rtx-2.0"))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--rule", "unfuse-mah"], "Did you mean 'unfuse-mha'"),
        (["--target", "jetpak-6.2"], "Did you mean 'jetpack-6.2'"),
        (["--target", "6.0"], "unknown target"),
        (["--shapes", "xx:1x4"], "Did you mean 'x'"),
        (["--dim", "bach=2"], "Did you mean 'batch'"),
        (["--dim", "batch=8:4:2"], "min <= opt <= max"),
        (["--minShapes=x:9x4", "--maxShapes=x:2x4"], "min <= opt <= max"),
        (["--shapes", "x:1x4x4"], "has rank 2"),
        (["--shapes", "x:1x5"], "fixed sizes"),
        (["--shapes", "x=1,4"], "NAME:1x3x224x224"),
        (["--fail-on", "warn"], "Did you mean 'warning'"),
    ],
)
def test_wrong_flags_are_explained(cli, save, flags, said):
    outcome = cli("check", save(CLEAN), *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err


def test_every_rule_is_listed_and_has_a_page(cli):
    listed = cli("rules").out
    for rule in installed().rules:
        assert rule.name in listed
    assert "Softmax" in cli("explain", "unfuse-mha").out
    assert "jetpack-6.2" in cli("targets").out


@pytest.mark.parametrize(
    ("words", "expected"),
    [("check --target jetpack-6", "jetpack-6.2"), ("fix --rule unfuse-m", "unfuse-mha")],
)
def test_the_shell_completes_targets_and_rules(cli, monkeypatch, words, expected):
    monkeypatch.setenv("_ONNXDOCTOR_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"onnxdoctor {words}")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert expected in cli().out.split()


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_no_color(cli, save, monkeypatch, variables, coloured):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", **variables}.items():
        monkeypatch.setenv(name, value)
    assert ("\x1b[" in cli("check", save(FUSED)).out) == coloured


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_does_not_import_onnx(flag):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "onnxdoctor", flag], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"onnx", "numpy"}
