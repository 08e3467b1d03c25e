"""A file's bytes, in chunks: out of gzip, and from any Unicode encoding into UTF-8. Nothing seeks, so pipes work."""

import codecs
import itertools
import zlib
from collections.abc import Iterator

from otel_handoff._readers.limits import INFLATION_GRACE_BYTES, MAX_INFLATION

CHUNK_BYTES = 2**20

_GZIP = b"\x1f\x8b"
_GZIP_STEP = 2**14  # damage loses what its step would have given, so steps are small
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class PastLimit(Exception):
    """The rest of the file is refused."""


class Stream:
    """Chunks of bytes, with a look ahead."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = chunks
        self.damage = ""
        """Why the chunks ended early, once they have."""

    def peek(self, size: int) -> bytes:
        head = bytearray()
        while len(head) < size and (chunk := next(self.chunks, None)) is not None:
            head += chunk
        start = bytes(head)
        self.chunks = itertools.chain([start], self.chunks)
        return start[:size]

    def inflate(self) -> None:
        if self.peek(2) == _GZIP:
            self.chunks = self._inflated(self.chunks)

    def to_utf8(self) -> None:
        head = self.peek(4)
        encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "")
        if not encoding and len(head) == 4 and head.isascii():  # JSON begins with ASCII, so the zeros tell
            zeros = [byte == 0 for byte in head]
            encoding = "utf-16-le" * (zeros == [False, True] * 2) or "utf-16-be" * (zeros == [True, False] * 2)
        if encoding:
            self.chunks = (text.encode() for text in codecs.iterdecode(self.chunks, encoding, "replace"))
        head = self.peek(CHUNK_BYTES)
        if b"\n" not in head and b"\r" in head[:-1]:
            self.chunks = (chunk.replace(b"\r", b"\n") for chunk in self.chunks)

    def _inflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        member = None
        taken = given = 0
        for chunk in chunks:
            for start in range(0, len(chunk), _GZIP_STEP):
                data = chunk[start : start + _GZIP_STEP]
                taken += len(data)
                # Files that were appended to hold several members, and some tools pad with zeros.
                while data := data if member else data.lstrip(b"\0"):
                    member = member or zlib.decompressobj(wbits=31)
                    before = member.copy()
                    try:
                        inflated = member.decompress(data)
                    except zlib.error:
                        self.damage = "the gzip data is damaged from here on"
                        yield _up_to_damage(before, data)
                        return
                    given += len(inflated)
                    if given > INFLATION_GRACE_BYTES and given > taken * MAX_INFLATION:
                        raise PastLimit(f"it inflates to more than {MAX_INFLATION} times its size; gunzip it first")
                    yield inflated
                    data = member.unused_data
                    member = None if member.eof else member
        if member:
            self.damage = "the gzip data is cut off"


def _up_to_damage(member: "zlib._Decompress", data: bytes) -> bytes:
    inflated = bytearray()
    try:
        for index in range(len(data)):
            inflated += member.decompress(data[index : index + 1])
    except zlib.error:
        pass
    return bytes(inflated)
