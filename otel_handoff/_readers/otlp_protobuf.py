"""OTLP protobuf export requests."""

import base64
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import fields, otlp_writer
from otel_handoff._span import Event, Link, Span

_FROM_JSON: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("traceId", "spanId", "parentSpanId"), bytes.fromhex),
    **dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano", "timeUnixNano", "intValue"), int),
    "doubleValue": float,
    "bytesValue": base64.b64decode,
}
"""For the fields that JSON holds as text, and protobuf does not."""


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
    return encode(TracesData, msgspec.json.decode(otlp_writer.encode_line(spans)))


def encode(kind: type[Message], written: dict[str, Any]) -> bytes:
    """A message from its JSON form. So `otlp_writer` alone has the rules for odd values and text."""
    try:
        return kind(**_as_arguments(written)).SerializeToString()
    except UnicodeEncodeError:
        return encode(kind, msgspec.json.decode(otlp_writer.dumps(written)))


def _as_arguments(written: Any) -> Any:
    if type(written) is dict:
        present = ((key, part) for key, part in written.items() if part != {})
        return {_field_name(key): (_FROM_JSON.get(key) or _as_arguments)(part) for key, part in present}
    return list(map(_as_arguments, written)) if type(written) is list else written


@cache
def _field_name(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()
