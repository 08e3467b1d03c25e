"""Ties each outcome to the step that it is about."""

from bisect import bisect_right
from collections.abc import Iterable

from msgspec import structs

from otel_handoff._engine.late_outcomes import is_late
from otel_handoff._engine.records import BY_START, Outcome
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._names import UNKNOWN

Attached = list[tuple[Outcome, StepNode | None]]


def attach_outcomes(tree: Tree, run_id: str, late: Iterable[Outcome]) -> Attached:
    """Each of the run's outcomes, with its state filled in, and the step that it is about."""
    from_later = dict.fromkeys(late)
    found: Attached = [(outcome, None) for outcome in from_later]
    for record in tree.records:
        for outcome in record.outcomes:
            if is_late(outcome) and (outcome.run_id != run_id or outcome in from_later):
                continue
            scope = tree.scope_of[record.span_id]
            on_step = record.role in ("step", "model", "turn") and scope is not tree.root
            is_about_scope = outcome.state == scope.state or (on_step and not outcome.state)
            found.append((outcome, scope if is_about_scope else None))

    by_state: dict[str, list[StepNode]] = {}
    for node in tree.steps:
        by_state.setdefault(node.state, []).append(node)
    attached = []
    for outcome, step in sorted(found, key=lambda pair: (pair[0].time, pair[0].name)):
        if step is None and (named := by_state.get(outcome.state)):
            step = named[max(bisect_right(named, outcome.time, key=BY_START) - 1, 0)]
        if step is not None and outcome.result == "passed":
            step.excused = True
        attached.append((structs.replace(outcome, state=step.state if step else outcome.state or UNKNOWN), step))
    return attached
