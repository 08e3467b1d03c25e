"""The files behind the paths that a user gave, and words for those that hold no traces."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_handoff._errors import UnknownFormat, UnreadableInput, UserError

STDIN = "-"
ZSTANDARD = b"\x28\xb5\x2f\xfd"

_NOT_SEARCHED = frozenset({".git", ".hg", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX"})
_NOTHING = re.compile(rb'\s*(?:\{\s*\}|\[\s*\]|\{\s*"(?:data|traces|spans)"\s*:\s*(?:\[\s*\]|null).*)?\s*', re.DOTALL)
_KNOWN_OTHERS = (
    (re.compile(b"(?:....)?" + re.escape(ZSTANDARD), re.DOTALL), "compressed with Zstandard; decompress it first"),
    (re.compile(rb"PK\x03\x04|BZh|\xfd7zXZ|\x1f\x8b|.{257}ustar", re.DOTALL), "an archive; unpack it first"),
    (re.compile(rb"PAR1"), "Parquet; save the spans as JSON Lines"),
    (re.compile(rb"[^\n]*(?:last_success|first_failure)"), "labels, not traces; pass it with --labels"),
    (re.compile(rb"(?i)[^\n{]*trace_?id[^\n{]*[,;\t]"), "a table, and traces are not read from CSV; export JSON"),
)
_FORMATS = "OTLP, Tempo, Jaeger, Zipkin v2, the console exporter, Phoenix, Langfuse, LangSmith, MLflow, AgentInspect"


class Source(NamedTuple):
    path: str
    size: int
    """Zero for a pipe."""
    named: bool
    """The user named it, so it must hold traces. In a folder, other files are passed over."""

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else shown(self.path)


def shown(path: str) -> str:
    """The path on one line, and fit to print."""
    return path if path.isprintable() else ascii(path)


def find(paths: Iterable[str]) -> list[Source]:
    """Raises UnreadableInput."""
    sources = []
    for path in paths:
        if path == STDIN:
            sources.append(Source(path, 0, named=True))
            continue
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                sources += _walk(path)
            else:
                sources.append(Source(path, status.st_size, named=True))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UnreadableInput(f"{shown(path)}: no such file or folder") from None
        except OSError as error:
            raise UnreadableInput(f"{shown(error.filename or path)}: {reason(error)}") from None
    return sources


def _walk(top: str) -> Iterator[Source]:
    def failed(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) and os.path.basename(error.filename) != "lost+found":
            raise error

    for folder, folders, names in os.walk(top, onerror=failed):
        folders[:] = sorted(set(folders) - _NOT_SEARCHED)
        for name in sorted(names):
            path = os.path.join(folder, name)
            try:
                status = os.stat(path)
            except OSError:  # a broken link, or a file that was rotated away just now
                continue
            if stat.S_ISREG(status.st_mode) and status.st_size and not name.startswith("."):
                yield Source(path, status.st_size, named=False)


def reason(error: OSError) -> str:
    return f"cannot be read ({error.strerror or error})"


def no_traces(name: str, head: bytes) -> UserError:
    """The error for a file that begins with `head` and is in no known format."""
    head = head.removeprefix(b"\xef\xbb\xbf")
    if len(head) < 1024 and _NOTHING.fullmatch(head):
        return UnreadableInput(f"{name} holds no spans" if head.strip() else f"{name} is empty")
    for pattern, what in _KNOWN_OTHERS:
        if pattern.match(head):
            return UnknownFormat(f"{name} is {what}")
    return UnknownFormat(f"{name} is in no known trace format ({_FORMATS})")
