"""OTLP protobuf export requests."""

import base64
from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SpanMessage
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import fields, otlp_writer
from otel_handoff._span import Attributes, Event, Link, Span


def decode_request(body: bytes) -> list[Span]:
    """The spans of one export request. Raises UnreadableInput. Protobuf itself bounds the nesting."""
    try:
        request = TracesData.FromString(body)  # on the wire, the same as an export request
        spans = []
        for batch in request.resource_spans:
            resource = _attributes(batch.resource.attributes)
            for group in batch.scope_spans:
                scope = group.scope.name
                spans += [_span(span, resource, scope) for span in group.spans]
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise UnreadableInput("not an OTLP protobuf trace request: damaged, cut off or nested too deeply") from None
    except ValueError as error:
        raise UnreadableInput(f"not an OTLP protobuf trace request: {error}") from None
    return spans


def _span(span: Any, resource: dict[str, Any], scope: str) -> Span:
    status = span.status
    return Span(
        _id(span.trace_id),
        _id(span.span_id),
        _id(span.parent_span_id),
        span.name,
        fields.nanoseconds(span.start_time_unix_nano),
        fields.nanoseconds(span.end_time_unix_nano),
        _attributes(span.attributes),
        resource,
        scope,
        fields.kind(span.kind),
        fields.status(status.code),
        status.message,
        [Event(e.name, fields.nanoseconds(e.time_unix_nano), _attributes(e.attributes)) for e in span.events] or (),
        [Link(_id(link.trace_id), _id(link.span_id)) for link in span.links] or (),
        (flags := span.flags) & fields.REMOTE_PARENT != 0,
        span.trace_state,
        flags & fields.SAMPLED_OR_RANDOM == fields.RANDOM,
    )


def _id(raw: bytes) -> str:
    return raw.hex() if any(raw) else ""


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    which = value.WhichOneof("value")
    if which == "array_value":
        return [_value(item) for item in value.array_value.values]
    if which == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, which) if which else None


def encode_request(spans: Iterable[Span]) -> bytes:
    """The body of one export request. Ids must be hex, as they are in spans that came by OTLP."""
    request = TracesData()
    batches: dict[str, tuple[Any, dict[str, Any]]] = {}
    for span in spans:
        if (key := repr(span.resource)) not in batches:
            batches[key] = request.resource_spans.add(resource={}), {}
            put_attributes(batches[key][0].resource.attributes, span.resource)
        batch, groups = batches[key]
        if span.scope not in groups:
            groups[span.scope] = batch.scope_spans.add(scope={"name": span.scope})
        message = span_head(span)
        put_attributes(message.attributes, span.attributes)
        put_events(message, span.events)
        groups[span.scope].spans.append(message)
    return request.SerializeToString()


def span_head(span: Span) -> SpanMessage:
    """All of a span but its attributes and events."""
    written = otlp_writer.span_head(span)
    if not (span.name + span.status_message + span.trace_state).isascii():
        written = _safe(written)
    message = SpanMessage(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id),
        name=written["name"],
        kind=written["kind"],
        flags=written.get("flags", 0),
        trace_state=written.get("traceState", ""),
        start_time_unix_nano=span.start,
        end_time_unix_nano=span.end,
        status=written["status"],
    )
    for link in span.links:
        message.links.add(trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id))
    return message


def put_events(message: SpanMessage, events: Iterable[Event]) -> None:
    for event in events:
        added = message.events.add(
            name=event.name if event.name.isascii() else _safe(event.name), time_unix_nano=event.time
        )
        put_attributes(added.attributes, event.attributes)


def put_attributes(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        if type(value) is str and value.isascii() and key.isascii():
            pairs.add(key=key).value.string_value = value
        else:
            _put_pairs(pairs, _safe(otlp_writer.pairs({key: value})))


def _safe(written: Any) -> Any:
    """The JSON writer has the rules for odd values and for text that is not Unicode."""
    return msgspec.json.decode(otlp_writer.dumps(written))


def _put_pairs(pairs: Any, written: list[dict[str, Any]]) -> None:
    for pair in written:
        _put_value(pairs.add(key=pair["key"]).value, pair["value"])


def _put_value(value: AnyValue, written: dict[str, Any]) -> None:
    for which, content in written.items():
        if which == "stringValue":
            value.string_value = content
        elif which == "intValue":
            value.int_value = int(content)
        elif which == "boolValue":
            value.bool_value = content
        elif which == "doubleValue":
            value.double_value = float(content)
        elif which == "bytesValue":
            value.bytes_value = base64.b64decode(content)
        elif which == "arrayValue":
            value.array_value.SetInParent()
            for item in content["values"]:
                _put_value(value.array_value.values.add(), item)
        else:
            value.kvlist_value.SetInParent()
            _put_pairs(value.kvlist_value.values, content["values"])
