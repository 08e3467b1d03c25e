"""The recipe under "Add a reader" in architecture.md, followed in a copy of the package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import otel_handoff

ARCHITECTURE = Path(__file__).parents[2] / "docs/architecture.md"


def test_one_new_module_is_a_new_format(tmp_path):
    recipe = ARCHITECTURE.read_text().partition("## Add a reader")[2]
    package = shutil.copytree(Path(otel_handoff.__file__).parent, tmp_path / "otel_handoff")
    (package / "_readers/formats/acme.py").write_text(re.search(r"```python\n(.*?)```", recipe, re.DOTALL)[1])
    rows = [
        {"job": "j1", "task": "t0", "acme_worker": "desk", "began": 1, "ended": 9},
        {"job": "j1", "task": "t1", "under": "t0", "acme_worker": "planner", "began": 2, "ended": 3},
        {"job": "j1", "task": "t2", "under": "t0", "acme_worker": "coder", "began": 4, "ended": 5, "failed": True},
    ]
    rows[0]["failed"] = True
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces/jobs.log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [sys.executable, "-m", "otel_handoff", "search", "--json", "traces"]
    (run,) = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)["runs"]
    assert (run["last_success"], run["first_failure"]) == ("planner", "coder")
