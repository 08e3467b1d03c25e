"""An exporter wrapper that keeps content inside the process."""

from collections.abc import Sequence

from opentelemetry import trace
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_handoff import _names as names
from otel_handoff._dialects.content import strip_content
from otel_handoff._guard import guarded
from otel_handoff._live.convert import SpanCopy, from_sdk, plain
from otel_handoff._live.losses import lose

_NAMELESS = "(content dropped)"


class HandoffSpanExporter(SpanExporter):
    """Removes prompts, arguments, results and error messages, then passes the spans on to `exporter`.

    The processor has checked them by then. If stripping a span fails, all that might be content is dropped.
    """

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._exporter.export([without_content(span) for span in spans])

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._exporter.shutdown()


def without_content(span: ReadableSpan) -> ReadableSpan:
    try:
        stripped = strip_content(from_sdk(span))
        return SpanCopy(
            span,
            name=stripped.name,
            attributes=stripped.attributes,
            events=[Event(event.name, event.attributes, event.time) for event in stripped.events],
            status=trace.Status(span.status.status_code, stripped.status_message or None),
        )
    except guarded() as error:
        lose("content_dropped", f"{type(error).__name__} while stripping a span; only its tags were exported.")
        return SpanCopy(
            span,
            name=_NAMELESS,
            attributes={key: value for key, value in plain(span._attributes).items() if key in names.ATTRIBUTES},
            events=(),
            links=[trace.Link(link.context) for link in span.links],
            status=trace.Status(span.status.status_code),
        )
