"""One block in; its spans, and an account of all that was not one, out. Each JSON object is known by its content."""

import codecs
import contextlib
import hashlib
import re
from typing import Any

import msgspec
from msgspec import Struct, field

from otel_handoff._errors import UnreadableInput
from otel_handoff._names import EVALUATION_LOG_SCOPE
from otel_handoff._readers import evaluation_logs, lenient_json, otlp_json
from otel_handoff._readers.file_blocks import Block, Framing, frame, next_document
from otel_handoff._readers.formats import BAD_ROW, FORMATS
from otel_handoff._readers.read_limits import MAX_PROBLEMS, TOO_DEEP
from otel_handoff._span import Span

_ENVELOPES = ("data", "result", "trace", "traces", "spans")
"""Keys under which query APIs put what they return."""

_MAX_ENVELOPES = 8
_REGULAR = b'{"resourceSpans"'


class Skips(Struct):
    """Lines, documents or messages that were not read."""

    count: int = 0
    first: list[tuple[int, str]] = []
    """The first few: the line's (or protobuf message's) number from zero, and the reason."""

    def add(self, line: int, reason: str) -> None:
        self.count += 1
        if len(self.first) < MAX_PROBLEMS:
            self.first.append((line, reason))


class Account(Struct):
    """What a block, or a whole file, turned out to hold."""

    lines: int = 0
    spans: int = 0
    unidentified: int = 0
    """Spans with no trace id or no span id."""
    formats: set[str] = set()
    damaged: Skips = field(default_factory=Skips)
    foreign: Skips = field(default_factory=Skips)
    """Text, and JSON in no known format. Whether that is damage depends on the rest of the file."""
    waiting: dict[str, list[Span]] = {}
    """By format, the parts of spans whose other parts are not in this block."""


def holds_json_traces(head: bytes) -> bool:
    """Whether a file that begins with `head` is worth reading to its end: it has a format's key, or one of its rows."""
    keys = "|".join(re.escape(key) for known in FORMATS.values() for key in known.keys)
    if re.search(f'"(?:{keys})"'.encode(), head):
        return True
    cut_in_first_key = len(head) > 2 and (_REGULAR.startswith(head.rstrip() or head))
    return cut_in_first_key or (b"{" in head and bool(decode(Block(head, "json"))[1].formats))


def decode(block: Block) -> tuple[list[Span], Account]:
    """The block's spans, in whichever formats it holds them. Bad input never raises: it goes into the account."""
    decoder = _Decoder()
    account = decoder.account
    if block.framing == "json":
        decoder.json(block.data)
    else:
        decoder.protobuf(block.data, block.framing)
    if block.damage:
        if decoder.ends_damaged:  # one cut, one count
            account.damaged.count -= 1
            del account.damaged.first[account.damaged.count :]
        account.damaged.add(account.lines, block.damage)
    spans = decoder.spans
    for name, parts in decoder.parts.items():
        assemble = FORMATS[name].assemble
        whole, waiting = assemble(parts, False) if assemble else (parts, [])
        spans += whole
        if waiting:
            account.waiting[name] = waiting
    for span in spans:
        account.spans += span.scope != EVALUATION_LOG_SCOPE
        if not (span.trace_id and span.span_id):
            account.unidentified += 1
            span.span_id = span.span_id or _stand_in_id(span)
    return spans, account


def _stand_in_id(span: Span) -> str:
    """An empty id would make the span the parent of its trace's root. A repeated span gets the same one again."""
    facts = ascii((span.parent_id, span.name, span.start, span.end))
    return hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()


class _Decoder:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.parts: dict[str, list[Span]] = {}
        self.account = Account()
        self.ends_damaged = False

    def json(self, data: bytes) -> None:
        view = memoryview(data)
        at = line = 0
        while at < len(data):
            self.ends_damaged = False
            end = data.find(b"\n", at) + 1
            if end and data.startswith(_REGULAR, at) and self._regular(view[at:end]):
                line += 1
            else:
                end = next_document(data, at)
                self._irregular(data[at:end], line)
                line += data.count(b"\n", at, end)
            at = end
        self.account.lines = line

    def _regular(self, document: bytes | memoryview) -> bool:
        spans = otlp_json.read_regular(document)
        if spans is not None:
            self.spans += spans
            self.account.formats.add("otlp_json")
        return spans is not None

    def _irregular(self, data: bytes, line: int) -> None:
        data = data.removeprefix(codecs.BOM_UTF8)
        if b'"resourceSpans"' in data[:64] and self._regular(data):
            return
        try:
            value = msgspec.json.decode(data)
        except (ValueError, msgspec.DecodeError, RecursionError):
            for offset, kind, piece in lenient_json.pieces(lenient_json.mended(data)):
                self.ends_damaged = kind == "damage"
                if kind == "value":
                    self._value(piece, line + offset)
                else:
                    (self.account.damaged if kind == "damage" else self.account.foreign).add(line + offset, piece)
        else:
            self._value(value, line + data.count(b"\n", 0, len(data) - len(data.lstrip())))

    def _value(self, value: Any, line: int, depth: int = 0, place: str = "") -> None:
        if isinstance(value, list) and depth < _MAX_ENVELOPES:
            for number, item in enumerate(value, 1):
                self._value(item, line, depth + 1, f"item {number}: ")
            return
        if isinstance(value, dict) and depth < _MAX_ENVELOPES:
            if not value:
                return  # an export request with nothing in it
            for name, candidate in FORMATS.items():
                if candidate.claims(value):
                    self._row(name, value, line, place)
                    return
            for key in _ENVELOPES:
                if isinstance(value.get(key), list | dict):
                    self._value(value[key], line, depth + 1, place)
                    return
        self.account.foreign.add(line, f"{place}JSON in no known trace format")

    def _row(self, name: str, row: dict[str, Any], line: int, place: str) -> None:
        self.account.formats.add(name)
        spans = self.parts.setdefault(name, []) if FORMATS[name].assemble else self.spans
        try:
            spans += FORMATS[name].read(row)
        except BAD_ROW as error:
            self.account.damaged.add(line, place + (TOO_DEEP if isinstance(error, RecursionError) else str(error)))

    def protobuf(self, data: bytes, framing: Framing) -> None:
        account = self.account
        account.formats.add("otlp_protobuf")
        at = 0
        while at < len(data):
            bounds = frame(data, at, framing)
            if bounds is None or not bounds[0] < bounds[1] <= len(data):
                account.damaged.add(account.lines, "cut off or damaged protobuf")
                self.ends_damaged = True
                return
            try:
                self.spans += _protobuf_message(data[slice(*bounds)])
            except UnreadableInput as error:
                account.damaged.add(account.lines, str(error))
            account.lines += 1
            at = bounds[1]


def _protobuf_message(message: bytes) -> list[Span]:
    """Nothing in a file marks a message as traces or logs, and the two have the same outer shape."""
    from otel_handoff._readers.otlp_protobuf import decode_request  # slow to import, and most input is JSON

    if evaluation_logs.EVENT_NAME in message:
        with contextlib.suppress(UnreadableInput):
            if evaluations := evaluation_logs.decode_protobuf(message):
                return evaluations
    try:
        return [span for span in decode_request(message) if span.span_id or span.start]  # a log record has neither
    except UnreadableInput as error:
        try:
            return evaluation_logs.decode_protobuf(message)
        except UnreadableInput:
            raise error from None
