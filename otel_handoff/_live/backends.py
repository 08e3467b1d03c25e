"""The exporters that the standard OTEL_* variables ask for. With no endpoint and no exporter's name there are none."""

import importlib
import os
import uuid
import weakref
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from opentelemetry import metrics
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExporter

from otel_handoff._guard import guarded
from otel_handoff._live.forks import at_fork
from otel_handoff._live.losses import lose, warn_once
from otel_handoff._live.meter_publishing import instance_id
from otel_handoff._live.scraping import exposure
from otel_handoff._live.sdk_internals import is_unset_meter_provider, renews_identity
from otel_handoff._live.sdk_patches import merge_resource

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

Signal = Literal["TRACES", "METRICS"]

_INSTANCE_ID = "service.instance.id"
_GRPC_PORT = ":4317"
_OTLP_NAMES = ("otlp", "otlp_proto_http", "otlp_proto_grpc")
_OTLP_CLASSES = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}

_meter_providers: "weakref.WeakSet[MeterProvider]" = weakref.WeakSet()


def span_exporters() -> list[SpanExporter]:
    return _exporters("TRACES")


def meter_provider(resource: Resource) -> "MeterProvider | None":
    """One of the package's own, under an identity that no other process shares. The caller shuts it down."""
    exporters = _exporters("METRICS")
    if not exporters:
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    # The entry point of an exporter that is scraped gives a reader.
    readers = [each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each) for each in exporters]
    provider = MeterProvider(readers, _fresh_identity().merge(resource), shutdown_on_exit=False)
    if not renews_identity(provider) and instance_id(provider):
        reference = weakref.ref(provider)
        at_fork(after_in_child=lambda: merge_resource(reference(), _fresh_identity()))
    _meter_providers.add(provider)
    return provider


def forget(provider: "MeterProvider") -> None:
    _meter_providers.discard(provider)


def warn_if_counters_go_nowhere() -> None:
    """Call it once spans are being made, since an app sets its meter provider up before that."""
    has_reader = _meter_providers or exposure() or not is_unset_meter_provider(metrics.get_meter_provider())
    if not has_reader and "none" not in _named("METRICS"):
        warn_once(
            "the counters go nowhere, so no dashboard or alert sees these runs. Set a meter provider, or "
            "OTEL_EXPORTER_OTLP_ENDPOINT for instrument(), or OTEL_HANDOFF_PROMETHEUS=true if the app serves "
            "prometheus_client's /metrics. OTEL_METRICS_EXPORTER=none says that this is meant."
        )


def _named(signal: Signal) -> list[str]:
    """The names in `OTEL_TRACES_EXPORTER` or `OTEL_METRICS_EXPORTER`."""
    names = (name.strip(" \t\r\n\"'").lower() for name in os.environ.get(f"OTEL_{signal}_EXPORTER", "").split(","))
    return list(dict.fromkeys(filter(None, names)))


def _fresh_identity() -> Resource:
    return Resource({_INSTANCE_ID: str(uuid.uuid4())})


def _exporters(signal: Signal) -> list[Any]:
    exporters = {}
    for name in _named(signal) or (["otlp"] if _setting(signal, "ENDPOINT") else []):
        try:
            if name != "none":
                kind = _otlp_class(signal, name) if name in _OTLP_NAMES else _installed_class(signal, name)
                if kind not in exporters:
                    exporters[kind] = kind()
        except guarded() as error:
            why = error if type(error) is LookupError else f"{type(error).__name__}: {error}"
            lose("bad_config", f"no {signal.lower()} go to the exporter {name!r} (OTEL_{signal}_EXPORTER): {why}")
    return list(exporters.values())


def _installed_class(signal: Signal, name: str) -> Any:
    from importlib.metadata import entry_points

    known = {point.name.lower(): point for point in entry_points(group=f"opentelemetry_{signal.lower()}_exporter")}
    if name not in known:
        raise LookupError(f"no installed package provides it. These are installed: {', '.join(sorted(known))}.")
    return known[name].load()


def _otlp_class(signal: Signal, name: str) -> Any:
    endpoint = _setting(signal, "ENDPOINT")
    if not endpoint:
        raise LookupError("OTEL_EXPORTER_OTLP_ENDPOINT is not set, and no address is assumed.")
    transport = _setting(signal, "PROTOCOL").lower() or name.removeprefix("otlp").removeprefix("_proto_")
    address = urlsplit(endpoint).netloc if "://" in endpoint else endpoint
    by_grpc = transport == "grpc" if transport else address.endswith(_GRPC_PORT)
    module, kind = _OTLP_CLASSES[signal]
    package = f"opentelemetry.exporter.otlp.proto.{'grpc' if by_grpc else 'http'}"
    return getattr(importlib.import_module(f"{package}.{module}"), kind)


def _setting(signal: Signal, name: str) -> str:
    value = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")
    return (value or "").strip()
