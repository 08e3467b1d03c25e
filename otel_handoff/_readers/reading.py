"""One pass over the user's paths: hands out blocks, takes back their accounts, and says what was read."""

import contextlib
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from msgspec import Struct

from otel_handoff._errors import UnknownFormat, UnreadableInput
from otel_handoff._pipeline.left_out import NOTHING, LeftOut
from otel_handoff._readers import sources
from otel_handoff._readers.documents import Account, Skips, holds_json_traces
from otel_handoff._readers.file_blocks import Block, Framing, cut, protobuf_framing
from otel_handoff._readers.formats import FORMATS
from otel_handoff._readers.read_limits import MAX_PROBLEMS, SNIFF_BYTES
from otel_handoff._readers.sources import Source
from otel_handoff._readers.streams import CHUNK_BYTES, PastLimit, Stream
from otel_handoff._span import Span

Progress = Callable[[int, int], None]
"""Takes the bytes done and the bytes in all. The second is zero if a pipe is among the input."""


class Read(Struct):
    """What a pass over the input found."""

    files: int = 0
    """Those that held a known format."""
    spans: int = 0
    """As stored: a repeated span counts again."""
    traces: int = 0
    skipped: int = 0
    """Lines, documents and files that could not be read."""
    left_out: LeftOut = NOTHING
    """What was read, and is in no run."""
    unmatched: int = 0
    """Outcomes that are about no run in the input."""
    first_unmatched: str = ""
    problems: list[str] = []
    """The first of the skipped, each with its file and line; and files whose spans lack ids."""


@dataclass
class _File:
    source: Source
    head: bytes = b""
    unit: str = "line"
    total: Account = field(default_factory=Account)


