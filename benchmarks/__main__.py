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
    ours, peers = sys.executable, python_with_peers()
    for python, script, *arguments in (
        (ours, "live.py"),
        (peers, "live.py", "--quick"),  # The peers may hold the SDK back.
        (ours, "langgraph_run.py"),
        (ours, "long_chat.py"),
        (ours, "live_memory.py"),
        (ours, "read.py"),
        (peers, "read_chats.py"),
        (ours, "serve.py"),
    ):
        print(f"\n== {script}", flush=True)
        subprocess.run([python, HERE / script, *arguments], check=True)


if __name__ == "__main__":
    main()
