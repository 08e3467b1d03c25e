import pytest

from tests.engine.traces import (
    agent,
    attempt,
    declared_run,
    model,
    outcome,
    outcome_event,
    run_of,
    span,
    tool,
    verdict,
    workflow,
)


def resolutions(spans):
    return [(fault.target, fault.resolution) for fault in run_of(spans).faults]


def test_an_error_that_passes_upward_is_one_fault_in_the_innermost_state():
    spans = workflow(0, 9, agent("a", 1, 8, tool("x", 2, 3, error="E: boom"), error="E: boom"), error="E: boom")
    assert verdict(spans) == "failed: a -> x (error)"
    assert resolutions(spans) == [("x", "unresolved")]


def test_a_step_that_fails_by_itself_follows_its_last_inner_step():
    assert verdict(agent("a", 0, 9, tool("x", 1, 2), error="E")) == "failed: x -> a (error)"


def test_of_parallel_errors_the_one_whose_message_is_repeated_passes_upward():
    spans = agent("a", 0, 9, tool("x", 1, 4, error="E: one"), tool("y", 2, 5, error="E: two"), error="W: wrapped one")
    assert verdict(spans) == "failed: a -> x (error)"


def test_a_scope_that_went_on_after_an_error_and_then_failed_has_its_own_fault():
    spans = agent("a", 0, 9, tool("x", 1, 2, error="E: one"), tool("y", 3, 4), error="F: two")
    assert verdict(spans) == "failed: y -> a (error)"
    assert resolutions(spans) == [("x", "absorbed"), ("a", "unresolved")]


def test_an_earlier_error_with_the_same_message_is_not_blamed():
    spans = agent(
        "a", 0, 9, tool("x", 1, 2, error="E: no"), tool("y", 3, 4), tool("z", 5, 6, error="E: no"), error="E: no"
    )
    assert verdict(spans) == "failed: y -> z (error)"


def test_an_error_is_absorbed_by_an_enclosing_step_or_a_declared_run_but_not_by_a_container():
    assert verdict(agent("a", 0, 9, tool("x", 1, 2, error="E"))) == "recovered: a -> x (error)"
    assert verdict(declared_run(0, 9, agent("a", 1, 2, error="E"))) == "recovered: (start) -> a (error)"
    assert verdict(workflow(0, 9, agent("a", 1, 2, error="E"))) == "failed: (start) -> a (error)"


def test_further_work_absorbs_an_error():
    assert verdict(workflow(0, 9, agent("a", 1, 2, error="E"), agent("b", 3, 4))) == "recovered: (start) -> a (error)"


def test_a_container_that_failed_is_absorbed_by_another_that_follows():
    spans = span(
        "GET /", 0, 9, workflow(1, 4, agent("a", 2, 3, error="E"), error="E"), workflow(5, 8, agent("b", 6, 7))
    )
    assert resolutions(spans) == [("a", "absorbed")]


def test_a_retry_heals_and_keeps_the_first_predecessor():
    spans = workflow(0, 9, agent("a", 1, 2), agent("b", 3, 4, error="E"), agent("c", 5, 6), agent("b", 7, 8))
    run = run_of(spans)
    assert resolutions(spans) == [("b", "healed")]
    assert (run.steps[-1].predecessor, run.steps[-1].attempt_kind) == ("a", "retry")


def test_a_success_never_makes_a_later_call_a_retry():
    assert [step.attempt_kind for step in run_of(agent("a", 0, 9, tool("x", 1, 2), tool("x", 3, 4))).steps] == [""] * 3


def test_another_email_is_no_retry_of_a_failed_one():
    tags = {"handoff.side_effect": True}
    spans = agent(
        "a", 0, 9, tool("x", 1, 2, takes={"to": 1}, error="E", tags=tags), tool("x", 3, 4, takes={"to": 2}, tags=tags)
    )
    assert resolutions(spans) == [("x", "absorbed")]


