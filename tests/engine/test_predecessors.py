from tests.engine.traces import agent, declared_run, model, run_of, span, tool, transitions, verdict, workflow


def test_a_step_follows_its_sibling_then_its_scope_then_the_start():
    spans = workflow(0, 9, agent("a", 1, 6, tool("x", 2, 3), tool("y", 4, 5)), agent("b", 7, 8))
    assert transitions(spans) == ["(start) -> a", "y -> a", "a -> x", "x -> y", "a -> b"]


def test_a_step_that_failed_is_nobodys_predecessor():
    spans = agent("a", 0, 9, tool("x", 1, 2), tool("y", 3, 4, error="E"), tool("z", 5, 6))
    assert "x -> z" in transitions(spans)


def test_a_join_of_two_states_is_ambiguous():
    run = run_of(workflow(0, 9, agent("a", 1, 3), agent("b", 2, 4), agent("c", 5, 6, error="E")))
    assert (run.last_success, run.basis) == ("b", "ambiguous")
    assert "guess" in run.why


def test_parallel_copies_of_one_state_are_not_ambiguous():
    assert run_of(workflow(0, 9, agent("a", 1, 3), agent("a", 2, 4), agent("c", 5, 6, error="E"))).basis == "order"


def test_a_later_step_settles_an_earlier_fork():
    spans = workflow(0, 9, agent("a", 1, 3), agent("b", 2, 4), agent("c", 5, 6), agent("d", 7, 8, error="E"))
    assert run_of(spans).basis == "order"


def test_tools_of_one_model_call_are_parallel_whatever_their_times():
    spans = agent("a", 0, 9, model(1, 2), tool("x", 3, 4), tool("y", 5, 6, error="E"), error="E")
    assert verdict(spans) == "failed: a -> y (error)"


def test_tools_that_code_calls_after_a_models_answer_are_in_order():
    spans = agent("a", 0, 9, model(1, 2, gives="done"), tool("x", 3, 4), tool("y", 5, 6, error="E"), error="E")
    assert verdict(spans) == "failed: x -> y (error)"


def test_a_declared_predecessor_wins():
    spans = workflow(0, 9, agent("a", 1, 2), agent("b", 3, 4), agent("c", 5, 6, error="E", tags={"handoff.from": "a"}))
    run = run_of(spans)
    assert (run.last_success, run.basis) == ("a", "declared")


def test_a_tag_from_order_on_a_frameworks_span_is_worked_out_anew():
    tags = {"handoff.from": "(start)", "handoff.basis": "order"}
    assert verdict(workflow(0, 9, agent("a", 1, 2), agent("b", 3, 4, error="E", tags=tags))) == "failed: a -> b (error)"


def test_a_handoff_with_an_unknown_target_leaves_it_to_order():
    handoff = span("triage → unknown.handoff", 2, 3, attributes={"gen_ai.operation.name": "handoff"})
    run = run_of(workflow(0, 9, agent("triage", 1, 4, handoff), agent("billing", 5, 6, error="E")))
    assert (run.last_success, run.first_failure, run.basis) == ("triage", "billing", "order")


def test_a_tool_that_names_an_agent_of_the_run_is_a_handoff():
    spans = workflow(0, 9, agent("triage", 1, 4, tool("transfer_to_billing", 2, 3)), agent("Billing", 5, 6))
    assert [(step.state, step.basis) for step in run_of(spans).steps] == [("triage", "order"), ("Billing", "declared")]


def test_a_tool_that_only_sounds_like_a_handoff_is_a_state():
    spans = agent("bank", 1, 4, tool("transfer_to_savings", 2, 3))
    assert verdict(spans) == "ok"
    assert "bank -> transfer_to_savings" in transitions(spans)


def test_a_run_can_carry_on_from_an_earlier_turn():
    assert transitions(declared_run(0, 9, agent("a", 1, 2), tags={"handoff.from": "chitchat"})) == ["chitchat -> a"]


def test_agent_inspects_handoff_opens_the_run():
    spans = declared_run(0, 9, tool("x", 1, 2), tags={"handoffFrom": "triage", "handoffTo": "billing"})
    assert transitions(spans) == ["triage -> billing", "billing -> x"]


def test_steps_of_no_length_on_a_coarse_clock_follow_one_another():
    spans = workflow(0, 2, agent("a", 1, 1), agent("b", 1, 1), agent("c", 1, 2))
    assert transitions(spans) == ["(start) -> a", "a -> b", "b -> c"]


def test_nested_spans_of_one_name_are_one_step():
    assert transitions(agent("a", 0, 9, agent("a", 1, 8, tool("x", 2, 3)))) == ["(start) -> a", "x -> a", "a -> x"]


def test_the_config_renames_merges_and_ignores():
    config = {"states": {"kb": {"match": ["find*"]}, "noise": {"ignore": True}}}
    spans = agent("a", 0, 9, tool("find_x", 1, 2), tool("noise", 3, 4, error="E"), tool("find_y", 5, 6))
    assert transitions(spans, config) == ["(start) -> a", "kb -> a", "a -> kb", "kb -> kb"]
    assert verdict(spans, config) == "ok"
