"""Arize Phoenix: its span data frame as JSON, and spans as its REST API and its CLI give them."""

from typing import Any

from msgspec import Struct

from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Id, Time, parse, retyped
from otel_handoff._span import Event, Span

KEYS = ("context.trace_id", "context.span_id", "span_id", "start_time")

# OpenInference writes these as JSON text. Phoenix parses them, or gives each of their fields a column.
_JSON_TEXT = frozenset({"metadata", "input.value", "output.value", "tool.parameters", "llm.invocation_parameters"})


class _Event(Struct):
    name: str = ""
    timestamp: Time = 0
    attributes: dict[str, Any] = {}


class _Span(Struct, rename={"trace_id": "context.trace_id", "span_id": "context.span_id"}):
    trace_id: Id
    span_id: Id
    name: str = ""
    span_kind: str = ""
    parent_id: Id = None
    start_time: Time = 0
    end_time: Time = 0
    status_code: str | int = 0
    status_message: str = ""
    attributes: dict[str, Any] = {}
    events: list[_Event] = []


def claims(row: dict[str, Any]) -> bool:
    return "start_time" in row and ("context.trace_id" in row or ("span_kind" in row and "context" in row))


def read(row: dict[str, Any]) -> list[Span]:
    if not isinstance(row.get("context.trace_id"), dict):
        return [_span(row)]
    # pandas by default writes a frame column by column, each keyed by the index, which is the span's id.
    columns = parse(row, dict[str, dict[str, Any]])
    return [
        _span({"context.span_id": index} | {name: column.get(index) for name, column in columns.items()})
        for index in columns["context.trace_id"]
    ]


def _span(row: dict[str, Any]) -> Span:
    row = fields.within_nesting(fields.without_nulls(row))
    span = parse(row | {f"context.{key}": value for key, value in fields.as_mapping(row.get("context")).items()}, _Span)
    columns = {key.removeprefix("attributes."): value for key, value in row.items() if key.startswith("attributes.")}
    attributes = _attributes(span.attributes | columns)
    if span.span_kind.upper() not in ("", "UNKNOWN"):
        attributes.setdefault("openinference.span.kind", span.span_kind.upper())
    return Span(
        trace_id=fields.trace_id(span.trace_id),
        span_id=fields.span_id(span.span_id),
        parent_id=fields.span_id(span.parent_id),
        name=span.name,
        start=fields.nanoseconds(span.start_time, None),
        end=fields.nanoseconds(span.end_time, None),
        attributes=attributes,
        resource={},
        status=fields.status(span.status_code),
        status_message=span.status_message,
        events=[Event(e.name, fields.nanoseconds(e.timestamp, None), _attributes(e.attributes)) for e in span.events]
        or (),
    )


def _attributes(nested: dict[str, Any]) -> dict[str, Any]:
    """The flat attributes that Phoenix was sent."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        _flatten(key, value, flat)
    metadata = {key.removeprefix("metadata."): value for key, value in flat.items() if key.startswith("metadata.")}
    if metadata:
        flat.setdefault("metadata", fields.as_text(metadata))
    return retyped(flat)


def _flatten(key: str, value: object, flat: dict[str, Any]) -> None:
    if value is None or value != value:
        return
    if key in _JSON_TEXT:
        flat[key] = fields.as_text(value)
    elif isinstance(value, dict):
        for name, item in value.items():
            _flatten(f"{key}.{name}", item, flat)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            _flatten(f"{key}.{index}", item, flat)
    elif isinstance(value, float) and value.is_integer():
        flat[key] = int(value)  # a column of integers with a gap in it became floats
    else:
        flat[key] = value
