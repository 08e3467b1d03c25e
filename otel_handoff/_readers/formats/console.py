"""The Python SDK's ConsoleSpanExporter, and anything else that writes `ReadableSpan.to_json()`."""

from typing import Any

from msgspec import Struct, field

from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Id, Time, parse
from otel_handoff._span import Event, Link, Span

KEYS = ("span_id",)

AMID_TEXT = True


class _Context(Struct):
    trace_id: Id
    span_id: Id


class _Parent(Struct):
    span_id: Id = None


class _Status(Struct):
    status_code: str | int = 0
    description: str | None = None


class _Event(Struct):
    name: str = ""
    timestamp: Time = 0
    attributes: dict[str, Any] | None = None


class _Link(Struct):
    context: _Context


class _Span(Struct):
    context: _Context
    name: str = ""
    kind: str | int = 0
    parent_id: Id = None
    parent: _Parent | str | None = None
    """In place of `parent_id`, where the span's own fields were dumped, as any-agent does."""
    start_time: Time = 0
    end_time: Time = 0
    status: _Status = field(default_factory=_Status)
    attributes: dict[str, Any] = {}
    events: list[_Event] = []
    links: list[_Link] = []
    resource: dict[str, Any] = {}
    instrumentation_scope: dict[str, Any] = {}


def claims(row: dict[str, Any]) -> bool:
    context = row.get("context")
    return isinstance(context, dict) and "span_id" in context and "start_time" in row and "span_kind" not in row


def read(row: dict[str, Any]) -> list[Span]:
    span = parse(row, _Span)
    parent = span.parent_id or (span.parent.span_id if isinstance(span.parent, _Parent) else None)
    links = [Link(fields.trace_id(to.context.trace_id), fields.span_id(to.context.span_id)) for to in span.links]
    return [
        Span(
            trace_id=fields.trace_id(span.context.trace_id),
            span_id=fields.span_id(span.context.span_id),
            parent_id="" if parent == "None" else fields.span_id(parent),
            name=span.name,
            start=fields.nanoseconds(span.start_time, None),
            end=fields.nanoseconds(span.end_time, None),
            attributes=fields.within_nesting(span.attributes),
            # Early SDKs wrote the attributes in place of the resource.
            resource=fields.within_nesting(fields.as_mapping(span.resource.get("attributes", span.resource))),
            scope=fields.as_text(span.instrumentation_scope.get("name") or ""),
            kind=fields.kind(span.kind),
            status=fields.status(span.status.status_code),
            status_message=span.status.description or "",
            events=list(map(_event, span.events)) or (),
            links=links or (),
        )
    ]


def _event(event: _Event) -> Event:
    return Event(event.name, fields.nanoseconds(event.timestamp, None), fields.within_nesting(event.attributes or {}))
