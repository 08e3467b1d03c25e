"""A plain tool loop on a provider's SDK: its tools have no spans, and are derived from the model's messages."""

import json

import pytest

from tests.engine.traces import agent, judged, model, span, tool, transitions, verdict


def chat(start, *, asks=(), told=(), errors=(), arguments=None, **fields):
    """`asks` and `told` are tools' names, each with the id of its call after a `#`."""

    def calls(names):
        parts = [{"type": "tool_call", "id": name.replace("#", "_"), "name": name.partition("#")[0]} for name in names]
        return {"role": "assistant", "parts": [part | {"arguments": arguments or {}} for part in parts]}

    given = [{"role": "user", "parts": [{"type": "text", "content": "Renew my book"}]}]
    for position, name in enumerate(told):
        result = {"type": "tool_call_response", "id": name.replace("#", "_"), "response": "done"}
        given += [calls(told)] * (not position) + [{"role": "tool", "parts": [result | {"is_error": name in errors}]}]
    gave = calls(asks) if asks else {"role": "assistant", "parts": [{"type": "text", "content": "It is renewed."}]}
    tags = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([gave])}
    return model(start, start + 1, tags=tags, **fields)


def request(*calls, **fields):
    return span("POST /chat", 0, 99, *calls, kind="server", **fields)


def test_each_answered_call_is_a_derived_step():
    spans = request(chat(1, asks=["find"]), chat(3, told=["find"], asks=["renew"]), chat(5, told=["renew"]))
    (run,) = judged(spans).runs
    assert (run.result, [(step.state, step.derived) for step in run.steps]) == ("ok", [("find", True), ("renew", True)])
    assert transitions(spans) == ["(start) -> find", "find -> renew"]


@pytest.mark.parametrize("parent", [{}, {"parent_id": "cd" * 8, "remote_parent": True}], ids=["root", "served"])
def test_the_tool_that_raised_out_of_the_loop_is_the_failure(parent):
    spans = request(chat(1, asks=["find"]), chat(3, told=["find"], asks=["renew"]), error="KeyError: loan", **parent)
    assert verdict(spans) == "failed: find -> renew (error)"


def test_of_several_unanswered_tools_none_is_blamed():
    spans = request(chat(1, asks=["find"]), chat(3, told=["find"], asks=["renew", "mail"]), error="KeyError: loan")
    assert verdict(spans) == "failed: find -> (workflow) (error)"


def test_tools_of_one_reply_are_parallel():
    spans = agent("clerk", 0, 9, chat(1, asks=["find", "renew"]), chat(3, told=["find", "renew"]))
    assert {"clerk -> find", "clerk -> renew"} <= set(transitions(spans))


def test_an_error_that_the_model_is_told_is_absorbed():
    spans = request(chat(1, asks=["renew"]), chat(3, told=["renew"], errors=["renew"]))
    assert verdict(spans) == "recovered: (start) -> renew (error)"


def test_a_side_effect_that_is_asked_for_twice_is_a_duplicate():
    def findings(second):
        first = chat(1, asks=["mail#1"], arguments={"to": "kim"})
        spans = request(first, chat(3, told=["mail#1"], asks=["mail#2"], arguments=second), chat(5, told=["mail#2"]))
        (run,) = judged(spans, {"states": {"mail": {"side_effect": True}}}).runs
        return [finding.rule for finding in run.findings if "duplicate" in finding.rule]

    assert (findings({"to": "kim"}), findings({"to": "lee"})) == (["duplicate_effect"], [])


def test_two_tracers_of_one_call_give_one_step():
    outer = chat(1, asks=["find"])
    inner = chat(1, asks=["find"])
    inner[0].parent_id = outer[0].span_id
    assert transitions(request(outer + inner, chat(3, told=["find"]))) == ["(start) -> find"]


def test_nothing_is_derived_where_tools_have_spans():
    spans = agent("clerk", 0, 9, chat(1, asks=["find"]), tool("find", 2, 3), chat(4, told=["find"]))
    (run,) = judged(spans).runs
    assert [(step.state, step.derived) for step in run.steps] == [("clerk", False), ("find", False)]


OFFER = {"gen_ai.tool.definitions": json.dumps([{"name": "find_order"}])}


@pytest.mark.parametrize(
    ("only_call", "expected"),
    [
        ({"gives": "It is renewed."}, "ok"),
        ({"gives": " "}, "failed: (start) -> (workflow) (bad_output)"),
        ({"gives": '{"name": "find_order", "arguments": {}}'}, "failed: (start) -> (workflow) (bad_output)"),
        ({"error": "RateLimitError: slow down"}, "failed: (start) -> (workflow) (error)"),
    ],
    ids=["answers", "is silent", "writes its call as text", "is refused, and the handler catches that"],
)
def test_a_loop_that_ends_at_its_first_call_is_a_run(only_call, expected):
    assert verdict(request(model(1, 2, takes="Renew my book", tags=OFFER, **only_call))) == expected


def test_a_model_call_with_no_tools_or_no_parent_is_no_agent():
    assert judged(request(model(1, 2, takes="Sum this up", gives=" "))).runs == []
    assert judged(model(1, 2, takes="Renew my book", gives=" ", tags=OFFER)).runs == []


def test_an_sdks_own_span_beside_the_instrumentors_hides_nothing():
    cut_off = model(1, 8, takes="Renew my book", gives="It is", tags={"gen_ai.response.finish_reasons": ["length"]})
    assert verdict(agent("clerk", 0, 9, cut_off, model(2, 7))) == "failed: (start) -> clerk (bad_output)"


def test_calls_of_one_tracer_that_run_side_by_side_stay_two():
    slow, quick = model(1, 8, takes="Sum up", gives="Done"), model(2, 3, takes="Translate", error="RateLimitError: no")
    assert verdict(agent("clerk", 0, 9, slow, quick)) == "recovered: (start) -> clerk (error)"


@pytest.mark.parametrize(
    ("inner", "expected"),
    [({"gives": " "}, "bad_output"), ({"error": "RateLimitError: no"}, "error")],
    ids=["reply", "error"],
)
def test_a_blind_span_around_a_streamed_call_hides_nothing(inner, expected):
    streamed = model(1, 8, model(2, 7, takes="Renew my book", **inner), takes="Renew my book")
    (run,) = judged(agent("clerk", 0, 9, streamed)).runs
    assert (run.result, run.cause, run.origin) == ("failed", expected, "model")


@pytest.mark.parametrize("written", ['"id": "other_', '"lost": "'], ids=["another id", "no id"])
def test_a_call_and_its_result_are_paired_without_a_shared_id(written):
    spans = request(chat(1, asks=["find#1"]), chat(3, told=["find#1"]))
    for each in spans:
        for key, value in each.attributes.items():
            if key.endswith(".messages"):
                each.attributes[key] = value.replace('_response", "id": "', f'_response", {written}')
    assert transitions(spans) == ["(start) -> find"]
