"""The files that pulls write: one trace on each line, and each trace on one line only.

A file's name says how its traces were written. A pull passes over a trace only if it was written as it would write it
now, and was whole. Any other is fetched again, and its new line replaces the old one.
"""

import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

FILE_BYTES = 8 * 2**20
FILE_TRACES = 500
FILE_SECONDS = 5
"""A file is written as soon as it reaches one of these, so a kill loses no more than that."""

_UNSETTLED = "unsettled"
_TRACE_ID = re.compile(rb'"spans":\[\{"traceId":"((?:[^"\\]|\\.)*)"')


class PulledFolder:
    """`way` stands for all that decides what is written of a trace, such as whether its content is kept."""

    def __init__(self, path: Path, way: str) -> None:
        self._path = path
        self._way = way
        self._files: dict[str, tuple[Path, ...]] = {}
        """By trace id. A trace is in two files only if a pull was killed as it replaced it."""
        self._pending: dict[str, dict[str, bytes]] = {way: {}, _UNSETTLED: {}}
        self._pending_bytes = 0
        self._due = time.monotonic() + FILE_SECONDS
        path.mkdir(parents=True, exist_ok=True)
        for file in sorted(path.glob("pulled-*-*.jsonl")):
            for trace_id, _ in _lines(file):
                self._files[trace_id] = (*self._files.get(trace_id, ()), file)

    def has_whole(self, trace_id: str) -> bool:
        files = self._files.get(trace_id, ())
        return len(files) == 1 and files[0].name.startswith(f"pulled-{self._way}-")

    def add(self, trace_id: str, line: bytes, *, settled: bool) -> None:
        """`settled` is false for a trace that may yet grow in the backend."""
        self._pending[self._way if settled else _UNSETTLED][trace_id] = line
        self._pending_bytes += len(line)
        if self._pending_bytes >= FILE_BYTES or sum(map(len, self._pending.values())) >= FILE_TRACES:
            self.flush()

    def flush_if_due(self) -> None:
        if time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        for way, lines in self._pending.items():
            file = self._path / f"pulled-{way}-{secrets.token_hex(6)}.jsonl"
            _write(file, lines.values())
            for older in {older for trace_id in lines for older in self._files.get(trace_id, ())}:
                _write(older, [line for trace_id, line in _lines(older) if trace_id not in lines])
            self._files |= dict.fromkeys(lines, (file,))
            lines.clear()
        self._pending_bytes, self._due = 0, time.monotonic() + FILE_SECONDS


def _lines(file: Path) -> Iterator[tuple[str, bytes]]:
    """Each line with its trace's id. A line that has lost its end is left out, so its trace is fetched again."""
    try:
        with file.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n") and (found := _TRACE_ID.search(line)):
                    yield found[1].decode(errors="replace"), line
    except FileNotFoundError:  # another pull has just replaced it
        return


def _write(file: Path, lines: Iterable[bytes]) -> None:
    """All or nothing: readers pass over the hidden file that it is first written to. With no lines, the file goes."""
    if not (data := b"".join(lines)):
        file.unlink(missing_ok=True)
        return
    hidden = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        hidden.write_bytes(data)
        hidden.replace(file)
    finally:
        hidden.unlink(missing_ok=True)
