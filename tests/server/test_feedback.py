"""Outcomes that come apart from their run: by session, as log records, and for no run at all."""

import itertools
import json
import subprocess
import sys

import pytest

from otel_handoff._analysis import Analysis
from otel_handoff._config import load_config
from otel_handoff._readers.otlp_writer import encode_line, pairs
from otel_handoff._server import limits
from otel_handoff._server.intake import Request
from otel_handoff._server.restore import restore
from otel_handoff._span import Event
from tests.readers.helpers import EPOCH, MS
from tests.server.helpers import Rig, Server, eventually, failures, late_outcome, matrix_of, span, trace, verdicts

PAIR = "research", "writer"
SECOND = 1000


def turn(number, at, session="chat"):
    spans = trace(number, failed=False, attributes={"session.id": session})
    for each in spans:
        each.start, each.end = each.start + at * MS, each.end + at * MS
    return spans


def thumbs_down(number, at, session="chat"):
    found = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "failed", "handoff.to": "writer"}
    event = Event("gen_ai.evaluation.result", EPOCH + at * MS, found | {"handoff.outcome.session": session})
    return [span(number, 1, 0, "thumbs", at, at + 1, kind="outcome", events=[event])]


def logged(about=None, at=5 * SECOND, **attributes):
    found = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.label": "fail", **attributes}
    record = {"eventName": "gen_ai.evaluation.result", "timeUnixNano": EPOCH + at * MS, "attributes": pairs(found)}
    record |= {"traceId": about.trace_id, "spanId": about.span_id} if about else {}
    records = [record, {"body": {"stringValue": "an ordinary line"}}]
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode() + b"\n"


def log(rig, body):
    rig.receiver.take(Request(body, is_json=True, signal="logs"), rig.now)


def failed_runs(rig):
    return [int(run.run_id, 16) for run in rig.receiver.board.recent() if run.result == "failed"]


def from_files(folder, *lines):
    (folder / "all.jsonl").write_bytes(b"".join(lines))
    analysis = Analysis(folder / "all.jsonl", load_config({}))
    return [int(run.run_id, 16) for run in analysis if run.result == "failed"], analysis.read


def test_feedback_finds_the_latest_turn_before_it_in_any_order(tmp_path):
    parts = turn(1, 0), turn(2, SECOND) + turn(5, 1500, "other"), thumbs_down(9, 2 * SECOND), turn(3, 3 * SECOND)
    failed, read = from_files(tmp_path, *map(encode_line, parts * 2))
    assert (failed, read.unmatched) == ([2], 0)
    for order in itertools.permutations(parts):
        rig = Rig()
        for part in order * 2:
            rig.send(part)
            rig.wait()
        rig.wait(1000)
        assert (failed_runs(rig), rig.count("outcomes"), rig.lost()) == ([2], 1, {})
        assert verdicts(rig.matrix()) == verdicts(matrix_of(tmp_path))


def test_feedback_is_counted_under_its_runs_workflow_and_survives_a_restart(tmp_path):
    rig = Rig(directory=str(tmp_path))
    rig.send(turn(1, 0) + turn(2, SECOND) + thumbs_down(9, 2 * SECOND))
    log(rig, logged(turn(1, 0)[1]))
    rig.wait()
    assert rig.count("outcomes", workflow="shop", to="writer", outcome_result="failed") == 2
    again = Rig()
    list(restore(again.receiver, tmp_path))
    assert (failures(again.matrix()), failures(matrix_of(tmp_path)), again.counters()) == ({PAIR: 2}, {PAIR: 2}, {})


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("pause", [0, 600])
def test_a_logged_evaluation_fails_its_step_and_is_counted_once(pause, counted):
    rig, spans = Rig(forward=True), trace(failed=False, attributes={"handoff.counted": counted})
    rig.send(spans)
    rig.wait(pause)
    for _ in range(2):
        log(rig, logged(spans[1]))
        rig.wait()
    assert (failures(rig.matrix()), rig.lost()) == ({PAIR: 1}, {})
    assert rig.count("outcomes") == rig.count("outcomes", workflow="shop", to="writer") == 1
    assert "gen_ai.evaluation.result" not in {each.name for each in rig.forwarded()}


