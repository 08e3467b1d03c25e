"""The counters' values: plain dictionaries, with a cap on label values and on series."""

import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from otel_handoff import _names as names
from otel_handoff._engine.counts import Count, Labels, counts, loss_count
from otel_handoff._engine.runs import Run
from otel_handoff._live.forks import renewed_in_child
from otel_handoff._names import Metric

MAX_SERIES = 1900
"""Per counter. The SDK strips every label from series past 2,000, so ours overflow first."""
MAX_LABEL_LENGTH = 200
MAX_ERROR_TYPES = 50

_PSEUDO_STATES = frozenset({names.START, names.WORKFLOW_STATE, names.UNKNOWN, names.OTHER})
_OPEN_LABELS = frozenset({names.WORKFLOW, names.FROM, names.TO, names.ERROR_TYPE})
_WITH_EXEMPLAR = frozenset({names.FAILURES.name, names.FAULTS.name, names.SWALLOWED.name, names.FINDINGS.name})


class Exemplar(NamedTuple):
    trace_id: str
    span_id: str
    time: float
    """Seconds since the epoch."""


class Series(NamedTuple):
    labels: Labels
    """In the order of `Metric.labels`."""
    value: int
    exemplar: Exemplar | None


class CounterStore:
    """Safe to use from any thread. A forked child starts from zero, so nothing is counted twice."""

    def __init__(self, max_label_values: int = 200, states: Iterable[str] = ()) -> None:
        self._states: set[str] = set()
        self._others: dict[str, set[str]] = {names.WORKFLOW: set(), names.ERROR_TYPE: set()}
        self._reserved = _PSEUDO_STATES
        self.configure(max_label_values, states)
        self._reset()
        _stores.add(self)

    def configure(self, max_label_values: int, states: Iterable[str] = ()) -> None:
        """`states` always keep their names, however many others came first."""
        self._max_label_values = max_label_values
        self._reserved = self._reserved.union(states)

    def add(self, added: Iterable[Count], exemplar: Exemplar | None = None) -> None:
        """`added` comes from `_engine.counts`. Give no exemplar if no backend gets the trace."""
        with self._lock:
            tables = self._values
            for metric, labels, n in added:
                values = tables[metric.name]
                try:
                    values[labels] += n
                except KeyError:
                    labels = self._admit(metric, labels, n)
                    values[labels] = values.get(labels, 0) + n
                if exemplar is not None and metric.name in _WITH_EXEMPLAR:
                    self._exemplars[metric.name][labels] = exemplar

    def add_run(self, run: Run, *, exemplar: bool = True) -> None:
        """Counts a closed run, less its loops: those are counted when they are first seen."""
        example = (
            Exemplar(run.trace_id, run.span_id, time.time()) if exemplar and (run.faults or run.findings) else None
        )
        self.add(counts(run, counted_early=("loop",)), example)

    def lose(self, reason: str, n: int = 1) -> None:
        self.add([loss_count(reason, n)])

    def series(self, metric: Metric) -> list[Series]:
        with self._lock:
            values, exemplars = self._values[metric.name].copy(), self._exemplars[metric.name].copy()
        return [Series(labels, value, exemplars.get(labels)) for labels, value in values.items()]

    def _admit(self, metric: Metric, labels: Labels, n: int) -> Labels:
        values = self._values[metric.name]
        pairs = list(zip(metric.labels, labels, strict=True))
        capped = tuple(self._capped(label, value) if label in _OPEN_LABELS else value for label, value in pairs)
        if len(values) >= MAX_SERIES // 2 and capped not in values and names.ERROR_TYPE in metric.labels:
            # The pair matters more than the kind of error, so the last series go to pairs alone.
            position = metric.labels.index(names.ERROR_TYPE)
            capped = (*capped[:position], names.OTHER, *capped[position + 1 :])
        if len(values) >= MAX_SERIES and capped not in values:
            capped = tuple(names.OTHER if label in _OPEN_LABELS else value for label, value in pairs)
        if capped != labels:
            self.lose("label_overflow", n)
        return capped

    def _capped(self, label: str, value: str) -> str:
        known = self._others.get(label, self._states)
        if value in known or value in self._reserved:
            return value
        most = MAX_ERROR_TYPES if label == names.ERROR_TYPE else self._max_label_values
        if len(known) >= most or len(value) > MAX_LABEL_LENGTH or not _encodable(value):
            return names.OTHER
        known.add(value)
        return value

    def _reset(self) -> None:
        # Re-entrant, because the garbage collector can finish a generator's step while this thread holds the lock.
        self._lock = threading.RLock()
        self._values: dict[str, dict[Labels, int]] = {metric.name: {} for metric in names.COUNTERS}
        self._exemplars: dict[str, dict[Labels, Exemplar]] = {metric.name: {} for metric in names.COUNTERS}
        self.lose("internal_error", 0)  # A heartbeat: it tells an idle process from a dead one.


def _encodable(value: str) -> bool:
    """One lone surrogate in a label would fail every later export."""
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


_stores = renewed_in_child(CounterStore._reset)
