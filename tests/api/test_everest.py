"""A whole object is passed where one of its fields was meant. Nothing raises, and the handoff is still found."""

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import rules, verdict


@oh.agent
def research(topic: str) -> dict:
    return {"topic": topic, "fact": "is the tallest mountain above sea level"}


@oh.agent
def writer(subject: str, fact: str) -> str:
    return f"{subject} {fact}."


@oh.agent("writer")
def writer_without_hints(subject, fact):
    return f"{subject} {fact}."


def test_the_tags_the_counters_and_the_file_all_blame_the_handoff(rig):
    with oh.run("article"):
        sentence = writer("Mount Everest", research("Mount Everest"))

    assert sentence.startswith("Mount Everest {'topic'")
    run = rig.only_run()
    assert verdict(run) == ("failed", "research", "writer", "bad_input")
    assert run.execution == "ok"
    (tags,) = rig.steps("writer")
    assert (tags[names.FROM], tags[names.CAUSE], tags[names.PAYLOAD_RESULT]) == ("research", "bad_input", "violated")
    (span,) = rig.verdict_spans
    said = [span.attributes[name] for name in (names.RUN_RESULT, names.FROM, names.TO, names.CAUSE)]
    assert said == ["failed", "research", "writer", "bad_input"]
    (point,) = rig.points(names.FAILURES)
    assert tuple(point.attributes.values()) == ("article", "research", "writer", "bad_input", "contract", "agent")
    assert [exemplar.trace_id for exemplar in point.exemplars] == [span.context.trace_id]
    assert all(span.status.is_unset for span in rig.spans)


def test_the_fact_alone_is_ok(rig):
    with oh.run("article"):
        writer("Mount Everest", research("Mount Everest")["fact"])

    run = rig.only_run()
    assert (run.result, run.findings, rig.verdict_spans) == ("ok", [], [])
    assert rig.counter(names.PAYLOAD_CHECKS) == {("article", state, "passed"): 1 for state in ("research", "writer")}


def test_without_hints_the_garbled_sentence_is_caught(rig):
    with oh.run("article"):
        writer_without_hints("Mount Everest", research("Mount Everest"))

    run = rig.only_run()
    assert verdict(run)[:3] == ("failed", "research", "writer")
    assert rules(run) == ["garbled"]


@pytest.mark.parametrize("write", [writer, writer_without_hints])
def test_no_exported_span_holds_the_payload(rig, write):
    with oh.run("article"):
        write("Mount Everest", research("Mount Everest"))

    assert len(rig.spans) == 4
    assert not [word for word in ("Everest", "tallest", "topic") if word in rig.exported_text()]
