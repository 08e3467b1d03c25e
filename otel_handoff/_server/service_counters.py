"""The counters, kept by traced service: the dashboards filter by it, and name it in their links to traces."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry.sdk.resources import Resource
from prometheus_client import samples
from prometheus_client.core import CounterMetricFamily

from otel_handoff import _names as names
from otel_handoff._config import Config
from otel_handoff._engine.counts import Labels
from otel_handoff._live import backends, losses
from otel_handoff._live.counters import CounterStore
from otel_handoff._live.meter_publishing import publish
from otel_handoff._live.waiting import within
from otel_handoff._server import limits

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

OWN_SERVICE = "otel-handoff-serve"
RETIRE_SECONDS = 3600
"""A version of a service that has had no run for so long gives its place to a new one."""

_MAX_NAMESPACES = 1000


class _Service(NamedTuple):
    job: str
    version: str
    store: CounterStore
    provider: "MeterProvider | None"


class ServiceCounters:
    """A counter store for each traced service, and one for the server itself.

    Only `collect`, `own`, and `lose` with no service may be used from other threads than the judging one.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._namespaces: dict[str, str] = {}
        self._services: dict[tuple[str, str], _Service] = {}
        self._used: OrderedDict[tuple[str, str], float] = OrderedDict()
        own = Resource.create()
        if str(own.attributes["service.name"]).startswith("unknown_service"):
            own = own.merge(Resource({"service.name": OWN_SERVICE}))
        self._own = self._start(own)

    @property
    def own(self) -> CounterStore:
        return self._own.store

    def meet(self, namespaces: dict[str, str]) -> None:
        """A record keeps its service's name and version, but Prometheus's `job` also holds the namespace."""
        for service, namespace in namespaces.items():
            if len(self._namespaces) < _MAX_NAMESPACES:
                self._namespaces.setdefault(service, namespace)

    def of(self, service: str, version: str) -> CounterStore:
        key, now = (service, version), time.monotonic()
        if key not in self._services and not self._make_room(now):
            key = names.OTHER, ""
            self.own.lose("label_overflow")
        if key not in self._services:
            found = {"name": key[0] or names.UNKNOWN, "version": key[1], "namespace": self._namespaces.get(key[0])}
            self._services[key] = self._start(Resource({f"service.{k}": v for k, v in found.items() if v}))
        self._used[key] = now
        self._used.move_to_end(key)
        return self._services[key].store

    def lose(self, reason: str, message: str, n: int = 1, service: tuple[str, str] | None = None) -> None:
        """Counts a loss, and says so once."""
        losses.lose(reason, message, n, self.of(*service) if service else self.own)

    def lost(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for service in self._all():
            total.update({series.labels[0]: series.value for series in service.store.series(names.LOST)})
        return +total

    def collect(self) -> Iterator[CounterMetricFamily]:
        """For prometheus_client: the names and labels that Prometheus gives the same counters by OTLP."""
        services = self._all()
        for metric in names.COUNTERS:
            labels = ["job", "service_version", *map(names.prometheus_label, metric.labels)]
            family = CounterMetricFamily(metric.prometheus_name, metric.meaning)
            totals: Counter[Labels] = Counter()  # The server's own name may also be a traced service's.
            exemplars = {}
            for job, version, store, _ in services:
                for values, count, example in store.series(metric):
                    totals[job, version, *values] += count
                    if example is not None:
                        ids = {"trace_id": example.trace_id[:32], "span_id": example.span_id[:16]}
                        exemplars[job, version, *values] = samples.Exemplar(ids, 1, example.time)
            for values, count in totals.items():
                found = {name: value for name, value in zip(labels, values, strict=True) if value}
                family.add_sample(metric.prometheus_name, found, count, exemplar=exemplars.get(values))
            yield family

    def shutdown(self) -> None:
        """Exports the counters a last time."""
        within(limits.DRAIN_SECONDS, [service.provider.shutdown for service in self._all() if service.provider])

    def _all(self) -> list[_Service]:
        return [self._own, *list(self._services.values())]

    def _make_room(self, now: float) -> bool:
        if len(self._services) < limits.MAX_SERVICES:
            return True
        key, used = next(iter(self._used.items()))
        if now - used < RETIRE_SECONDS:
            return False
        del self._used[key]
        if provider := self._services.pop(key).provider:
            threading.Thread(target=provider.shutdown, daemon=True).start()
        return True

    def _start(self, resource: Resource) -> _Service:
        store = CounterStore(self._config.limits.max_label_values, self._config.states)
        provider = backends.meter_provider(resource)
        if provider is not None:
            publish(store, provider)
        name, version, namespace = (
            str(resource.attributes.get(f"service.{part}", "")) for part in ("name", "version", "namespace")
        )
        return _Service(f"{namespace}/{name}" if namespace else name, version, store, provider)
