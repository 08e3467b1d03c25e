"""Stringified objects in text. The inspector has scanned each payload; the step that shows one first is blamed."""

from collections.abc import Iterator
from typing import Any

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import asked_by, safe_name, sign_in, with_next
from otel_handoff._conversation import Conversation
from otel_handoff._engine.blame import CAUSE_OF, garbled_first
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._payloads import scan

_IN_WORDS = {
    "object": "[object Object]",
    "promise": "[object Promise]",
    "repr": "an object's default repr",
    "dict": "the repr of a whole object that this run passed around",
}
_RUNS_CODE = frozenset({"code", "command", "cmd", "script", "expression", "query", "__arg1"})
"""Arguments of a tool that runs code, which prints objects as a matter of course."""


def of_step(node: StepNode, tree: Tree, found: list[Problem]) -> list[Problem]:
    problems: list[Problem] = []
    for mark in garbled_first(node, tree):
        detail = f"the {mark.side} holds {_in_words(mark.key)}"
        problem = Problem("garbled", node, detail, CAUSE_OF[mark.side])
        if problems or any(earlier.cause == "bad_input" and earlier.level == "fault" for earlier in found):
            problem.level, problem.firm = "warn", True  # Garbled output from broken input is the same fault.
        problems.append(problem)
    return problems


def of_call(call: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    """A result may be stringified only on its way into the prompt, after its tool's span has ended."""
    for asked, result in call.new_results:
        # In a prompt, even a result that is wholly a default repr is no instrumentation's doing.
        marks = scan(result.value, "input", max_bytes=tools.max_bytes).marks if _may_be_garbled(result.value) else ()
        keys = [mark.key for mark in marks if not mark.object]
        arguments = asked.parsed() if keys else None
        if keys and not (isinstance(arguments, dict) and not _RUNS_CODE.isdisjoint(arguments)):
            yield Sign("garbled", keys[0], (safe_name(asked.name),))


def _may_be_garbled(value: Any) -> bool:
    return not isinstance(value, str) or "[object " in value or " at 0x" in value


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    shown = set(tree.sightings or ())
    for node, call, following in with_next(tree):
        sign = sign_in(following, "garbled") if following is not None else None
        if sign is not None and following is not None and sign.first in asked_by(call):
            first = (tree.sightings or {}).get(sign.kind)
            if sign.kind in shown and (first is None or first[0] <= following.start):
                continue
            shown.add(sign.kind)
            # The model may have repeated it, and that is the same fault.
            for later in evidence.problems:
                if first is not None and later.rule == "garbled" and later.step is first[2]:
                    later.level, later.firm = "warn", True
            detail = f"the result of {sign.first} reached the prompt as {_in_words(sign.kind)}"
            problem = Problem("garbled", node, detail, "bad_input", span_ids=(following.span_id,))
            problem.source, problem.target, problem.time = sign.first, node.state, following.start
            yield problem


def _in_words(key: str) -> str:
    return _IN_WORDS.get(key.partition(":")[0], "a stringified object")


CHECK = Check(rules=("garbled",), call=of_call, step=of_step, run=of_run, needs_signs=("garbled",))
