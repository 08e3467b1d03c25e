"""Evaluations that come as log records, read from files as outcomes."""

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from otel_handoff._analysis import Analysis, analyze
from otel_handoff._config import Config
from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import evaluation_logs
from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Span

EVENT = "gen_ai.evaluation.result"
FAILED = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.label": "fail"}
TRACE, NOW = 0xABC, 1_790_000_000 * 10**9


def span(number, operation, name, start, end):
    attributes = {"gen_ai.operation.name": f"invoke_{operation}", f"gen_ai.{operation}.name": name}
    ids = f"{TRACE:032x}", f"{number:016x}", f"{1:016x}" if number > 1 else ""
    return Span(*ids, name, NOW + start, NOW + end, attributes, {})


RUN = [span(1, "workflow", "news", 0, 9), span(2, "agent", "research", 1, 3), span(3, "agent", "writer", 4, 8)]


def pairs(values):
    return [{"key": key, "value": {"string_value": value}} for key, value in values.items()]


def logs(judged, body="", attributes=None, **record):
    """A request with one ordinary record and the given one, both about the span numbered `judged`."""
    place = {"trace_id": TRACE.to_bytes(16), "span_id": judged.to_bytes(8), "time_unix_nano": NOW + 3600 * 10**9}
    record["attributes"] = pairs(attributes or {})
    record["body"] = {"kvlist_value": {"values": pairs(body)}} if isinstance(body, dict) else {"string_value": body}
    ordinary = {"body": {"string_value": "café " * 40}}
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": [place | ordinary, place | record]}]}])


def verdicts(folder):
    return [(run.result, run.last_success, run.first_failure, len(run.outcomes), run.end) for run in analyze(folder)]


@pytest.mark.parametrize(
    "record",
    [
        {"event_name": EVENT, "attributes": FAILED},
        {"attributes": FAILED | {"event.name": EVENT}},
        {"event_name": EVENT, "body": FAILED},
    ],
    ids=["by field", "by attribute", "in the body"],
)
@pytest.mark.parametrize("form", ["json", "snake_case", "protobuf"])
def test_a_failed_evaluation_fails_the_step_that_it_judges_once(form, record, tmp_path):
    request = logs(3, **record)
    text = MessageToJson(request, preserving_proto_field_name=form == "snake_case", indent=None) + "\n"
    (tmp_path / "logs").write_bytes(2 * (request.SerializeToString() if form == "protobuf" else text.encode()))
    (tmp_path / "spans").write_bytes(encode_line(RUN))
    assert verdicts(tmp_path) == [("failed", "research", "writer", 1, NOW + 9)]


def test_one_whose_span_is_missing_is_about_the_run(tmp_path):
    (tmp_path / "all").write_bytes(encode_request(RUN) + logs(7, event_name=EVENT, body=FAILED).SerializeToString())
    assert verdicts(tmp_path) == [("failed", "(unknown)", "(unknown)", 1, NOW + 9)]


def test_other_logs_are_neither_spans_nor_damage(tmp_path):
    (tmp_path / "all").write_bytes(encode_request(RUN) + logs(3, body=f"sent {EVENT}").SerializeToString())
    analysis = Analysis(tmp_path, Config())
    assert ([run.result for run in analysis], analysis.read.spans, analysis.read.skipped) == (["ok"], 3, 0)


@pytest.mark.parametrize("decode", [evaluation_logs.decode_json, evaluation_logs.decode_protobuf])
@pytest.mark.parametrize("body", [b"\x0a\x09cut", b"[1]", b'{"resourceSpans": []}'])
def test_a_request_that_is_not_logs_is_refused(decode, body):
    with pytest.raises(UnreadableInput, match="logs request"):
        decode(body)
