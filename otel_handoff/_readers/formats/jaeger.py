"""Jaeger: a trace as its query API and its UI's download give it, or one span with its process."""

from typing import Any

from msgspec import Struct, field

from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Id, Time, parse, retyped, take_scope, take_status
from otel_handoff._span import Event, Link, Span

KEYS = ("traceID", "spanID")

_MICROSECOND = 1000
_TEXT_TYPES = {"int64": int, "float64": float, "bool": lambda text: text.lower() == "true"}


class _Tag(Struct):
    key: str
    type: str = "string"
    value: Any = None


class _Process(Struct, rename="camel"):
    service_name: str = ""
    tags: list[_Tag] | None = None


class _Log(Struct):
    timestamp: Time = 0
    fields: list[_Tag] | None = None


class _Reference(Struct, rename="camel"):
    trace_id: Id = field(name="traceID", default=None)
    span_id: Id = field(name="spanID", default=None)
    ref_type: str = "CHILD_OF"


class _Span(Struct, rename="camel"):
    trace_id: Id = field(name="traceID")
    span_id: Id = field(name="spanID")
    parent_id: Id = field(name="parentSpanID", default=None)
    process_id: str = field(name="processID", default="")
    process: _Process | None = None
    operation_name: str = ""
    start_time: Time = 0
    duration: int | float = 0
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(Struct):
    spans: list[_Span] = []
    processes: dict[str, _Process] = {}


def claims(row: dict[str, Any]) -> bool:
    return ("spans" in row and "processes" in row) or ("spanID" in row and "operationName" in row)


def read(row: dict[str, Any]) -> list[Span]:
    trace = parse(row if "spans" in row else {"spans": [row]}, _Trace)
    resources = {key: _resource(process) for key, process in trace.processes.items()}
    return [
        _span(span, _resource(span.process) if span.process else resources.get(span.process_id, {}))
        for span in trace.spans
    ]


def _resource(process: _Process) -> dict[str, Any]:
    return _attributes(process.tags) | {"service.name": process.service_name}


def _span(span: _Span, resource: dict[str, Any]) -> Span:
    trace_id = fields.trace_id(span.trace_id)
    tags = _attributes(span.tags)
    status, message = take_status(tags, failed=str(tags.pop("error", "")).lower() == "true")
    start = fields.nanoseconds(span.start_time, _MICROSECOND)

    # As in Jaeger itself, the parent is the first CHILD_OF within the trace, else the first other reference in it.
    references = sorted(span.references or (), key=lambda reference: reference.ref_type.upper() != "CHILD_OF")
    links = [Link(fields.trace_id(each.trace_id) or trace_id, fields.span_id(each.span_id)) for each in references]
    parent = fields.span_id(span.parent_id) or next((link.span_id for link in links if link.trace_id == trace_id), "")
    if Link(trace_id, parent) in links:
        links.remove(Link(trace_id, parent))
    return Span(
        trace_id=trace_id,
        span_id=fields.span_id(span.span_id),
        parent_id=parent,
        name=span.operation_name,
        start=start,
        end=fields.later(start, span.duration, _MICROSECOND),
        attributes=tags,
        resource=resource,
        scope=take_scope(tags),
        kind=fields.kind(tags.pop("span.kind", None)),
        status=status,
        status_message=message,
        events=[_event(log) for log in span.logs or ()] or (),
        links=links or (),
    )


def _event(log: _Log) -> Event:
    attributes = _attributes(log.fields)
    name = fields.as_text(attributes.pop("event", ""))
    return Event(name, fields.nanoseconds(log.timestamp, _MICROSECOND), attributes)


def _attributes(tags: list[_Tag] | None) -> dict[str, Any]:
    return retyped({tag.key: _value(tag) for tag in tags or ()})


def _value(tag: _Tag) -> Any:
    """Jaeger's storage writes every value as text, and its API the integers that JavaScript cannot hold."""
    convert: Any = _TEXT_TYPES.get(tag.type.lower())
    try:
        return convert(tag.value) if convert and isinstance(tag.value, str) else tag.value
    except ValueError:
        return tag.value
