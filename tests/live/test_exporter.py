import json
from contextlib import suppress

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits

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
