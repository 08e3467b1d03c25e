"""Text that decodes as JSON twice: an object that was encoded, and then encoded again as a string."""

from collections.abc import Iterable, Iterator
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import signs_in_order
from otel_handoff._conversation import Conversation
from otel_handoff._engine.blame import run_input
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Side, Sign
from otel_handoff._payloads import parse_json, survey

RULE = "double_encoded"
MAX_FOUND = 4
_OPENINGS = ('"{\\', '"[{\\', '"[\\', '"\\"')


def _sign(kind: str, texts: Iterable[Any], tools: Tools) -> tuple[Sign, ...]:
    found = []
    for text in texts:
        inner, rounds = text, 0
        while isinstance(inner, str) and rounds < 4 and (rounds or inner.startswith(_OPENINGS)):
            inner, rounds = parse_json(inner, tools.max_bytes), rounds + 1
        if rounds > 1 and isinstance(inner, dict | list) and inner:
            found.append(tools.digester.of(inner, tools.max_bytes)[-12:])
            if len(found) == MAX_FOUND:
                break
    return (Sign(RULE, kind, tuple(found)),) if found else ()


def of_text(value: Any, text: str, side: Side, given: Any, record: Record, tools: Tools) -> tuple[Sign, ...]:
    if record.role == "model" or '{\\"' not in text:
        return ()
    # An instrumentor may itself encode a tool's result, which is often JSON text. The model's prompt shows the truth.
    if isinstance(value, str) and record.dialect and record.kind == "tool":
        return _sign("perhaps", [value], tools)
    return _sign(side, survey(value, tools.max_bytes).texts, tools)


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    results, calls = call.new_results, call.calls
    told = _sign("input", [_unlabelled(result.value) for _, result in results], tools) if results else ()
    return told + _sign("output", [asked.arguments for asked in calls], tools) if calls else told


def _unlabelled(result: Any) -> Any:
    return result.removeprefix("Observation:\n") if isinstance(result, str) else result  # As smolagents heads one.


def of_transcript(agent: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """What the model was told, where only the agent's span keeps that."""
    return _sign("output", (result.value for message in agent.transcript for result in message.results), tools)


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    sightings = signs_in_order(tree, RULE, lambda sign: sign.kind != "input")
    given = run_input(tree, tree.root).signs
    shown = {key for sign in given if sign.rule == RULE and sign.kind == "input" for key in sign.values}
    sure = {key for sign, _, _ in sightings if sign.kind != "perhaps" for key in sign.values}
    reported: set[str] = set()
    for sign, node, _ in sightings:
        keys = sure.intersection(sign.values) - shown
        shown |= keys
        if keys and node.state not in reported:
            reported.add(node.state)
            if sign.kind == "input":
                yield Problem(RULE, node, "the input holds JSON that was encoded twice", "bad_input")
            else:
                yield Problem(RULE, node, "the output holds JSON that was encoded twice")


CHECK = Check(rules=(RULE,), text=of_text, call=of_call, transcript=of_transcript, run=of_run, needs_signs=(RULE,))
