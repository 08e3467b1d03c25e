"""What the receiver does when it is full."""

import gc
import tracemalloc

import pytest
from google.protobuf.internal.encoder import _VarintBytes
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._server import limits
from otel_handoff._server.intake import Request
from otel_handoff._server.refusals import Refusal
from otel_handoff._server.request_size import check_json, check_protobuf
from otel_handoff._server.signals import DECODERS
from tests.server.helpers import Rig, corpus, failures, span, trace


@pytest.mark.parametrize("room", [{"config": {"limits": {"max_open_runs": 5}}}, {"open_bytes": 12_000}])
def test_a_refused_batch_is_not_taken_in_part_and_counts_once_when_it_is_resent(room):
    rig, refusals = Rig(**room), 0
    for number in range(1, 21):
        while True:
            seen = rig.receiver.read.spans
            try:
                rig.send(trace(number))
                break
            except Refusal:
                assert rig.receiver.read.spans == seen
                refusals += 1
                rig.wait(4)
    rig.wait()
    assert refusals > 3
    assert (rig.count("runs"), failures(rig.matrix()), rig.lost()) == (20, {("research", "writer"): 20}, {})
    assert (rig.receiver.memory.open_bytes, rig.receiver.memory.open_runs) == (0, 0)


def test_the_defaults_have_room_for_five_thousand_spans_a_second():
    rig = Rig()
    rig.send(corpus()[:800])
    options, memory = rig.receiver.options, rig.receiver.memory
    open_spans = 5000 * options.config.limits.grace_seconds
    assert open_spans / 8 < options.open_runs
    assert open_spans * memory.open_bytes / rig.receiver.read.spans < options.open_bytes


def test_open_traces_can_be_completed_when_no_more_fit():
    rig = Rig({"limits": {"max_open_runs": 1}})
    rig.send(trace(1)[:2])
    with pytest.raises(Refusal, match="full"):
        rig.send(trace(2))
    rig.send(trace(1)[2:])
    rig.wait()
    assert (rig.count("runs", run_result="failed"), rig.lost()) == (1, {})


def test_traces_with_no_root_cannot_keep_everyone_out():
    rig = Rig({"limits": {"max_open_runs": 8}})
    rig.send([each for number in range(1, 9) for each in trace(number, failed=False)[:2]])
    rig.wait(60)
    assert rig.lost() == {}
    with pytest.raises(Refusal, match="full"):
        rig.send(trace(9))
    rig.wait(1)
    rig.send(trace(9))
    assert (rig.count("runs", run_result="incomplete"), rig.lost()) == (2, {"open_runs": 2})


def test_a_trace_past_its_limit_keeps_its_fault_and_is_forwarded_whole():
    rig = Rig({"limits": {"max_run_spans": 10}}, forward=True)
    spans = [span(1, n, 1, f"step{n % 3}", 10 * n, 10 * n + 5, failed=n == 40) for n in range(2, 41)]
    spans.append(span(1, 1, 0, "boss", 0, 999, failed=True))
    for _ in range(2):
        rig.send(spans)
        rig.wait()
    assert (rig.count("transition_failures", to="step1"), rig.lost()) == (1, {"run_spans": 28})
    assert len(rig.forwarded()) == len(spans) + 1


def test_services_past_the_limit_share_their_counters(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERVICES", 2)
    rig = Rig()
    for number in range(1, 6):
        rig.send(trace(number, service=f"app-{number}"))
        rig.wait()
    jobs = {dict(labels)["job"] for name, labels in rig.counters() if name == "handoff_runs_total"}
    assert (jobs, rig.count("runs"), rig.lost()) == ({"app-1", "app-2", "(other)"}, 5, {"label_overflow": 3})


def test_memory_stops_growing(monkeypatch):
    for name in ("MAX_RECENT_BYTES", "MAX_REMEMBERED_BYTES", "MAX_SESSION_BYTES"):
        monkeypatch.setattr(limits, name, 30_000)
    monkeypatch.setattr(limits, "MAX_KNOWN_RUNS", 50)
    rig = Rig(follow_sessions=True)

    def used_after(numbers):
        for first in numbers[::20]:
            batch = (trace(n, failed=False, attributes={"session.id": str(n)}) for n in range(first, first + 20))
            rig.send([each for spans in batch for each in spans])
            rig.wait()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        warm, later = used_after(range(1, 301)), used_after(range(301, 1001))
    finally:
        tracemalloc.stop()
    assert later - warm < 700 * 40
    assert rig.matrix()["runs"]["ok"] == 1000


def sized(number, content):
    """A protobuf field that holds a message."""
    return bytes([number << 3 | 2]) + _VarintBytes(len(content)) + content


def json_spans(spans):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + spans + b"]}]}]}"


@pytest.mark.parametrize(
    ("make", "is_json"),
    [
        (lambda: sized(1, sized(2, sized(2, b"") * 5_000_000)), False),
        (lambda: sized(1, sized(2, sized(2, b""))) * 1_000_000, False),
        (lambda: sized(1, b"") * 100_000, False),
        (lambda: sized(1, sized(2, sized(2, sized(11, b"") * 100_000))), False),
        (lambda: sized(1, sized(1, sized(1, sized(2, sized(5, sized(1, b"") * 100_000))))), False),
        (lambda: json_spans(b"{}," * 3_000_000 + b"{}"), True),
        (lambda: json_spans(b"{}," * 15_000 + b"{}"), True),
        (lambda: json_spans(b'{"events":[' + b"{}," * 100_000 + b"{}]}"), True),
        (lambda: json_spans(b"null," * 100_000 + b"{}"), True),
    ],
    ids=range(9),
)
def test_masses_of_empty_parts_are_refused_before_they_are_decoded(monkeypatch, make, is_json):
    monkeypatch.setattr(limits, "MAX_REQUEST_SPANS", 5_000)
    monkeypatch.setattr(limits, "MAX_REQUEST_VALUES", 10_000)
    monkeypatch.setitem(DECODERS, "traces", DECODERS["traces"]._replace(json=pytest.fail, protobuf=pytest.fail))
    with pytest.raises(Refusal, match="too_large"):
        Rig().receiver.take(Request(make(), is_json), 0)


@given(st.binary(max_size=200))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_counting_survives_any_bytes(body):
    for wrapped in (body, sized(1, sized(2, body))):
        assert check_protobuf(wrapped, TracesData.DESCRIPTOR) is check_json(wrapped) is None
