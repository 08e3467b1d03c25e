import json
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import verdict


def garbled_run(rig):
    with suppress(ValueError), rig.agent_span("planner", **{"input.value": "SECRET prompt"}):
        arguments = {"gen_ai.tool.call.arguments": json.dumps({"q": "SECRET"})}
        with rig.tool_span("search", **arguments) as span:
            span.set_attribute("gen_ai.tool.call.result", "SECRET is [object Object]")
        raise ValueError("SECRET message")


def test_content_is_checked_and_then_never_leaves(make_rig):
    rig = make_rig(strip=True)
    garbled_run(rig)
    assert verdict(rig.only_run()) == ("failed", "planner", "search", "bad_output")
    assert b"SECRET" not in encode_spans(rig.spans).SerializeToString()
    assert "ValueError" in rig.exported_text()


def test_if_stripping_fails_content_is_dropped(make_rig, monkeypatch):
    rig = make_rig(strip=True)
    monkeypatch.setattr("otel_handoff._live.exporter.strip_content", None)
    garbled_run(rig)
    assert b"SECRET" not in encode_spans(rig.spans).SerializeToString()
    assert rig.lost == {"content_dropped": 3}
    assert rig.spans[0].attributes[names.TO] == "search"


def test_what_the_sdk_dropped_is_still_reported(make_rig):
    rig = make_rig(strip=True, span_limits=SpanLimits(max_span_attributes=1))
    rig.tracer.start_span("x", attributes={"a": 1, "b": 2, "c": 3}).end()
    assert rig.spans[0].dropped_attributes == 2


def private_run(tracer):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a", "note": "SECRET", "tenant": "acme"}
    link = trace.Link(trace.SpanContext(1, 1, False), {"note": "SECRET"})
    with suppress(ValueError), tracer.start_as_current_span("invoke_agent a", attributes=attributes, links=[link]):
        raise ValueError("SECRET")


@pytest.mark.parametrize("how", ["argument", "environment", "file", "broken file", "processor"])
def test_an_allow_list_lets_through_only_what_is_listed(no_providers, monkeypatch, tmp_path, how):
    settings = {"allow_list": True} if how == "processor" else None
    if how == "environment":
        monkeypatch.setenv("OTEL_HANDOFF_ALLOW_LIST", "true")
    elif how.endswith("file"):
        (tmp_path / "otel-handoff.toml").write_text("allow_list = true\n" + ("[oops" if how != "file" else ""))
    memory = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop", "process.command_line": "SECRET"}))
    exporter = oh.HandoffSpanExporter(memory, allow_list=how == "argument", keep_attributes=["tenant"])
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.add_span_processor(oh.HandoffSpanProcessor(config=settings))
    private_run(provider.get_tracer("app", attributes={"note": "SECRET"}))
    provider.shutdown()

    sent = encode_spans(memory.get_finished_spans()).SerializeToString()
    assert b"SECRET" not in sent
    assert all(word in sent for word in (b"shop", b"acme", b"ValueError", b"in private_run", names.TO.encode()))


def test_an_allow_list_holds_for_the_directory_whatever_else_is_set(no_providers, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "owner=SECRET")
    config = {"allow_list": True, "keep_attributes": ["tenant"], "strip_content": False, "capture_content": True}
    oh.instrument(config, "traces")
    private_run(trace.get_tracer("app"))
    oh.uninstrument()

    written = "".join(path.read_text() for path in (tmp_path / "traces").iterdir())
    assert "SECRET" not in written
    assert "acme" in written
    assert [run.first_failure for run in oh.analyze([tmp_path / "traces"])] == ["a"]