class Reading:
    """Walks the files behind some paths, and keeps the count of what they held in `read`.

    The caller decodes what `blocks` gives, here or in a worker, and hands each block's account back to `account`, in
    order; then it calls `finish`. Each step may raise a UserError.
    """

    def __init__(self, paths: Iterable[str], progress: Progress | None = None) -> None:
        self._paths = list(paths)
        self._sources = sources.find(self._paths)
        self._progress = progress
        self._done = 0
        self._handed_out: deque[tuple[_File, int]] = deque()
        self._current: _File | None = None
        self._waiting: dict[str, list[Span]] = {}
        self._lost: list[str] = []
        self.size = sum(source.size for source in self._sources) if all(s.size for s in self._sources) else 0
        self.read = Read()

    def blocks(self) -> Iterator[Block]:
        for source in self._sources:
            try:
                with _opened(source) as file:
                    yield from self._blocks(source, Stream(self._chunks(file)))
            except PastLimit as error:
                raise UnreadableInput(f"{source.name}: {error}") from None
            except OSError as error:
                if source.named:
                    raise UnreadableInput(f"{source.name}: {sources.reason(error)}") from None
                if not isinstance(error, FileNotFoundError):  # rotated away
                    self._lost.append(f"{source.name}: {sources.reason(error)}")

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        while chunk := file.read(CHUNK_BYTES):
            self._done += len(chunk)
            yield chunk

    def _blocks(self, source: Source, stream: Stream) -> Iterator[Block]:
        start = self._done
        framing = _sniff(stream)
        file = _File(source, stream.peek(1024), "line" if framing == "json" else "message")
        if framing:
            for block in cut(stream, framing):
                self._handed_out.append((file, self._done))
                yield block
            return
        self._done = start + source.size
        damaged = stream.damage and UnreadableInput(f"{source.name}: {stream.damage}")
        error = damaged or sources.no_traces(source.name, file.head)
        if source.named:
            raise error
        if damaged or _may_be_traces(source.path, file.head):
            self._lost.append(str(error))

    def account(self, account: Account) -> None:
        file, done = self._handed_out.popleft()
        if file is not self._current:
            self._close_file()
            self._current = file
        total = file.total
        for skips, more in ((total.damaged, account.damaged), (total.foreign, account.foreign)):
            skips.count += more.count
            skips.first = (skips.first + [(total.lines + line, why) for line, why in more.first])[:MAX_PROBLEMS]
        total.lines += account.lines
        total.formats |= account.formats
        total.unidentified += account.unidentified
        self.read.spans += account.spans
        for name, parts in account.waiting.items():
            self._waiting.setdefault(name, []).extend(parts)
        if self._progress:
            self._progress(done, self.size and max(self.size, done))

    def _close_file(self) -> None:
        if self._current is None:
            return
        source, total, head = self._current.source, self._current.total, self._current.head
        # With not one row of a known format, it is a trace file only if it begins as JSON and breaks off.
        if not total.formats and not (total.damaged.count and head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{["):
            if source.named:
                raise sources.no_traces(source.name, head)
            return
        self.read.files += 1
        amid_text = any(FORMATS[name].amid_text for name in total.formats & FORMATS.keys())
        foreign = Skips() if amid_text or not total.formats else total.foreign
        self.read.skipped += total.damaged.count + foreign.count
        for line, why in sorted(total.damaged.first + foreign.first):
            self._name(f"{source.name}, {self._current.unit} {line + 1}: {why}")
        if total.unidentified:
            self._name(f"{source.name}: ids are missing on {total.unidentified:,} of its spans, so runs may be wrong")

    def skip(self, problems: list[str]) -> None:
        """Counts and names parts of the input that were lost."""
        self.read.skipped += len(problems)
        for problem in problems:
            self._name(problem)

    def _name(self, problem: str) -> None:
        if len(self.read.problems) < MAX_PROBLEMS:
            self.read.problems.append(problem)

    def finish(self) -> list[Span]:
        """The spans whose parts lay in several blocks, or never all came."""
        self._close_file()
        self._current = None
        self.skip(self._lost)
        spans = []
        for name, parts in self._waiting.items():
            assemble = FORMATS[name].assemble
            spans += assemble(parts, True)[0] if assemble else parts
        self._waiting = {}
        self.read.spans += len(spans)
        if not self.read.spans:
            raise self._nothing_read()
        return spans

    def _nothing_read(self) -> Exception:
        if self.read.problems:
            return UnreadableInput(f"no span could be read: {self.read.problems[0]}")
        if not self._paths:
            return UnreadableInput("no trace file was given")
        names = ", ".join(
            "standard input" if path == sources.STDIN else sources.shown(path) for path in self._paths[:3]
        )
        names += ", ..." * (len(self._paths) > 3)
        if self.read.files:
            return UnreadableInput(f"{names}: no spans, only logs, metrics or empty batches")
        if self._sources:
            return UnknownFormat(f"{names}: no file in a known trace format")
        return UnreadableInput(f"{names}: no trace files in this folder")


def _sniff(stream: Stream) -> Framing | None:
    """How the stream is framed, or None if its start has no sign of a trace. It leaves JSON as plain UTF-8."""
    stream.inflate()
    head = stream.peek(SNIFF_BYTES)
    if (framing := protobuf_framing(head)) or sources.ZSTANDARD in head[:8]:
        return framing
    stream.to_utf8()
    return "json" if holds_json_traces(stream.peek(SNIFF_BYTES)) else None


def _opened(source: Source) -> contextlib.AbstractContextManager[BinaryIO]:
    if source.path != sources.STDIN:
        return open(source.path, "rb")
    if getattr(sys.stdin, "buffer", None) is None:
        raise UnreadableInput("standard input is closed")
    return contextlib.nullcontext(sys.stdin.buffer)


def _may_be_traces(path: str, head: bytes) -> bool:
    """Whether a file in no known format is more likely traces that cannot be read than something else."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    not_json = path.removesuffix(".gz").endswith(".jsonl") and text[:1] not in b"{["
    return not_json or sources.ZSTANDARD in head[:8]
