import random
from contextlib import suppress

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased, TraceIdRatioBased

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live import losses, setup


def work(fails, steps=1):
    with suppress(ValueError), oh.run("w"):
        for number in range(steps):
            with oh.step(f"step{number}"):
                pass
        with oh.step("last"):
            if fails:
                raise ValueError


def test_counters_are_exact_at_one_percent(make_rig):
    random.seed(1)
    rig = make_rig(sampler=oh.HandoffSampler(ParentBased(TraceIdRatioBased(0.01))))
    for number in range(500):
        with suppress(ValueError), rig.agent_span("planner"), oh.step("last"):
            if number % 5 == 0:
                raise ValueError

    assert rig.counter(names.RUNS) == {("app", "ok"): 400, ("app", "failed"): 100}
    (point,) = rig.points(names.FAILURES)
    exported = {span.context.trace_id for span in rig.spans}
    assert (point.value, 0 < len(exported) < 20) == (100, True)
    assert {exemplar.trace_id for exemplar in point.exemplars} <= exported


@pytest.fixture
def unsampled(no_providers, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "handoff")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0")


def test_a_failed_runs_unsampled_spans_are_kept(unsampled, tmp_path):
    oh.instrument(directory="traces")
    for number in range(10):
        work(fails=number < 3)
    oh.flush()

    runs = oh.analyze([tmp_path / "traces"])
    assert [(run.result, run.last_success, len(run.steps)) for run in runs] == [("failed", "step0", 2)] * 3
    (series,) = losses.current_store().series(names.FAILURES)
    assert (series.value, series.exemplar.trace_id) == (3, runs[-1].trace_id)
    assert setup.installed().processor.closer.tail._room == setup.installed().config.limits.tail_buffer_bytes


def test_past_the_byte_cap_the_trace_still_opens_and_the_loss_is_counted(unsampled, tmp_path):
    oh.instrument({"limits": {"tail_buffer_bytes": 10_000}}, "traces")
    work(fails=False, steps=20)
    assert [s.labels for s in losses.current_store().series(names.LOST) if s.value] == []
    work(fails=True, steps=20)
    oh.flush()

    assert names.VERDICT_SPAN in next((tmp_path / "traces").iterdir()).read_text()
    assert [(s.labels, s.value) for s in losses.current_store().series(names.LOST) if s.value] == [
        (("tail_buffer",), 19)
    ]


def test_the_variable_reaches_a_provider_that_the_app_made(unsampled):
    provider = TracerProvider(shutdown_on_exit=False)
    oh.instrument(tracer_provider=provider)
    span = provider.get_tracer("x").start_span("a")
    assert (span.is_recording(), span.context.trace_flags.sampled) == (True, False)


def test_a_run_that_only_the_directory_gets_is_no_exemplar(unsampled, tmp_path):
    trace.set_tracer_provider(TracerProvider(shutdown_on_exit=False))
    oh.instrument(directory="traces")
    work(fails=True)
    oh.flush()
    assert [(s.value, s.exemplar) for s in losses.current_store().series(names.FAILURES)] == [(1, None)]
    assert [run.result for run in oh.analyze([tmp_path / "traces"])] == ["failed"]


def test_an_apps_own_sampler_gets_one_warning(no_providers, caplog):
    trace.set_tracer_provider(TracerProvider(ALWAYS_OFF, shutdown_on_exit=False))
    oh.instrument()
    oh.instrument()
    assert ["HandoffSampler" in record.message for record in caplog.records] == [True]


def test_the_provider_that_it_builds_counts_what_the_standard_sampler_drops(no_providers, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    oh.instrument()
    work(fails=True)
    assert ([s.value for s in losses.current_store().series(names.FAILURES)], caplog.records) == ([1], [])


def test_a_bad_ratio_exports_everything(no_providers, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "handoff")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "10%")
    oh.instrument()
    assert trace.get_tracer("x").start_span("a").context.trace_flags.sampled
    assert "OTEL_TRACES_SAMPLER_ARG" in caplog.text


@pytest.mark.parametrize(("ratio", "said"), [(0.999, 0.999), (1, None)])
def test_steps_say_what_share_is_sampled(make_rig, ratio, said):
    random.seed(1)
    rig = make_rig(sampler=oh.HandoffSampler(ParentBased(TraceIdRatioBased(ratio))))
    work(fails=False)
    assert [tags.get(names.SAMPLING_RATIO) for tags in rig.steps("last")] == [said]