def test_a_declared_fallback_heals():
    first = tool("x", 1, 2, error="E", tags=attempt("op"))
    spans = workflow(0, 9, first, tool("y", 3, 4, tags=attempt("other", fallback_of="op")))
    assert resolutions(spans) == [("x", "healed")]
    assert run_of(spans).steps[1].attempt_kind == "fallback"


def test_declared_operations_are_never_inferred_retries_of_each_other():
    spans = agent("a", 0, 9, tool("x", 1, 2, error="E", tags=attempt("one")), tool("x", 3, 4, tags=attempt("two")))
    assert resolutions(spans) == [("x", "absorbed")]


def test_a_failed_model_call_is_its_steps_fault():
    assert verdict(agent("a", 0, 9, model(1, 2, error="E"), model(3, 4))) == "recovered: (start) -> a (error)"
    assert resolutions(agent("a", 0, 9, model(1, 2, error="E"), error="E")) == [("a", "unresolved")]


def test_an_error_on_another_span_under_a_step_that_ended_well_is_no_fault():
    assert verdict(agent("a", 0, 9, span("GET", 1, 2, error="HTTPError"))) == "ok"


def test_a_fault_in_no_step_is_the_workflows():
    assert verdict(workflow(0, 9, agent("a", 1, 2), error="E")) == "failed: a -> (workflow) (error)"
    assert verdict(workflow(0, 9, error="E")) == "failed: (start) -> (workflow) (error)"
    assert verdict(span("POST /", 0, 9, agent("a", 1, 2), error="E")) == "failed: a -> (workflow) (error)"


@pytest.mark.parametrize("error", ["TimeoutError", "httpx.ReadTimeout", "DEADLINE_EXCEEDED", "ETIMEDOUT"])
def test_a_type_that_names_a_time_out(error):
    assert verdict(agent("a", 0, 9, error=error)) == "failed: (start) -> a (timeout)"


def test_a_scopes_time_out_belongs_to_the_step_that_it_cancelled():
    spans = agent("a", 0, 9, tool("x", 1, 2), tool("y", 3, 8, error="CancelledError"), error="TimeoutError")
    assert verdict(spans) == "failed: x -> y (timeout)"


def test_a_time_out_reaches_through_several_cancelled_steps():
    inner = agent("a", 1, 8, tool("x", 2, 7, error="CancelledError"), error="CancelledError")
    assert verdict(workflow(0, 9, inner, error="TimeoutError")) == "failed: a -> x (timeout)"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("langgraph.errors.GraphInterrupt", "paused"),
        ("ParentCommand", "ok"),
        ("GeneratorExit", "ok"),
        ("asyncio.CancelledError", "cancelled"),
        ("otel_handoff.shift.Rejected", "paused"),
        ("bank.Rejected", "failed: (start) -> a (error)"),
        ("app.timeouts.BadValue", "failed: (start) -> a (error)"),
        ("ValueError", "failed: (start) -> a (error)"),
    ],
)
def test_control_flow_is_no_fault(error, expected):
    assert verdict(workflow(0, 9, agent("a", 1, 2, error=error))) == expected


def test_the_config_names_an_apps_own_control_flow():
    config = {"control_flow": {"pause": ["app.WaitForUser"], "jump": ["Goto"]}}
    assert verdict(agent("a", 1, 2, error="WaitForUser"), config) == "paused"
    assert verdict(agent("a", 1, 2, error="app.flow.Goto"), config) == "ok"


def test_a_pause_that_is_resumed_in_the_same_trace_is_over():
    assert verdict(span("main", 0, 9, agent("a", 1, 2, error="GraphInterrupt"), agent("a", 3, 4))) == "ok"


def test_a_cancelled_step_under_one_that_ended_well_is_nothing():
    assert verdict(agent("a", 0, 9, tool("x", 1, 2, error="CancelledError"))) == "ok"


def test_a_declared_run_that_goes_on_without_a_step_is_not_cancelled():
    loser = tool("x", 1, 5, error="CancelledError")
    assert verdict(declared_run(0, 9, loser, tool("y", 2, 3))) == "ok"
    assert verdict(declared_run(0, 9, tool("y", 0.1, 0.5), loser)) == "cancelled"


