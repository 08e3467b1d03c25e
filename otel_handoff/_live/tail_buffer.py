"""Holds the unsampled spans of open runs, so that a run that fails can be exported after all."""

import threading
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff._live.convert import as_sampled
from otel_handoff._live.open_runs import OpenRun
from otel_handoff._live.sdk_internals import attributes_of, plain

_SPAN_BYTES = 3300
"""What the SDK's span takes before its attribute values."""
_VALUE_BYTES = 64


class TailBuffer:
    """Holds each open run's unsampled spans, within one budget of bytes for the process."""

    def __init__(self, max_bytes: int, export: Callable[[ReadableSpan], None]) -> None:
        self._max_bytes = max_bytes
        self._export = export
        self.for_exemplars = False
        """What it exports goes where the sampled spans do, and not just to a directory beside the app's exporter."""
        self.reset()

    def reset(self) -> None:
        self._room = self._max_bytes
        self._lock = threading.RLock()

    def hold(self, run: OpenRun, span: ReadableSpan) -> None:
        size = _SPAN_BYTES + _size(attributes_of(span))
        for event in span.events:
            size += _size(plain(event.attributes))
        with self._lock:
            if size > self._room or run.closed:
                run.not_held += 1
                return
            self._room -= size
            run.held_bytes += size
            if run.held is None:
                run.held = []
            run.held.append(span)

    def release(self, run: OpenRun, export: bool) -> None:
        """Give up a closed run's spans."""
        with self._lock:
            held, run.held = run.held, None
            self._room += run.held_bytes
            run.held_bytes = 0
        if export:
            for span in held or ():
                self.export(span)

    def export(self, span: ReadableSpan) -> None:
        self._export(as_sampled(span))


def _size(value: Any) -> int:
    if isinstance(value, str | bytes):
        return _VALUE_BYTES + len(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    return sum(map(_size, value)) if isinstance(value, tuple | list) else _VALUE_BYTES
