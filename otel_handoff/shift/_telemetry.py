"""A desk's spans. They name desks, holders and rules; never keys, subjects, note text, arguments or results."""

from opentelemetry import trace

from otel_handoff import _names as names
from otel_handoff._guard import guarded
from otel_handoff._live.losses import count_finding, failed
from otel_handoff._live.open_runs import open_span_of
from otel_handoff.shift._note import Note


class Telemetry:
    """Never raises: the protocol must not depend on the app's span processors."""

    def __init__(self, desk: str, provider: trace.TracerProvider | None) -> None:
        self._desk = desk
        self._tracer = trace.get_tracer(names.SCOPE, tracer_provider=provider)

    def takeover(self, note: Note, holder: str, token: int, predecessor_spans: list[str]) -> str | None:
        """Returns the span, for the successor to link to."""
        try:
            attributes: dict[str, str | int] = {
                names.KIND: "handoff",
                names.FROM: note.written_by or names.START,
                names.TO: holder,
                names.DESK: self._desk,
                names.HANDOVER: note.handover,
                names.SHIFT_TOKEN: token,
            }
            links = [_link(span) for span in dict.fromkeys(predecessor_spans)]
            span = self._tracer.start_span(names.TAKEOVER_SPAN, attributes=attributes, links=links)
            span.end()
            return _spell(span)
        except guarded() as error:
            failed("recording a takeover", error)
            return None

    def finding(self, rule: str, detail: str) -> None:
        try:
            span = self._tracer.start_span(names.SHIFT_FINDING_SPAN, attributes={names.DESK: self._desk})
            if open_span_of(span) is None:  # dropped by the sampler, or no processor will count it
                count_finding(names.UNKNOWN, self._desk, rule)
            span.add_event(names.FINDING_EVENT, {names.RULE: rule, names.TO: self._desk, names.DETAIL: detail})
            span.end()
        except guarded() as error:
            failed("recording a desk's finding", error)


def current_span() -> str | None:
    return _spell(trace.get_current_span())


def _spell(span: trace.Span) -> str | None:
    context = span.get_span_context()
    return f"{context.trace_id:032x}-{context.span_id:016x}" if context.is_valid else None


def _link(span: str) -> trace.Link:
    trace_id, span_id = span.split("-")
    return trace.Link(trace.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True))
