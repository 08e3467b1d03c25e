"""Gauges of what waits for a person, read from the database whenever metrics are collected."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from opentelemetry.metrics import Observation

from otel_handoff import _names
from otel_handoff._live.meter_publishing import publish_gauge
from otel_handoff.shift._database import Database
from otel_handoff.shift._lease import log
from otel_handoff.shift._note import ItemKind
from otel_handoff.shift._queries import read_waiting
from otel_handoff.shift._refusals import ShiftError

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
                log.warning("The gauges of desk %r could not be read. %s", self.desk, str(error))
            self._last = {}


_readings: weakref.WeakKeyDictionary[Database, _Reading] = weakref.WeakKeyDictionary()


def watch(database: Database, desk: str) -> None:
    """Reports the desk for as long as its database object lives."""
    _readings[database] = _Reading(desk)
    _publish()


@cache
def _publish() -> None:
    # A meter keeps only an instrument's first callback, so all desks share these.
    publish_gauge(_names.SHIFT_WAITING, lambda _: [Observation(count, labels) for labels, count, _ in _figures()])
    publish_gauge(_names.SHIFT_OLDEST_WAIT, lambda _: [Observation(wait, labels) for labels, _, wait in _figures()])


def _figures() -> list[tuple[dict[str, str], int, float]]:
    # keyrefs() copies in one step, so another thread may open a desk meanwhile.
    desks = [(database, _readings[database]) for ref in _readings.keyrefs() if (database := ref())]
    deadline = time.monotonic() + COLLECT_WAIT_SECONDS
    for thread in [reading.refresh(database) for database, reading in desks]:
        if thread:
            thread.join(max(0.0, deadline - time.monotonic()))
    return [figure for _, reading in desks for figure in reading.figures()]
