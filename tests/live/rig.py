"""A real SDK wired by hand, which holds each live verdict to the one read back from the exported spans."""

import os
import time
from collections import Counter

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.util._once import Once

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._engine.counts import counts
from otel_handoff._live import losses
from otel_handoff._live.convert import from_sdk
from otel_handoff._live.processor import close_all_runs
from otel_handoff._readers.otlp_writer import encode_line


def summary(run):
    findings = sorted((f.rule, f.state, f.path or "") for f in run.findings)
    pair = (run.last_success, run.first_failure)
    return (run.run_id, run.workflow, run.session, run.result, pair, run.cause, run.basis, run.behavior, findings)


def verdict(run):
    return run.result, run.last_success, run.first_failure, run.cause


def rules(run):
    return sorted(finding.rule for finding in run.findings)


def counts_of(runs):
    total = Counter()
    for run in runs:
        for metric, labels, n in counts(run):
            total[metric.name, *labels] += n
    return total


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class Rig:
    def __init__(self, folder, config=None, sampler=None, strip=False, service="app", **provider_options):
        self.folder = folder
        self.config = config or {}
        self.reader = InMemoryMetricReader()
        self.meters = MeterProvider(metric_readers=[self.reader], shutdown_on_exit=False)
        self.exporter = InMemorySpanExporter()
        resource = Resource({"service.name": service})
        self.provider = TracerProvider(sampler, resource, shutdown_on_exit=False, **provider_options)
        exporter = oh.HandoffSpanExporter(self.exporter) if strip else self.exporter
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.processor = oh.HandoffSpanProcessor(self.meters, self.config)
        self.provider.add_span_processor(self.processor)
        self.tracer = self.provider.get_tracer("some.framework")
        self.runs = []
        self.processor.closer.listeners.append(self.runs.append)

    def agent_span(self, name, **attributes):
        """A framework's span, by the GenAI conventions."""
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes)

    def tool_span(self, name, **attributes):
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self.tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def steps(self, state):
        """The tags of each of a state's spans, in order of their end."""
        return [
            s.attributes
            for s in self.spans
            if s.attributes.get(names.TO) == state and s.attributes.get(names.KIND) not in ("verdict", "handoff")
        ]

    def predecessor(self, state):
        (tags,) = self.steps(state)
        return tags[names.FROM], tags[names.BASIS]

    @property
    def verdict_spans(self):
        return [span for span in self.spans if span.name == names.VERDICT_SPAN]

    def exported_text(self):
        return "\n".join(span.to_json() for span in self.spans)

    def points(self, metric):
        data = self.reader.get_metrics_data()
        scopes = [scope for resource in data.resource_metrics for scope in resource.scope_metrics] if data else []
        return [p for scope in scopes for m in scope.metrics if m.name == metric.name for p in m.data.data_points]

    def counter(self, metric):
        return {tuple(p.attributes[name] for name in metric.labels): p.value for p in self.points(metric) if p.value}

    def counters(self):
        data = self.reader.get_metrics_data()
        labels = {metric.name: metric.labels for metric in names.COUNTERS}
        return Counter(
            {
                (metric.name, *(point.attributes[name] for name in labels[metric.name])): point.value
                for resource in data.resource_metrics
                for scope in resource.scope_metrics
                for metric in scope.metrics
                for point in metric.data.data_points
                if metric.name != names.LOST.name
            }
        )

    @property
    def lost(self):
        return {reason: n for (reason,), n in self.counter(names.LOST).items()}

    def from_file(self):
        path = self.folder / "traces.jsonl"
        path.write_bytes(encode_line([from_sdk(span) for span in self.spans]))
        return oh.analyze([path], config=self.config)

    def agreed(self):
        """The closed runs, once the live verdicts, the counters and the file are seen to agree."""
        read = self.from_file()
        assert sorted(map(summary, self.runs), key=str) == sorted(map(summary, read), key=str)
        assert self.counters() == counts_of(read)
        assert "internal_error" not in self.lost
        return self.runs

    def only_run(self):
        (run,) = self.agreed()
        return run


@pytest.fixture
def no_providers(monkeypatch, tmp_path):
    """The API as a new process finds it."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    close_all_runs()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", None)
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER_SET_ONCE", Once())
    monkeypatch.setattr(metrics._internal, "_PROXY_METER_PROVIDER", metrics._internal._ProxyMeterProvider())
    monkeypatch.setattr(losses, "_logged", set())
    counting = losses.counting_in()
    yield
    oh.uninstrument()
    close_all_runs()
    losses.count_in(*counting)


@pytest.fixture
def make_rig(no_providers, monkeypatch, tmp_path):
    made = []

    def make(config=None, **options):
        made.append(Rig(tmp_path, config, **options))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", made[-1].provider)
        return made[-1]

    yield make
    for each in made:
        each.provider.shutdown()
        each.meters.shutdown()


@pytest.fixture
def rig(make_rig):
    return make_rig()
