"""The demo's files. It writes under names of its own, so that it can share a folder with a user's traces."""

import contextlib
import os
import shutil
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


def replace_traces(recording: Path, directory: Path) -> Path:
    """Puts the files in `recording` in place of the last demo's, as one file, and returns it."""
    target = directory / TRACES
    partial = directory / f".{TRACES}.{os.getpid()}"
    try:
        with partial.open("wb") as joined:
            for path in sorted(recording.glob("*.jsonl")):
                with path.open("rb") as part:
                    shutil.copyfileobj(part, joined)
        remove_traces(directory)
        return partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_traces(directory: Path) -> None:
    """Removes what an earlier demo left, and nothing else."""
    for path in (directory / TRACES, *(directory / STREAM).glob("*.jsonl")):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (directory / STREAM).rmdir()
