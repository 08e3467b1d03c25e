"""Spans that wait for their run to close, already written as they will be stored or forwarded.

A span is encoded once, when its request is read, and only its `handoff.*` tags are left out. At the close the tags are
settled, and the pieces are joined as bytes: in protobuf, fields that follow one another are one message. Most
attributes are the same on span after span, so each one's bytes are remembered.
"""

import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import json_format
from msgspec import Struct, structs
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, TracesData

from otel_handoff import _names as names
from otel_handoff._dialects.content import StripPolicy, keeps
from otel_handoff._readers import otlp_protobuf, otlp_writer
from otel_handoff._readers.lenient_json import loads
from otel_handoff._span import Attributes, Event, Span

_TRACE_ID = re.compile("[0-9a-f]{32}").fullmatch
_SPAN_ID = re.compile("[0-9a-f]{16}").fullmatch
_TAGS = frozenset(names.ATTRIBUTES)
_HELD_BYTES = 400
_REMEMBERED_ATTRIBUTES = 8192
_LONGEST_REMEMBERED = 400
_BATCH, _GROUP, _SPAN, _ATTRIBUTE, _KEY, _VALUE, _STRING, _ARRAY, _ITEM = 1, 2, 2, 9, 1, 2, 1, 5, 1
"""The numbers of OTLP's fields, from a request down to an attribute's text."""
_IN_A_SPAN = (
    "trace_id span_id parent_span_id name kind start_time_unix_nano end_time_unix_nano attributes events status"
)
_JSON_IN_A_SPAN = frozenset([*_IN_A_SPAN.split(), *re.sub("_(.)", lambda m: m[1].upper(), _IN_A_SPAN).split()])


class Pieces(Struct, array_like=True, gc=False):
    """One span in one format."""

    resource: bytes
    scope: bytes
    head: bytes
    """All but the attributes and events."""
    attributes: bytes
    events: bytes

    def size(self) -> int:
        return len(self.resource) + len(self.scope) + len(self.head) + len(self.attributes) + len(self.events)


class Original(NamedTuple):
    """The protobuf messages that a span came as. They hold what a `Span` has no field for, such as dropped counts."""

    batch: Any
    group: Any
    span: Any
    is_whole: bool
    """False where they were made from JSON, and hold nothing that the `Span` does."""


class SpanEncoding(ABC):
    """Writes the pieces of a span, and joins them."""

    def __init__(self) -> None:
        self._number = lru_cache(_REMEMBERED_ATTRIBUTES, typed=True)(self.attribute)
        self._known: dict[tuple[str, str], bytes] = {}
        """The bytes of short texts. Numbers are kept apart, since here 1, 1.0 and True would be one key."""

    def attributes(self, attributes: Attributes) -> bytes:
        known, write = self._known.get, self._write
        return b"".join([(type(pair[1]) is str and known(pair)) or write(*pair) for pair in attributes.items()])

    def _write(self, key: str, value: Any) -> bytes:
        if isinstance(value, int) and len(key) < _LONGEST_REMEMBERED:
            return self._number(key, value)
        written = self.attribute(key, value)
        if type(value) is str and len(written) < _LONGEST_REMEMBERED:
            if len(self._known) >= _REMEMBERED_ATTRIBUTES:
                self._known.clear()
            self._known[key, value] = written
        return written

    @abstractmethod
    def attribute(self, key: str, value: Any) -> bytes: ...

    @abstractmethod
    def events(self, events: Iterable[Event]) -> bytes: ...

    @abstractmethod
    def envelope(self, resource: Attributes, scope: str, original: Original | None) -> tuple[bytes, bytes]: ...

    @abstractmethod
    def head(self, span: Span, original: Original | None) -> bytes: ...

    @abstractmethod
    def request(self, batches: Mapping[bytes, Mapping[bytes, list[Pieces]]]) -> bytes:
        """One export request, of spans by resource and scope."""


