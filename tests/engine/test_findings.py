import pytest

from otel_handoff._checks.across_runs import link_session
from otel_handoff._config import load_config
from tests.engine.traces import agent, attempt, declared_run, outcome, rules, run_of, tool, workflow

EFFECT = {"states": {"send": {"side_effect": True}}}
ANA, BO = {"to": "ana"}, {"to": "bo"}
K1, K2 = {"idempotency_key": "k1"}, {"idempotency_key": "k2"}


def two_sends(first, second):
    return workflow(0, 9, tool("send", 1, 2, **first), tool("send", 3, 4, **second))


def keyed(key, **more):
    return {"tags": attempt("op", idempotency_key=key), **more}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"takes": ANA}, {"takes": ANA}, "duplicate_effect"),
        ({"takes": ANA}, {"takes": BO}, None),
        ({}, {}, None),
        (keyed("k1"), keyed("k2"), "duplicate_effect"),
        (keyed("k1"), keyed("k1"), None),
        (keyed("k1", error="TimeoutError"), keyed("k2"), "possible_duplicate"),
        (keyed("k1", error="TimeoutError"), keyed("k1"), None),
        (keyed("k1", error="E"), keyed("k2"), "unkeyed_retry"),
        (keyed("k1", error="E"), keyed("k1"), None),
        ({"takes": ANA | K1, "error": "TimeoutError"}, {"takes": ANA | K2}, "possible_duplicate"),
        ({"takes": ANA | K1, "error": "TimeoutError"}, {"takes": ANA | K1}, None),
        ({"takes": ANA | K1}, {"takes": BO | K2}, None),
        ({"takes": ANA, "error": "E"}, {"takes": ANA}, "unkeyed_retry"),
        ({"takes": ANA, "error": "GraphInterrupt"}, {"takes": ANA}, None),
        ({"takes": ANA, "tags": attempt("op", "a1")}, {"takes": BO, "tags": attempt("op", "a1")}, None),
    ],
)
def test_side_effects(first, second, expected):
    assert rules(two_sends(first, second), EFFECT) == ([(expected, "send")] if expected else [])


def test_only_side_effect_states_can_be_duplicates():
    assert rules(two_sends({"takes": ANA}, {"takes": ANA})) == []


def test_a_call_that_is_still_running_is_a_possible_duplicate():
    spans = workflow(0, 9, tool("send", 1, 5, takes=ANA), tool("send", 3, 4, takes=ANA))
    assert rules(spans, EFFECT) == [("possible_duplicate", "send")]


def test_a_retried_task_that_sends_again_names_both_spans():
    first, second = tool("send", 2, 3, takes=ANA), tool("send", 6, 7, takes=ANA)
    run = run_of(workflow(0, 9, agent("task", 1, 4, first, error="E"), agent("task", 5, 8, second)), EFFECT)
    assert [(f.rule, f.span_ids) for f in run.findings] == [("duplicate_effect", (first[0].span_id, second[0].span_id))]
    assert run.result == "recovered"


def test_agent_inspects_attributes_are_understood():
    first = {"operationId": "op", "attemptId": "a1", "idempotencyKey": "k1"}
    second = {"operationId": "op", "attemptId": "a2", "retryOf": "a1", "idempotencyKey": "k2", "sessionId": "s"}
    run = run_of(two_sends({"tags": first, "error": "TimeoutError"}, {"tags": second}))
    assert ([f.rule for f in run.findings], run.faults[0].resolution, run.session) == (
        ["possible_duplicate"],
        "healed",
        "s",
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"tags": attempt("op", "a1")}, {"tags": attempt("other", fallback_of="op")}),
        ({"tags": attempt("op", "a1"), "error": "E"}, {"tags": attempt("op", "a2", retry_of="a9")}),
        ({"tags": attempt("op", "a1"), "error": "E"}, {"tags": attempt("op", "a1")}),
    ],
)
def test_invalid_attempts(first, second):
    assert rules(two_sends(first, second)) == [("invalid_attempt", "send")]


@pytest.mark.parametrize("tags", [None, attempt("op")])
def test_too_many_attempts_are_one_finding(tags):
    config = {"states": {"x": {"max_attempts": 2}}}
    tries = [tool("x", n, n + 0.5, error="E", tags=tags) for n in range(1, 5)]
    assert rules(workflow(0, 9, *tries), config) == [("max_attempts", "x")]
    assert rules(workflow(0, 9, *tries[:2]), config) == []


