import json

import pytest

from tests.engine.traces import agent, model, rules, run_of, span, tool, verdict, workflow

FACT = {"topic": "Mount Everest", "fact": "is the tallest mountain above sea level"}
TEXT_TASK = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}


def test_a_reply_that_is_a_stringified_object_is_garbled_and_never_absorbed():
    spans = agent("boss", 0, 9, agent("a", 1, 2, takes="hi", gives="[object Object]"), takes="hi", gives="fine")
    assert verdict(spans) == "failed: boss -> a (bad_output)"
    assert run_of(spans).execution == "ok"


def test_prose_that_quotes_it_is_fine():
    assert verdict(agent("a", 1, 2, takes="why?", gives='You see "[object Object]" when you print an object.')) == "ok"


def test_only_the_first_step_to_show_it_is_at_fault():
    bad = "Everest [object Object]."
    spans = workflow(
        0, 9, agent("a", 1, 2, takes="go"), agent("b", 3, 4, takes=bad, gives=bad), agent("c", 5, 6, takes=bad)
    )
    assert verdict(spans) == "failed: a -> b (bad_input)"
    assert rules(spans) == [("garbled", "b")]


def test_what_the_runs_own_input_held_never_counts():
    bad = "My page shows [object Object] to users"
    assert verdict(workflow(0, 9, agent("a", 1, 2, takes="go"), agent("b", 3, 4, gives=bad), takes=bad)) == "ok"
    assert verdict(agent("a", 1, 2, takes=bad, gives=bad)) == "ok"


def test_a_repr_counts_only_for_an_object_that_the_run_passed_around():
    writer = agent("writer", 3, 4, takes="write", gives=f"Did you know that {FACT}?")
    research = agent("research", 1, 2, takes="go", gives=json.dumps(FACT))
    assert verdict(workflow(0, 9, research, writer)) == "failed: research -> writer (bad_output)"
    assert verdict(workflow(0, 9, agent("research", 1, 2, takes="go", gives="Everest"), writer)) == "ok"


def test_a_prompt_may_embed_an_object_and_a_step_may_pass_it_on():
    prompt = f"Write about {FACT} now"
    spans = workflow(0, 9, tool("find", 1, 2, takes={}, gives=FACT), agent("guard", 3, 4, takes=prompt, gives=prompt))
    assert verdict(spans) == "ok"


def test_a_step_with_no_payload_has_its_model_calls():
    spans = agent("a", 0, 9, model(1, 2, takes="hi", gives="[object Promise]"), model(3, 4, takes="hi", gives="fine"))
    assert verdict(spans) == "ok"
    assert (
        verdict(agent("a", 0, 9, model(1, 2, takes="hi", gives="[object Promise]")))
        == "failed: (start) -> a (bad_output)"
    )


def test_a_contract_names_the_handoff_and_the_path_but_no_value():
    spans = agent("manager", 0, 9, tool("delegate", 1, 2, takes={"task": {"description": "SECRET"}}))
    run = run_of(spans, {"states": {"delegate": {"accepts": TEXT_TASK}}})
    assert (run.last_success, run.first_failure, run.cause, run.findings[0].path) == (
        "manager",
        "delegate",
        "bad_input",
        "task",
    )
    assert "SECRET" not in repr(run)


def test_a_warning_is_a_finding_only():
    config = {"states": {"x": {"accepts": TEXT_TASK, "on_violation": "warn"}}}
    run = run_of(agent("a", 0, 9, tool("x", 1, 2, takes={"task": 1})), config)
    assert (run.result, [f.rule for f in run.findings], run.steps[1].payload) == ("ok", ["contract"], "violated")


def test_a_handoffs_contract_holds_only_after_its_sender():
    config = {"handoffs": {"a -> x": {"accepts": TEXT_TASK}}}
    assert verdict(agent("a", 0, 9, tool("x", 1, 2, takes={})), config) == "failed: a -> x (bad_input)"
    assert verdict(agent("b", 0, 9, tool("x", 1, 2, takes={})), config) == "ok"


def test_a_contract_reaches_an_agent_through_its_model_call():
    config = {"states": {"a": {"returns": TEXT_TASK}}}
    assert verdict(agent("a", 0, 9, model(1, 2, gives='{"job": "x"}')), config) == "failed: (start) -> a (bad_output)"
    assert verdict(agent("b", 0, 9, model(1, 2, gives='{"job": "x"}')), config) == "ok"


@pytest.mark.parametrize(
    "takes", [None, "__REDACTED__", '{"task": {"description": "cut sho', "{'task': 1}", "x" * 300_000]
)
def test_absent_redacted_truncated_and_oversized_content_is_unchecked(takes):
    run = run_of(agent("a", 0, 9, tool("x", 1, 2, takes=takes)), {"states": {"x": {"accepts": TEXT_TASK}}})
    assert (run.result, run.steps[1].payload) == ("ok", "unchecked")


def test_a_number_that_was_recorded_as_text_meets_either_contract():
    for kind in ("integer", "string"):
        assert (
            verdict(agent("a", 0, 9, tool("x", 1, 2, gives="42")), {"states": {"x": {"returns": {"type": kind}}}})
            == "ok"
        )


def test_a_one_field_object_that_was_recorded_as_its_text_meets_its_contract():
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "x", "input.value": "buy milk"}
    spans = agent("a", 0, 9, span("x", 1, 2, attributes=attributes, scope="openinference.instrumentation.langchain"))
    assert verdict(spans, {"states": {"x": {"accepts": TEXT_TASK}}}) == "ok"
    two_fields = {**TEXT_TASK, "required": ["task", "due"]}
    assert verdict(spans, {"states": {"x": {"accepts": two_fields}}}) == "failed: a -> x (bad_input)"
