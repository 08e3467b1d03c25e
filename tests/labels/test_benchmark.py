"""The script that measures a judge, with a scripted one whose agreement is known."""

import subprocess
import sys
from pathlib import Path

from tests.labels.helpers import Model, answer, serving

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "judge_agreement.py"


def test_a_judge_that_is_always_wrong_scores_nothing():
    with serving(Model([answer("(start)", "(workflow)")])) as model:
        options = ["--endpoint", model.url, "--model", "m", "--folder", "out", "--runs", "3", "--demo-runs", "20"]
        done = subprocess.run([sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| both | 3 of 3 | 0% (0% to 56%) | 0.00" in done.stdout
