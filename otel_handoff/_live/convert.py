"""Between the SDK's spans and ours."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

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


def trace_hex(trace_id: int) -> str:
    return trace_id.to_bytes(16).hex()


def span_hex(span_id: int) -> str:
    return span_id.to_bytes(8).hex()


def plain(attributes: Any) -> dict[str, Any]:
    """The SDK's attributes as a dict that the caller must not change. Its own mapping costs a call per key."""
    inner = getattr(attributes, "_dict", attributes)
    return inner if isinstance(inner, dict) else dict(inner or ())


def set_trusted(span: Any, attributes: dict[str, Any]) -> None:
    """`span.set_attributes` for values that need no cleaning, which takes the SDK longer than it takes to make a span.

    They are written whatever the limit on the number of attributes, so that they neither evict the app's nor get lost.
    """
    try:
        bounded = span._attributes
        if bounded.max_value_len is None and bounded.maxlen != 0 and not bounded._immutable:
            bounded._dict.update(attributes)
            return
    except AttributeError:  # It is not the SDK's own span.
        pass
    span.set_attributes(attributes)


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


def _holds_any(items: Any) -> bool:
    """The SDK's bounded list takes a lock and makes a copy, even to show that it is empty."""
    return bool(getattr(items, "_dq", items))


def from_sdk(span: ReadableSpan, end: int | None = None) -> Span:
    """A snapshot of a span, which may still be open."""
    ids, parent, status = span.context, span.parent, span.status
    events = span.events if _holds_any(span._events) else ()
    return Span(
        trace_id=trace_hex(ids.trace_id),
        span_id=span_hex(ids.span_id),
        parent_id=span_hex(parent.span_id) if parent else "",
        name=str(span.name),
        start=span.start_time or 0,
        end=(span.end_time or 0) if end is None else end,
        attributes=dict(plain(span._attributes)),
        resource=plain(span.resource.attributes),
        scope=scope_name(span),
        kind=_KINDS.get(span.kind, "internal"),
        status=_STATUSES[status.status_code],
        status_message=status.description or "",
        events=[Event(event.name, event.timestamp, plain(event.attributes)) for event in events] if events else (),
        links=links_of(span) if _holds_any(span._links) else (),
        remote_parent=bool(parent and parent.is_remote),
    )


class SpanCopy(ReadableSpan):
    """An ended span with some parts replaced. It still reports what the SDK's limits dropped from the original."""

    def __init__(self, span: ReadableSpan, **changes: Any) -> None:
        vars(self).update(vars(span))
        vars(self).update({f"_{name}": value for name, value in changes.items()})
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