def test_next():
    config = {"states": {"a": {"next": ["b"]}, "b": {}}}
    assert rules(workflow(0, 9, agent("a", 1, 2), agent("b", 3, 4)), config) == []
    assert rules(workflow(0, 9, agent("a", 1, 2), agent("c", 3, 4)), config) == [("unexpected_transition", "c")]


APPROVAL = {"states": {"send": {"requires": ["confirm"]}, "confirm": {}}}


def test_requires():
    missing = [("missing_approval", "send")]
    assert rules(workflow(0, 9, agent("confirm", 1, 2), tool("send", 3, 4)), APPROVAL) == []
    assert rules(workflow(0, 9, tool("send", 1, 2), agent("confirm", 3, 4)), APPROVAL) == missing
    assert rules(workflow(0, 9, agent("confirm", 1, 2, error="E"), tool("send", 3, 4)), APPROVAL) == missing
    refused = outcome("failed", 2.5, to="confirm")
    assert rules(workflow(0, 9, agent("confirm", 1, 2), refused, tool("send", 3, 4)), APPROVAL) == missing


def test_live_an_approval_may_lie_in_an_earlier_turn():
    spans = workflow(0, 9, tool("send", 3, 4), tags={"session.id": "s"})
    assert run_of(spans, APPROVAL, whole=False).findings == []


def rounds(count, names, takes):
    steps = [
        agent(name, 1 + n * len(names) + i, 1.5 + n * len(names) + i, takes=takes(n))
        for n in range(count)
        for i, name in enumerate(names)
    ]
    return workflow(0, 3000, *steps)


@pytest.mark.parametrize("names", ["a", "ab", "sasb"])
def test_a_cycle_with_equal_arguments_is_one_loop(names):
    assert rules(rounds(4, names, lambda n: "same")) == []
    assert [rule for rule, _ in rules(rounds(5, names, lambda n: "same"))] == ["loop"]
    assert len(rules(rounds(40, names, lambda n: "same"))) == 1


def test_a_batch_of_different_items_is_a_loop_only_past_a_configured_limit():
    assert rules(rounds(200, "ab", str)) == []
    assert rules(rounds(10, "ab", str), {"loops": {"limit": 10}}) == []
    assert len(rules(rounds(11, "ab", str), {"loops": {"limit": 10}})) == 1


def test_agents_that_pass_control_back_and_forth_with_unknown_arguments():
    assert rules(rounds(20, "ab", lambda n: None)) == []
    assert len(rules(rounds(60, "ab", lambda n: None))) == 1


def session(config, *turns, follow=False):
    runs = [run_of(turn, config) for turn in turns]
    link_session(reversed(runs), load_config(config).for_engine(), follow)
    return runs


def test_across_turns_equal_arguments_are_a_duplicate_only_in_a_resumed_run():
    def turns(**tags):
        return declared_run(0, 3, tool("send", 1, 2, takes=ANA)), declared_run(
            4, 7, tool("send", 5, 6, takes=ANA), tags=tags
        )

    assert session(EFFECT, *turns())[1].findings == []
    assert [f.rule for f in session(EFFECT, *turns(**{"handoff.run.resumed": True}))[1].findings] == [
        "duplicate_effect"
    ]


def test_across_turns_one_operation_id_is_a_duplicate():
    turns = [declared_run(n, n + 3, tool("send", n + 1, n + 2, tags=attempt("op", "op.1"))) for n in (0, 4)]
    assert [len(run.findings) for run in session(EFFECT, *turns)] == [0, 1]


def test_an_approval_in_an_earlier_turn_counts():
    runs = session(APPROVAL, declared_run(0, 3, agent("confirm", 1, 2)), declared_run(4, 7, tool("send", 5, 6)))
    assert runs[1].findings == []


def test_following_a_session_finds_a_cell_that_crosses_turns():
    runs = session({}, workflow(0, 3, agent("a", 1, 2)), workflow(4, 7, agent("b", 5, 6, error="E")), follow=True)
    assert (runs[1].last_success, runs[1].transitions[0].source) == ("a", "a")
