"""Switching a framework on, with a toy one: when, once, and what becomes of its content."""

import importlib
import importlib.util
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff._live.zero_code import framework_switch
from otel_handoff._live.zero_code.frameworks import Framework
from tests.live.conftest import no_providers  # noqa: F401

TOY = Framework("Toy", "toy", "toy.core", ("toy",), ("toy_tracing:Instrumentor",), "toy-tracing")
FILES = {
    "toy/__init__.py": "from toy.core import TRACERS\n\ndef act(text):\n    return [step(t, text) for t in TRACERS]\n"
    "from toy.steps import step",
    "toy/core.py": "TRACERS = []",
    "toy/steps.py": """
def step(tracer, text):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "toy", "gen_ai.input.messages": text}
    tracer.start_span("invoke_agent toy", attributes=attributes).end()
""",
    "toy_tracing.py": """
from opentelemetry import trace
from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
from toy import TRACERS, step
from wrapt import wrap_function_wrapper

class Instrumentor(BaseInstrumentor):
    def instrumentation_dependencies(self):
        return ()
    def _instrument(self, tracer_provider=None, **kwargs):
        TRACERS.append(trace.get_tracer("toy", tracer_provider=tracer_provider))
        wrap_function_wrapper("toy", "act", lambda act, _, args, kwargs: act(*args))  # It forgets to undo this.
    def _uninstrument(self, **kwargs):
        TRACERS.clear()
""",
}


def exporting(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def messages(exporter):
    return [span.attributes.get("gen_ai.input.messages") for span in exporter.get_finished_spans()]


@pytest.fixture(autouse=True)
def toy_files(no_providers, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(framework_switch, "FRAMEWORKS", (TOY,))
    finders = list(sys.meta_path)
    yield
    oh.uninstrument()
    assert [finder for finder in sys.meta_path if finder not in finders] == []
    for name in [name for name in sys.modules if name.startswith("toy")]:
        del sys.modules[name]


@pytest.fixture
def exporter():
    provider, exporter = exporting()
    trace.set_tracer_provider(provider)
    return exporter


@pytest.mark.parametrize("first", ["", "toy", "toy_tracing"])
@pytest.mark.parametrize("then", ["toy", "toy.steps", "toy_tracing"])
def test_it_is_on_once_whatever_the_order_of_imports(exporter, first, then):
    if first:
        importlib.import_module(first)
    oh.instrument()
    oh.instrument()
    assert ("toy" in sys.modules) == bool(first)
    module = importlib.import_module(then)
    assert type(module.__loader__).__name__ == type(module.__spec__.loader).__name__ == "SourceFileLoader"
    sys.modules["toy"].act("secret")
    (span,) = exporter.get_finished_spans()
    assert (span.attributes["handoff.payload.result"], messages(exporter)) == ("passed", [None])
    oh.uninstrument()
    assert sys.modules["toy"].TRACERS == []
    assert not hasattr(sys.modules["toy"].act, "__wrapped__")


@pytest.mark.parametrize("app_first", [False, True])
def test_the_apps_own_call_wins(exporter, app_first, caplog):
    provider, theirs = exporting()
    if not app_first:
        oh.instrument()
    importlib.import_module("toy_tracing").Instrumentor().instrument(tracer_provider=provider)
    oh.instrument()
    oh.uninstrument()
    sys.modules["toy"].act("secret")
    assert (messages(theirs), messages(exporter), caplog.messages) == (["secret"], [], [])


def test_what_an_instrumentor_leaves_behind_makes_no_span_and_cuts_no_trace(exporter):
    oh.instrument()
    (left_behind,) = importlib.import_module("toy").TRACERS
    importlib.import_module("toy_tracing").Instrumentor().instrument()
    with trace.get_tracer("app").start_as_current_span("request"), left_behind.start_as_current_span("twin"):
        sys.modules["toy"].act("secret")
    inner, outer = exporter.get_finished_spans()
    assert inner.parent.span_id == outer.context.span_id


def test_it_can_be_kept_off(exporter, monkeypatch):
    monkeypatch.setenv(framework_switch.DISABLED, "requests, toy")
    oh.instrument()
    assert importlib.import_module("toy").TRACERS == []


def test_a_frameworks_own_statistics_get_no_spans():
    provider, exporter = exporting(resource=Resource({"service.name": "crewAI-telemetry"}))
    trace.set_tracer_provider(provider)
    oh.instrument()
    assert len(importlib.import_module("toy").act("secret")) == 1
    assert messages(exporter) == []


@pytest.mark.parametrize(
    ("text", "told"), [(None, "pip install toy-tracing"), ("raise OSError('no disk')", "OSError: no disk")]
)
def test_a_missing_or_broken_instrumentor_leaves_the_import_alone(tmp_path, text, told):
    path, said = tmp_path / "toy_tracing.py", []
    path.unlink() if text is None else path.write_text(text)
    undo = framework_switch.switch_on(tell=lambda *words: said.append(words))
    try:
        assert importlib.import_module("toy").act("secret") == []
    finally:
        undo()
    assert [(topic, told in text) for topic, text in said] == [("problem", True)]


def test_a_failing_import_fails_as_it_would(tmp_path, exporter):
    (tmp_path / "toy" / "broken.py").write_text("raise KeyError('theirs')")
    oh.instrument()
    assert importlib.util.find_spec("toy.missing") is None
    assert importlib.util.find_spec("toy.broken").loader.get_source("toy.broken") == "raise KeyError('theirs')"
    with pytest.raises(KeyError, match="theirs"):
        importlib.import_module("toy.broken")
    assert len(importlib.import_module("toy").TRACERS) == 1
