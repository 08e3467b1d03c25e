"""A run as the page, the judge and `show --content` read it."""

import json
from pathlib import Path

import pytest

from otel_handoff._analysis import Analysis
from otel_handoff._config import Config
from otel_handoff._reports.run_view import view_of
from otel_handoff._span import Event
from tests.labels.helpers import chat, cli, model_call, span_of, spans, trace_id, write_traces

DATA = Path(__file__).parents[1] / "data"


def told(path):
    """The view of a file's first run, and all that it says."""
    run = min(Analysis([path], Config(), keep_content=True), key=lambda run: run.start)
    view = view_of(run)
    return view, [(entry.role, entry.text) for part in view.parts for entry in part.entries]


def says(role, text):
    return {"role": role, "content": text}


def agent(**attributes):
    return span_of(1, 1, "AGENT", 0, 99, {"agent.name": "clerk", **attributes})


@pytest.mark.parametrize(
    ("recording", "request_", "answer"),
    [
        ("corpus/agent_framework-native", "Meet Monday", "Invited."),
        ("corpus/autogen-native", "Begin", "Told."),
        ("corpus/crewai-openinference", "Do count\nExpected: Text", "Low stock."),
        ("corpus/google_adk-native", "Check in X9", "Sent."),
        ("corpus/langgraph-openinference", "Where is order A-17?", "Your order has shipped."),
        ("corpus/langgraph-traceloop", "Where is order A-17?", "Your order has shipped."),
        ("corpus/openai_agents-openinference", "Where is order A-17?", "It has shipped."),
        ("corpus/pydantic_ai-native", "A1?", "It cost 42."),
        ("corpus/smolagents-openinference", "Where is Oslo?", "59.9 N"),
        ("corpus/strands-native", "Ticket 7", "Replied."),
        ("recordings/ag2-group_chat", "A ticket please", "Here."),
        ("recordings/agentscope-native", "Bake a cake", "Baked."),
        ("recordings/deepagents-openinference", "Assess Acme", "Buy."),
        ("recordings/dspy-openinference", "db1 down", "The outage came from a full disk last night."),
        ("recordings/haystack-openinference", "Check the flood story", "That is all."),
        ("recordings/langgraphjs-openinference", "Hire a cook", "That is all."),
        ("recordings/llama_index-openinference", "Help me SECRET", "It cost 42. SECRET"),
        ("recordings/vercel_ai-v7", "Help me SECRET", "It cost 42. SECRET"),
    ],
)
def test_each_frameworks_request_and_answer(recording, request_, answer):
    view, said = told(DATA / recording / "ok.jsonl.gz")
    assert (view.request, view.answer, view.earlier) == (request_, answer, ())
    calls = [text for role, text in said if role == "call"]
    assert not any(word in text for _, text in said for word in ("additional_kwargs", "_role=<", "Response("))
    assert len(calls) <= sum(part.number == 0 for part in view.parts) + 1


def test_every_recorded_error_has_its_message_and_no_step_is_lost():
    analysis = Analysis(sorted(DATA.glob("[cr][oe][rc]*/*/*raises*.jsonl.gz")), Config(), keep_content=True)
    runs = list(analysis)
    assert len(runs) > 60 and not any("bug" in problem for problem in analysis.read.problems)
    for run in runs:
        view = view_of(run)
        assert sorted(part.step for part in view.parts if part.step >= 0 and not part.number) == [
            *range(len(run.steps))
        ]
        errors = [entry.text for part in view.parts for entry in part.entries if entry.role == "error"]
        if run.execution == "error":
            assert errors and not view.answered_by, run.why  # No earlier step's words pass for the answer.


def test_a_crews_tasks_are_shown_also_where_one_failed():
    _, said = told(DATA / "corpus/crewai-openinference/second_agent_raises.jsonl.gz")
    assert [text for role, text in said if role in ("task", "error")] == [
        "Do find_trends\nExpected: Text",
        "Do write_ad\nExpected: Text",
        "model timed out",
    ]


