"""Cuts a stream into blocks that each hold whole documents, so that they can be read apart, and in parallel."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from otel_handoff._readers.read_limits import MAX_DOCUMENT_BYTES
from otel_handoff._readers.streams import PastLimit, Stream

BLOCK_BYTES = 2**20

Framing = Literal["json", "protobuf", "protobuf-uint32", "protobuf-varint"]
"""Protobuf requests lie back to back, or each behind its length: four bytes from the Collector, a varint from Java."""

_PROTOBUF_FRAMINGS: tuple[Framing, ...] = ("protobuf", "protobuf-uint32", "protobuf-varint")
_FIELD_1 = 0x0A
_LINE_OF_JSON = re.compile(rb"\n(?:\xef\xbb\xbf)?[{\[]")
_TOO_LARGE = (
    f"one line or document is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB; write it as JSON Lines, in batches"
)


class Block(Struct):
    """About `BLOCK_BYTES` of a file, as plain UTF-8 or protobuf."""

    data: bytes
    framing: Framing
    damage: str = ""
    """Why the file ends early, after this block."""


def protobuf_framing(head: bytes) -> Framing | None:
    """How a file that begins with `head` frames its OTLP requests, or None if it is not protobuf."""
    # A key-value pair's second field, and a trace id's tag: neither is in any text.
    if b"\x12" in head and (b"\x0a\x10" in head or b"service.name" in head or b"gen_ai." in head):
        for framing in _PROTOBUF_FRAMINGS:
            if _begins_request(head, 0 if framing == "protobuf" else (frame(head, 0, framing) or (0, 0))[0]):
                return framing
    return None


def _begins_request(head: bytes, at: int) -> bool:
    length = varint(head, at + 1)
    if length is None or head[at] != _FIELD_1:
        return False
    return head[length[0] : length[0] + 1] in (b"\x0a", b"\x12", b"\x1a")  # a field of ResourceSpans


def cut(stream: Stream, framing: Framing) -> Iterator[Block]:
    """The stream's blocks. Raises PastLimit for a document that is too large."""
    pending = bytearray()
    searched = 0
    for chunk in stream.chunks:
        pending += chunk
        if len(pending) < BLOCK_BYTES:
            continue
        if len(pending) > MAX_DOCUMENT_BYTES and _has_large_document(pending, framing):
            raise PastLimit(_TOO_LARGE)
        if end := _last_document(pending, searched) if framing == "json" else _last_frame(pending, framing):
            with memoryview(pending) as view:
                data = bytes(view[:end])
            del pending[:end]
            yield Block(data, framing)
        elif framing != "json" and len(pending) > 8 and (frame(pending, 0, framing) or (0, 0))[1] <= len(pending):
            yield Block(bytes(pending[:8]), framing)  # damage, and nothing marks where the next message begins
            return
        searched = max(len(pending) - 1, 0)
    data = bytes(pending)
    del pending
    yield Block(data, framing, stream.damage)


def _has_large_document(data: bytearray, framing: Framing) -> bool:
    at = 0
    while len(data) - at > MAX_DOCUMENT_BYTES:
        end = next_document(data, at) if framing == "json" else (frame(data, at, framing) or (0, len(data)))[1]
        if end - at > MAX_DOCUMENT_BYTES:
            return True
        at = end
    return False


def next_document(data: bytes | bytearray, after: int) -> int:
    """Where the next top-level JSON value that begins a line begins, else the length of the data."""
    for match in _LINE_OF_JSON.finditer(data, after):
        if _between_documents(data, match.start()):
            return match.start() + 1
    return len(data)


def _last_document(data: bytearray, searched: int) -> int:
    for opening in (b"\n{", b"\n["):
        end = len(data)
        while (end := data.rfind(opening, searched, end)) > 0:
            if _between_documents(data, end):
                return end + 1
    return 0


def _between_documents(data: bytes | bytearray, newline: int) -> bool:
    """No string holds a newline, and inside a document a value only ever follows one of three characters."""
    before = data[max(newline - 80, 0) : newline].rstrip()
    return not before.endswith((b",", b":", b"["))


def frame(data: bytes | bytearray, at: int, framing: Framing) -> tuple[int, int] | None:
    """The bounds of the request whose frame begins at `at`. They may lie past the end. None if none begins there."""
    if framing == "protobuf-uint32":
        return (at + 4, at + 4 + int.from_bytes(data[at : at + 4])) if at + 4 <= len(data) else None
    if framing == "protobuf-varint":
        length = varint(data, at)
        return length and (length[0], sum(length))
    length = varint(data, at + 1)
    return (at, sum(length)) if length and data[at] == _FIELD_1 else None


def _last_frame(data: bytearray, framing: Framing) -> int:
    end = 0
    while (bounds := frame(data, end, framing)) and bounds[0] < bounds[1] <= len(data):
        end = bounds[1]
    return end


def varint(data: bytes | bytearray, at: int, longest: int = 5) -> tuple[int, int] | None:
    """Where the varint ends, and its value. None if it is cut off or too long."""
    value = 0
    for index, byte in enumerate(data[at : at + longest]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return at + index + 1, value
    return None
