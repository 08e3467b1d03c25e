"""Whichever part of the package fails, the app gets its own result or its own exception."""

import asyncio
import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

import otel_handoff as oh
from otel_handoff._live.open_runs import OPEN_SPANS

HOOKS = [
    "_api.blocks.define",
    "_api.execution.tracing",
    "_api.execution.current_branch",
    "_pipeline.inspection.Inspector.see_input",
    "_pipeline.inspection.Inspector.see_output",
    "_api.execution.digests_of",
    "_api.execution.write_error",
    "_live.tagger.write_tags",
    "_api.notes.define",
    "_live.attempt_scope.AttemptScope.claim",
    "_live.run_closer.write_verdict",
    "_live.counters.CounterStore.add_run",
    "_live.open_runs.OpenRuns.enter",
    "_live.run_closer._judge",
    "_live.tagger.end_span",
    "_live.tagger.begin_step",
    "_live.processor.end_foreign",
    "_pipeline.Pipeline.reduce",
    "_live.tracker.Tracker.close",
    "_live.tracker.Tracker.end",
]


def broken(*args, **kwargs):
    raise RuntimeError("SECRET")


def app(rig):
    error = KeyError("the app's own")

    @oh.tool
    def double(n: int) -> int:
        return 2 * n

    @oh.agent
    async def stream():
        yield double(1)

    async def read():
        return [item async for item in stream()]

    with pytest.raises(KeyError) as caught, oh.run(), rig.agent_span("planner"):
        oh.record_handoff("double", 2)
        with oh.attempt("op"), oh.step("block", input=1) as step:
            assert step.record_output(double(2)) == 4
        assert asyncio.run(read()) == [2]
        oh.record_outcome("good", True)
        raise error
    assert caught.value is error
    assert error.__context__ is None
    assert trace.get_current_span() is trace.INVALID_SPAN


@pytest.mark.parametrize("hook", HOOKS)
def test_a_failure_is_counted_and_logged_once(rig, monkeypatch, caplog, hook):
    monkeypatch.setattr(f"otel_handoff.{hook}", broken)
    app(rig)
    logged, lost = len(caplog.records), rig.lost["internal_error"]
    app(rig)

    assert rig.lost["internal_error"] == 2 * lost
    assert len(caplog.records) == logged > 0
    assert "SECRET" not in caplog.text.replace('raise RuntimeError("SECRET")', "")
    assert not OPEN_SPANS


def test_even_the_log_may_fail(rig, monkeypatch):
    monkeypatch.setattr("otel_handoff._live.tracker.Tracker.end", broken)
    monkeypatch.setattr(logging.Logger, "warning", broken)
    app(rig)
    assert rig.lost["internal_error"]


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_another_processors_failure_does_not_reach_decorated_code(rig, hook):
    rig.provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: broken})())
    assert oh.agent("a")(lambda: 7)() == 7


def test_runaway_recursion_ends_as_it_would_without_the_package(rig):
    @oh.agent
    def forever(depth):
        return forever(depth + 1)

    with pytest.raises(RecursionError):
        forever(0)
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_an_interrupt_is_not_swallowed(rig, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("otel_handoff._pipeline.inspection.Inspector.see_input", interrupt)
    with pytest.raises(KeyboardInterrupt):
        oh.agent("a")(lambda: None)()
