"""Loops that `loop.py` cannot see, since their arguments differ or their steps fail. They are found at the close.

Each is a `loop` finding whose `path` says which kind it is. They are likely rather than sure, so they fail no gate
unasked, and are counted apart from the others.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from otel_handoff._checks.answers import Answer
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.loop import Cycle
from otel_handoff._checks.model_turns import asked_by, sign_in
from otel_handoff._conversation import Conversation, ToolCall
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import BY_START, FAILED, Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree

RULE = "loop"
ROUNDS_BEFORE_LIMIT = 3
"""So many rounds of one cycle, with a framework's limit right after them, are what ran into that limit."""

_IN_A_TEAM = "in a team"
_LIMIT_ERROR = re.compile(r"Recursion|Max_?(?:Turns|Steps|Iter)|CallsLimit|CallLimit|UsageLimit", re.IGNORECASE)


def _sign(kind: str, said: Any, history: int, tools: Tools) -> tuple[Sign, ...]:
    digest = tools.digester.of_text(said) if type(said) is str else tools.digester.of(said, tools.max_bytes)[-12:]
    return (Sign(RULE, kind, (digest, str(history))),) if digest else ()


def _longest_list(given: Any) -> int:
    if type(given) is dict:
        return max([len(item) for item in given.values() if type(item) is list], default=0)
    return len(given) if type(given) is list else 0


def _words(text: str, calls: tuple[ToolCall, ...]) -> str:
    return text + "".join([f"\0{asked.name}{asked.arguments}" for asked in calls]) if calls else text


