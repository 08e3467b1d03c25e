"""Between the SDK's spans and ours."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff._live.sdk_internals import attributes_of, has_events, has_links, legacy_scope_of, plain
from otel_handoff._span import Event, Link, Span, SpanKind, Status

_KINDS: dict[trace.SpanKind, SpanKind] = {
    trace.SpanKind.INTERNAL: "internal",
    trace.SpanKind.SERVER: "server",
    trace.SpanKind.CLIENT: "client",
    trace.SpanKind.PRODUCER: "producer",
    trace.SpanKind.CONSUMER: "consumer",
}
_STATUSES: dict[trace.StatusCode, Status] = {
    trace.StatusCode.UNSET: "unset",
    trace.StatusCode.OK: "ok",
    trace.StatusCode.ERROR: "error",
}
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
    ids, parent, status = span.context, span.parent, span.status
    events = span.events if has_events(span) else ()
    return Span(
        trace_id=trace_hex(ids.trace_id),
        span_id=span_hex(ids.span_id),
        parent_id=span_hex(parent.span_id) if parent else "",
        name=str(span.name),
        start=span.start_time or 0,
        end=(span.end_time or 0) if end is None else end,
        attributes=dict(attributes_of(span)),
        resource=plain(span.resource.attributes),
        scope=scope_name(span),
        kind=_KINDS.get(span.kind, "internal"),
        status=_STATUSES[status.status_code],
        status_message=status.description or "",
        events=[Event(event.name, event.timestamp, plain(event.attributes)) for event in events] if events else (),
        links=links_of(span) if has_links(span) else (),
        remote_parent=bool(parent and parent.is_remote),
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