def test_a_graphs_state_tells_each_message_once():
    _, said = told(DATA / "recordings/langgraph_react-openinference/ok.jsonl.gz")
    assert [each for each in said if each[0] in ("user", "assistant")] == [
        ("user", "Plan the shoot"),
        ("assistant", "Cast."),
        ("assistant", "Set."),
    ]


def test_what_is_really_said_twice_is_told_twice():
    history, calls = [], []
    for index in (2, 3, 4):
        history += [says("user", "yes")]
        calls.append(model_call(1, index, index * 5, history, says("assistant", "Sure?")))
        history += [says("assistant", "Sure?")]
    _, said = told(write_traces("traces.jsonl", [agent(), *calls]))
    assert said == [("user", "yes"), ("assistant", "Sure?")] * 3


def test_a_graph_on_its_third_turn_asks_the_third_question():
    def wrapped(kind, text):
        return {"type": kind, "data": {"content": text, "additional_kwargs": {}}}

    before = [wrapped(kind, f"{kind} {turn}") for turn in (1, 2, 3) for kind in ("human", "ai")]
    sides = {"input.value": json.dumps({"messages": before[:-1]}), "output.value": json.dumps({"messages": before})}
    view, said = told(write_traces("traces.jsonl", [agent(**sides)]))
    assert (view.request, view.answer, said) == ("human 3", "ai 3", [("user", "human 3"), ("assistant", "ai 3")])
    assert [entry.text for entry in view.earlier] == ["human 1", "ai 1", "human 2", "ai 2"]


def test_a_tools_data_that_looks_like_a_message_stays_data():
    sides = {"tool.name": "whoami", "output.value": json.dumps({"role": "user", "content": "x", "name": "kim"})}
    _, said = told(write_traces("traces.jsonl", [agent(), span_of(1, 2, "TOOL", 1, 2, sides)]))
    assert said == [("output", "role: user\ncontent: x\nname: kim")]


def test_what_was_cut_redacted_or_too_large_to_check_is_said_or_shown():
    large = "word " * 60_000
    tool = span_of(1, 2, "TOOL", 1, 2, {"tool.name": "t", "input.value": '{"query": "cut sh', "output.value": large})
    call = span_of(1, 3, "LLM", 3, 4, {"input.value": "__REDACTED__"})
    _, said = told(write_traces("traces.jsonl", [agent(), tool, call]))
    assert said == [
        ("input", '{"query": "cut sh'),
        ("output", large),
        ("note", "The input seems to have been cut short when it was recorded."),
        ("note", "The prompt was redacted."),
    ]


def test_show_prints_a_turn_with_its_error_and_the_turns_before():
    traces = write_traces("traces.jsonl", *chat(3))
    shown = [" ".join(line.split()) for line in cli("show", traces, "--content").stdout.splitlines()]
    expected = ["session thread-7, turn 3 of 3", f"2 {trace_id(2)} recovered Question 2", "Request", "Question 3"]
    assert [line for line in shown if line in expected] == expected
    assert any(line.endswith("error OSError: The replica is read-only") for line in shown)
    bare = cli("show", traces, "--since", "2025-10-09T09:40:00Z").stdout
    assert "turn 3 of 3" in bare and "Question" not in bare and "read-only" not in bare
    found = json.loads(cli("show", traces, "--content", "--json").stdout)
    assert (found["turn"], found["earlier_turns"], found["answer"]) == (3, [trace_id(1), trace_id(2)], "Answer 3")
    assert found["steps"][1]["message"] == "The replica is read-only"


def test_show_marks_its_cuts_and_can_print_all():
    run = spans(1, "broken", text="word " * 600 + "needle\x1b[2J" + " word" * 600)
    run[2].events = [Event("exception", 0, {"exception.message": "no " * 200 + "way"})]
    traces = write_traces("traces.jsonl", run)
    cut, whole = (cli("show", traces, option).stdout for option in ("--content", "--full"))
    assert "characters left out" in cut and "--full" in cut and "needle" not in cut
    assert "needle\\x1b[2J" in whole and "left out" not in whole and "no way" in whole