class _Json(SpanEncoding):
    """A line of a trace file. Each item of a list is written with the comma that follows it."""

    def attribute(self, key: str, value: Any) -> bytes:
        return otlp_writer.dumps(otlp_writer.pairs({key: value})[0]) + b","

    def events(self, events: Iterable[Event]) -> bytes:
        return otlp_writer.dumps(list(map(otlp_writer.event_object, events)))[1:-1] + b","

    def envelope(self, resource: Attributes, scope: str, original: Original | None) -> tuple[bytes, bytes]:
        return self.attributes(resource)[:-1], otlp_writer.dumps(scope)

    def head(self, span: Span, original: Original | None) -> bytes:
        return otlp_writer.dumps(otlp_writer.span_head(span))[:-1]

    def request(self, batches: Mapping[bytes, Mapping[bytes, list[Pieces]]]) -> bytes:
        def whole(span: Pieces) -> bytes:
            events = span.events and b',"events":[%b]' % span.events[:-1]
            return b'%b,"attributes":[%b]%b}' % (span.head, span.attributes[:-1], events)

        def group(scope: bytes, spans: list[Pieces]) -> bytes:
            return b'{"scope":{"name":%b},"spans":[%b]}' % (scope, b",".join(map(whole, spans)))

        return b'{"resourceSpans":[%b]}\n' % b",".join(
            b'{"resource":{"attributes":[%b]},"scopeSpans":[%b]}'
            % (resource, b",".join(group(*each) for each in groups.items()))
            for resource, groups in batches.items()
        )


class _Protobuf(SpanEncoding):
    """The body of an export request."""

    def attribute(self, key: str, value: Any) -> bytes:
        if key.isascii() and (texts := _as_texts(value)):
            return _field(_ATTRIBUTE, _field(_KEY, key.encode()) + _field(_VALUE, texts))
        message = trace_pb2.Span()
        otlp_protobuf.put_attributes(message.attributes, {key: value})
        return message.SerializeToString()

    def events(self, events: Iterable[Event]) -> bytes:
        message = trace_pb2.Span()
        otlp_protobuf.put_events(message, events)
        return message.SerializeToString()

    def envelope(self, resource: Attributes, scope: str, original: Original | None) -> tuple[bytes, bytes]:
        batch, group = ResourceSpans(), trace_pb2.ScopeSpans()
        group.scope.name = scope
        if original is not None:
            batch = ResourceSpans(resource=original.batch.resource, schema_url=original.batch.schema_url)
            group = trace_pb2.ScopeSpans(scope=original.group.scope, schema_url=original.group.schema_url)
            batch.resource.ClearField("attributes")
        otlp_protobuf.put_attributes(batch.resource.attributes, resource)
        return batch.SerializeToString(), group.SerializeToString()

    def head(self, span: Span, original: Original | None) -> bytes:
        if original is None or not original.is_whole:
            links = () if original else [to for to in span.links if _TRACE_ID(to.trace_id) and _SPAN_ID(to.span_id)]
            head = otlp_protobuf.span_head(structs.replace(span, links=links)).SerializeToString()
            return head + (original.span.SerializeToString() if original else b"")
        message = original.span
        message.ClearField("attributes")
        message.ClearField("events")
        message.name = span.name
        if not span.status_message:
            message.status.ClearField("message")
        return message.SerializeToString()  # type: ignore[no-any-return]

    def request(self, batches: Mapping[bytes, Mapping[bytes, list[Pieces]]]) -> bytes:
        def group(scope: bytes, spans: list[Pieces]) -> bytes:
            return _field(_GROUP, scope + b"".join([_field(_SPAN, s.head + s.attributes + s.events) for s in spans]))

        return b"".join(
            _field(_BATCH, resource + b"".join(group(*each) for each in groups.items()))
            for resource, groups in batches.items()
        )


def _as_texts(value: Any) -> bytes:
    """The message for a value that is a text or a list of texts, as nearly all are. Empty for any other."""
    try:
        if type(value) is str:
            return _field(_STRING, value.encode())
        if type(value) in (list, tuple) and set(map(type, value)) == {str}:
            return _field(_ARRAY, b"".join([_field(_ITEM, _field(_STRING, item.encode())) for item in value]))
    except UnicodeEncodeError:
        pass
    return b""


def _field(number: int, data: bytes) -> bytes:
    """A protobuf field that holds text or a message."""
    return _opening(number, len(data)) + data


@lru_cache(_REMEMBERED_ATTRIBUTES)
def _opening(number: int, size: int) -> bytes:
    """The field's tag, and then its size in groups of seven bits."""
    written = bytearray([number << 3 | 2])
    while size > 127:
        written.append(size & 127 | 128)
        size >>= 7
    return bytes([*written, size])


JSON, PROTOBUF = _Json(), _Protobuf()