def of_output(value: Any, given: Any, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """What a step gave, and how long a history it was handed. Decorated code pays for that only if it gives text."""
    if not (record.dialect or type(value) is str) or record.kind == "tool" or record.role != "step":
        return ()
    if (type(value) is dict and "messages" in value) or not (history := _longest_list(given)):
        return ()
    return _sign("", value, history, tools)


def of_answer(answer: Answer, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """Of a list of messages only the last one's words are compared, since each has an id of its own."""
    if record.role == "note":  # It is carried to a team, whose shared history always grows.
        return _sign(_IN_A_TEAM, answer.text, 0, tools)
    if not (answer.is_message and record.role == "step" and record.kind != "tool"):
        return ()
    history = _longest_list(answer.given)
    return _sign("", _words(answer.text, answer.calls), history, tools) if history else ()


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    reply = call.reply
    if reply is None or not call.latest:
        return ()
    said = _words(reply.text, reply.calls)
    return _sign("unprompted" if call.latest[-1].role == "assistant" else "", said, len(call.history), tools)


def _said(node: StepNode) -> Sign | None:
    return sign_in(node.record, RULE) or (sign_in(node.calls[-1], RULE) if node.calls else None)


def _problem(kind: str, cycle: list[StepNode], how: str) -> Problem:
    names = " -> ".join(node.state for node in (*cycle, cycle[0]))
    return Problem(RULE, cycle[-1], f"{names} {how}", path=kind, span_ids=tuple(n.record.span_id for n in cycle))


def _equal_results(nodes: list[StepNode], repeats: int) -> Problem | None:
    """A cycle in which no step gives anything new, while what the steps are handed grows."""
    cycle = Cycle()
    for place, node in enumerate(nodes):
        said, record = _said(node), node.record
        # A step with an output of which nothing is known may have given something new.
        known = said.first if said else record.digest if record.has_output or record.kind == "tool" else "silent"
        work = "".join(inner.record.digest for inner in node.steps[:16] if inner.record.kind == "tool")
        rounds = cycle.rounds_with(f"{node.state} {known or place} {work}")
        if rounds >= repeats:
            period = cycle.period
            for offset in range(period):
                signs = [_said(each) for each in nodes[place - offset :: -period][:repeats]]
                sizes = [sign.number for sign in signs if sign]
                grew = all(later > earlier for later, earlier in pairwise(sizes)) or (said and said.kind == _IN_A_TEAM)
                if len(sizes) >= repeats - 1 and grew:
                    how = f"ran {rounds} times with equal results, while the history grew"
                    return _problem("equal results", nodes[place + 1 - period : place + 1], how)
    return None


def _monologue(nodes: list[StepNode], repeats: int) -> Problem | None:
    """One agent that takes turn after turn, with no tool and with nothing new to answer, where only agents show."""
    turns = 0
    for earlier, node in pairwise(nodes):
        record = node.record
        only_speaks = (
            record.kind == "agent" and record.has_output and not (record.has_input or node.steps or node.calls)
        )
        turns = turns + 1 if only_speaks and sign_in(record, RULE, _IN_A_TEAM) and node.state == earlier.state else 0
        if turns + 1 >= repeats:
            return _problem("one speaker", [node], f"spoke {turns + 1} times in a row, with nothing new to answer")
    return None


def _monologue_of_calls(tree: Tree, repeats: int) -> Problem | None:
    """The same, where the model calls show: each answers its own last reply, or gives that reply again."""
    calls = [(call, node) for node in (tree.root, *tree.steps) for call in node.calls]
    if len(calls) < repeats:
        return None
    calls.sort(key=lambda pair: pair[0].start)
    unprompted = equal = 1
    for (earlier, before), (call, node) in pairwise(calls):
        old, new = sign_in(earlier, RULE), sign_in(call, RULE)
        if not (old and new and node.state == before.state and new.number > old.number) or asked_by(call):
            unprompted = equal = 1
            continue
        unprompted = unprompted + 1 if new.kind == "unprompted" else 1
        equal = equal + 1 if new.first == old.first else 1
        if max(unprompted, equal) >= repeats:
            how = "with nothing new to answer" if unprompted >= repeats else "and said the same each time"
            return _problem("one speaker", [node], f"spoke {repeats} times in a row, {how}")
    return None


def _request_for(tool: StepNode, scope: StepNode) -> str:
    """A digest of the reply that asked for a tool, for a tool whose span has no arguments."""
    before = bisect_right(scope.calls, tool.start, key=BY_START)
    said = sign_in(scope.calls[before - 1], RULE) if before else None
    return said.first if said else ""


def _same_failure(scope: StepNode, repeats: int) -> Problem | None:
    """One tool that is called again and again with equal arguments, and fails each time."""
    failures: dict[tuple[str, str], int] = {}
    for node in scope.steps:
        record, key = node.record, (node.state, node.record.digest or _request_for(node, scope))
        if record.kind != "tool" or not key[1] or record.attempt is not None:  # Declared retries have a rule.
            continue
        failures[key] = failures.get(key, 0) + 1 if node.ending in FAILED else 0
        if failures[key] >= repeats and (record.dialect or scope.calls):
            return _problem("same failure", [node], f"failed {repeats} times with equal arguments")
    return None


def _behind_limit(scope: StepNode) -> Problem | None:
    """The cycle that a scope was in when it hit its limit."""
    nodes = [node for node in scope.steps if node.ending != "cancelled"]
    cycle, rounds = Cycle(), 0
    for node in nodes:
        rounds = cycle.rounds_with(node.state)
    if rounds < ROUNDS_BEFORE_LIMIT:
        return None
    return _problem("limit", nodes[-cycle.period :], f"ran {rounds} times, until a limit ended it")


def _limited(evidence: Evidence) -> set[StepNode]:
    """The scopes that a framework's limit ended."""
    limited = {p.step for p in evidence.problems if p.rule == "step_limit" and (p.firm or p.level == "fault")}
    errors = [each for error in evidence.errors for each in error.path() if _LIMIT_ERROR.search(each.record.error_type)]
    return limited | {error.node if error.node.index >= 0 else evidence.tree.root for error in errors}


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree, repeats = evidence.tree, evidence.tree.rules.loop_repeats
    has_clues = evidence.problems or evidence.errors or RULE in evidence.signed
    if len(tree.records) <= ROUNDS_BEFORE_LIMIT or not has_clues or any(p.rule == RULE for p in evidence.problems):
        return
    limited = _limited(evidence) if len(tree.steps) >= ROUNDS_BEFORE_LIMIT else ()
    found = False
    for scope in (tree.root, *tree.steps):
        problem = None
        if len(scope.steps) >= repeats:
            if RULE in evidence.signed and scope.history is not None:
                problem = _equal_results(scope.history.nodes, repeats) or _monologue(scope.history.nodes, repeats)
            problem = problem or (_same_failure(scope, repeats) if evidence.errors else None)
        if problem := problem or (_behind_limit(scope) if scope in limited else None):
            found = True
            yield problem
    if not found and RULE in evidence.signed and (problem := _monologue_of_calls(tree, repeats)):
        yield problem


CHECK = Check(output=of_output, answer=of_answer, call=of_call, run=of_run)
