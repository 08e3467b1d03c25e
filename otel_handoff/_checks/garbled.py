"""Stringified objects in text. The inspector has scanned each payload; the step that shows one first is blamed."""

from otel_handoff._checks.check import Check
from otel_handoff._engine.blame import CAUSE_OF, garbled_first
from otel_handoff._engine.problems import Problem
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree

_IN_WORDS = {
    "object": "[object Object]",
    "promise": "[object Promise]",
    "repr": "an object's default repr",
    "dict": "the repr of a whole object that this run passed around",
}


def of_step(node: StepNode, tree: Tree, found: list[Problem]) -> list[Problem]:
    problems: list[Problem] = []
    for mark in garbled_first(node, tree):
        detail = f"the {mark.side} holds {_IN_WORDS.get(mark.key.partition(':')[0], 'a stringified object')}"
        problem = Problem("garbled", node, detail, CAUSE_OF[mark.side])
        if problems or any(earlier.cause == "bad_input" and earlier.level == "fault" for earlier in found):
            problem.level, problem.firm = "warn", True  # Garbled output from broken input is the same fault.
        problems.append(problem)
    return problems


CHECK = Check(rules=("garbled",), step=of_step)
