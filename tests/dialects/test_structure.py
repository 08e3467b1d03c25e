"""Frameworks that have no dialect: their internals are known by the shape of the trace."""

import json

import pytest

from otel_handoff import analyze
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Link
from tests.engine.traces import agent, judged, model, span, tool, transitions, verdict, workflow


def kind(kind, name, *args, tags=None, **fields):
    return span(name, *args, attributes={"openinference.span.kind": kind, **(tags or {})}, **fields)


def states(spans, config=None):
    (run,) = judged(spans, config).runs
    return [step.state for step in run.steps]


def test_a_tool_that_runs_the_agent_that_its_arguments_pick_is_no_state():
    def dispatch(name, start, **fields):
        inner = agent(name, start + 0.1, start + 0.9, **fields)
        return tool("dispatch", start, start + 1, inner, takes={"agent_name": name}, **fields)

    spans = agent("lead", 0, 9, dispatch("scout", 1), dispatch("auditor", 3, error="E: x"), error="E: x")
    assert verdict(spans) == "failed: scout -> auditor (error)"


def test_a_tool_that_the_author_wrapped_round_an_agent_is_a_state():
    spans = agent("lead", 0, 9, tool("ask_billing", 1, 4, agent("billing", 2, 3), takes={"question": "?"}))
    assert states(spans) == ["lead", "ask_billing", "billing"]


def test_a_delegating_tool_that_fails_by_itself_is_the_failure():
    spans = agent("lead", 0, 9, tool("dispatch", 1, 2, takes={"agent": "nobody"}, error="E: x"), error="E: x")
    assert verdict(spans) == "failed: lead -> dispatch (error)"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("transfer_to_night_nurse", {}),
        ("Handoff-transferToNightNurse", {}),
        ("escalate_to_night_nurse_1", {}),
        ("hand_off", {}),
        ("route", {"takes": {"agent": "Night Nurse"}}),
        ("ring", {"tags": {"gen_ai.transfer.target.name": "Night Nurse"}}),
    ],
)
def test_a_tool_after_which_another_agent_takes_over_is_a_handoff(name, fields):
    desk = agent("desk", 1, 4, model(1, 2), tool(name, 2, 3, **fields))
    spans = workflow(0, 9, desk, agent("Night Nurse", 5, 6))
    assert transitions(spans) == ["(start) -> desk", "desk -> Night Nurse"]


@pytest.mark.parametrize("name", ["transfer_to_savings", "transfer_funds", "send_to_printer"])
def test_an_ordinary_tool_with_such_a_name_stays(name):
    spans = workflow(0, 9, agent("teller", 1, 4, model(1, 2), tool(name, 2, 3)), agent("auditor", 5, 6))
    assert states(spans) == ["teller", name, "auditor"]


@pytest.mark.parametrize(("gives", "later"), [("clear", []), (None, [model(3, 4)])], ids=["a result", "a later call"])
def test_a_transfer_with_no_mode_from_which_control_came_back_is_a_tool(gives, later):
    ask = tool("ask_weather", 1, 2, gives=gives, tags={"gen_ai.transfer.target.name": "weather"})
    spans = agent("source", 0, 9, ask, *later)
    assert (verdict(spans), states(spans)) == ("ok", ["source", "ask_weather"])


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("search.__call__", "search"),
        ("Planner.run_async", "Planner"),
        ("Planner #12", "Planner"),
        ("Planner_6f8d2449-33ed-4c7c-82e7-5410e34ee4e6.run", "Planner"),
        ("worker_2", "worker_2"),
        ("dry.runner", "dry.runner"),
    ],
)
def test_what_differs_from_call_to_call_is_no_part_of_a_state(name, state):
    assert states(kind("AGENT", name, 1, 2)) == [state]


def test_turns_and_events_are_no_states():
    fetch = kind("TOOL", "fetch", 2, 4, kind("TOOL", "error", 3, 3.1, error="E: x"), error="E: x")
    turn = kind("AGENT", "iteration-1", 1, 5, kind("AGENT", "thought", 1.5, 1.5), fetch, error="E: x")
    spans = kind("AGENT", "planner", 0, 9, turn, error="E: x")
    assert (verdict(spans), states(spans)) == ("failed: planner -> fetch (error)", ["planner", "fetch"])


def test_a_tool_that_an_attribute_calls_start_is_a_state():
    assert states(agent("ops", 0, 9, tool("start", 1, 2))) == ["ops", "start"]


def test_an_unnamed_agent_is_the_tool_that_runs_it():
    inner = [tool(name, at, at + 2, agent("agent", at, at + 1)) for name, at in (("mail", 1), ("diary", 4))]
    assert states(agent("lead", 0, 9, *inner)) == ["lead", "mail", "diary"]


def test_an_unnamed_agent_that_works_for_another_does_not_merge_with_it():
    assert states(agent("agent", 0, 9, model(1, 2), agent("agent", 3, 4))) == ["agent", "agent/agent"]