def test_a_handoff_whose_target_never_begins_is_an_error_unless_the_target_is_remote():
    def handing_off(**fields):
        handoff = tool("transfer", 2, 3, tags={"gen_ai.transfer.target.name": "billing"}, **fields)
        return workflow(0, 9, agent("triage", 1, 4, handoff))

    assert verdict(handing_off()) == "failed: triage -> billing (error)"
    assert verdict(handing_off(kind="client")) == "ok"


def test_another_language_may_state_a_step_and_its_cause_in_tags_alone():
    step = span("write", 1, 2, attributes={"handoff.from": "a", "handoff.to": "b", "handoff.cause": "bad_input"})
    assert verdict(span("main", 0, 9, step)) == "failed: a -> b (bad_input)"
    step = span("b", 1, 2, attributes={"handoffFrom": "a", "handoffTo": "b"}, error="E")
    assert verdict(span("main", 0, 9, step)) == "failed: a -> b (error)"


def test_an_error_type_with_no_status_is_a_fault():
    assert verdict(workflow(0, 9, tool("x", 1, 2, tags={"error.type": "tool_error"}))) == "failed: (start) -> x (error)"


def test_an_error_envelope_is_a_fault():
    assert run_of(workflow(0, 9, tool("x", 1, 2, gives={"isError": True}, status="ok"))).result == "failed"
    assert verdict(workflow(0, 9, tool("x", 1, 2, gives={"isError": False, "error": None}))) == "ok"


def test_a_green_run_with_a_failed_outcome_fails_on_the_behaviour_axis_alone():
    run = run_of(
        declared_run(0, 9, agent("a", 1, 2), agent("b", 3, 4), outcome("failed", 5, to="b", failure_mode="lie"))
    )
    assert (run.result, run.execution, run.behavior) == ("failed", "ok", "failed")
    assert (run.last_success, run.first_failure, run.cause, run.failure_mode) == ("a", "b", "outcome", "lie")


def test_a_failed_outcome_that_names_no_step_waits_for_a_label():
    run = run_of(declared_run(0, 9, agent("a", 1, 2), outcome("failed", 5)))
    assert (run.last_success, run.first_failure) == ("(unknown)", "(unknown)")
    assert [t.target for t in run.transitions] == ["a"]


def test_a_passed_outcome_absorbs_a_rightful_refusal():
    run = run_of(workflow(0, 9, tool("x", 1, 2, error="Refused"), outcome("passed", 3, to="x")))
    assert (run.result, run.behavior, run.steps[0].ending) == ("recovered", "passed", "error")


@pytest.mark.parametrize(("label", "behavior"), [("fail", "failed"), ("Pass", "passed"), ("4 of 5", "unknown")])
def test_another_tools_evaluation_is_an_outcome_of_its_step(label, behavior):
    run = run_of(workflow(0, 9, agent("a", 1, 4, model(2, 3, events=[outcome_event(label, 3)]))))
    assert (run.behavior, run.outcomes[0].state) == (behavior, "a")


@pytest.mark.parametrize(
    ("fields", "error_type"),
    [
        ({"error": "openai.RateLimitError: Error code: 429"}, "RateLimitError"),
        ({"tags": {"error.type": "<class 'sdk.errors.ServiceError'>"}}, "ServiceError"),
        ({"status_message": "Error getting response: {'error': 'Error code: 429 - slow down'}"}, "429"),
        ({"status_message": "500 The server had an error"}, "500"),
        ({"tags": {"http.response.status_code": 503}}, "503"),
        ({"status_message": "order 404 was refused"}, "error"),
        ({"tags": {"error.type": "Ana's card was declined"}}, "error"),
    ],
)
def test_a_faults_type_is_its_class_else_the_providers_status_and_never_a_message(fields, error_type):
    run = run_of(agent("billing", 0, 9, model(1, 2, **{"status": "error"} | fields)))
    assert (run.error_type, run.origin) == (error_type, "model")
