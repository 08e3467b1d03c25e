import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff.testing import capture

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}


def one_run():
    with oh.run("w"), oh.step("a"):
        pass


def test_it_needs_no_set_up_and_leaves_none(no_providers):
    tracer = trace.get_tracer("framework")
    for _ in range(2):
        with capture() as captured, oh.run(), tracer.start_as_current_span("x", attributes=AGENT):
            pass
        one_run()
        assert [[step.state for step in run.steps] for run in captured.runs] == [["planner"]]

    assert not tracer.start_span("x").is_recording()
    provider = TracerProvider(shutdown_on_exit=False)
    trace.set_tracer_provider(provider)
    assert trace.get_tracer_provider() is provider
    assert tracer.start_span("x").is_recording()


def test_beside_a_processor_nothing_is_counted_twice(make_rig):
    rig = make_rig({"states": {"renamed": {"match": ["a"]}}})
    with capture() as captured:
        one_run()
    one_run()
    assert [run.steps[0].state for run in captured.runs] == ["renamed"]
    assert (rig.counter(names.RUNS), len(rig.spans)) == ({("w", "ok"): 2}, 4)


def test_after_instrument_and_nested(no_providers):
    oh.instrument()
    with capture() as outer:
        one_run()
        with capture({"states": {"b": {"match": ["a"]}}}) as inner:
            one_run()
    assert [run.steps[0].state for run in outer.runs] == ["a", "b"]
    assert inner.runs == outer.runs[1:]


def test_a_run_left_open_is_closed_with_the_block(no_providers):
    with oh.testing.capture() as captured:
        trace.get_tracer("framework").start_span("x", attributes=AGENT)
    assert [run.to_dict()["result"] for run in captured.runs] == ["incomplete"]


def test_a_bad_config_raises_here(no_providers):
    with pytest.raises(ValueError, match="stats"), capture({"stats": {}}):
        pass
