"""Declared attempts that cannot be right."""

from collections.abc import Iterator

from otel_handoff._checks.check import Check
from otel_handoff._engine.attempts import Declared
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import FAILED


def of_attempts(declared: Declared, evidence: Evidence) -> Iterator[Problem]:
    for node, detail in declared.mistakes:
        yield Problem("invalid_attempt", node, detail)

    faulty = {problem.step for problem in evidence.problems if problem.level == "fault"}
    faulty.update(step for outcome, step in evidence.outcomes if step is not None and outcome.result == "failed")
    failed_operations: set[str] = set()
    for attempt in declared.tries:
        if attempt.identity.fallback_of and attempt.identity.fallback_of not in failed_operations:
            yield Problem("invalid_attempt", attempt.nodes[0], "a fallback with no failure before it")
        if any(node.ending in FAILED or node.ending == "cancelled" or node in faulty for node in attempt.nodes):
            failed_operations.add(attempt.identity.operation_id)


CHECK = Check(
    rules=("invalid_attempt",),
    run=lambda evidence: of_attempts(evidence.attempts.declared, evidence) if evidence.attempts.declared else (),
)
