"""The part of `otel-handoff run` that lives in each of the command's Python processes."""

import json
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import cache, partial

from msgspec import structs
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from otel_handoff._live import providers, sdk_patches, setup
from otel_handoff._live.delivery import DirectoryExporter
from otel_handoff._live.exporter import HandoffSpanExporter
from otel_handoff._live.forks import at_fork
from otel_handoff._live.losses import reporting
from otel_handoff._live.trace_directory import TraceDirectory
from otel_handoff._live.zero_code import span_gate
from otel_handoff._live.zero_code.framework_switch import switch_on

REQUEST = "_OTEL_HANDOFF_RUN"
"""Holds a JSON object: `directory`, `content`, and `notes`, a file of `[topic, text]` lines for the command to read."""
SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")
"""The folder whose sitecustomize.py calls `start`."""


@cache
def start() -> None:
    """Does nothing outside `otel-handoff run`, and never raises."""
    with reporting("setting up"):
        if request := os.environ.get(REQUEST):
            _start(**json.loads(request))


def _start(directory: str, content: bool, notes: str, **_: object) -> None:
    tell = partial(_note, notes)
    tell("started", sys.executable)
    setup.attach_everywhere(stand_in=True)
    if (installation := setup.installed()) is None:
        return
    config = installation.config
    exporter = DirectoryExporter(TraceDirectory(directory, config.limits.max_directory_bytes))
    files = _Files(exporter if content else HandoffSpanExporter(exporter), notes)
    captures = content and not config.capture_content

    def join(provider: TracerProvider) -> None:
        if providers.phones_home(provider):
            return
        if captures and not span_gate.close_gate(provider):  # The app's exporters would get the content too.
            installation.reconfigure(config)
        sdk_patches.add_processor(provider, files)

    if captures:
        span_gate.capture_only_for(files)
        installation.reconfigure(structs.replace(config, capture_content=True))
    for provider in list(installation.joined):
        join(provider)
    sdk_patches.on_new_provider(join)
    switch_on(tell=tell)
    if any(isinstance(provider.get_tracer(__name__), trace.NoOpTracer) for provider in installation.joined):
        tell("problem", "OTEL_SDK_DISABLED switches all tracing off. Unset it for this command.")


def _note(path: str, topic: str, text: str) -> None:
    with suppress(OSError):  # The file is gone if this process has outlived the command.
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, json.dumps([topic, text]).encode() + b"\n")
        finally:
            os.close(file)


class _Files(SpanProcessor):
    """Writes each span as it ends, so that no signal handler is needed and not even SIGKILL loses one."""

    def __init__(self, exporter: SpanExporter, notes: str) -> None:
        self._exporter = exporter
        self._notes = notes
        self._reset()
        at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._waiting: deque[ReadableSpan] = deque()
        self._lock = threading.RLock()
        self._writing = self._announced = False

    def on_end(self, span: ReadableSpan) -> None:
        with reporting("writing a span"), self._lock:
            self._waiting.append(span)
            if not self._writing:  # The collector or a signal handler can end a span in the middle of a write.
                self._write()

    def _write(self) -> None:
        self._writing = True
        try:
            if not self._announced:
                self._announced = True
                _note(self._notes, "writer", str(os.getpid()))
            while self._waiting:
                self._exporter.export([self._waiting.popleft()])
        finally:
            self._writing = False

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
