"""A file's bytes, in chunks: out of gzip, and from any Unicode encoding into UTF-8. Nothing seeks, so pipes work."""

import codecs
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterator
from typing import Any

from otel_handoff._readers.read_limits import INFLATION_GRACE_BYTES, MAX_INFLATION

CHUNK_BYTES = 2**20

_GZIP = b"\x1f\x8b"
_GZIP_STEP = 2**10  # damage loses what its step would have given, so steps are small


class PastLimit(Exception):
    """The rest of the file is refused."""


class Stream:
    """Chunks of bytes, with a look ahead."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks
        self.damage = ""
        """Why the chunks ended early, once they have."""

    def peek(self, size: int) -> bytes:
        """The first bytes, which stay in the stream."""
        taken, length = [], 0
        while length < size and (chunk := next(self.chunks, None)) is not None:
            taken.append(chunk)
            length += len(chunk)
        self.chunks = itertools.chain(taken, self.chunks)
        return b"".join(taken)[:size]

    def inflate(self) -> None:
        if self.peek(2) == _GZIP:
            self.chunks = self._inflated(self.chunks)

    def to_utf8(self) -> None:
        head = self.peek(4)
        # Zeros at the start are no encoding: a log that was emptied under its writer begins with them.
        encoding = json.detect_encoding(head) if any(head[:3]) else "utf-8"
        if not encoding.startswith("utf-8"):
            self.chunks = (text.encode() for text in codecs.iterdecode(self.chunks, encoding, "replace"))
        head = self.peek(CHUNK_BYTES)
        if b"\n" not in head and b"\r" in head[:-1]:
            self.chunks = (chunk.replace(b"\r", b"\n") for chunk in self.chunks)

    def _inflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        packed = _ChunkFile(chunks)
        given = 0
        try:
            with gzip.GzipFile(fileobj=io.BufferedReader(packed)) as file:
                while inflated := file.read1(_GZIP_STEP):
                    given += len(inflated)
                    if given > INFLATION_GRACE_BYTES and given > packed.taken * MAX_INFLATION:
                        raise PastLimit(f"it inflates to more than {MAX_INFLATION} times its size; gunzip it first")
                    yield inflated
        except EOFError:
            self.damage = "the gzip data is cut off"
        except (gzip.BadGzipFile, zlib.error):
            self.damage = "the gzip data is damaged from here on"


class _ChunkFile(io.RawIOBase):
    """Chunks as a file, which is what `gzip` reads."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk = io.BytesIO()
        self.taken = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
            size = self._chunk.readinto(buffer)
        self.taken += size
        return size
