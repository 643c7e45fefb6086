import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from models import FUSED

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def test_actionlint_accepts_the_recipe_and_the_actions_own_steps(tmp_path):
    (recipe,) = (
        b for b in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S) if "jobs:" in b
    )
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (workflows / "recipe.yml").write_text(re.sub(r"\S+/onnxdoctor@\S+", "./", recipe))
    # actionlint reads only an action's interface, so its steps are also given to it as a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_its_check_step_annotates_and_writes_sarif(save, tmp_path):
    save(FUSED, "my models/a.onnx")
    (tmp_path / "temp").mkdir()
    (tmp_path / "temp/onnxdoctor").symlink_to(sys.prefix)
    given = {"PATHS": "my models\n", "TARGET": "8.6", "ARGS": "--rule unfuse-*", "SARIF_FILE": "out.sarif"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][-1]["run"]],
        cwd=tmp_path,
        env=os.environ | given | {"RUNNER_TEMP": str(tmp_path / "temp")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stdout.startswith("::error file=my models/a.onnx,title=unfuse-mha (8.6)::")
    assert len(json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]) == 1
