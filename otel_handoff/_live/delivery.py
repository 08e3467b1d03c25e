"""The exporters that the package builds, from OTEL_* and for a directory. Whatever they lose is counted."""

import os
import threading
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from otel_handoff import _names as names
from otel_handoff._dialects.content import StripPolicy
from otel_handoff._guard import guarded, ignoring
from otel_handoff._live.convert import from_sdk
from otel_handoff._live.exporter import without_content
from otel_handoff._live.forks import renewed_in_child
from otel_handoff._live.losses import lose
from otel_handoff._live.pool_workers import may_be_killed
from otel_handoff._live.sdk_internals import attributes_of
from otel_handoff._live.trace_directory import TraceDirectory

MAX_QUEUED_SPANS = 8192
"""For each exporter, unless OTEL_BSP_MAX_QUEUE_SIZE is set."""
DIRECTORY_DELAY_MILLISECONDS = 500

_SPANS_PER_LINE = 64


class DirectoryExporter(SpanExporter):
    """Writes spans to a trace directory, some dozens to a line."""

    def __init__(self, directory: TraceDirectory) -> None:
        from otel_handoff._readers.otlp_writer import encode_line

        self._encode = encode_line
        self._directory = directory

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.SUCCESS
        for first in range(0, len(spans), _SPANS_PER_LINE):
            line = spans[first : first + _SPANS_PER_LINE]
            try:
                self._directory.write(self._encode([from_sdk(span) for span in line]))
            except guarded() as error:
                why = error.strerror if isinstance(error, OSError) else type(error).__name__
                lose("write_failed", f"spans could not be written to {self._directory.path}: {why}.", len(line))
                result = SpanExportResult.FAILURE
        return result

    def shutdown(self) -> None:
        self._directory.close()


class Delivery(SpanProcessor):
    """The SDK's batch processor, but one whose losses are counted: it drops spans silently when its queue is full."""

    def __init__(self, exporter: SpanExporter, policy: StripPolicy | None, *, local: bool = False) -> None:
        """With no `policy`, content is let through. A `local` exporter that falls behind makes the app wait."""
        size = os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE", "").strip()
        self._size = int(size) if size.isdecimal() and int(size) else MAX_QUEUED_SPANS
        self._local = local
        self._stopped = False
        self._counting = _Counting(exporter, policy)
        self._batch = BatchSpanProcessor(
            self._counting,
            max_queue_size=2 * self._size,  # Threads may pass the check in `on_end` together.
            max_export_batch_size=None if self._size == MAX_QUEUED_SPANS else min(self._size, 512),
            schedule_delay_millis=DIRECTORY_DELAY_MILLISECONDS if local else None,
        )

    def strip_by(self, policy: StripPolicy | None) -> None:
        self._counting.policy = policy

    def on_end(self, span: ReadableSpan) -> None:
        if self._stopped or not span.context.trace_flags.sampled:
            return
        counting = self._counting
        if counting.queued >= self._size:
            if not self._local:
                lose("export_failed", "the backend is not keeping up, so spans are being dropped.")
                counting.failed = True
                return
            self._write_now()
        with counting.lock:
            counting.queued += 1
        self._batch.on_end(span)
        if self._local and _may_end_a_run(span) and may_be_killed():
            self._write_now()

    def _write_now(self) -> None:
        if self._counting.exporting_thread != threading.get_ident():  # Garbage collection can end a span there.
            self._batch.force_flush()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """False if any span has been lost since the last flush."""
        flushed = self._batch.force_flush(timeout_millis)
        failed, self._counting.failed = self._counting.failed, False
        return flushed and not failed

    def shutdown(self) -> None:
        if not self._stopped:
            self._stopped = True
            self._batch.shutdown()  # type: ignore[no-untyped-call]


def _may_end_a_run(span: ReadableSpan) -> bool:
    return span.parent is None or span.parent.is_remote or attributes_of(span).get(names.KIND) in ("run", "verdict")


class _Counting(SpanExporter):
    """Strips each batch if asked, exports it, and keeps the count of spans that wait and that were lost."""

    def __init__(self, exporter: SpanExporter, policy: StripPolicy | None) -> None:
        self._exporter = exporter
        self.policy = policy
        self.failed = False
        self.reset()
        _exporters.add(self)

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.queued = self.exporting_thread = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self.lock:
            self.queued -= len(spans)
        result, self.exporting_thread = SpanExportResult.FAILURE, threading.get_ident()
        with ignoring():
            policy = self.policy
            result = self._exporter.export([without_content(span, policy) for span in spans] if policy else spans)
        self.exporting_thread = 0
        if result is not SpanExportResult.SUCCESS:
            self.failed = True
            if not isinstance(self._exporter, DirectoryExporter):  # That one counts line by line.
                lose("export_failed", "spans could not be delivered to a backend.", len(spans))
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()


_exporters = renewed_in_child(_Counting.reset)
"""The batch processor empties its queue too."""