class Held(Struct, array_like=True, gc=False):
    """One waiting span: its pieces for the directory and for the `--forward` target."""

    stored: Pieces | None
    sent: Pieces | None
    own: bytes
    """Its tags and findings, pickled. The pickle is made here, and never comes from outside."""
    end: int
    is_verdict: bool
    size: int

    def tags_and_findings(self) -> tuple[dict[str, Any], list[Event]]:
        return pickle.loads(self.own) if self.own else ({}, [])


class Holder:
    """Makes `Held` spans out of those of one request. With a `policy`, links and scopes are stripped by it."""

    def __init__(self, stores: bool, forwards: bool, policy: StripPolicy | None = None) -> None:
        self._formats = [JSON] * stores + [PROTOBUF] * forwards
        self._policy = policy
        self._last: tuple[object, str, object] = None, "", None
        self._envelopes: dict[SpanEncoding, tuple[bytes, bytes]] = {}

    def hold(self, span: Span, resource: Attributes, original: Original | None = None) -> Held:
        group = original and original.group
        if resource is not self._last[0] or span.scope != self._last[1] or group is not self._last[2]:
            self._last = resource, span.scope, group
            if group is not None:
                self._strip(group.scope.attributes)
            self._envelopes = {form: form.envelope(resource, span.scope, original) for form in self._formats}
        for link in original.span.links if original and span.links else ():
            self._strip(link.attributes)

        attributes, events = span.attributes, span.events
        tags = {}
        if not attributes.keys().isdisjoint(_TAGS):
            attributes = dict(attributes)
            tags = {key: attributes.pop(key) for key in span.attributes if key in _TAGS}
        if findings := [event for event in events if event.name == names.FINDING_EVENT] if events else []:
            events = [event for event in events if event.name != names.FINDING_EVENT]
        own = pickle.dumps((tags, findings)) if tags or findings else b""

        held = Held(None, None, own, span.end, span.name == names.VERDICT_SPAN, len(own) + _HELD_BYTES)
        for form, (resource_bytes, scope) in self._envelopes.items():
            parts = form.head(span, original), form.attributes(attributes), form.events(events) if events else b""
            setattr(held, "stored" if form is JSON else "sent", pieces := Pieces(resource_bytes, scope, *parts))
            held.size += pieces.size()
        return held

    def _strip(self, attributes: Any) -> None:
        for index in reversed(range(len(attributes))):
            if self._policy is not None and not keeps(self._policy, attributes[index].key):
                del attributes[index]


def has_valid_sizes(span: Span) -> bool:
    """Enough for ids that came as bytes."""
    return len(span.trace_id) == 32 and len(span.span_id) == 16 and len(span.parent_id) in (0, 16)


def has_valid_ids(span: Span) -> bool:
    return bool(
        _TRACE_ID(span.trace_id) and _SPAN_ID(span.span_id) and (not span.parent_id or _SPAN_ID(span.parent_id))
    )


def originals_of(body: bytes, spans: list[Span], *, is_json: bool) -> list[Original | None]:
    """One for each span that was decoded from the body."""
    try:
        request = _skeleton(loads(body)) if is_json else TracesData.FromString(body)
        request.DiscardUnknownFields()  # They could hold content.
        found = list(_originals(request, is_whole=not is_json))
        for original, span in zip(found, spans, strict=True) if is_json else ():
            for link, ids in zip(original.span.links, span.links, strict=True):
                link.trace_id, link.span_id = bytes.fromhex(ids.trace_id), bytes.fromhex(ids.span_id)
        return [*found]
    except (ValueError, TypeError, AttributeError, RecursionError, json_format.ParseError):
        return [None] * len(spans)  # JSON that only the lenient decoder can read.


def _originals(request: TracesData, *, is_whole: bool) -> Iterator[Original]:
    for batch in request.resource_spans:
        for group in batch.scope_spans:
            for span in group.spans:
                yield Original(batch, group, span, is_whole)


def _skeleton(document: Any) -> TracesData:
    """Protobuf's JSON parser is slow and takes no hex ids, so it gets only what the decoder left."""
    for batch in document.get("resourceSpans", ()):
        (batch.get("resource") or {}).pop("attributes", None)
        for group in batch.get("scopeSpans", ()):
            for span in group.get("spans", ()):
                for part in (span, *(span.get("links") or ())):
                    for key in _JSON_IN_A_SPAN.intersection(part):
                        if part is span or key != "attributes":
                            del part[key]
    return json_format.ParseDict(document, TracesData(), ignore_unknown_fields=True)
