import contextlib
import contextvars

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import verdict


def two_steps():
    for name in ("research", "writer"):
        with oh.step(name):
            pass


def test_a_green_run_with_a_failed_outcome_lands_in_the_matrix(rig):
    with oh.run():
        two_steps()
        oh.record_outcome("grounded", "failed", state="writer", failure_mode="factual error")

    run = rig.only_run()
    assert verdict(run) == ("failed", "research", "writer", "outcome")
    assert (run.execution, run.behavior, run.failure_mode) == ("ok", "failed", "factual error")


def test_a_failed_outcome_with_no_state_waits_for_a_label(rig):
    with oh.run():
        two_steps()
        oh.record_outcome("helpful", False)
    assert verdict(rig.only_run()) == ("failed", "(unknown)", "(unknown)", "outcome")


def test_a_tool_that_rightly_refuses(rig):
    with rig.tracer.start_as_current_span("request"):
        with pytest.raises(PermissionError), oh.step("refund"):
            raise PermissionError
        oh.record_outcome("refuses", "passed", state="refund")

    run = rig.only_run()
    assert (run.result, run.behavior) == ("recovered", "passed")
    assert not rig.spans[0].status.is_ok


@pytest.mark.parametrize("inside_another_run", [False, True])
def test_a_late_outcome_revises_reports_but_only_its_own_counter(rig, inside_another_run):
    with oh.run("support") as run:
        two_steps()
    with oh.run("evaluation") if inside_another_run else rig.tracer.start_as_current_span("feedback"):
        oh.record_outcome("grounded", "failed", state="writer", run_id=run.run_id)

    assert rig.counter(names.OUTCOMES) == {("support", "writer", "failed"): 1}
    assert rig.counter(names.FAILURES) == {}
    read, *others = rig.from_file()
    assert verdict(read) == ("failed", "research", "writer", "outcome")
    assert all(other.result == "ok" for other in others)


def test_an_outcome_for_a_run_that_is_still_open_is_not_late(rig):
    with rig.tracer.start_as_current_span("request"), oh.run() as run:
        two_steps()
        contextvars.Context().run(oh.record_outcome, "grounded", "failed", state="writer", run_id=run.run_id)
    assert verdict(rig.only_run()) == ("failed", "research", "writer", "outcome")


def test_an_outcome_from_a_task_that_outlived_its_run_is_a_late_one(rig):
    with oh.run("support"):
        two_steps()
        later = contextvars.copy_context()
    later.run(oh.record_outcome, "grounded", "failed", state="writer")
    assert rig.counter(names.OUTCOMES) == {("support", "writer", "failed"): 1}
    assert [verdict(run) for run in rig.from_file()] == [("failed", "research", "writer", "outcome")]


def test_another_tools_evaluation_event_is_an_outcome(rig):
    with oh.run():
        two_steps()
        with rig.tracer.start_as_current_span("judge") as span:
            event = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.label": "fail"}
            span.add_event("gen_ai.evaluation.result", event)
    assert rig.only_run().behavior == "failed"


def test_an_outcome_outside_any_run_is_reported(rig):
    oh.record_outcome("grounded", "failed")
    assert (rig.runs, rig.lost) == ([], {"bad_argument": 1})


@pytest.mark.parametrize("inside_another_run", [False, True])
def test_feedback_for_a_session_is_about_its_latest_turn(rig, inside_another_run):
    for workflow, session in (("first", "chat"), ("second", "chat"), ("third", "other")):
        with oh.run(workflow, session=session):
            two_steps()
    with oh.run("feedback") if inside_another_run else contextlib.nullcontext():
        oh.record_outcome("thumbs", False, state="writer", session="chat")
    with oh.run("fourth", session="chat"):
        two_steps()

    assert (rig.counter(names.OUTCOMES), rig.lost) == ({("second", "writer", "failed"): 1}, {})
    assert [(run.workflow, run.first_failure) for run in rig.from_file() if run.outcomes] == [("second", "writer")]


def test_feedback_during_a_turn_of_its_session_is_about_that_turn(rig):
    with oh.run(session="chat"):
        two_steps()
        oh.record_outcome("thumbs", False, state="writer", session="chat")
    assert verdict(rig.only_run()) == ("failed", "research", "writer", "outcome")


def test_feedback_for_an_unknown_session_is_counted_and_reported(rig):
    oh.record_outcome("thumbs", False, session="chat")
    assert (rig.counter(names.OUTCOMES), rig.lost) == ({("(unknown)", "(unknown)", "failed"): 1}, {})
    with pytest.warns(UserWarning, match="1 outcome.* match no run, first thumbs for session chat"):
        assert rig.from_file() == []


def test_the_current_runs_id_needs_no_run_block(rig):
    ids = [oh.current_run_id()]
    with oh.step("writer"):
        ids.append(oh.current_run_id())
    with rig.tracer.start_as_current_span("request"):
        two_steps()
        ids.append(oh.current_run_id())
    with rig.tracer.start_as_current_span("request"), oh.run():
        two_steps()
        later = contextvars.copy_context()
    ids.append(later.run(oh.current_run_id))

    assert ids == [None, *(run.run_id for run in rig.runs)]
    for run_id in ids[1:]:
        oh.record_outcome("thumbs", False, state="writer", run_id=run_id)
    assert [run.result for run in rig.from_file()] == ["failed"] * 3