def node(name, path, *args, **fields):
    metadata = {"langgraph_node": name, "langgraph_step": args[0], "langgraph_checkpoint_ns": path}
    return kind("CHAIN", name, *args, tags={"metadata": json.dumps(metadata)}, **fields)


def test_two_teams_supervisors_are_two_states():
    teams = [
        node(team, team, at, at + 2, node("supervisor", f"{team}|supervisor", at, at + 1))
        for team, at in (("research", 2), ("writing", 5))
    ]
    spans = workflow(0, 9, node("supervisor", "supervisor", 0, 1), *teams)
    assert states(spans) == ["supervisor", "research", "research/supervisor", "writing", "writing/supervisor"]
    assert set(states(spans, {"states": {"boss": {"match": ["*supervisor"]}}})) == {"boss", "research", "writing"}


def test_a_node_that_its_author_called_agent_is_a_state():
    spans = workflow(0, 9, node("agent", "agent", 1, 3, model(1, 2)), node("review", "review", 4, 5))
    assert states(spans) == ["agent", "review"]


@pytest.mark.parametrize("inner", ["model", "agent"])
def test_the_only_node_of_a_subgraph_is_its_agents_turn(inner):
    def member(name, at, **fields):
        turn = node(inner, f"{name}|{inner}", at, at + 1, model(at, at + 1, **fields), **fields)
        return node(name, name, at, at + 2, turn, **fields)

    spans = workflow(0, 9, member("casting", 1), member("locations", 4, error="E: x"), error="E: x")
    assert (verdict(spans), states(spans)) == ("failed: casting -> locations (error)", ["casting", "locations"])


def test_a_nodes_parent_is_an_id():
    def step(name, node_id, parent_id, *args, **fields):
        tags = {"graph.node.name": name, "graph.node.id": node_id, "graph.node.parent_id": parent_id}
        return kind("AGENT", "run", *args, tags=tags, **fields)

    hotel, flight = step("hotel", "n1", "", 1, 2), step("flight", "n2", "", 1, 3)
    (run,) = judged(workflow(0, 9, hotel, flight, step("book", "n3", "n1", 4, 5, error="E: x"), error="E: x")).runs
    assert (run.last_success, run.first_failure, run.basis) == ("hotel", "book", "declared")


def test_the_parts_of_a_chain_are_states_where_it_has_no_agents():
    draft = kind("CHAIN", "Drafter.run", 4, 6, kind("CHAIN", "format", 4, 5), error="E: x")
    spans = kind("CHAIN", "essay", 0, 9, kind("CHAIN", "outline", 1, 3, kind("LLM", "chat", 1, 2)), draft, error="E: x")
    assert verdict(spans) == "failed: outline -> Drafter (error)"


def test_javascripts_clock_does_not_make_steps_overlap():
    first, second = agent("first", 1, 2), agent("second", 2, 3, error="E: x")
    first[0].end += 400_000
    assert verdict(workflow(0, 9, first, second, error="E: x")) == "failed: first -> second (error)"


def test_unnamed_agents_that_are_set_up_differently_are_numbered():
    def unnamed(at, job):
        return agent("agent", at, at + 1, tags={"gen_ai.system_instructions": job})

    spans = workflow(0, 9, unnamed(1, "You research."), unnamed(3, "You write."), unnamed(5, "You research."))
    assert states(spans) == ["agent", "agent 2", "agent"]


def linked(spans, number, to):
    spans[0].links = [Link(each[0].trace_id, each[0].span_id) for each in to]
    for one in spans:
        one.trace_id = f"{number:032x}"
    return spans


def pairs_in(spans, tmp_path):
    (path := tmp_path / "spans.jsonl").write_bytes(encode_line(spans))
    return [(run.result, run.last_success, run.first_failure) for run in analyze([path], config={})]


def test_a_link_from_one_agent_to_another_carries_the_run_on(tmp_path):
    planner = agent("planner", 1, 2)
    writer = linked(agent("writer", 3, 4), 1, [planner])
    editor = linked(agent("editor", 5, 6, error="E: x"), 2, [writer])
    assert pairs_in(planner + writer + editor, tmp_path) == [("failed", "writer", "editor")]


def test_runs_that_one_job_started_or_that_have_several_sources_stay_apart(tmp_path):
    job = span("nightly", 0, 1)
    first, second = (linked(agent("writer", at, at + 1), at, [job]) for at in (2, 4))
    digest = linked(agent("digest", 6, 7), 6, [first, second])
    assert pairs_in(job + first + second + digest, tmp_path) == [("ok", None, None)] * 3


def test_a_failed_call_whose_turn_never_ended_is_its_agents():
    lost = model(3, 4, error="InternalServerError: down")
    spans = span("request", 0, 9, agent("clerk", 0.5, 5, tool("find", 1, 2), error="InternalServerError: down"))
    lost[0].trace_id, lost[0].parent_id = spans[0].trace_id, "ab" * 8
    (run,) = judged(spans + lost).runs
    assert (run.last_success, run.first_failure, run.origin) == ("find", "clerk", "model")
