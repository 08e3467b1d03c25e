"""When runs open and close, and what stays bounded."""

import asyncio
import contextvars
import gc
import json
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live import counters, meter_publishing
from otel_handoff._live.open_runs import OPEN_SPANS, WHOLE_TRACES
from tests.live.rig import rules, verdict, wait_until

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "stuck"}
HOUR = 3600 * 10**9


def do(name, error=None):
    with suppress(Exception), oh.step(name):
        if error:
            raise error


def test_an_unrelated_trace_is_left_alone_and_forgotten(rig):
    with rig.tracer.start_as_current_span("GET /"), rig.tracer.start_as_current_span("SELECT"):
        pass
    assert [dict(span.attributes) for span in rig.spans] == [{}, {}]
    assert (rig.runs, rig.counters(), OPEN_SPANS, WHOLE_TRACES) == ([], {}, {}, {})


def test_a_heartbeat_is_exported_before_anything_is_lost(rig):
    assert [(dict(p.attributes), p.value) for p in rig.points(names.LOST)] == [({names.REASON: "internal_error"}, 0)]


def test_attributes_that_arrive_just_before_the_end_count(rig):
    with rig.tracer.start_as_current_span("request"):
        do("first")
        with rig.tracer.start_as_current_span("late") as span:
            span.set_attributes(AGENT | {"error.type": "tool_error"})
    assert rig.predecessor("stuck") == ("first", "order")
    assert verdict(rig.only_run()) == ("failed", "first", "stuck", "error")


def test_tags_neither_evict_nor_are_lost_at_the_attribute_limit(make_rig):
    rig = make_rig(span_limits=SpanLimits(max_span_attributes=4))
    with rig.agent_span("full", a=1, b=2):
        pass
    assert {"a", "b", names.FROM, names.RUN_ID} <= set(rig.steps("full")[0])


def test_content_that_the_sdk_cut_is_unchecked(make_rig):
    schema = {"type": "object", "required": ["to"]}
    rig = make_rig({"states": {"send": {"accepts": schema}}}, span_limits=SpanLimits(max_attribute_length=64))
    arguments = {"gen_ai.tool.call.arguments": json.dumps({"body": "x" * 100, "to": "ana"})}
    with rig.agent_span("planner"), rig.tool_span("send", **arguments):
        pass
    assert (rig.only_run().result, rig.steps("send")[0][names.PAYLOAD_RESULT]) == ("ok", "unchecked")


def test_two_processors_count_a_run_once(rig):
    rig.provider.add_span_processor(oh.HandoffSpanProcessor(rig.meters, {}))
    with rig.agent_span("a"):
        do("b", ValueError())
    assert (len(rig.agreed()), len(rig.verdict_spans)) == (1, 1)


def test_a_processor_added_in_the_middle_of_a_span(make_rig):
    rig = make_rig()
    rig.processor.shutdown()
    with rig.tracer.start_as_current_span("main"):
        rig.provider.add_span_processor(oh.HandoffSpanProcessor(rig.meters, {}))
        do("a")
    assert (rig.counter(names.RUNS), rig.lost) == ({("app", "ok"): 1}, {})


def test_lone_tool_spans_are_no_run(rig):
    for name in "abc":
        with rig.tool_span(name):
            pass
    with rig.agent_span("agent"):
        pass
    assert [step.state for step in rig.only_run().steps] == ["agent"]


def test_explicit_runs_in_one_trace_are_apart(rig):
    with rig.tracer.start_as_current_span("batch"):
        with oh.run("first") as first:
            do("a")
            with oh.run("inner") as inner:
                do("b")
        with pytest.raises(KeyError), oh.run("second") as second:
            raise KeyError

    assert [run.run_id for run in rig.agreed()] == [inner.run_id, first.run_id, second.run_id]
    assert verdict(rig.runs[2]) == ("failed", "(start)", "(workflow)", "error")


def test_a_child_that_outlives_its_root_is_waited_for(rig):
    async def main():
        go = asyncio.Event()

        async def background():
            with oh.step("email"):
                await go.wait()
                raise OSError

        with rig.tracer.start_as_current_span("request"):
            do("reply")
            task = asyncio.create_task(background())
            await asyncio.sleep(0)
        assert rig.provider.force_flush()
        assert rig.runs == []
        go.set()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert verdict(rig.only_run()) == ("failed", "reply", "email", "error")


