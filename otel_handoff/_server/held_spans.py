"""Spans that wait for their run to close, already written as they will be stored or forwarded.

A span is encoded once, when its request is read, and only its `handoff.*` tags and findings are left out. At the close
those are settled, and appended as bytes: in protobuf, fields that follow one another are one message. Most
attributes are the same on span after span, so each one's bytes are remembered.
"""

import pickle
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
from google.protobuf import json_format
from msgspec import Struct, structs
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData

from otel_handoff import _names as names
from otel_handoff._dialects.content import StripPolicy, keeps, strip_resource
from otel_handoff._readers import otlp_writer
from otel_handoff._readers.lenient_json import loads
from otel_handoff._readers.otlp_protobuf import encode
from otel_handoff._readers.otlp_writer import dumps, pairs
from otel_handoff._span import Attributes, Event, Span

_IDS = re.compile("[0-9a-f]{32} [0-9a-f]{16} (?:[0-9a-f]{16})?").fullmatch
_TAGS = frozenset(names.ATTRIBUTES)
_HELD_BYTES = 400
_REMEMBERED = 8192
_LONGEST_REMEMBERED = 400
_BATCH, _GROUP, _SPAN, _EVENT, _EVENT_NAME, _KEY, _VALUE, _STRING, _ARRAY, _ITEM = 1, 2, 2, 11, 2, 1, 2, 1, 5, 1
"""The numbers of OTLP's fields, from a request down to an attribute's text."""
_ATTRIBUTES = 1, 9, 3
"""Those of the attributes in a resource, a span and an event."""
_EVENT_TIME = b"\x09"
"""The tag of an event's time, which has eight bytes and no size."""
_IN_A_SPAN = (
    "trace_id span_id parent_span_id name kind start_time_unix_nano end_time_unix_nano attributes events status"
)
_JSON_IN_A_SPAN = frozenset([*_IN_A_SPAN.split(), *re.sub("_(.)", lambda m: m[1].upper(), _IN_A_SPAN).split()])


class Pieces(Struct, array_like=True, gc=False):
    """One span in one format."""

    resource: bytes
    scope: bytes
    body: bytes
    """The span itself, left open for more attributes."""


class Original(Struct, gc=False):
    """The protobuf messages that a span came as. They hold what a `Span` has no field for, such as dropped counts."""

    batch: Any
    group: Any
    span: Any
    is_whole: bool
    """False where they were made from JSON, and hold nothing that the `Span` does."""


Batches = dict[bytes, dict[bytes, list[bytes]]]
"""Whole spans, by resource and scope."""


class _AttributeWriter:
    """Gives the bytes that `write` makes of each key and value. It remembers those of short texts and whole numbers."""

    def __init__(self, write: Callable[[str, Any], bytes]) -> None:
        self._write = write
        self._number = lru_cache(_REMEMBERED, typed=True)(write)
        self._texts: dict[tuple[str, str], bytes] = {}
        """Numbers are kept apart, since here 1, 1.0 and True would be one key."""

    def all(self, attributes: Attributes) -> bytes:
        known, written = self._texts.get, []
        for pair in attributes.items():
            written.append((type(pair[1]) is str and known(pair)) or self._one(*pair))
        return b"".join(written)

    def _one(self, key: str, value: Any) -> bytes:
        if isinstance(value, int) and len(key) < _LONGEST_REMEMBERED:
            return self._number(key, value)
        written = self._write(key, value)
        if type(value) is str and len(written) < _LONGEST_REMEMBERED:
            if len(self._texts) >= _REMEMBERED:
                self._texts.clear()
            self._texts[key, value] = written
        return written


