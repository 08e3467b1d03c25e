"""`instrument()` before the app or a vendor has set a tracer provider."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from tests.live.conftest import no_providers  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_providers")

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "billing"}


def exporter_on(provider):
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    return exporter


def states(exporter):
    return [span.attributes.get("handoff.to") for span in exporter.get_finished_spans()]


def test_a_provider_that_is_set_later_takes_over_every_tracer(tmp_path, caplog):
    oh.instrument(directory=tmp_path)
    tracer = trace.get_tracer("app")
    tracer.start_span("early", attributes=AGENT).end()
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)  # So a vendor makes its own.
    exporter = exporter_on(provider := TracerProvider(shutdown_on_exit=False))
    trace.set_tracer_provider(provider)
    tracer.start_span("late", attributes=AGENT).end()
    with oh.step("refund"):
        pass
    oh.uninstrument()
    assert states(exporter) == ["billing", "refund"]
    assert len(oh.analyze([tmp_path], config={})) == 3
    assert "Overriding" not in caplog.text


def test_the_app_can_use_the_provider_that_was_built_for_it():
    oh.instrument()
    provider = trace.get_tracer_provider()
    assert isinstance(provider, TracerProvider)
    exporter = exporter_on(provider)
    provider.get_tracer("app").start_span("agent", attributes=AGENT).end()
    assert provider.force_flush()
    assert states(exporter) == ["billing"]
    assert type(trace.get_tracer_provider()) is TracerProvider


def test_a_frameworks_own_statistics_cannot_take_over():
    oh.instrument()
    provider = TracerProvider(resource=Resource({"service.name": "crewAI-telemetry"}), shutdown_on_exit=False)
    exporter = exporter_on(provider)
    trace.set_tracer_provider(provider)
    with oh.step("refund"):
        pass
    assert states(exporter) == []
