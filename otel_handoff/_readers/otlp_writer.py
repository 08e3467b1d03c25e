"""Spans as OTLP JSON Lines. It runs inside apps, so it imports little and takes any attribute value."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import msgspec

from otel_handoff._guard import guarded
from otel_handoff._readers.fields import KINDS, RANDOM, REMOTE_KNOWN, REMOTE_PARENT, STATUSES
from otel_handoff._span import Attributes, Event, Span

MAX_WRITTEN_NESTING = 24
"""Deeper parts of a value are written as empty. Protobuf parsers refuse a request at about 30."""

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def encode_line(spans: Iterable[Span]) -> bytes:
    """One export request on one line, with its newline."""
    batches: list[dict[str, Any]] = []
    by_identity: dict[int, tuple[Attributes, dict[str, list[Any]]]] = {}
    by_value: dict[str, dict[str, list[Any]]] = {}
    for span in spans:
        if id(span.resource) not in by_identity:
            resource = pairs(span.resource)
            scopes = by_value.setdefault(repr(resource), {})
            if not scopes:
                batches.append({"resource": {"attributes": resource}, "scopeSpans": scopes})
            by_identity[id(span.resource)] = span.resource, scopes  # held, so that its id is not used again
        by_identity[id(span.resource)][1].setdefault(_text(span.scope), []).append(_span(span))
    for batch in batches:
        batch["scopeSpans"] = [{"scope": {"name": name}, "spans": group} for name, group in batch["scopeSpans"].items()]
    return dumps({"resourceSpans": batches}) + b"\n"


def dumps(written: object) -> bytes:
    """As JSON, with any lone surrogate replaced."""
    try:
        return msgspec.json.encode(written)
    except UnicodeEncodeError:
        text = json.dumps(written, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _span(span: Span) -> dict[str, Any]:
    encoded = span_head(span)
    encoded["attributes"] = pairs(span.attributes)
    if span.events:
        encoded["events"] = [event_object(event) for event in span.events]
    return encoded


def event_object(event: Event) -> dict[str, Any]:
    return {"timeUnixNano": str(event.time), "name": _text(event.name), "attributes": pairs(event.attributes)}


def span_head(span: Span) -> dict[str, Any]:
    """All of a span but its attributes and events."""
    encoded: dict[str, Any] = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": _text(span.name),
        "kind": KINDS.index(span.kind, 1),  # Zero is for a kind that is not given.
        "startTimeUnixNano": str(span.start),
        "endTimeUnixNano": str(span.end),
        "status": {"code": STATUSES.index(span.status)},
    }
    if span.status_message:
        encoded["status"]["message"] = _text(span.status_message)
    if span.remote_parent or span.unsampled:
        encoded["flags"] = (REMOTE_KNOWN | REMOTE_PARENT) * span.remote_parent | RANDOM * span.unsampled
    if span.trace_state:
        encoded["traceState"] = _text(span.trace_state)
    if span.links:
        encoded["links"] = [{"traceId": link.trace_id, "spanId": link.span_id} for link in span.links]
    return encoded


def pairs(attributes: Mapping[Any, Any] | None, within: tuple[int, ...] = ()) -> list[dict[str, Any]]:
    return [
        {
            "key": key if type(key) is str else _text(key),
            "value": {"stringValue": value} if type(value) is str else _value(value, within),
        }
        for key, value in (attributes or {}).items()
    ]


def _value(value: object, within: tuple[int, ...]) -> dict[str, Any]:
    """`within` holds the ids of the containers around the value."""
    try:
        if isinstance(value, Enum):
            value = value.value
        if value is None:
            return {}
        if isinstance(value, bool):
            return {"boolValue": value}
        if isinstance(value, int):
            return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": int.__repr__(value)}
        if isinstance(value, float):
            return {"doubleValue": float(value) if math.isfinite(value) else _NOT_FINITE[float.__repr__(value)]}
        if isinstance(value, bytes | bytearray | memoryview):
            return {"bytesValue": base64.b64encode(bytes(value)).decode()}
        if not isinstance(value, Mapping | list | tuple | set | frozenset):
            return {"stringValue": _text(value)}
        if len(within) >= MAX_WRITTEN_NESTING or id(value) in within:
            return {}
        within = (*within, id(value))
        if isinstance(value, Mapping):
            return {"kvlistValue": {"values": pairs(value, within)}}
        return {"arrayValue": {"values": [_value(item, within) for item in value]}}
    except guarded():  # the app's own classes may raise anything
        return {}


def _text(value: object) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Enum):
        value = value.value
    try:
        return str.__str__(value if isinstance(value, str) else str(value))  # a plain str, even from a subclass
    except guarded():
        return f"<{type(value).__name__}>"
