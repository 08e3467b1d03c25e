"""Zipkin v2 JSON."""

import hashlib
import re
from typing import Any

from msgspec import Struct, field

from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Id, Time, parse, retyped, take_scope, take_status
from otel_handoff._span import Event, Link, Span

KEYS = ("traceId",)

_MICROSECOND = 1000

# How an event becomes an annotation: `name|{...}|0` in the Collector, `"name":{...}` in Java, `name: {...}` in Go.
_EVENT = re.compile(r'"?([^"|{]*?)"?(?:\||: ?)(\{.*\})(?:\|\d+)?', re.DOTALL)


class _Endpoint(Struct, rename="camel"):
    service_name: str | None = None


class _Annotation(Struct):
    timestamp: Time = 0
    value: str = ""


class _Span(Struct, rename="camel"):
    trace_id: Id
    id: Id
    parent_id: Id = None
    name: str = ""
    kind: str | None = None
    timestamp: Time = 0
    duration: int | float = 0
    shared: bool = False
    local_endpoint: _Endpoint = field(default_factory=_Endpoint)
    annotations: list[_Annotation] = []
    tags: dict[str, Any] = {}


def claims(row: dict[str, Any]) -> bool:
    if "traceId" not in row or "id" not in row or "binaryAnnotations" in row:  # v1 keeps its tags elsewhere
        return False
    return "localEndpoint" in row or "duration" in row or "annotations" in row or isinstance(row.get("tags"), dict)


def read(row: dict[str, Any]) -> list[Span]:
    span = parse(row, _Span)
    tags = retyped(span.tags)
    error = tags.pop("error", None)  # its presence marks the error: the text may be empty
    status, message = take_status(tags, failed=error is not None)
    resource = {"service.name": span.local_endpoint.service_name or tags.get("service.name", "")}
    if "service.version" in tags:
        resource["service.version"] = tags["service.version"]
    start = fields.nanoseconds(span.timestamp, _MICROSECOND)
    return [
        Span(
            trace_id=fields.trace_id(span.trace_id),
            span_id=fields.span_id(span.id),
            parent_id=fields.span_id(span.parent_id),
            name=span.name,
            start=start,
            end=fields.later(start, span.duration, _MICROSECOND),
            attributes=tags,
            resource=resource,
            scope=take_scope(tags),
            kind=fields.kind(span.kind),
            status=status,
            status_message=message or ("" if error in (None, True, "true") else fields.as_text(error)),
            events=[_event(annotation) for annotation in span.annotations] or (),
            links=[_link(tags.pop(key)) for key in list(tags) if key.startswith("otlp.link.")] or (),
            remote_parent=span.shared,
        )
    ]


def _link(tag: object) -> Link:
    """From the Collector's `TRACE|SPAN|state|{...}|0`."""
    trace_id, span_id, *_ = f"{tag}|".split("|")
    return Link(fields.trace_id(trace_id), fields.span_id(span_id))


def _event(annotation: _Annotation) -> Event:
    name, attributes = annotation.value, {}
    if match := _EVENT.fullmatch(name):
        name, attributes = match[1], fields.as_mapping(match[2])
    elif len(wrapped := fields.as_mapping(name)) == 1:  # Python writes `{"name": {...}}`
        [(name, inner)] = wrapped.items()
        attributes = fields.as_mapping(inner)
    return Event(name, fields.nanoseconds(annotation.timestamp, _MICROSECOND), retyped(attributes))


def assemble(spans: list[Span], last: bool) -> tuple[list[Span], list[Span]]:
    """A client and its server may share one id. The server gets its own, and goes between the client and its work."""
    clients = {(span.trace_id, span.span_id) for span in spans if span.kind == "client"}
    servers: dict[tuple[str, str, str], str] = {}
    halves = set()
    for span in spans:
        if span.kind == "server" and (
            (span.trace_id, span.span_id) in clients or (span.remote_parent and span.parent_id)
        ):
            own = hashlib.blake2b(f"{span.span_id} {span.start}".encode(), digest_size=8).hexdigest()
            servers[span.trace_id, span.span_id, _service(span)] = own
            span.parent_id, span.span_id, span.remote_parent = span.span_id, own, True
            halves.add(id(span))
    for span in spans:
        if id(span) not in halves:
            span.parent_id = servers.get((span.trace_id, span.parent_id, _service(span)), span.parent_id)
    return spans, []


def _service(span: Span) -> str:
    return str(span.resource["service.name"])
