"""Each framework gets an environment of its own under .envs/, pinned as its recordings were."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import otel_handoff as oh
from tests.frameworks import servers

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
PINS = {
    "langgraph": DATA / "corpus" / "langgraph-openinference" / "versions.txt",
    "openai_agents": DATA / "corpus" / "openai_agents-openinference" / "versions.txt",
    "pydantic_ai": DATA / "corpus" / "pydantic_ai-native" / "versions.txt",
    "mcp": DATA / "corpus" / "mcp-builtin" / "versions.txt",
}
_TEAM = [
    *(f"{ROOT}[langgraph,openai]", "langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11"),
    *("langgraph-supervisor==0.0.31", "langsmith==0.18.3", "openai==3.76.1"),
]
UNRECORDED = {
    "distro": ["opentelemetry-distro>=0.60b0"],
    "clients": [*_TEAM, f"{ROOT}[anthropic]", "anthropic==2.25.0", "langfuse==5.3.0"],
    "vendors": [*_TEAM, "logfire==6.2.0", "arize-phoenix-otel==0.17.2", "mlflow-skinny==3.18.2", "pandas"],
    "traceloop": [*_TEAM, "traceloop-sdk==0.62.4"],
    "more": [
        *(f"{ROOT}[haystack,dspy,a2a,openai]", "haystack-ai==3.4.1", "dspy==3.5.1"),
        *("a2a-sdk[http-server]==1.4.1", "uvicorn"),
    ],
    "kernel": [f"{ROOT}[openai]", "semantic-kernel==1.45.0", "--prerelease=allow"],
}
NO_PHONING_HOME = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_API_KEY": ""}


def uv(*arguments, **options):
    program = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert program, 'uv is missing: pip install ".[dev]"'
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


@cache
def programs_of(name):
    """The folder with the environment's `python` and `otel-handoff`. It is built again when its pins change."""
    folder = ROOT / ".envs" / f"framework-{name}"
    wanted = UNRECORDED.get(name) or [line for line in PINS[name].read_text().splitlines() if "==" in line]
    wanted = [part for each in wanted for part in (("--editable", each) if each.startswith(str(ROOT)) else (each,))]
    stamp = folder / hashlib.sha256(repr(wanted).encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists():
        for arguments in (
            ["venv", "--clear", "--python", sys.executable, folder],
            ["pip", "install", "--python", folder, "--editable", ROOT, *wanted],
        ):
            done = uv(*arguments)
            assert done.returncode == 0, done.stderr
        stamp.touch()
    return folder / "bin"


def call(name, folder, *command, **variables):
    """Runs a command in `folder`, as if that environment were active."""
    path = f"{programs_of(name)}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, **NO_PHONING_HOME, "PATH": path, "COLUMNS": "200", **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiling a framework anew takes longer than the test.
    return subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, timeout=240, check=False
    )


def drive(name, folder, replies, app, *arguments, launcher=(), **variables):
    """Runs one of apps/ against a scripted server.

    The result has the `spans` that the server got, and the `runs` and the text `on_disk` of the trace files.
    """
    with servers.serving(replies) as server:
        command = [*launcher, "python", Path(__file__).with_name("apps") / app, *arguments]
        done = call(name, folder, *command, **servers.variables(server.url), **variables)
    assert server.replies == [], done.stderr
    done.spans, files = server.spans, list(folder.glob(".otel-handoff/*.jsonl"))
    done.runs = oh.analyze(files, config={}) if files else []
    done.on_disk = "".join(path.read_text() for path in files)
    return done


def verdicts(runs):
    return [(run.result, run.last_success, run.first_failure) for run in runs]