@pytest.mark.parametrize("request_span", ["none", "sent", "not sent"])
def test_a_logged_evaluation_that_knows_only_the_conversation(request_span, tmp_path):
    handler = span(7, 1, 0, "POST /feedback", 4900, 5100, kind=None)
    spans = turn(1, 0) + turn(2, SECOND) + [handler] * (request_span == "sent")
    body = logged(None if request_span == "none" else handler, **{"gen_ai.conversation.id": "chat"})
    rig = Rig()
    rig.send(spans)
    log(rig, body)
    rig.wait()
    assert failed_runs(rig) == from_files(tmp_path, encode_line(spans), body)[0] == [2]
    assert rig.count("outcomes", workflow="shop") == 1


def test_an_outcome_that_matches_no_run_is_reported(tmp_path):
    spans = turn(1, SECOND) + thumbs_down(7, 0) + thumbs_down(8, 5 * SECOND, "typo") + [late_outcome(9, about=4)]
    rig = Rig()
    rig.send(spans)
    log(rig, logged())
    rig.wait()
    assert rig.matrix()["notices"] == ["No run so far for 4 outcomes, such as thumbs for session chat."]
    rig.wait(100)
    assert (failed_runs(rig), rig.lost()) == ([], {"unmatched_outcomes": 4})
    failed, read = from_files(tmp_path, encode_line(spans), logged())
    assert (failed, read.unmatched, read.first_unmatched, read.problems) == ([], 4, "thumbs for session chat", [])


def test_feedback_for_a_run_that_has_left_memory_is_counted_and_reported(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    rig = Rig()
    rig.send(turn(1, 0) + turn(2, SECOND))
    rig.wait()
    rig.send(thumbs_down(9, 2 * SECOND))
    log(rig, logged(turn(1, 0)[1]))
    rig.wait()
    rig.wait(1000)
    assert (rig.count("outcomes", workflow="shop"), rig.lost()) == (2, {"late_spans": 2})


def test_held_outcomes_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LATE_OUTCOMES", 10)
    rig = Rig()
    rig.send([each for n in range(1, 51) for each in thumbs_down(n, n, f"chat-{n}")])
    rig.wait()
    assert (len(rig.receiver.feedback.unmatched()), rig.lost()) == (10, {"unmatched_outcomes": 40})
    assert rig.count("outcomes") == 50


APP = """
import logging, sys
from importlib import import_module
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

logging.basicConfig()
exporters = lambda name: import_module(f"opentelemetry.exporter.otlp.proto.{sys.argv[1]}.{name}_exporter")
traces, logs = TracerProvider(), LoggerProvider()
traces.add_span_processor(SimpleSpanProcessor(exporters("trace").OTLPSpanExporter()))
logs.add_log_record_processor(SimpleLogRecordProcessor(exporters("_log").OTLPLogExporter()))
meters = MeterProvider([PeriodicExportingMetricReader(exporters("metric").OTLPMetricExporter())])
meters.get_meter("app").create_counter("requests").add(1)
agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": sys.argv[1]}
with traces.get_tracer("app").start_as_current_span("invoke_agent", attributes=agent):
    logs.get_logger("app").emit(body="an ordinary line")
    found = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.label": "fail"}
    logs.get_logger("app").emit(event_name="gen_ai.evaluation.result", attributes=found)
"""


def test_an_app_that_sends_all_three_signals_gets_no_errors():
    with Server("--grace", 0.1, "--grpc-port", 0) as server:
        for protocol, endpoint in (("http", server.url), ("grpc", f"http://{server.grpc}")):
            env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "60"}
            app = subprocess.run([sys.executable, "-W", "ignore", "-c", APP, protocol], env=env, capture_output=True)
            assert (app.returncode, app.stderr) == (0, b"")
        eventually(lambda: failures(server.matrix()) == {("(start)", "http"): 1, ("(start)", "grpc"): 1})
        assert server.count("refusals") == 0
