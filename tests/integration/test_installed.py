"""onnxdoctor as users get it: from a wheel, from a git URL, and as a pre-commit hook."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from models import FUSED

ROOT = Path(__file__).parents[2]
IDENTITY = {
    f"GIT_{who}_{what}": "test@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def run(*words, cwd, status=0, **variables):
    environment = (
        {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | IDENTITY | variables
    )
    done = subprocess.run(
        words, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The tracked files as they are now, committed in a repository of their own."""
    copy = tmp_path / "onnxdoctor-repository"
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Release"]):
        run("git", *words, cwd=copy)
    return copy


def test_from_a_wheel_and_from_a_git_url(repository, save, tmp_path):
    work, tools = save(FUSED, "work/model.onnx").parent, tmp_path / "environment/bin"
    run(sys.executable, "-m", "build", "--wheel", "-o", tmp_path / "dist", cwd=repository)
    run(sys.executable, "-m", "venv", tools.parent, cwd=work)
    (wheel,) = (tmp_path / "dist").iterdir()
    for requirement in (f"{wheel}[rtx]", f"onnxdoctor[rtx] @ git+file://localhost{repository}"):
        run(tools / "pip", "install", "-q", "--no-compile", requirement, cwd=work)
        assert "<svg" in run(
            tools / "onnxdoctor", "check", "model.onnx", "--format", "html", cwd=work, status=1
        )
        assert "same results" in run(tools / "onnxdoctor", "fix", cwd=work)
        assert "built" in run(tools / "onnxdoctor", "build", "model.fixed.onnx", cwd=work)
        run(tools / "python", "-c", "import rules", cwd=work, status=1)
        run(tools / "pip", "uninstall", "-qy", "onnxdoctor", cwd=work)


def test_the_hook_as_the_readme_sets_it_up(repository, save, tmp_path):
    work = save("demo/lightglue", "project/matcher.onnx").parent
    (recipe,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    revision = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    recipe = re.sub(r"rev: \S+", f"rev: '{revision}'", re.sub(r"repo: \S+", f"repo: {repository}", recipe))
    (work / ".pre-commit-config.yaml").write_text(recipe)
    here = {"cwd": work, "PRE_COMMIT_HOME": str(tmp_path / "hooks")}
    run("git", "init", "-q", **here)
    run(sys.executable, "-m", "pre_commit", "install", **here)
    run("git", "add", "-A", **here)

    refusal = run("git", "commit", "-m", "Add the matcher", status=1, **here)
    assert "error[unfuse-mha]" in refusal
    assert not list((tmp_path / "hooks").rglob("tensorrt*-info"))
    run(sys.executable, "-m", *shlex.split(re.search(r"fixable: (.*)", refusal)[1]), **here)
    (work / "matcher.fixed.onnx").replace(work / "matcher.onnx")
    assert "Passed" in run("git", "commit", "-am", "Add the matcher", **here)


def test_pre_commit_try_repo(repository, save, tmp_path):
    work = save(FUSED, "project/model.onnx").parent
    run("git", "init", "-q", cwd=work)
    command = (
        sys.executable,
        "-m",
        "pre_commit",
        "try-repo",
        repository,
        "onnxdoctor",
        "--files",
        "model.onnx",
    )
    assert "error[unfuse-mha]" in run(*command, cwd=work, status=1, PRE_COMMIT_HOME=str(tmp_path / "hooks"))
