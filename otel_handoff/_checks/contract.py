"""Broken contracts. The inspector has applied them to each payload; this says for which step they count."""

from collections.abc import Iterator

from otel_handoff._checks.check import Check
from otel_handoff._engine.blame import CAUSE_OF, holds_for, violations_of
from otel_handoff._engine.faults import untaken_handoffs
from otel_handoff._engine.order import sender_at, sender_of
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import FAILED, Violation
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree


def _problem(violation: Violation, step: StepNode) -> Problem:
    where = f" at {violation.path}" if violation.path else ""
    problem = Problem("contract", step, violation.detail, CAUSE_OF[violation.side], violation.path)
    problem.clause = f"the {violation.side} broke its contract{where} ({violation.detail})"
    problem.raised = violation.on_violation == "raise" and step.ending in FAILED
    if violation.on_violation == "warn":
        problem.level, problem.firm = "warn", True
    return problem


def of_step(node: StepNode, tree: Tree, found: list[Problem]) -> list[Problem]:
    return [_problem(violation, node) for violation in violations_of(node)]


def of_handoffs(evidence: Evidence) -> Iterator[Problem]:
    """A handoff's payload counts even if its target never began."""
    tree = evidence.tree
    for handoff, scope in untaken_handoffs(tree):
        source = sender_of(handoff, scope)
        for violation in handoff.violations:
            if holds_for(violation, handoff.name, source):
                problem = _problem(violation, sender_at(scope, handoff.start) or tree.root)
                problem.source, problem.target, problem.raised = source, handoff.name, False
                problem.cause, problem.time, problem.span_ids = "bad_input", handoff.start, (handoff.span_id,)
                yield problem


CHECK = Check(
    rules=("contract",), step=of_step, run=lambda evidence: of_handoffs(evidence) if evidence.tree.handoffs else ()
)
