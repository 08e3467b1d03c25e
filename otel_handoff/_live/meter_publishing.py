"""Publishes a counter store through observable instruments, so that counting costs one dictionary update."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from otel_handoff import _names as names
from otel_handoff._live.counters import CounterStore, Exemplar
from otel_handoff._live.forks import at_fork
from otel_handoff._live.sdk_internals import behind_proxy, resource_of
from otel_handoff._names import Metric

EXEMPLAR_SECONDS = 30
"""An exemplar is offered again only this long after it was first collected, or it would look like a new failure."""

_PROCESS_ID = "process.pid"
# With no context, the SDK would take the span that is current during a flush as the exemplar.
_NO_EXEMPLAR = trace.set_span_in_context(trace.INVALID_SPAN, Context())
_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)

Gauge = Callable[[CallbackOptions], Iterable[Observation]]

GAUGES: list[tuple[Metric, Gauge]] = []
_stores: list[tuple[weakref.ref[MeterProvider], CounterStore]] = []  # Some vendors' providers have no hash.
_stores_lock = threading.Lock()


def store_for(provider: MeterProvider | None) -> CounterStore:
    """The one store of a provider, or of the global one. A meter would ignore a second set of the same instruments."""
    provider = provider or metrics.get_meter_provider()
    with _stores_lock:
        _stores[:] = [(known, store) for known, store in _stores if known() is not None]
        for known, store in _stores:
            if provider is known() or provider is behind_proxy(known()):
                return store
        store = CounterStore()
        _stores.append((weakref.ref(provider), store))
    publish(store, provider)
    return store


def publish(store: CounterStore, provider: MeterProvider, when: Callable[[], bool] = lambda: True) -> None:
    """Report the store's counters at each of the provider's collections for which `when()` holds."""
    meter = provider.get_meter(names.SCOPE)
    publisher = _Publisher(store, provider, when)
    for metric in names.COUNTERS:
        meter.create_observable_counter(metric.name, [partial(publisher.observe, metric)], metric.unit, metric.meaning)
    publisher.add_gauges()


def publish_gauge(metric: Metric, callback: Gauge) -> None:
    """Report a gauge wherever the counters go: on the global provider, and on any that is published to."""
    GAUGES.append((metric, callback))
    store_for(None)
    for publisher in list(_publishers):
        publisher.add_gauges()


def instance_id(provider: MeterProvider | None) -> object:
    """The `service.instance.id` under which a provider exports, if it has one."""
    resource = resource_of(provider)
    return resource.attributes.get("service.instance.id") if resource else None


class _Publisher:
    """Answers one meter provider's collections from one store."""

    def __init__(self, store: CounterStore, provider: MeterProvider, when: Callable[[], bool]) -> None:
        self._store = store
        self._provider = weakref.ref(provider)
        self._when = when
        self._first_offered: dict[str, dict[Exemplar, float]] = {}
        self._forked = False
        self._parent_instance: object = None
        self._gauges = 0
        _publishers.add(self)

    def add_gauges(self) -> None:
        provider, new, self._gauges = self._provider(), GAUGES[self._gauges :], len(GAUGES)
        for metric, gauge in new if provider is not None else ():
            meter = provider.get_meter(names.SCOPE)  # type: ignore[union-attr]
            meter.create_observable_gauge(metric.name, [partial(self._read, gauge)], metric.unit, metric.meaning)

    def _read(self, gauge: Gauge, options: CallbackOptions) -> Iterable[Observation]:
        return gauge(options) if self._when() else ()

    def observe(self, metric: Metric, options: CallbackOptions) -> Iterator[Observation]:
        if not self._when():
            return
        # Forked workers that export under one identity would overwrite each other's totals.
        shared_identity = self._forked and instance_id(self._provider()) == self._parent_instance
        extra = {_PROCESS_ID: os.getpid()} if shared_identity else {}
        now = time.monotonic()
        before = self._first_offered.get(metric.name, {})
        offered = self._first_offered[metric.name] = {}
        for labels, value, exemplar in self._store.series(metric):
            context = _NO_EXEMPLAR
            if exemplar is not None:
                offered[exemplar] = before.get(exemplar, now)
                if now - offered[exemplar] <= EXEMPLAR_SECONDS:
                    context = _context_of(exemplar)
            yield Observation(value, {**dict(zip(metric.labels, labels, strict=True)), **extra}, context)


def _context_of(exemplar: Exemplar) -> Context:
    ids = trace.SpanContext(int(exemplar.trace_id, 16), int(exemplar.span_id or "0", 16), False, _SAMPLED)
    return trace.set_span_in_context(trace.NonRecordingSpan(ids), Context())


_publishers: weakref.WeakSet[_Publisher] = weakref.WeakSet()


def _before_fork() -> None:
    for publisher in list(_publishers):
        if not publisher._forked:
            publisher._parent_instance = instance_id(publisher._provider())


def _after_fork() -> None:
    global _stores_lock
    _stores_lock = threading.Lock()
    for publisher in list(_publishers):
        publisher._forked = True


at_fork(before=_before_fork, after_in_child=_after_fork)
