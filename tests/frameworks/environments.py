"""Each framework gets an environment of its own under .envs/, pinned as its recordings were."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
PINS = {
    "langgraph": DATA / "corpus" / "langgraph-openinference" / "versions.txt",
    "openai_agents": DATA / "corpus" / "openai_agents-openinference" / "versions.txt",
    "pydantic_ai": DATA / "corpus" / "pydantic_ai-native" / "versions.txt",
    "mcp": DATA / "corpus" / "mcp-builtin" / "versions.txt",
}
EXTRAS = {"distro": ["opentelemetry-distro>=0.60b0"]}
NO_PHONING_HOME = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_API_KEY": ""}


def uv(*arguments, **options):
    program = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert program, 'uv is missing: pip install ".[dev]"'
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


@cache
def programs_of(name):
    """The folder with the environment's `python` and `otel-handoff`. It is built again when its pins change."""
    folder = ROOT / ".envs" / f"framework-{name}"
    wanted = EXTRAS.get(name) or [line for line in PINS[name].read_text().splitlines() if "==" in line]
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
    return subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, timeout=240, check=False
    )
