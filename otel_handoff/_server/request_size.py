"""Holds a request against the limits of size before it is decoded.

An empty span takes two bytes on the wire and hundreds in memory, so a limit on bytes alone would let one request fill
the machine. Protobuf's parser cannot stop at a count, so the fields are counted first, without building anything.
"""

import gzip
import io
import zlib
from typing import Any

import msgspec
from msgspec import Struct

from otel_handoff._readers.file_blocks import varint
from otel_handoff._server import limits
from otel_handoff._server.refusals import Refusal, too_large

GZIP_MAGIC = b"\x1f\x8b\x08"

_MAX_GZIP_MEMBERS = 1000
_RECORD_DEPTH = 3
"""A request holds resources, which hold scopes, which hold the spans or log records."""
_RECORD_FIELD = 2
_MAX_DEPTH = 100
_COST_OF_A_VALUE = 6
"""An attribute is two messages, which cost two each, and two plain fields. An empty message costs as much alone."""
_FIXED_SIZES = {1: 8, 5: 4}
_VARINT, _SIZED = 0, 2


def inflate(body: bytes, most_bytes: int) -> bytes:
    """From gzip or zlib. Raises Refusal."""
    if body.count(GZIP_MAGIC) > _MAX_GZIP_MEMBERS:
        raise Refusal("too_large", f"A request may hold {_MAX_GZIP_MEMBERS:,} gzip members.")
    try:
        if body.startswith(GZIP_MAGIC):
            inflated, is_whole = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most_bytes + 1), True
        else:
            inflated = (inflater := zlib.decompressobj()).decompress(body, most_bytes + 1)
            is_whole = inflater.eof or not body
    except (EOFError, OSError, zlib.error):
        inflated, is_whole = b"", False
    if len(inflated) > most_bytes:
        raise too_large(most_bytes)
    if not is_whole:
        raise Refusal("unreadable", "The body is cut off, or not compressed as its encoding says.")
    return inflated


def check_protobuf(body: bytes, descriptor: Any) -> None:
    """Raises Refusal at the first field past a limit. What is not protobuf is left for the decoder to name."""
    # A small body cannot hold too many values, so only its spans are counted.
    deepest = _MAX_DEPTH if len(body) > 2 * limits.MAX_REQUEST_VALUES else _RECORD_DEPTH - 1
    records = cost = at = 0
    end, fields = len(body), _fields_of(descriptor)
    cut_off = end, 0
    outer: list[tuple[int, Any]] = []
    try:
        while at < end or outer:
            if at >= end:
                end, fields = outer.pop()
                continue
            at, tag = (at + 1, body[at]) if body[at] < 128 else varint(body, at, 10) or cut_off
            if (kind := tag & 7) in _FIXED_SIZES:
                size = _FIXED_SIZES[kind]
            elif kind in (_VARINT, _SIZED):
                at, size = (at + 1, body[at]) if body[at] < 128 else varint(body, at, 10) or cut_off
                size *= kind == _SIZED
            else:  # The start or end of a group, whose fields follow as any others do.
                size = 0
            inner = fields.get(tag)
            cost += 1 if inner is None else 2 if size else _COST_OF_A_VALUE
            records += len(outer) == _RECORD_DEPTH - 1 and tag >> 3 == _RECORD_FIELD
            if records > limits.MAX_REQUEST_SPANS or cost > _COST_OF_A_VALUE * limits.MAX_REQUEST_VALUES:
                raise too_many()
            if inner is not None and size and len(outer) < deepest:
                outer.append((end, fields))
                end, fields = at + size, inner
            else:
                at += size
    except IndexError:
        return


_known_fields: dict[str, dict[int, Any]] = {}


def _fields_of(descriptor: Any) -> dict[int, Any]:
    """By tag, the fields of a message that are messages themselves, each as such a table."""
    if descriptor.full_name not in _known_fields:
        fields = _known_fields[descriptor.full_name] = {}
        inner = (field for field in descriptor.fields if field.message_type)
        fields |= {field.number << 3 | _SIZED: _fields_of(field.message_type) for field in inner}
    return _known_fields[descriptor.full_name]


class _Outline(Struct, gc=False):
    """Any level of a JSON request, with nothing but the levels below it."""

    resourceSpans: "list[_Outline | None] | None" = None
    resource_spans: "list[_Outline | None] | None" = None
    scopeSpans: "list[_Outline | None] | None" = None
    scope_spans: "list[_Outline | None] | None" = None
    spans: list[msgspec.Raw] | None = None

    def count(self) -> int:
        below = self.resourceSpans or self.resource_spans or self.scopeSpans or self.scope_spans or ()
        if len(below) > limits.MAX_REQUEST_SPANS:
            return len(below)
        return len(self.spans or ()) + sum(part.count() for part in below if part)


def check_json(body: bytes) -> None:
    """As `check_protobuf`. Every object has a brace and every item a comma, so those give an upper bound."""
    objects = body.count(b"{")
    if max(objects, body.count(b",") // 4) > 2 * limits.MAX_REQUEST_VALUES:
        raise too_many()
    try:
        if objects > limits.MAX_REQUEST_SPANS < msgspec.json.decode(body, type=_Outline).count():
            raise too_many()
    except (msgspec.DecodeError, RecursionError, ValueError):
        return


def too_many() -> Refusal:
    most = f"{limits.MAX_REQUEST_SPANS:,} spans and about {limits.MAX_REQUEST_VALUES:,} attributes and events"
    return Refusal("too_large", f"A request may hold {most}. Send smaller batches.")
