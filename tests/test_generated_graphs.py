"""A quick slice of benchmarks/generated_graphs.py."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "generated_graphs.py"


def test_check_predicts_the_verdict_on_generated_graphs():
    done = subprocess.run(
        [sys.executable, SCRIPT, "--seed=1", "--count=80", "--fix"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout.splitlines()[0])
    assert min(counts["refused"], counts["built"]) >= 15
    assert counts["found"] >= 0.95 * counts["refused"], done.stderr
    assert counts.get("false alarm", 0) <= 0.01 * counts["built"], done.stderr
