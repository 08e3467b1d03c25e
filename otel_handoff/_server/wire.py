"""OTLP's bytes on the way out: carries through what a `Span` has no field for."""

import pickle
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf import json_format
from msgspec import structs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, TracesData

from otel_handoff._dialects.content import is_content
from otel_handoff._readers.lenient_json import loads
from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._span import Attributes, Span

_TRACE_ID = re.compile("[0-9a-f]{32}").fullmatch
_SPAN_ID = re.compile("[0-9a-f]{16}").fullmatch
_HELD_BYTES = 200
_IN_A_SPAN = (
    "trace_id",
    "span_id",
    "parent_span_id",
    "name",
    "kind",
    "start_time_unix_nano",
    "end_time_unix_nano",
    "attributes",
    "events",
    "status",
)
_JSON_IN_A_SPAN = frozenset(_IN_A_SPAN) | {re.sub("_(.)", lambda m: m[1].upper(), name) for name in _IN_A_SPAN}


class Rest(NamedTuple):
    """The rest of a span's message: flags, dropped counts, links' attributes, the scope's version, schema URLs."""

    envelope: bytes = b""
    """A `ResourceSpans` with one scope and no spans."""
    span: bytes = b""


class Held(NamedTuple):
    """A span that waits for its tags. The pickles are made here, and never come from outside."""

    span: bytes
    resource: bytes
    rest: Rest

    @property
    def size(self) -> int:
        return len(self.span) + len(self.resource) + len(self.rest.envelope) + len(self.rest.span) + _HELD_BYTES

    @classmethod
    def of(cls, span: Span, resource: bytes, rest: Rest) -> "Held":
        return cls(pickle.dumps(structs.replace(span, resource={})), resource, rest)


def pack_resource(resource: Attributes) -> bytes:
    return pickle.dumps(resource)


def has_valid_sizes(span: Span) -> bool:
    """Enough for ids that came as bytes."""
    return len(span.trace_id) == 32 and len(span.span_id) == 16 and len(span.parent_id) in (0, 16)


def has_valid_ids(span: Span) -> bool:
    return bool(
        _TRACE_ID(span.trace_id) and _SPAN_ID(span.span_id) and (not span.parent_id or _SPAN_ID(span.parent_id))
    )


def rests_of(body: bytes, spans: list[Span], *, is_json: bool, strip: bool) -> list[Rest]:
    """One for each span that was decoded from the body."""
    try:
        request = _skeleton(loads(body)) if is_json else TracesData.FromString(body)
        request.DiscardUnknownFields()
        return [_rest(*message, span, strip) for message, span in zip(_messages(request), spans, strict=True)]
    except (ValueError, TypeError, AttributeError, RecursionError, json_format.ParseError):
        return [Rest()] * len(spans)  # JSON that only the lenient decoder can read.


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


def _messages(request: TracesData) -> Iterator[tuple[bytes, Any]]:
    for batch in request.resource_spans:
        batch.resource.ClearField("attributes")
        for group in batch.scope_spans:
            envelope = ResourceSpans(resource=batch.resource, schema_url=batch.schema_url)
            envelope.scope_spans.add(scope=group.scope, schema_url=group.schema_url)
            packed = envelope.SerializeToString()
            for message in group.spans:
                yield packed, message


def _rest(envelope: bytes, message: Any, span: Span, strip: bool) -> Rest:
    for name in _IN_A_SPAN:
        message.ClearField(name)
    for link, ids in zip(message.links, span.links, strict=True):
        link.trace_id, link.span_id = bytes.fromhex(ids.trace_id), bytes.fromhex(ids.span_id)
        for index in reversed(range(len(link.attributes))):
            if strip and is_content(link.attributes[index].key):
                del link.attributes[index]
    return Rest(envelope, message.SerializeToString())


def encode(spans: Iterable[tuple[Span, Rest]]) -> bytes:
    """One export request. Spans that share a resource must share the object."""
    groups: dict[tuple[int, str, bytes], list[tuple[Span, Rest]]] = {}
    for span, rest in spans:
        # With a rest, the links come from there.
        links = () if rest.envelope else [to for to in span.links if _TRACE_ID(to.trace_id) and _SPAN_ID(to.span_id)]
        bare = structs.replace(span, links=links)
        groups.setdefault((id(span.resource), span.scope, rest.envelope), []).append((bare, rest))
    parts = []
    for (_, _, packed), group in groups.items():
        request = TracesData.FromString(encode_request(span for span, _ in group))
        batch, envelope = request.resource_spans[0], ResourceSpans.FromString(packed)
        if packed:
            batch.scope_spans[0].MergeFrom(envelope.scope_spans.pop())
            batch.MergeFrom(envelope)
        for message, (_, rest) in zip(batch.scope_spans[0].spans, group, strict=True):
            message.MergeFromString(rest.span)
        parts.append(request.SerializeToString())
    return b"".join(parts)
