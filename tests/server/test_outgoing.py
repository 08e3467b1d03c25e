"""What is stored and forwarded."""

import json
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._server.intake import Request
from otel_handoff._server.restore import restore
from otel_handoff._span import Event
from tests.readers.helpers import read_paths
from tests.server.helpers import Rig, failures, matrix_of, matrix_of_spans, span, trace, verdicts

SECRET = "the patient's name"
SCHEMA = {"states": {"writer": {"accepts": {"type": "object", "properties": {"fact": {"type": "string"}}}}}}


def with_content():
    taken = json.dumps({"fact": {"about": SECRET}})
    agent = {"openinference.span.kind": "AGENT", "input.value": taken, "input.mime_type": "application/json"}
    return [
        span(1, 2, 1, "research", 10, 20),
        span(1, 3, 1, "writer", 30, 40, kind=None, attributes=agent),
        span(1, 1, 0, "GET /", 0, 50, kind=None),
    ]


def verdict_spans(rig):
    return [each for each in rig.forwarded() if each.name == "handoff.verdict"]


def test_steps_are_tagged_and_a_failed_run_gets_one_verdict_span():
    rig = Rig(forward=True)
    rig.send(trace(1) + trace(2, failed=False))
    rig.wait()
    writer = next(each for each in rig.forwarded() if each.name == "writer" and each.status == "error")
    cell = {"handoff.from": "research", "handoff.to": "writer", "handoff.cause": "error"}
    [verdict] = verdict_spans(rig)
    assert cell.items() <= writer.attributes.items()
    assert (cell | {"handoff.run.result": "failed"}).items() <= verdict.attributes.items()
    assert (verdict.trace_id, verdict.parent_id, verdict.resource) == (
        writer.trace_id,
        writer.parent_id,
        writer.resource,
    )


def test_a_second_receiver_shows_what_the_first_forwards_and_adds_nothing():
    first, second = Rig(forward=True), Rig(forward=True)
    first.send([span(1, 4, 1, "x", 1, 2, kind=None, attributes={"handoff.to": "plan"}), *trace()])
    first.wait()
    second.send(first.forwarded())
    second.wait()
    assert verdicts(second.matrix()) == verdicts(first.matrix())
    assert (second.counters(), len(second.forwarded())) == ({}, len(first.forwarded()))


@pytest.mark.parametrize("strip", [True, False])
def test_content_follows_the_config_and_the_verdict_survives(strip, tmp_path):
    config = SCHEMA | {"strip_content": strip}
    rig = Rig(config, forward=True, directory=str(tmp_path / "stored"))
    rig.send(with_content())
    rig.wait()
    stored = "".join(path.read_text() for path in (tmp_path / "stored").iterdir())
    assert (SECRET in stored, SECRET.encode() in b"".join(rig.sent)) == (not strip, not strip)
    assert SECRET not in rig.page()
    assert failures(rig.matrix()) == {("research", "writer"): 1}
    assert verdicts(matrix_of(tmp_path / "stored", config)) == verdicts(rig.matrix())
    assert verdicts(matrix_of_spans(rig.forwarded(), tmp_path, config)) == verdicts(rig.matrix())


@pytest.mark.parametrize(
    ("source", "counted", "forwarded"),
    [("research", False, ["research"]), ("(start)", False, ["research"]), ("(start)", True, ["(start)", "research"])],
)
def test_an_apps_own_verdict_is_kept_replaced_or_joined(source, counted, forwarded):
    said = {"run.id": f"{1:032x}", "run.result": "failed", "from": source, "to": "writer", "cause": "error"}
    theirs = span(
        1, 9, 1, "handoff.verdict", 50, 50, "verdict", attributes={f"handoff.{k}": v for k, v in said.items()}
    )
    rig = Rig(forward=True)
    rig.send([*trace(attributes={"handoff.counted": counted}), theirs])
    rig.wait()
    assert sorted(each.attributes["handoff.from"] for each in verdict_spans(rig)) == forwarded


def test_late_spans_are_forwarded_with_a_new_verdict_only_if_it_has_changed():
    research, *rest = trace()
    rig = Rig(forward=True)
    for batch in (rest, [span(1, 9, 3, "SELECT", 31, 32, kind=None)], [research]):
        rig.send(batch)
        rig.wait()
    assert [each.attributes["handoff.from"] for each in verdict_spans(rig)] == ["(start)", "research"]
    assert len(rig.forwarded()) == 6


def test_forwarding_keeps_what_the_engine_has_no_use_for():
    request = TracesData.FromString(encode_request([span(1, 1, 0, "GET /", 0, 5, kind=None, trace_state="a=b")]))
    batch = request.resource_spans[0]
    group = batch.scope_spans[0]
    batch.schema_url, group.schema_url, batch.resource.dropped_attributes_count = "urn:resource", "urn:scope", 3
    group.scope.name, group.scope.version = "web", "1.2"
    group.spans[0].flags, group.spans[0].dropped_events_count = 0x101, 2
    link = group.spans[0].links.add(trace_id=b"t" * 16, span_id=b"s" * 8, trace_state="c=d")
    link.attributes.add(key="why").value.string_value = "batch"

    document = json.loads(encode_line([span(1, 1, 0, "GET /", 0, 5, kind=None, trace_state="a=b")]))
    written = document["resourceSpans"][0]
    written["schemaUrl"], written["resource"]["droppedAttributesCount"] = "urn:resource", 3
    written["scopeSpans"][0] |= {"schemaUrl": "urn:scope", "scope": {"name": "web", "version": "1.2"}}
    why = [{"key": "why", "value": {"stringValue": "batch"}}]
    links = [{"traceId": "74" * 16, "spanId": "73" * 8, "traceState": "c=d", "attributes": why}]
    written["scopeSpans"][0]["spans"][0] |= {"flags": 257, "droppedEventsCount": 2, "links": links}

    for sent in (Request(request.SerializeToString()), Request(json.dumps(document).encode(), is_json=True)):
        rig = Rig(forward=True)
        rig.receiver.take(sent, 0)
        rig.wait()
        assert [TracesData.FromString(body) for body in rig.sent] == [request]