class _Json:
    """A line of a trace file. Each attribute is written with a comma after it."""

    def __init__(self) -> None:
        self._attributes = _AttributeWriter(lambda key, value: dumps(pairs({key: value})[0]) + b",").all

    def envelope(self, resource: Attributes, scope: str, original: Original | None) -> tuple[bytes, bytes]:
        return b"[%b]" % self._attributes(resource)[:-1], dumps(scope)

    def body(self, span: Span, original: Original | None) -> bytes:
        head = otlp_writer.span_head(span)
        if span.events:
            head["events"] = list(map(otlp_writer.event_object, span.events))
        return b'%b,"attributes":[%b' % (dumps(head)[:-1], self._attributes(span.attributes))

    def whole(self, body: bytes, tags: Attributes, findings: Sequence[Event]) -> bytes:
        whole = (body + self._attributes(tags) if tags else body).removesuffix(b",") + b"]}"
        if not findings:
            return whole
        written = msgspec.json.decode(whole)
        written.setdefault("events", []).extend(map(otlp_writer.event_object, findings))
        return dumps(written)

    def request(self, batches: Batches) -> bytes:
        def group(scope: bytes, spans: list[bytes]) -> bytes:
            return b'{"scope":{"name":%b},"spans":[%b]}' % (scope, b",".join(spans))

        return b'{"resourceSpans":[%b]}\n' % b",".join(
            b'{"resource":{"attributes":%b},"scopeSpans":[%b]}' % (resource, b",".join(starmap(group, groups.items())))
            for resource, groups in batches.items()
        )


class _Protobuf:
    """The body of an export request. Protobuf's own classes take several times as long to build one."""

    def __init__(self) -> None:
        self._of_resource, self._of_span, self._of_event = (
            _AttributeWriter(partial(_attribute, number)).all for number in _ATTRIBUTES
        )

    def envelope(self, resource: Attributes, scope: str, original: Original | None) -> tuple[bytes, bytes]:
        batch, group = ResourceSpans(), ScopeSpans(scope=InstrumentationScope(name=scope))
        if original is not None:
            batch = ResourceSpans(resource=original.batch.resource, schema_url=original.batch.schema_url)
            group = ScopeSpans(scope=original.group.scope, schema_url=original.group.schema_url)
            batch.resource.ClearField("attributes")
        batch.resource.MergeFromString(self._of_resource(resource))
        return batch.SerializeToString(), group.SerializeToString()

    def body(self, span: Span, original: Original | None) -> bytes:
        if original is None or not original.is_whole:
            links = () if original else [to for to in span.links if are_valid(to.trace_id, to.span_id)]
            head = encode(trace_pb2.Span, otlp_writer.span_head(structs.replace(span, links=links)))
            head += original.span.SerializeToString() if original else b""
        else:
            message = original.span
            message.ClearField("attributes")
            message.ClearField("events")
            message.name = span.name
            if not span.status_message:
                message.status.ClearField("message")
            head = message.SerializeToString()
        body = head + self._of_span(span.attributes)
        return body + self._events(span.events) if span.events else body

    def whole(self, body: bytes, tags: Attributes, findings: Sequence[Event]) -> bytes:
        if tags:
            body += self._of_span(tags)
        return _field(_SPAN, body + self._events(findings) if findings else body)

    def request(self, batches: Batches) -> bytes:
        return b"".join(
            _field(_BATCH, resource + b"".join(_field(_GROUP, scope + b"".join(spans)) for scope, spans in by.items()))
            for resource, by in batches.items()
        )

    def _events(self, events: Sequence[Event]) -> bytes:
        written = []
        for event in events:
            name = event.name if event.name.isascii() else msgspec.json.decode(dumps(event.name))
            head = _EVENT_TIME + event.time.to_bytes(8, "little") + _field(_EVENT_NAME, name.encode())
            written.append(_field(_EVENT, head + self._of_event(event.attributes)))
        return b"".join(written)


def _attribute(number: int, key: str, value: Any) -> bytes:
    """Nearly all values are texts or lists of texts, and those are written here."""
    try:
        if type(value) is str:
            return _field(number, _field(_KEY, key.encode()) + _field(_VALUE, _field(_STRING, value.encode())))
        if type(value) in (list, tuple) and set(map(type, value)) == {str}:
            texts = b"".join([_field(_ITEM, _field(_STRING, item.encode())) for item in value])
            return _field(number, _field(_KEY, key.encode()) + _field(_VALUE, _field(_ARRAY, texts)))
    except UnicodeEncodeError:
        pass
    return _field(number, encode(KeyValue, pairs({key: value})[0]))


def _field(number: int, data: bytes) -> bytes:
    """A protobuf field that holds text or a message."""
    return _opening(number, len(data)) + data


