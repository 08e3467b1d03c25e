"""Most runs are healthy, and their tracker has already placed every step. This spares them the whole engine."""

from collections.abc import Mapping

from otel_handoff._engine.records import Record, Rules
from otel_handoff._engine.runs import NO_STEP, Run, Step, Transition
from otel_handoff._engine.tree import StepNode
from otel_handoff._engine.verdict import ALL_WELL
from otel_handoff._names import UNKNOWN

Placed = tuple[StepNode, StepNode | None]
"""A step, and the last step inside it that had ended well when it ended."""


def is_uneventful(record: Record) -> bool:
    """True if no verdict rule but the order of steps can apply to it."""
    return (
        record.ending == "well"
        and record.role in ("step", "run", "other")
        and not (record.dialect or record.after or record.violations or record.marks or record.attempt)
        and not (record.side_effect or record.outcomes or record.findings)
    )


def usual_top(records: Mapping[str, Record], placed: list[Placed], rules: Rules) -> Record | None:
    """The top span of uneventful records; None if their tree is any but the usual one."""
    top = None
    for record in records.values():
        if record.parent_id not in records:
            if top is not None:
                return None
            top = record
        elif record.role == "run" or record.end > records[record.parent_id].end:
            return None
    if top is None or top.end - top.start >= rules.max_run_seconds * 1e9:
        return None
    if top.role == "run":
        return top
    if not top.parent_id:
        for node, _ in placed:
            if node.record.kind != "tool":
                return top
    return None


def workflow_of(top: Record) -> str:
    return (top.name if top.role == "run" else top.workflow) or top.service or UNKNOWN


def healthy_counts(workflow: str, placed: list[Placed]) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The labels of its transitions and of its payload checks, as `counts` would give them for `healthy_run`."""
    transitions: list[tuple[str, ...]] = []
    checks: list[tuple[str, ...]] = []
    for node, inner in placed:
        transitions.append((workflow, node.source, node.state))
        checks.append((workflow, node.state, "passed" if node.record.checked else "unchecked"))
        if inner is not None:
            transitions.append((workflow, inner.state, node.state))
    return transitions, checks


def healthy_run(run_id: str, top: Record, records: Mapping[str, Record], placed: list[Placed]) -> Run:
    """The run that the engine would give for uneventful records under their usual top span."""
    session = next((record.session for record in reversed(list(records.values())) if record.session), "")
    if len(placed) > 1:
        placed = placed[::-1]  # So that at a tie, scopes come first.
        placed.sort(key=lambda pair: pair[0].start)
    indexes = {node.record.span_id: index for index, (node, _) in enumerate(placed)}
    steps, transitions = [], []
    for index, (node, inner) in enumerate(placed):
        record, scope, sender = node.record, node.scope, node.source_node
        steps.append(
            Step(
                node.state,
                record.kind,
                record.span_id,
                indexes.get(scope.record.span_id, NO_STEP) if scope else NO_STEP,
                node.start,
                node.end,
                "well",
                node.source,
                node.basis,
                "passed" if record.checked else "unchecked",
                digest=record.digest,
            )
        )
        source = indexes.get(sender.record.span_id, NO_STEP) if sender else NO_STEP
        transitions.append(Transition(node.source, node.state, source, index))
        if inner is not None:
            transitions.append(Transition(inner.state, node.state, indexes[inner.record.span_id], index))
    return Run(
        run_id=run_id,
        trace_id=top.trace_id,
        workflow=workflow_of(top),
        session=top.session or session or None,
        result="ok",
        why=ALL_WELL,
        service=top.service,
        version=top.version,
        start=top.start,
        end=top.end,
        span_id=top.span_id,
        resumed=top.resumed,
        counted=top.counted or (bool(placed) and placed[0][0].record.counted),
        steps=steps,
        transitions=transitions,
    )