def test_the_directory_stays_under_its_cap_and_a_damaged_line_costs_only_itself(tmp_path):
    rig = Rig({"limits": {"max_directory_bytes": 40_000}}, directory=str(tmp_path))
    for number in range(1, 101):
        rig.send(trace(number, trace_state="ot=th:8"))
        rig.wait()
    files = sorted(tmp_path.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    assert 20_000 < sum(path.stat().st_size for path in files) <= 40_000
    with files[-1].open("ab") as file:
        file.write(b'{"resourceSpans":[{"resou')

    again = Rig()
    list(restore(again.receiver, Path(tmp_path)))
    assert verdicts(again.matrix()) == verdicts(matrix_of(tmp_path))
    assert again.matrix()["read"]["skipped"] == 1
    assert "about 50% kept" in again.matrix()["notices"][0]


def test_a_directory_that_cannot_be_written_costs_only_the_files(tmp_path):
    (tmp_path / "file").touch()
    rig = Rig(directory=str(tmp_path / "file"))
    rig.send(trace())
    rig.wait()
    assert (rig.count("runs"), rig.lost()) == (1, {"write_failed": 3})


def test_odd_values_are_stored_and_forwarded_as_the_writer_has_them(tmp_path):
    odd = {"one": 1, "yes": True, "real": 1.0, "list": [1, ["é"]], "map": {"a": None}, "raw": b"\0", "long": "x" * 999}
    odd |= {"empty": "", "texts": ["é", "", "x" * 20_000], "none": []}
    spans = [span(n, 1, 0, "GET /", 0, 5, kind=None, attributes=odd | {"same": [1, True][n - 1]}) for n in (1, 2)]
    rig = Rig(forward=True, directory=str(tmp_path))
    rig.receiver.take(Request(encode_line(spans).replace(b"GET", b"\\ud800"), is_json=True), 0)
    rig.wait()
    for found in (rig.forwarded(), read_paths(tmp_path)[0]):
        assert sorted(repr(each.attributes) for each in found) == [repr(each.attributes) for each in spans]


@pytest.mark.parametrize("allow_list", [True, False])
def test_links_and_scopes_are_stripped_too(allow_list):
    request = TracesData.FromString(encode_request([span(1, 1, 0, "GET /", 0, 5, kind=None, status_message=SECRET)]))
    group = request.resource_spans[0].scope_spans[0]
    for attributes in (group.scope.attributes, group.spans[0].links.add(trace_id=b"t" * 16).attributes):
        attributes.add(key="input.value").value.string_value = SECRET
        attributes.add(key="ours").value.string_value = "unlisted"
    rig = Rig({"allow_list": allow_list}, forward=True)
    rig.receiver.take(Request(request.SerializeToString()), 0)
    rig.wait()
    assert (rig.sent[0].count(SECRET.encode()), rig.sent[0].count(b"unlisted")) == (0, 0 if allow_list else 2)


def test_an_allow_list_and_kept_attributes_hold_for_the_directory_and_what_is_forwarded(tmp_path):
    attributes = {"note": SECRET, "metadata": json.dumps({"tenant": "acme", "email": SECRET})}
    sent = span(1, 1, 0, "plan", 0, 5, failed=True, attributes=attributes)
    sent.resource = {**sent.resource, "process.command_line": SECRET}
    rig = Rig({"allow_list": True, "keep_attributes": ["tenant"]}, forward=True, directory=str(tmp_path))
    rig.send([sent])
    rig.wait()
    for written in (b"".join(rig.sent), b"".join(path.read_bytes() for path in tmp_path.iterdir())):
        assert (SECRET.encode() in written, b"acme" in written, b"shop" in written) == (False, True, True)


def test_events_are_stored_and_forwarded_as_they_came(tmp_path):
    details = {"none": None, "one": 1, "texts": ["é"], "long": "x" * 999}
    events = [Event("é", 0, details), Event("", 5, {}), Event("handoff.finding", 7, {"handoff.rule": "loop"})]
    sent = span(1, 1, 0, "GET /", 0, 5, kind=None, events=events)
    rig = Rig({"strip_content": False}, forward=True, directory=str(tmp_path))
    rig.receiver.take(Request(encode_request([sent])), 0)
    rig.wait()
    assert [each.events for each in (*rig.forwarded(), *read_paths(tmp_path)[0])] == [events, events]


def test_a_bug_in_tagging_one_trace_costs_no_other_its_spans(monkeypatch):
    def buggy(run):
        assert int(run.trace_id, 16) != 2
        return {}

    monkeypatch.setattr("otel_handoff._server.outgoing.step_tags", buggy)
    rig = Rig(forward=True)
    rig.send([each for number in range(1, 201) for each in trace(number, failed=False)])
    rig.receiver.drain()
    assert (rig.count("runs"), len(rig.forwarded()), rig.lost()) == (200, 3 * 199, {"internal_error": 1})
