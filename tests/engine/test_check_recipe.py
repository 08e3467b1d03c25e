"""The recipe under "Add a check" in architecture.md, followed in a copy of the package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import otel_handoff

ROOT = Path(__file__).parents[2]
APP = f"""
import json, sys
sys.path.append({str(ROOT)!r})
import otel_handoff as oh
from tests.readers.helpers import read_paths
from tests.server.helpers import Rig

oh.instrument(directory="traces", config={{"rules": {{"shouting": "fault"}}}})
with oh.testing.capture({{"rules": {{"shouting": "fault"}}}}) as captured, oh.run("desk"):
    oh.agent("plan")(lambda: "a plan")()
    oh.agent("writer")(lambda: "REFUND DENIED")()
oh.uninstrument()
receiver = Rig()
spans = read_paths("traces")[0]
for span in spans:
    span.attributes.pop("handoff.counted", None)
receiver.send(spans)
receiver.wait()
print(json.dumps([captured.runs[0].to_dict(), receiver.count("findings", rule="shouting", to="writer")]))
"""


def test_one_module_and_one_entry_are_a_new_check(tmp_path):
    recipe = (ROOT / "docs/architecture.md").read_text().partition("## Add a check")[2]
    package = shutil.copytree(Path(otel_handoff.__file__).parent, tmp_path / "otel_handoff")
    (package / "_checks/shouting.py").write_text(re.search(r"```python\n(.*?)```", recipe, re.DOTALL)[1])
    opening, catalogue = "RULES: Final = {", package / "_rules.py"
    catalogue.write_text(catalogue.read_text().replace(opening, opening + re.search("`(.*?)`", recipe)[1] + ",", 1))

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)

    done = python("-c", APP)
    assert done.returncode == 0, done.stderr
    live, served = json.loads(done.stdout)
    assert (live["last_success"], live["first_failure"], live["error_type"], served) == (
        "plan",
        "writer",
        "shouting",
        1,
    )
    assert not any("DENIED" in file.read_text() for file in (tmp_path / "traces").rglob("*.jsonl"))

    (read,) = json.loads(python("-m", "otel_handoff", "search", "traces", "--rule", "shouting", "--json").stdout)[
        "runs"
    ]
    assert (read["result"], read["findings"]) == ("ok", live["findings"])
    assert python("-m", "otel_handoff", "check", "traces").returncode == 0
    assert python("-m", "otel_handoff", "check", "traces", "--rule", "shouting").returncode == 1
