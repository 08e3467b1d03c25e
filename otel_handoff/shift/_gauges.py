"""Gauges of what waits for a person, read from the database whenever metrics are collected."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from otel_handoff import _names
from otel_handoff.shift._database import Database
from otel_handoff.shift._errors import ShiftError
from otel_handoff.shift._lease import log
from otel_handoff.shift._reading import read_waiting
from otel_handoff.shift._records import ItemKind

COLLECT_WAIT_SECONDS = 1.0
"""How long a slow database may hold up each gauge. A later answer is reported at the next collection."""


class _Reading:
    """One desk's figures. It has none while its database is away, so that they cannot outvote a fresher reporter."""

    def __init__(self, desk: str) -> None:
        self.desk = desk
        self._last: dict[ItemKind, tuple[int, float]] = {}
        self._thread: threading.Thread | None = None

    def refresh(self, database: Database) -> threading.Thread | None:
        if self._thread and self._thread.is_alive():
            return None
        self._thread = threading.Thread(target=self._read, args=(database,), name="otel-handoff-gauges", daemon=True)
        with suppress(RuntimeError):  # no thread can start once the interpreter is shutting down
            self._thread.start()
            return self._thread
        return None

    def figures(self) -> Iterator[tuple[dict[str, str], int, float]]:
        for kind, (count, oldest) in self._last.items():
            yield {_names.DESK: self.desk, _names.ITEM_KIND: kind}, count, oldest

    def _read(self, database: Database) -> None:
        try:
            self._last = read_waiting(database, self.desk)
        except ShiftError as error:
            if self._last:
                log.warning("The gauges of desk %r could not be read. %s", self.desk, error)
            self._last = {}


class _Gauges:
    """A meter keeps only an instrument's first callback, so all the desks of a provider share these."""

    def __init__(self, provider: MeterProvider) -> None:
        self.readings: weakref.WeakKeyDictionary[Database, _Reading] = weakref.WeakKeyDictionary()
        meter = provider.get_meter(_names.SCOPE)
        for metric, callback in ((_names.SHIFT_WAITING, self._waiting), (_names.SHIFT_OLDEST_WAIT, self._oldest)):
            meter.create_observable_gauge(metric.name, [callback], metric.unit, metric.meaning)

    def _waiting(self, options: CallbackOptions) -> list[Observation]:
        return [Observation(count, labels) for labels, count, _ in self._figures()]

    def _oldest(self, options: CallbackOptions) -> list[Observation]:
        return [Observation(oldest, labels) for labels, _, oldest in self._figures()]

    def _figures(self) -> list[tuple[dict[str, str], int, float]]:
        # keyrefs() copies in one step, so another thread may open a desk meanwhile.
        desks = [(database, self.readings[database]) for ref in self.readings.keyrefs() if (database := ref())]
        deadline = time.monotonic() + COLLECT_WAIT_SECONDS
        for thread in [reading.refresh(database) for database, reading in desks]:
            if thread:
                thread.join(max(0.0, deadline - time.monotonic()))
        return [figure for _, reading in desks for figure in reading.figures()]


_by_provider: weakref.WeakKeyDictionary[MeterProvider, _Gauges] = weakref.WeakKeyDictionary()
_global: _Gauges | None = None
_lock = threading.Lock()


def watch(database: Database, desk: str, provider: MeterProvider | None) -> None:
    """Reports the desk for as long as its database object lives."""
    global _global
    with _lock:
        if provider is None or provider is metrics.get_meter_provider():
            # Before the app sets its provider this is a proxy, which then hands its instruments on.
            gauges = _global = _global or _Gauges(metrics.get_meter_provider())
        elif (known := _by_provider.get(provider)) is not None:
            gauges = known
        else:
            gauges = _by_provider[provider] = _Gauges(provider)
        gauges.readings[database] = _Reading(desk)
