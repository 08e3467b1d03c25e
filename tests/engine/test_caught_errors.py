"""Caught is not the same as fixed."""

import pytest

from tests.engine.traces import agent, attempt, declared_run, model, outcome, rules, run_of, tool, verdict, workflow

DOWN = "RateLimitError: slow down"


def test_a_model_call_that_fails_for_good_fails_the_run_whatever_its_agent_shows():
    spans = declared_run(0, 9, agent("triage", 1, 2, model(1, 2)), agent("billing", 3, 8, model(4, 5, error=DOWN)))
    run = run_of(spans)
    assert verdict(spans) == "failed: triage -> billing (error)"
    assert (run.error_type, run.origin, run.execution) == ("RateLimitError", "model", "error")
    assert verdict(spans, {"rules": {"model_failed": "off"}}) == "recovered: triage -> billing (error)"


def test_any_later_model_call_that_works_makes_it_recovered():
    spans = workflow(0, 9, agent("billing", 1, 3, model(1, 2, error=DOWN)), agent("backup", 4, 8, model(5, 6)))
    assert (verdict(spans), rules(spans)) == ("recovered: (start) -> billing (error)", [])


def test_a_declared_fallback_heals_a_model_that_is_down():
    asked = agent("ask", 1, 3, model(1, 2, error=DOWN), error=DOWN, tags=attempt("ask"))
    spans = declared_run(0, 9, asked, tool("canned", 4, 5, tags=attempt("canned", fallback_of="ask")))
    assert (run_of(spans).result, run_of(spans).fault.resolution, rules(spans)) == ("recovered", "healed", [])


@pytest.mark.parametrize("answer", ["no such order", "Error: no such order", "KeyError('no such order')"])
def test_an_errors_text_as_the_whole_answer_fails_the_run(answer):
    failing = tool("lookup", 2, 3, error="KeyError: no such order")
    spans = workflow(0, 9, agent("clerk", 1, 5, failing, gives=answer), agent("writer", 6, 7))
    assert verdict(spans) == "failed: clerk -> lookup (error)"
    assert rules(spans) == [("error_as_answer", "lookup")]


def test_an_answer_that_only_mentions_the_error_is_none():
    failing = tool("lookup", 2, 3, error="KeyError: no such order")
    assert run_of(agent("clerk", 1, 6, failing, model(4, 5), gives="Sorry: no such order")).result == "recovered"


def swallowed(*more):
    return declared_run(0, 9, agent("plan", 1, 2), tool("lookup", 3, 4, error="KeyError"), *more)


def test_an_error_with_no_work_after_it_is_a_finding_and_can_be_made_a_fault():
    assert (run_of(swallowed()).result, rules(swallowed())) == ("recovered", [("swallowed_error", "lookup")])
    for config in (
        {"rules": {"swallowed_error": "fault"}},
        {"states": {"lookup": {"rules": {"swallowed_error": "fault"}}}},
    ):
        assert verdict(swallowed(), config) == "failed: plan -> lookup (error)"
        assert run_of(swallowed(), config).error_type == "KeyError"
    config = {"rules": {"swallowed_error": "fault"}, "states": {"lookup": {"rules": {"swallowed_error": "off"}}}}
    assert (run_of(swallowed(), config).result, rules(swallowed(), config)) == ("recovered", [])


@pytest.mark.parametrize(
    "after",
    [agent("apologise", 5, 6), tool("lookup", 5, 6), outcome("passed", 5), outcome("passed", 5, to="lookup")],
    ids=["more work", "a retry", "an outcome of the run", "an outcome of the step"],
)
def test_an_error_that_was_dealt_with_is_not_swallowed(after):
    assert (run_of(swallowed(after)).result, rules(swallowed(after))) == ("recovered", [])


def test_a_frameworks_agent_with_no_model_spans_is_taken_to_have_asked_its_model():
    assert rules(agent("clerk", 1, 6, tool("lookup", 2, 3, error="KeyError"))) == []
    seen = agent("clerk", 1, 6, model(1, 2), tool("lookup", 2, 3, error="KeyError"))
    assert rules(seen) == [("swallowed_error", "lookup")]
