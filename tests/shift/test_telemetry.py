import gc
import json
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import otel_handoff as oh
from otel_handoff.shift import Desk, NeedsApproval, ShiftError, _gauges
from otel_handoff.testing import capture
from tests.shift.helpers import DEADLINE_SECONDS, end_lease, load_sample, sql


class Wired:
    def __init__(self, url, sampler=None):
        self.reader = InMemoryMetricReader()
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.spans = InMemorySpanExporter()
        self.tracers = TracerProvider(sampler, shutdown_on_exit=False)
        self.tracers.add_span_processor(oh.HandoffSpanProcessor(self.meters, {}))
        self.tracers.add_span_processor(SimpleSpanProcessor(self.spans))
        self.tracer = self.tracers.get_tracer("app")
        self.desk = Desk("calendar", url, tracer_provider=self.tracers)

    def series(self, name, label):
        data = self.reader.get_metrics_data()
        scopes = [scope for each in data.resource_metrics for scope in each.scope_metrics] if data else []
        metrics = [metric for scope in scopes for metric in scope.metrics if metric.name == name]
        return {point.attributes[label]: point.value for metric in metrics for point in metric.data.data_points}

    def waiting(self):
        return self.series("handoff.shift.waiting", "handoff.shift.kind")


@pytest.fixture
def wired(sqlite_url, monkeypatch):
    monkeypatch.setattr(_gauges, "COLLECT_WAIT_SECONDS", DEADLINE_SECONDS)
    wired = Wired(sqlite_url)
    yield wired
    wired.tracers.shutdown()


def meet_every_hold(desk, outbox, tracer):
    argument = "SECRET argument"  # not on the line of the call, which a recorded traceback quotes
    with desk.take_over("day") as day:
        day.fact("SECRET subject", "SECRET fact")
        outbox.send = lambda to, send=outbox.send: send(to) and "SECRET result"
        day.once("done", outbox.send, argument)
        with suppress(TimeoutError):
            day.once("unknown", outbox.timing_out(), argument)
    with desk.take_over("night", probation=60) as night:
        night.quarantine("SECRET lunch", "SECRET reason")
        for key, subject in (("done", None), ("unknown", None), ("held", "SECRET lunch"), ("draft", None)) * 2:
            with suppress(ShiftError), tracer.start_as_current_span("a server's span"):
                night.once(key, outbox.send, argument, subject=subject)


def test_findings_are_counted_once_with_no_run_open_and_nothing_leaks(wired, outbox):
    meet_every_hold(wired.desk, outbox, wired.tracer)
    assert wired.series("handoff.findings", "handoff.rule") == {
        "blocked_resend": 4,
        "escalation": 3,
        "probation_hold": 1,
    }
    assert wired.series("handoff.runs", "handoff.run.result") == {}
    exported = "".join(span.to_json() for span in wired.spans.get_finished_spans())
    assert "Quarantined" in exported and "SECRET" not in exported


def test_findings_are_counted_when_the_sampler_drops_their_spans(sqlite_url, outbox):
    wired = Wired(sqlite_url, ALWAYS_OFF)
    meet_every_hold(wired.desk, outbox, wired.tracer)
    assert sum(wired.series("handoff.findings", "handoff.rule").values()) == 8


def test_a_takeover_links_to_its_predecessor(wired, sqlite_url):
    def vanish():
        end_lease(sqlite_url)

    with wired.desk.take_over("day") as day, suppress(ShiftError), wired.tracer.start_as_current_span("work") as work:
        day.once("k", vanish)
    with wired.desk.take_over("night"):
        pass
    first, second = (span for span in wired.spans.get_finished_spans() if span.name == "handoff.shift.takeover")
    assert (first.attributes["handoff.from"], first.links) == ("(start)", ())
    assert {
        "handoff.kind": "handoff",
        "handoff.from": "day",
        "handoff.to": "night",
        "handoff.shift.desk": "calendar",
        "handoff.shift.handover": "lapsed",
        "handoff.shift.token": 2,
    }.items() <= second.attributes.items()
    linked = [(link.context.trace_id, link.context.span_id) for link in second.links]
    assert linked == [(span.context.trace_id, span.context.span_id) for span in (first, work)]


