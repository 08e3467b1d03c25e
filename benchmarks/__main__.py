"""Runs the benchmarks behind docs/performance.md, one after another. It takes about 20 minutes on two cores."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PEERS = HERE.parent / ".envs" / "peers"


def python_with_peers():
    """An environment that also has the tracing decorators and the trace linter to compare with."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], PEERS / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, PEERS], check=True)
    packages = ["--editable", HERE.parent, "traceloop-sdk", "openinference-instrumentation", "httpx", "tracelint"]
    subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
    return python


def main():
    pythons = dict.fromkeys(("live.py", "read_chats.py"), python_with_peers())
    for script in (
        "live.py",
        "langgraph_run.py",
        "long_chat.py",
        "live_memory.py",
        "read.py",
        "read_chats.py",
        "serve.py",
    ):
        print(f"\n== {script}", flush=True)
        subprocess.run([pythons.get(script, sys.executable), HERE / script], check=True)


if __name__ == "__main__":
    main()
