"""The demo's files. It writes under names of its own, so that it can share a folder with a user's traces."""

from collections.abc import Sequence
from pathlib import Path

WORKFLOW = "support-demo"
CONFIG = Path(__file__).with_name("otel-handoff.toml")
TRACES = "otel-handoff-demo.jsonl"
STREAM = "otel-handoff-demo"
"""The folder that `--forever` rotates its files in."""

_NOT_TRACES = (".html", ".csv", ".toml", ".lock")


def holds_only_demo(paths: Sequence[str]) -> bool:
    """Whether the demo wrote all the traces at `paths`."""
    entries: list[Path] = []
    try:
        for path in map(Path, paths):
            entries += path.iterdir() if path.is_dir() and path.name != STREAM else [path]
    except OSError:
        return False
    names = {entry.name for entry in entries if entry.suffix not in _NOT_TRACES and not entry.name.startswith(".")}
    return bool(names) and names <= {TRACES, STREAM}
