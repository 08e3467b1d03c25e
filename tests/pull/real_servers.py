"""Real Phoenix and MLflow servers on loopback, with their telemetry off. `make test-pull` installs them."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import requests

from otel_handoff._readers.otlp_protobuf import encode_request

ENVS = Path(__file__).parents[2] / ".envs"
DEADLINE = 900


def wait_for(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)


@contextlib.contextmanager
def _serving(folder, name, arguments, environment):
    """`{port}` in an argument or a variable stands for a free port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    command = [ENVS / name / "bin/python", *(argument.format(port=port) for argument in arguments)]
    variables = {key: value.format(port=port) for key, value in environment.items()} | {"HOME": str(folder)}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, stderr=output, start_new_session=True
        )

    def answers():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(url).status_code < 500

    try:
        wait_for(answers, name)
        yield url
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def phoenix(folder):
    environment = {
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": "{port}",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ENABLE_MCP_SERVER": "false",
    }
    return _serving(folder, "phoenix", [str(Path(__file__).with_name("phoenix_on_loopback.py")), "serve"], environment)


def mlflow(folder):
    arguments = "-m mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    environment = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return _serving(folder, "mlflow", arguments.split(), environment)


def send(url, spans):
    headers = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
    requests.post(f"{url}/v1/traces", data=encode_request(spans), headers=headers).raise_for_status()


def wait_until_stored(backend, url, last):
    """Phoenix answers at once, and stores the spans later, in their order."""
    if backend == "phoenix":
        path, query = f"{url}/v1/projects/default/spans", {"span_id": last.span_id}
        wait_for(lambda: last.span_id in requests.get(path, query).text, "Phoenix to store the spans")
