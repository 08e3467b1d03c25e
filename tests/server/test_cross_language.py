"""The example in examples/cross_language, with the real OpenTelemetry JS SDK."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.readers.helpers import ROOT
from tests.server.helpers import PATIENCE, Server, failures

EXAMPLE = ROOT / "examples/cross_language"

pytestmark = pytest.mark.node


@pytest.fixture
def coordinator(tmp_path):
    for name in ("package.json", "coordinator.js"):
        shutil.copy(EXAMPLE / name, tmp_path)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefer-offline"], cwd=tmp_path, check=True)
    return tmp_path / "coordinator.js"


def test_an_object_handed_from_node_to_python_is_one_failure_at_the_handoff(coordinator):
    with Server("--grace", 0.5) as server:
        env = os.environ | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{server.url}/v1/traces"}
        own = {"OTEL_SERVICE_NAME": "writer", "OTEL_HANDOFF_COUNTERS": "false"}
        command = [sys.executable, EXAMPLE / "writer.py", "0"]
        with subprocess.Popen(command, env=env | own, stdout=subprocess.PIPE, text=True) as writer:
            try:
                env["WRITER_URL"] = writer.stdout.readline().split()[-1]
                said = [
                    subprocess.check_output(["node", coordinator, *flags], env=env, text=True, timeout=PATIENCE)
                    for flags in ([], ["--fixed"])
                ]
            finally:
                writer.kill()
        assert said == ["Mount Everest [object Object].\n", "Mount Everest is the highest mountain above sea level.\n"]
        matrix = server.shows(2)
        server_counts = [server.count("runs", workflow="fact-sheet", run_result=each) for each in ("ok", "failed")]
        assert failures(matrix) == {("research", "writer"): 1}
        assert (matrix["runs"]["ok"], matrix["cells"][0]["causes"]) == (1, {"bad_input": 1})
        assert (server_counts, server.lost()) == ([1, 1], {})
        assert server.count("transition_failures", **{"from": "research", "to": "writer"}) == 1
