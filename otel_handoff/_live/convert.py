"""Between the SDK's spans and ours."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff._live.sdk_internals import key_of, legacy_scope_of, parts_of, plain
from otel_handoff._span import Event, Link, Span

_PARTS = (
    *("name", "context", "parent", "kind", "status", "start_time", "end_time"),
    *("attributes", "events", "links", "resource", "instrumentation_scope"),
)


def trace_hex(trace_id: int) -> str:
    return trace_id.to_bytes(16).hex()


def span_hex(span_id: int) -> str:
    return span_id.to_bytes(8).hex()


_last_service: tuple[Resource | None, tuple[str, str]] = (None, ("", ""))


def service_of(resource: Resource) -> tuple[str, str]:
    """Its name and version. A process nearly always has one resource, so the last answer is kept."""
    global _last_service
    known, service = _last_service
    if known is not resource:
        attributes = resource.attributes
        service = str(attributes.get("service.name", ""))[:200], str(attributes.get("service.version", ""))[:200]
        _last_service = resource, service
    return service


def scope_name(span: ReadableSpan) -> str:
    scope = span.instrumentation_scope
    return scope.name if scope else ""


def links_of(span: ReadableSpan) -> Sequence[Link]:
    return [Link(trace_hex(link.context.trace_id), span_hex(link.context.span_id)) for link in span.links]


def from_sdk(span: ReadableSpan, end: int | None = None) -> Span:
    """A snapshot of a span, which may still be open."""
    ids, parent, name, kind, status, start, ended, resource, scope, attributes, events, links = parts_of(span)
    trace_id, span_id = key_of(ids)
    return Span(
        trace_hex(trace_id),
        span_hex(span_id),
        span_hex(key_of(parent)[1]) if parent else "",
        str(name),
        start or 0,
        (ended or 0) if end is None else end,
        dict(attributes or ()),
        plain(resource.attributes),
        scope.name if scope else "",
        kind._name_.lower() if type(kind) is trace.SpanKind else "internal",  # type: ignore[arg-type]
        status.status_code._name_.lower(),
        status.description or "",
        [Event(event.name, event.timestamp, plain(event.attributes)) for event in span.events] if events else (),
        links_of(span) if links else (),
        bool(parent and parent.is_remote),
    )


class SpanCopy(ReadableSpan):
    """An ended span with some parts replaced. It still reports what the SDK's limits dropped from the original."""

    def __init__(self, span: ReadableSpan, **changes: Any) -> None:
        """`changes` are arguments of `ReadableSpan`."""
        parts = {name: getattr(span, name) for name in _PARTS if name not in changes}
        super().__init__(**parts, **changes, instrumentation_info=legacy_scope_of(span))
        self._dropped = (span.dropped_attributes, span.dropped_events, span.dropped_links)

    @property
    def dropped_attributes(self) -> int:
        return self._dropped[0]

    @property
    def dropped_events(self) -> int:
        return self._dropped[1]

    @property
    def dropped_links(self) -> int:
        return self._dropped[2]


def as_sampled(span: ReadableSpan) -> ReadableSpan:
    ids = span.context
    flags = trace.TraceFlags(ids.trace_flags | trace.TraceFlags.SAMPLED)
    return SpanCopy(span, context=trace.SpanContext(ids.trace_id, ids.span_id, False, flags, ids.trace_state))
