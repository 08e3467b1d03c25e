"""OTLP exporters from the standard OTEL_* variables. With no endpoint there are none."""

import importlib
import os
import uuid
import weakref
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter

from otel_handoff._guard import guarded
from otel_handoff._live.losses import lose
from otel_handoff._live.metrics import instance_id
from otel_handoff._live.sdk_internals import renews_identity
from otel_handoff._live.sdk_patches import merge_resource

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

Signal = Literal["TRACES", "METRICS"]

_INSTANCE_ID = "service.instance.id"
_GRPC_PORT = ":4317"


def span_exporters() -> list[SpanExporter]:
    exporters: list[SpanExporter] = [ConsoleSpanExporter()] if "console" in _chosen("TRACES") else []
    exporter = _exporter("TRACES", "trace_exporter", "OTLPSpanExporter")
    return exporters if exporter is None else [*exporters, exporter]


def meter_provider(resource: Resource) -> "MeterProvider | None":
    """One of the package's own, under an identity that no other process shares. The caller shuts it down."""
    exporter = _exporter("METRICS", "metric_exporter", "OTLPMetricExporter")
    if exporter is None:
        return None
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    provider = MeterProvider(
        metric_readers=[PeriodicExportingMetricReader(exporter)],
        resource=_fresh_identity().merge(resource),
        shutdown_on_exit=False,
    )
    if hasattr(os, "register_at_fork") and not renews_identity(provider) and instance_id(provider):
        reference = weakref.ref(provider)
        os.register_at_fork(after_in_child=lambda: merge_resource(reference(), _fresh_identity()))
    return provider


def _fresh_identity() -> Resource:
    return Resource({_INSTANCE_ID: str(uuid.uuid4())})


def _exporter(signal: Signal, module: str, name: str) -> Any:
    endpoint = _setting(signal, "ENDPOINT")
    if not endpoint or not _chosen(signal) & {"otlp", "otlp_proto_http", "otlp_proto_grpc"}:
        return None
    try:
        package = f"opentelemetry.exporter.otlp.proto.{_transport(signal, endpoint)}"
        return getattr(importlib.import_module(f"{package}.{module}"), name)()
    except guarded() as error:
        lose("bad_config", f"no OTLP exporter for {signal.lower()} could be built: {type(error).__name__}: {error}")
        return None


def _transport(signal: Signal, endpoint: str) -> str:
    protocol = _setting(signal, "PROTOCOL").lower()
    if protocol:
        return "grpc" if protocol == "grpc" else "http"
    address = urlsplit(endpoint).netloc if "://" in endpoint else endpoint
    return "grpc" if address.endswith(_GRPC_PORT) or "otlp_proto_grpc" in _chosen(signal) else "http"


def _chosen(signal: Signal) -> set[str]:
    return {name.strip().lower() for name in (os.environ.get(f"OTEL_{signal}_EXPORTER") or "otlp").split(",")}


def _setting(signal: Signal, name: str) -> str:
    value = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")
    return (value or "").strip()
