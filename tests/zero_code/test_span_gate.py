"""Which processors get the spans that exist only because the package switched them on."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff._live.zero_code import span_gate
from otel_handoff._live.zero_code.gated_provider import GatedProvider
from tests.live.conftest import no_providers  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_providers")

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "billing"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 100}


class Backend(SimpleSpanProcessor):
    def __init__(self):
        super().__init__(InMemorySpanExporter())
        self.parents_at_start = {}

    def on_start(self, span, parent_context=None):
        self.parents_at_start[span.name] = span.parent

    def tree(self):
        spans = self.span_exporter.get_finished_spans()
        assert self.parents_at_start.items() >= {span.name: span.parent for span in spans}.items()
        names = {span.context.span_id: span.name for span in spans}
        return [(span.name, span.parent and names.get(span.parent.span_id, "missing")) for span in spans]


class Vendor(Backend):
    __module__ = "langfuse._client.span_processor"


def set_up(*processors, **options):
    provider = TracerProvider(shutdown_on_exit=False, **options)
    for processor in processors:
        provider.add_span_processor(processor)
    trace.set_tracer_provider(provider)
    oh.instrument()
    return trace.get_tracer("app").start_as_current_span, GatedProvider().get_tracer("toy").start_as_current_span


def test_a_vendor_gets_its_own_spans_in_the_tree_that_they_had():
    vendor, backend = Vendor(), Backend()
    theirs, ours = set_up(vendor, backend)
    with theirs("request"), ours("agent", attributes=AGENT), ours("turn"), theirs("query"):
        pass
    with ours("agent 2", attributes=AGENT), theirs("query 2"):
        pass
    assert vendor.tree() == [("query", "request"), ("request", None), ("query 2", None)]
    assert backend.tree()[:4] == [("query", "turn"), ("turn", "agent"), ("agent", "request"), ("request", None)]


def test_a_vendor_gets_verdict_spans_only_from_an_app_that_is_decorated():
    vendor, backend = Vendor(), Backend()
    theirs, _ = set_up(vendor, backend)
    with pytest.raises(KeyError), theirs("agent", attributes=AGENT):
        raise KeyError
    assert vendor.tree() == [("agent", None)]
    assert ("handoff.verdict", "agent") in backend.tree()
    with pytest.raises(KeyError), oh.run("shop"):
        raise KeyError
    assert [name for name, _ in vendor.tree()].count("handoff.verdict") == 1


def test_a_vendor_that_uses_the_sdks_own_classes_is_known():
    backend = Backend()
    _, ours = set_up(backend, resource=Resource({"langsmith.internal_provider": True}))
    with ours("agent", attributes=AGENT):
        pass
    assert backend.tree() == []


@pytest.mark.parametrize("app_traces_models", [False, True])
def test_any_backend_gets_each_model_call_once(app_traces_models):
    backend = Backend()
    theirs, ours = set_up(backend)
    for turn in "12":
        with ours(f"agent {turn}", attributes=AGENT), ours(f"ours {turn}", attributes=CHAT):
            if app_traces_models:
                with theirs(f"theirs {turn}", attributes=CHAT):
                    pass
    calls = [pair for pair in backend.tree() if not pair[0].startswith("agent")]
    assert len(calls) == 2
    assert calls[1] == ("theirs 2" if app_traces_models else "ours 2", "agent 2")


def test_a_span_that_is_forgotten_is_still_withheld(monkeypatch):
    monkeypatch.setattr(span_gate, "MAX_WITHHELD_SPANS", 1)
    vendor = Vendor()
    _, ours = set_up(vendor)
    with ours("agent", attributes=AGENT), ours("turn"), ours("chat", attributes=CHAT):
        pass
    assert vendor.tree() == []
