import socket
from dataclasses import dataclass

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live import losses, setup

pytestmark = pytest.mark.usefixtures("no_providers")

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner", "input.value": "SECRET"}


def apps_provider():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def one_run(tracer=None):
    with oh.run("w"), (tracer or trace.get_tracer("framework")).start_as_current_span("x", attributes=AGENT):
        pass


def runs_counted():
    return sum(series.value for series in losses.current_store().series(names.RUNS))


def test_with_no_endpoint_and_no_directory_nothing_goes_anywhere(monkeypatch, tmp_path, capsys):
    opened = []
    monkeypatch.setattr(socket.socket, "__init__", lambda *args, **kwargs: opened.append(args))
    oh.instrument()
    one_run()
    assert oh.flush()
    assert (setup.installed().deliveries(), setup.installed().meter_provider) == ([], None)
    oh.uninstrument()
    assert (runs_counted(), opened, list(tmp_path.iterdir()), tuple(capsys.readouterr())) == (1, [], [], ("", ""))


def test_it_joins_the_apps_providers_once_and_can_be_undone():
    provider, exporter = apps_provider()
    reader = InMemoryMetricReader()
    trace.set_tracer_provider(provider)
    oh.instrument()
    oh.instrument()
    one_run()
    metrics.set_meter_provider(MeterProvider([reader], shutdown_on_exit=False))
    oh.uninstrument()
    one_run()
    oh.instrument()
    one_run()

    tagged = [names.TO in span.attributes for span in exporter.get_finished_spans() if span.name == "x"]
    assert tagged == [True, False, True]
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    assert [p.value for m in scope.metrics if m.name == names.RUNS.name for p in m.data.data_points] == [2]


@pytest.mark.parametrize(("config", "kept"), [({}, False), ({"strip_content": False}, True)])
def test_files_hold_no_content_unless_asked(tmp_path, config, kept):
    oh.instrument(directory="traces")
    oh.instrument(config, directory=tmp_path / "traces")
    one_run()
    oh.flush()
    (path,) = (tmp_path / "traces").iterdir()
    assert (path.read_text().count('"name":"x"'), "SECRET" in path.read_text()) == (1, kept)


def test_a_processor_wired_by_hand_keeps_its_config_and_its_counters(rig):
    oh.instrument({"states": {"renamed": {"match": ["planner"]}}})
    one_run()
    assert [step.state for step in rig.only_run().steps] == ["planner"]


def test_a_provider_that_is_not_the_global_one():
    provider, exporter = apps_provider()
    oh.instrument(tracer_provider=provider)
    one_run(provider.get_tracer("framework"))
    assert (len(exporter.get_finished_spans()), runs_counted()) == (2, 1)


def test_attaching_everywhere_leaves_the_app_its_provider(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    tracer = trace.get_tracer("framework")
    setup.attach_everywhere(directory="traces", stand_in=True)
    one_run(tracer)
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    provider, exporter = apps_provider()
    trace.set_tracer_provider(provider)
    vendor, _ = apps_provider()
    one_run(tracer)
    one_run(vendor.get_tracer("vendor"))
    vendor.shutdown()
    one_run(tracer)
    oh.uninstrument()

    assert (len(exporter.get_finished_spans()), caplog.records) == (5, [])
    assert [len(run.steps) for run in oh.analyze([tmp_path / "traces"])] == [1] * runs_counted() == [1] * 4
    assert not hasattr(TracerProvider.__init__, "__wrapped__")


@pytest.mark.parametrize("config", ["missing.toml", {"stats": {}}, 7])
def test_a_bad_config_is_logged_and_counted(config, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    oh.instrument(config)
    one_run()
    lost = {series.labels[0] for series in losses.current_store().series(names.LOST) if series.value}
    assert (runs_counted(), lost, len(caplog.records)) == (1, {"bad_config"}, 1)


def test_providers_in_a_vendors_wrappers():
    @dataclass
    class Tracers(trace.TracerProvider):
        provider: TracerProvider

        def get_tracer(self, *args, **kwargs):
            return self.provider.get_tracer(*args, **kwargs)

    @dataclass
    class Meters(metrics.MeterProvider):
        provider: MeterProvider

        def get_meter(self, *args, **kwargs):
            return self.provider.get_meter(*args, **kwargs)

    provider, exporter = apps_provider()
    reader = InMemoryMetricReader()
    trace.set_tracer_provider(Tracers(provider))
    metrics.set_meter_provider(Meters(MeterProvider([reader], shutdown_on_exit=False)))
    oh.instrument()
    one_run()
    assert oh.flush()
    assert exporter.get_finished_spans()[0].attributes[names.TO] == "planner"
    assert names.RUNS.name in reader.get_metrics_data().to_json()


def test_a_disabled_sdk_stays_disabled(monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    oh.instrument(directory="traces")
    one_run()
    oh.uninstrument()
    assert (runs_counted(), list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize(
    ("config", "metrics_exporter", "warnings"),
    [({}, "", 1), ({"counters": False}, "", 0), ({"prometheus": True}, "", 0), ({}, "none", 0), ({}, "console", 0)],
)
def test_counters_that_go_nowhere_are_warned_about_once(monkeypatch, caplog, config, metrics_exporter, warnings):
    if "prometheus" in config:
        pytest.importorskip("prometheus_client")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", metrics_exporter)
    oh.instrument(config)
    one_run()
    one_run()
    assert caplog.text.count("counters go nowhere") == warnings


@pytest.mark.parametrize("has_meters", [False, True])
def test_a_processor_wired_by_hand_warns_too(caplog, has_meters):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(oh.HandoffSpanProcessor())
    trace.set_tracer_provider(provider)
    if has_meters:
        metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()], shutdown_on_exit=False))
    one_run()
    provider.shutdown()
    assert ("counters go nowhere" in caplog.text) != has_meters
