"""`[rules]` gives every rule a level."""

import pytest

from otel_handoff._checks import checks
from otel_handoff._checks.across_runs import link_session
from otel_handoff._config import load_config
from otel_handoff._errors import UserError
from otel_handoff._rules import RULES
from tests.engine.traces import agent, attempt, declared_run, rules, run_of, tool, verdict

SEND = {"handoff.side_effect": True}
CASES = {
    "garbled": (
        declared_run(0, 9, agent("a", 1, 2, takes="hi"), agent("b", 3, 4, gives="it is [object Object] now")),
        {},
    ),
    "contract": (
        declared_run(0, 9, agent("a", 1, 2), tool("b", 3, 4, gives={"n": 1})),
        {"b": {"returns": {"type": "array"}}},
    ),
    "unexpected_transition": (declared_run(0, 9, agent("a", 1, 2), agent("b", 3, 4)), {"a": {"next": ["c"]}}),
    "missing_approval": (declared_run(0, 9, agent("a", 1, 2), agent("b", 3, 4)), {"b": {"requires": ["c"]}}),
    "duplicate_effect": (
        declared_run(
            0,
            9,
            tool("b", 1, 2, takes={"to": 1}, tags=SEND),
            agent("a", 3, 4),
            tool("b", 5, 6, takes={"to": 1}, tags=SEND),
        ),
        {},
    ),
    "invalid_attempt": (declared_run(0, 9, agent("a", 1, 2), agent("b", 3, 4, tags=attempt("x", fallback_of="y"))), {}),
}


def test_each_rule_in_the_catalogue_has_one_check():
    assert sorted(rule for check in checks() for rule in check.rules) == sorted(RULES)


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_is_a_fault_a_finding_or_nothing(rule):
    spans, states = CASES[rule]
    config = {level: {"states": states, "rules": {rule: level}} for level in ("fault", "warn", "off")}
    assert verdict(spans, config["fault"]).startswith("failed: a -> b")
    assert run_of(spans, config["fault"]).error_type == rule
    assert (verdict(spans, config["warn"]), rules(spans, config["warn"])) == ("ok", [(rule, "b")])
    assert (verdict(spans, config["off"]), rules(spans, config["off"])) == ("ok", [])


def turns(config, *steps):
    made = [
        run_of(declared_run(10 * n, 10 * n + 9, step, tags={"session.id": "s"}), config) for n, step in enumerate(steps)
    ]
    link_session(made, load_config(config).for_engine())
    return [(run.result, [finding.rule for finding in run.findings]) for run in made]


def test_levels_hold_across_a_sessions_turns():
    config = {
        "rules": {"duplicate_effect": "fault", "missing_approval": "fault"},
        "states": {"pay": {"requires": ["ask"]}},
    }
    twice = [tool("mail", start, start + 1, tags=SEND | attempt("mail-7")) for start in (1, 11)]
    assert turns(config, *twice) == [("ok", []), ("failed", ["duplicate_effect"])]
    assert turns(config, agent("ask", 1, 2), agent("pay", 11, 12)) == [("ok", []), ("ok", [])]
    assert turns(config, agent("chat", 1, 2), agent("pay", 11, 12)) == [("ok", []), ("failed", ["missing_approval"])]


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"swalowed_error": "fault"}, "the nearest known one is swallowed_error"),
        ({"loop": "error"}, 'rules.loop must be one of "fault", "off", "warn"'),
        ({"billing": {"loop": "off"}}, r"belong under \[states.NAME.rules\]"),
    ],
)
def test_a_mistake_in_the_levels_is_named(levels, message):
    with pytest.raises(UserError, match=message):
        load_config({"rules": levels})