@lru_cache(_REMEMBERED)
def _opening(number: int, size: int) -> bytes:
    """The field's tag, and then its size in groups of seven bits."""
    written = bytearray([number << 3 | 2])
    while size > 127:
        written.append(size & 127 | 128)
        size >>= 7
    return bytes([*written, size])


SpanEncoding = _Json | _Protobuf
"""Writes a span's `envelope` and `body`, makes it `whole` with its tags, and joins spans to a `request`."""
JSON, PROTOBUF = _Json(), _Protobuf()


class Held(Struct, array_like=True, gc=False):
    """One waiting span: its pieces for the directory and for the `--forward` target."""

    own: bytes
    """Its tags and findings, pickled. The pickle is made here, and never comes from outside."""
    end: int
    is_verdict: bool
    size: int
    stored: Pieces | None = None
    sent: Pieces | None = None

    def tags_and_findings(self) -> tuple[dict[str, Any], list[Event]]:
        return pickle.loads(self.own) if self.own else ({}, [])


class SpanFate(NamedTuple):
    """What becomes of the spans themselves."""

    stores: bool = False
    forwards: bool = False


def hold(
    spans: list[Span], originals: Sequence[Original | None], fate: SpanFate, policy: StripPolicy | None
) -> list[Held]:
    """Takes the tags and findings off the spans, and encodes the rest. A `policy` strips what lies around them."""
    held = list(map(_set_aside, spans))
    forms: list[SpanEncoding] = [*[JSON] * fate.stores, *[PROTOBUF] * fate.forwards]
    for form in forms:
        resource = scope = group = None
        for span, original, each in zip(spans, originals, held, strict=True):
            if span.resource is not resource or span.scope != scope or (original and original.group) is not group:
                resource, scope, group = span.resource, span.scope, original and original.group
                _strip(group.scope.attributes if group else (), policy)
                envelope = form.envelope(strip_resource(resource, policy) if policy else resource, scope, original)
                envelope_size = sum(map(len, envelope))
            for link in original.span.links if span.links and original else ():
                _strip(link.attributes, policy)
            body = form.body(span, original)
            setattr(each, "stored" if form is JSON else "sent", Pieces(*envelope, body))
            each.size += envelope_size + len(body)
    return held


def _set_aside(span: Span) -> Held:
    tags, findings = {}, []
    if not _TAGS.isdisjoint(span.attributes):
        rest = dict(span.attributes)
        tags = {key: rest.pop(key) for key in filter(_TAGS.__contains__, span.attributes)}
        span.attributes = rest
    if span.events and (findings := [event for event in span.events if event.name == names.FINDING_EVENT]):
        span.events = [event for event in span.events if event.name != names.FINDING_EVENT]
    own = pickle.dumps((tags, findings)) if tags or findings else b""
    return Held(own, span.end, span.name == names.VERDICT_SPAN, len(own) + _HELD_BYTES)


def _strip(attributes: Any, policy: StripPolicy | None) -> None:
    for index in reversed(range(len(attributes))):
        if policy is not None and not keeps(policy, attributes[index].key):
            del attributes[index]


def are_valid(trace_id: str, span_id: str, parent_id: str = "") -> bool:
    return _IDS(f"{trace_id} {span_id} {parent_id}") is not None


def originals_of(body: bytes, spans: list[Span], *, is_json: bool) -> list[Original | None]:
    """One for each span that was decoded from the body."""
    try:
        request = _skeleton(loads(body)) if is_json else TracesData.FromString(body)
        request.DiscardUnknownFields()  # They could hold content.
        groups = ((batch, group) for batch in request.resource_spans for group in batch.scope_spans)
        found = [Original(batch, group, span, not is_json) for batch, group in groups for span in group.spans]
        for original, span in zip(found, spans, strict=True) if is_json else ():
            for link, ids in zip(original.span.links, span.links, strict=True):
                link.trace_id, link.span_id = bytes.fromhex(ids.trace_id), bytes.fromhex(ids.span_id)
        return [*found]
    except (ValueError, TypeError, AttributeError, RecursionError, json_format.ParseError):
        return [None] * len(spans)  # JSON that only the lenient decoder can read.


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
