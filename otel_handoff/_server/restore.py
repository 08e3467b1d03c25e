"""Reads the directory back after a start, a little at a time, while new spans are taken in between."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from otel_handoff._errors import UserError
from otel_handoff._live.losses import reporting, warn_once
from otel_handoff._readers.documents import decode
from otel_handoff._readers.reading import Reading
from otel_handoff._server.held_spans import SpanFate
from otel_handoff._server.intake import read_spans
from otel_handoff._server.receiver import Receiver
from otel_handoff._span import Span

_SPANS_AT_A_TIME = 256
_TRACES_KEPT_OPEN = 2000
_BYTES_KEPT_OPEN = 32 * 2**20


def prepare(directory: str) -> Path:
    """Finds out now, and not at the first trace, whether files can be written there."""
    path = Path(directory).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        why = "it is a file" if path.is_file() else error.strerror
        raise UserError(f"--directory {directory} cannot be written to: {why}.") from None
    return path


def restore(receiver: Receiver, directory: Path) -> Iterator[None]:
    """Each step of the iterator is a short piece of the work. The files are those that are there now."""
    # Only what a trace directory writes: the folder may be a project's own, with anything in it.
    files = sorted((_written_at(path), path) for path in directory.glob("traces-*.jsonl"))
    receiver.schedule.restoring_until = files[-1][0] if files else 0
    return _restore(receiver, [path for _, path in files])


def _restore(receiver: Receiver, paths: list[Path]) -> Iterator[None]:
    with reporting("reading stored traces", receiver.counters.own):
        for spans in (spans for path in paths for spans in _blocks(receiver, path)):
            for first in range(0, len(spans), _SPANS_AT_A_TIME):
                piece = spans[first : first + _SPANS_AT_A_TIME]
                receiver.add(read_spans(receiver.pipeline, piece, SpanFate(), ()), monotonic(), stored=True)
                yield
            yield from _close_stored(receiver, _TRACES_KEPT_OPEN)
    yield from _close_stored(receiver, 0)
    receiver.join_outcomes(monotonic())
    receiver.schedule.restoring_until = 0


def _close_stored(receiver: Receiver, keep: int) -> Iterator[None]:
    """All but the latest, whose other spans may be in the next lines."""
    groups = [group for group in receiver.memory.open if group.is_stored]
    size = 0
    while groups and keep and (size := size + groups[-1].size) < _BYTES_KEPT_OPEN:
        groups.pop()
        keep -= 1
    for number, group in enumerate(sorted(groups, key=lambda group: group.start), 1):
        if group.is_stored and group in receiver.memory.open:
            receiver.schedule.close(group)
        if number % 64 == 0:
            yield


def _written_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _blocks(receiver: Receiver, path: Path) -> Iterator[list[Span]]:
    try:
        if not path.exists() or not path.stat().st_size:  # New spans may have pushed it out.
            return
        reading = Reading([str(path)])
        for block in reading.blocks():
            spans, account = decode(block)
            reading.account(account)
            yield spans
        yield reading.finish()
        skipped, problems = reading.read.skipped, reading.read.problems
    except (UserError, OSError) as error:
        skipped, problems = 1, [str(error)]
    receiver.read.skipped += skipped
    if problems:
        warn_once(f"Not all stored traces could be read: {problems[0]}")
