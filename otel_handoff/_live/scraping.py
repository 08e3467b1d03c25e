"""Puts the counters on the page that the app serves with prometheus_client, under the names that OTLP would give them.

In one process, a collector reads the store at each scrape. In prometheus_client's multiprocess mode a scrape reads only
files, so each worker copies its counts into ordinary counters of that library, which writes them there.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from typing import Any

from opentelemetry import trace
from opentelemetry.metrics import CallbackOptions
from opentelemetry.sdk.resources import Resource

from otel_handoff import _names as names
from otel_handoff._guard import guarded, ignoring
from otel_handoff._live.convert import service_of
from otel_handoff._live.forks import at_fork
from otel_handoff._live.losses import current_store, failed, lose, reporting
from otel_handoff._live.meter_publishing import GAUGES
from otel_handoff._live.providers import sdk_provider

COPY_SECONDS = 1.0
"""How old a worker's counts can be in multiprocess mode."""

_SERVICE_LABELS = ("service_name", "service_version")


class _Page:
    """What is exposed. There is one for the process, as there is one default registry."""

    resource: Resource | None = None
    exposure: "_Collector | _Copier | None" = None


def label_with(resource: Resource) -> None:
    """While no global tracer provider names the service, the resource of the first span does."""
    _Page.resource = _Page.resource or resource


def _service() -> tuple[str, str]:
    provider = sdk_provider(trace.get_tracer_provider())
    resource = provider.resource if provider else _Page.resource
    return service_of(resource) if resource else ("", "")


def expose() -> None:
    """Start exposing the counters. Never raises."""
    try:
        if _Page.exposure is None:
            from prometheus_client import values

            in_files = values.ValueClass is not values.MutexValue
            _Page.exposure = _Copier() if in_files else _Collector()
    except guarded(ImportError):
        lose("bad_config", "`prometheus = true` needs the package prometheus-client, so the counters are not exposed.")
    except guarded() as error:
        failed("exposing the counters", error)


def withdraw() -> None:
    if _Page.exposure is not None:
        _Page.exposure.close()
    _Page.exposure = _Page.resource = None


def exposure() -> object:
    """It has a `force_flush` if the counts can lag."""
    return _Page.exposure


def _label_names(metric: names.Metric) -> list[str]:
    return [*_SERVICE_LABELS, *map(names.prometheus_label, metric.labels)]


class _Collector:
    """A member of the default registry."""

    def __init__(self) -> None:
        from prometheus_client import REGISTRY

        self._pid = os.getpid()
        self._registry: Any = REGISTRY
        self._registry.register(self)

    def describe(self) -> tuple[()]:
        return ()

    def collect(self) -> list[Any]:
        with reporting("answering a scrape"):  # It would take the app's own metrics off the page.
            return [family for family in self._families() if family.samples]
        return []

    def _families(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
        from prometheus_client.samples import Exemplar

        service = _service()
        # Forked workers answer in turn, and one's total would look like a reset of another's.
        worker = {} if os.getpid() == self._pid else {"process_pid": str(os.getpid())}

        def labelled(metric: names.Metric, values: tuple[str, ...]) -> dict[str, str]:
            return dict(zip(_label_names(metric), (*service, *values), strict=True)) | worker

        for metric in names.COUNTERS:
            counter = CounterMetricFamily(metric.prometheus_name, metric.meaning)
            for values, count, run in current_store().series(metric):
                exemplar = run and Exemplar({"trace_id": run.trace_id, "span_id": run.span_id}, 1, run.time)
                counter.add_sample(metric.prometheus_name, labelled(metric, values), count, exemplar=exemplar)
            yield counter
        for metric, read in GAUGES:
            gauge = GaugeMetricFamily(metric.prometheus_name, metric.meaning)
            for seen in read(CallbackOptions()):
                values = tuple(str((seen.attributes or {})[label]) for label in metric.labels)
                gauge.add_sample(metric.prometheus_name, labelled(metric, values), seen.value)
            yield gauge

    def close(self) -> None:
        self._registry.unregister(self)


class _Copier:
    """Adds what has been counted since the last copy to prometheus_client's file for this process."""

    def __init__(self) -> None:
        from prometheus_client import Counter

        self._counters = {
            metric: Counter(metric.prometheus_name, metric.meaning, _label_names(metric), registry=None)
            for metric in names.COUNTERS
        }
        self.start()
        atexit.register(self.force_flush)

    def start(self) -> None:
        """Also in a forked child, whose store starts from zero."""
        self._closed = threading.Event()
        with ignoring(RuntimeError):  # With no thread, a flush and the exit still copy.
            threading.Thread(target=self._keep_copying, name="otel-handoff", daemon=True).start()

    def _keep_copying(self) -> None:
        while not self._closed.wait(COPY_SECONDS):
            self.force_flush()

    def force_flush(self, timeout_millis: int = 0) -> bool:
        with reporting("copying the counters for a scrape"), _copying:
            store, service = current_store(), _service()
            for metric, counter in self._counters.items():
                for values, count, _ in store.series(metric):
                    key = store, metric.name, values
                    if _copied.get(key) != count:
                        counter.labels(*service, *values).inc(count - _copied.get(key, 0))
                        _copied[key] = count
            return True
        return False

    def close(self) -> None:
        self._closed.set()
        self.force_flush()
        atexit.unregister(self.force_flush)


_copied: dict[tuple[object, str, tuple[str, ...]], int] = {}
_copying = threading.RLock()
"""Held across a fork too, or the child could inherit prometheus_client's own lock while it is taken."""


def _after_fork() -> None:
    global _copying
    _copying = threading.RLock()
    _copied.clear()
    if isinstance(_Page.exposure, _Copier):
        _Page.exposure.start()


at_fork(before=lambda: _copying.acquire(), after_in_parent=lambda: _copying.release(), after_in_child=_after_fork)
