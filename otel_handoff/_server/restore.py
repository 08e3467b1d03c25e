"""Reads the directory back at start-up. Its traces are shown and known again, and neither counted nor sent on."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from otel_handoff._errors import UserError
from otel_handoff._live.losses import failed, warn_once
from otel_handoff._readers.documents import decode
from otel_handoff._readers.reading import Reading
from otel_handoff._server.intake import Plan, read_spans
from otel_handoff._server.receiver import Receiver
from otel_handoff._server.wire import Rest
from otel_handoff._span import Span

_TRACES_KEPT_OPEN = 2000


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
    """Yields after each block, so that the page can be served in between."""
    receiver.tally.enabled = False
    try:
        # Only what a trace directory writes: the folder may be a project's own, with anything in it.
        for path in sorted(directory.glob("traces-*.jsonl"), key=_age):
            for spans in _blocks(receiver, path):
                receiver.add(read_spans(receiver.pipeline, Plan(), ((span, Rest()) for span in spans)), 0)
                is_full = receiver.memory.open_bytes >= receiver.options.open_bytes
                receiver.schedule.close_all(keep=0 if is_full else _TRACES_KEPT_OPEN)
                yield
    except Exception as error:
        failed("reading stored traces", error, receiver.counting.own)
    # Not in a `finally`: after a shutdown in the middle, the drain must not count what was read.
    receiver.schedule.close_all()
    receiver.tally.enabled = True


def _age(path: Path) -> tuple[int, str]:
    try:
        return path.stat().st_mtime_ns, path.name
    except OSError:
        return 0, path.name


def _blocks(receiver: Receiver, path: Path) -> Iterator[list[Span]]:
    try:
        if not path.stat().st_size:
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