def test_a_step_may_begin_under_a_span_that_has_ended(rig):
    with oh.run(), oh.step("outer"):
        with rig.tracer.start_as_current_span("schedule"):
            later = contextvars.copy_context()
        later.run(do, "inner")
    assert rig.predecessor("inner") == ("outer", "order")
    assert [step.scope for step in rig.only_run().steps] == [-1, 0]


@pytest.mark.parametrize("decorator", [oh.agent, oh.tool])
def test_steps_that_begin_after_the_close_form_a_new_run(rig, decorator):
    with oh.run("support", session="s"):
        do("reply")
        later = contextvars.copy_context()
    with pytest.raises(ZeroDivisionError):
        later.run(decorator("follow_up")(lambda: 1 / 0))

    first, second = rig.agreed()
    assert (first.result, verdict(second)) == ("ok", ("failed", "(start)", "follow_up", "error"))
    assert (second.workflow, second.session, second.trace_id) == ("support", "s", first.trace_id)


def test_a_span_that_never_ends_is_given_up_after_the_grace_period(make_rig):
    rig = make_rig({"limits": {"grace_seconds": 0.05}})
    with oh.run():
        do("a", ValueError())
        stuck = rig.tracer.start_span("stuck", attributes=AGENT)

    wait_until(lambda: rig.verdict_spans)
    assert (rig.lost, OPEN_SPANS) == ({"span_never_ended": 1}, {})
    stuck.end()
    assert [[step.state for step in run.steps] for run in rig.runs] == [["a", "stuck"]]


def test_a_root_that_never_ends_is_closed_at_the_age_limit(make_rig):
    rig = make_rig({"limits": {"max_run_seconds": 0.05}})
    rig.tracer.start_span("stuck", attributes=AGENT)
    wait_until(lambda: rig.verdict_spans)
    assert ([run.result for run in rig.runs], rig.lost) == (["incomplete"], {"span_never_ended": 1})


def test_under_a_root_that_lives_for_hours_each_step_is_a_run(rig):
    began = time.time_ns() - 2 * HOUR
    with rig.tracer.start_as_current_span("websocket", start_time=began):
        rig.tracer.start_span("early", attributes=AGENT, start_time=began + 1).end(began + 2)
        do("first")
        with oh.step("second"):
            do("inner")
        do("third", ValueError())
        assert [run.result for run in rig.runs] == ["ok", "ok", "ok", "failed"]
        assert not OPEN_SPANS
    assert (len(rig.agreed()), rig.lost) == (4, {})


@pytest.mark.parametrize("own", [True, False])
def test_shutdown_exports_an_open_run_as_incomplete(rig, own, caplog):
    behind = InMemorySpanExporter()
    chain = rig.provider._active_span_processor
    chain._span_processors = (BatchSpanProcessor(behind), *chain._span_processors)
    with oh.run("support") if own else rig.agent_span("planner"):
        do("a")
        with oh.step("b"):
            rig.provider.shutdown()

    (span,) = [span for span in behind.get_finished_spans() if span.name == names.VERDICT_SPAN]
    assert span.attributes[names.RUN_RESULT] == "incomplete"
    assert [run.result for run in (rig.agreed() if own else rig.from_file())] == ["incomplete"]
    assert sum(rig.counter(names.RUNS).values()) == 1
    assert "ended span" not in caplog.text


def test_too_many_open_runs(make_rig):
    rig = make_rig({"limits": {"max_open_runs": 3}})
    for _ in range(10):
        rig.tracer.start_span("stuck", attributes=AGENT)
    assert (len(OPEN_SPANS), rig.lost["open_runs"], rig.counter(names.RUNS)) == (3, 7, {("app", "incomplete"): 7})


def test_too_many_open_spans_in_one_run(make_rig):
    rig = make_rig({"limits": {"max_run_spans": 5}})
    with oh.run():
        spans = [rig.tracer.start_span("stuck", attributes=AGENT) for _ in range(20)]
        assert len(OPEN_SPANS) == 5
        for span in spans:
            span.end()
    assert (rig.lost, rig.runs[0].result) == ({"run_spans": 16}, "ok")