def test_a_takeover_and_a_hold_fail_no_run(sqlite_url, outbox):
    @oh.tool(side_effect=True)
    def send():
        outbox.send()

    @oh.agent
    def scheduler(shift, key):
        shift.once(key, send)

    with capture() as captured:
        desk = Desk("calendar", sqlite_url)
        with oh.run("week"), desk.take_over("day") as day:
            scheduler(day, "first")
            scheduler(day, "first")
        with pytest.raises(NeedsApproval), oh.run("week"), desk.take_over("night", probation=60) as night:
            scheduler(night, "second")
    assert [(run.result, [(each.rule, each.state) for each in run.findings]) for run in captured.runs] == [
        ("ok", [("blocked_resend", "calendar")]),
        ("paused", [("probation_hold", "calendar")]),
    ]
    assert {step.state for run in captured.runs for step in run.steps} == {"scheduler", "send"}
    assert captured.runs[0].steps[0].predecessor == "(start)"


def test_a_broken_span_processor_does_not_stop_the_desk(wired, outbox):
    class Broken(SpanProcessor):
        def on_start(self, span, parent_context=None):
            raise RuntimeError

    wired.tracers.add_span_processor(Broken())
    with wired.desk.take_over("day") as day:
        assert day.once("k", outbox.send) == day.once("k", outbox.send)


def test_the_gauges_follow_the_database(wired, sqlite_url, tmp_path):
    assert wired.waiting() == {}
    load_sample(sqlite_url)
    assert wired.waiting() == {"draft": 1, "unknown": 2, "quarantined": 1}

    sql(sqlite_url, "UPDATE handoff_shift_actions SET since = strftime('%s') - 7200")
    wired.desk.resolve("lunch")
    oldest = wired.series("handoff.shift.oldest_wait", "handoff.shift.kind")
    assert (oldest["draft"], oldest["quarantined"]) == (pytest.approx(7200, abs=DEADLINE_SECONDS), 0)

    (tmp_path / "desk.db").rename(tmp_path / "away")
    assert wired.waiting() == {}
    (tmp_path / "away").rename(tmp_path / "desk.db")
    assert wired.waiting() == {"draft": 1, "unknown": 2, "quarantined": 0}
    del wired.desk
    gc.collect()
    assert wired.waiting() == {}


def test_a_slow_database_does_not_hold_up_the_apps_metrics(wired, monkeypatch):
    answer = threading.Event()
    monkeypatch.setattr(_gauges, "COLLECT_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(_gauges, "read_waiting", lambda *_: answer.wait() and {"draft": (1, 1.0)})
    assert wired.waiting() == {}
    answer.set()


APP = """
import json, sys, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
import os

received = {}

class Backend(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/metrics":
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                    points = [*metric.gauge.data_points, *metric.sum.data_points]
                    received[metric.name] = sum(point.as_int for point in points)
        self.send_response(200)
        self.end_headers()

backend = HTTPServer(("127.0.0.1", 0), Backend)
threading.Thread(target=backend.serve_forever, daemon=True).start()
os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{backend.server_port}"
os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/protobuf"

import otel_handoff as oh
from otel_handoff.shift import Desk, _gauges

_gauges.COLLECT_WAIT_SECONDS = 60
desk = Desk("calendar", "sqlite:///desk.db")
oh.instrument(directory="traces")
with desk.take_over("day") as shift:
    shift.quarantine("lunch", "unclear")
    with oh.run("week"), oh.step("scheduler"):
        shift.quarantine("dinner", "unclear")
oh.flush(60)
print(json.dumps(received))
"""


def test_instrument_exports_the_gauges_and_files_the_findings(tmp_path):
    done = subprocess.run([sys.executable, "-c", APP], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    received = json.loads(done.stdout)
    assert (received["handoff.shift.waiting"], received["handoff.findings"]) == (2, 2)
    (run,) = oh.analyze([tmp_path / "traces"])
    assert (run.result, [finding.rule for finding in run.findings]) == ("ok", ["escalation"])
    assert "".join(path.read_text() for path in (tmp_path / "traces").glob("*.jsonl")).count("a subject is quar") >= 2
