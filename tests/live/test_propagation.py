import contextvars
from contextlib import nullcontext

import pytest
from opentelemetry import context, propagate, trace

import otel_handoff as oh
from otel_handoff._live import propagator
from tests.live.rig import verdict

PARENT = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}


def headers():
    carrier = {}
    propagate.inject(carrier)
    return carrier


def serve(rig, carrier, explicit=False):
    def handle():
        context.attach(propagate.extract(carrier))
        server = rig.tracer.start_as_current_span("POST /", kind=trace.SpanKind.SERVER)
        with pytest.raises(ValueError), server, oh.run() if explicit else nullcontext():
            with rig.agent_span("billing"), oh.step("inner"):
                pass
            with oh.step("refund"):
                raise ValueError

    contextvars.Context().run(handle)


def test_it_is_off_unless_asked_for(rig):
    oh.instrument()
    with oh.step("triage"):
        assert propagator.HEADER not in headers()
    serve(rig, PARENT | {propagator.HEADER: "triage"})
    assert rig.predecessor("billing") == ("(start)", "order")


@pytest.mark.parametrize("explicit", [False, True])
def test_the_callees_first_step_follows_the_calling_state(rig, explicit):
    oh.instrument({"propagate": True})
    with oh.run():
        with rig.agent_span("tri age/é"), rig.tracer.start_as_current_span("HTTP POST"):
            inside = headers()
        assert headers()[propagator.HEADER] == inside[propagator.HEADER] == "tri%20age/%C3%A9"
    rig.exporter.clear()
    serve(rig, inside, explicit)

    said = [rig.predecessor(state) for state in ("billing", "inner", "refund")]
    assert said == [("tri age/é", "declared"), ("billing", "order"), ("billing", "order")]
    assert rig.runs[-1].steps[0].predecessor == rig.from_file()[0].steps[0].predecessor == "tri age/é"
    oh.uninstrument()
    assert propagator.HEADER not in propagate.get_global_textmap().fields


@pytest.mark.parametrize("value", ["x" * 129, "x" * 100_000, "a%0Ab", "%1B[31m", "%ff", "(start)", " "])
def test_a_bad_incoming_state_is_refused(rig, value):
    oh.instrument({"propagate": True})
    serve(rig, PARENT | {propagator.HEADER: value})
    assert rig.predecessor("billing") == ("(start)", "order")
    assert verdict(rig.only_run()) == ("failed", "billing", "refund", "error")


def test_incoming_names_are_capped(rig):
    reader = propagator.HandoffPropagator()
    accepted = [bool(reader.extract({propagator.HEADER: f"state{number % 60}"})) for number in range(61)]
    assert accepted == [True] * propagator.MAX_CALLERS + [False] * 10 + [True]
    assert rig.lost == {"bad_propagation": 10}