def test_a_loop_is_counted_while_its_root_is_open_and_in_bounded_memory(make_rig):
    rig = make_rig({"limits": {"max_run_spans": 50}})
    ping, pong = (oh.agent(name)(lambda message: message) for name in ("ping", "pong"))
    with suppress(KeyError), oh.run("w"):
        for _ in range(200):
            pong(ping("your turn"))
        assert [labels[2] for labels in rig.counter(names.FINDINGS)] == ["loop"]
        assert len(OPEN_SPANS) <= 51
        with oh.step("last"):
            raise KeyError

    assert (verdict(rig.runs[0]), rules(rig.runs[0])) == (("failed", "pong", "last", "error"), ["loop"])
    assert sum(rig.counter(names.FINDINGS).values()) == 1
    assert rig.counter(names.TRANSITIONS)["w", "ping", "pong"] == 200
    assert set(rig.lost) == {"run_spans"}


def test_unbounded_names_overflow_but_the_configs_states_keep_theirs(make_rig):
    rig = make_rig({"limits": {"max_label_values": 3}, "states": {"known": {}}})
    for number in range(10):
        with oh.run(f"tenant-{number}"):
            do(f"user-{number}")
    with oh.run("tenant-0"):
        do("known")

    counted = rig.counter(names.TRANSITIONS)
    assert counted["(other)", "(start)", "(other)"] == 7
    assert (len(counted), counted["tenant-0", "(start)", "known"]) == (5, 1)
    assert set(rig.lost) == {"label_overflow"}


def test_series_overflow_before_the_sdks_own_limit():
    store = counters.CounterStore()
    for source in range(100):
        for target in range(100):
            store.add([(names.TRANSITIONS, ("w", str(source), str(target)), 1)])
    store.add([(names.RUNS, ("\ud800", "ok"), 1)])
    series = store.series(names.TRANSITIONS)
    assert (len(series), sum(each.value for each in series)) == (counters.MAX_SERIES + 1, 10_000)
    assert store.series(names.RUNS)[0].labels == ("(other)", "ok")


def test_an_exemplar_is_not_repeated_for_ever_or_taken_from_the_current_span(rig, monkeypatch):
    do("a", ValueError())
    with rig.tracer.start_as_current_span("flushing"):
        assert rig.points(names.FAILURES)[0].exemplars
        assert not rig.points(names.RUNS)[0].exemplars
    monkeypatch.setattr(meter_publishing, "EXEMPLAR_SECONDS", -1)
    assert not rig.points(names.FAILURES)[0].exemplars


def test_counters_can_be_left_to_the_receiver(make_rig):
    rig = make_rig({"counters": False})
    do("a", ValueError())
    assert (rig.counters(), len(rig.verdict_spans), rig.from_file()[0].counted) == ({}, 1, False)


def test_many_threads_at_once(rig):
    def request(number):
        with oh.run("w"), ThreadPoolExecutor(2) as pool:
            for name in "ab":
                pool.submit(contextvars.copy_context().run, do, name)
            pool.shutdown()
            oh.record_outcome("good", number % 2 == 0, state="a")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(request, range(60)))
    assert rig.counter(names.RUNS) == {("w", "ok"): 30, ("w", "failed"): 30}
    assert (len(rig.agreed()), OPEN_SPANS) == (60, {})


def test_no_payload_outlives_its_step(rig):
    class Payload(dict):
        pass

    payload = Payload(a=1)
    reference = weakref.ref(payload)
    with oh.run():
        kept = oh.agent("a")(lambda value: contextvars.copy_context())(payload)
        del payload
        gc.collect()
        assert reference() is None
    assert kept


def test_the_sweeping_thread_ends_with_the_processor(rig):
    before = set(threading.enumerate())
    do("a")
    (thread,) = set(threading.enumerate()) - before
    rig.provider.shutdown()
    thread.join(60)
    assert not thread.is_alive()
    assert trace.get_current_span() is trace.INVALID_SPAN
