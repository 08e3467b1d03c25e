"""Faults that no status shows: broken contracts, garbled text and failed outcomes."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct, structs

from otel_handoff._engine.records import Finding, GarbleSign, Outcome, Record, Side, Violation
from otel_handoff._engine.runs import Cause
from otel_handoff._engine.tree import StepNode, Tree
from otel_handoff._names import UNKNOWN

CAUSE_OF: dict[Side, Cause] = {"input": "bad_input", "output": "bad_output"}

_GARBLING = {
    "object": "[object Object]",
    "promise": "[object Promise]",
    "repr": "an object's default repr",
    "dict": "the repr of a whole object that this run passed around",
}


class Silent(Struct):
    node: StepNode
    cause: Cause
    detail: str
    raised: bool = False
    """It was raised as a ContractError."""
    failure_mode: str = ""


def garbling(mark: GarbleSign) -> str:
    """A mark in words."""
    return f"the {mark.side} holds {_GARBLING.get(mark.key.partition(':')[0], 'a stringified object')}"


def confirmed(marks: Iterable[GarbleSign], objects: set[int]) -> tuple[GarbleSign, ...]:
    """Drops the reprs in output whose object the run has not passed around. The rest need no fingerprint any more."""
    kept = (mark for mark in marks if not mark.object or mark.side == "input" or mark.object in objects)
    # One byte of the fingerprint tells most objects apart, and says nothing of their content.
    keys = ((mark.side, f"{mark.key}:{mark.object & 0xFF:02x}" if mark.object else mark.key) for mark in kept)
    return tuple(GarbleSign(*key) for key in dict.fromkeys(keys))


def counts_against(mark: GarbleSign) -> bool:
    """Prompts embed objects on purpose, so their reprs count only in output."""
    return mark.side == "output" or not mark.key.startswith("dict")


def confirm_marks(records: list[Record]) -> None:
    """Settles the marks that depend on what the run has passed around, as a live process does at each span's end."""
    if not any(mark.object for record in records if record.marks for mark in record.marks):
        return
    objects: set[int] = set()
    for record in sorted(records, key=attrgetter("end")):
        objects.update(record.objects)
        if record.marks:
            record.marks = confirmed(record.marks, objects)


def payload_of(node: StepNode, side: Side) -> Record:
    """The record that holds one side of a step's payload: its own, else a model call's."""
    record = node.record
    if not node.calls or (record.has_input if side == "input" else record.has_output):
        return record
    return node.calls[0 if side == "input" else -1]


def check_payloads(tree: Tree) -> tuple[list[Silent], list[Finding]]:
    faults: list[Silent] = []
    findings: list[Finding] = []
    sightings: list[tuple[int, int, StepNode, GarbleSign]] = []
    for node in tree.steps:
        if not (node.record.violations or node.record.marks or node.calls or node.handed):
            continue
        violations, marks = _evidence(node)
        for violation in violations:
            span_ids = (node.record.span_id,)
            findings.append(Finding("contract", node.state, violation.path, violation.detail, span_ids))
            if violation.on_violation != "warn":
                raised = violation.on_violation == "raise"
                faults.append(Silent(node, CAUSE_OF[violation.side], breach(violation), raised))
        for mark in filter(counts_against, marks):
            # At equal times an output is seen first in the inner step, an input in the outer one.
            when = (node.start, node.index) if mark.side == "input" else (node.end, -node.index - 1)
            sightings.append((*when, node, mark))

    if sightings:
        shown = {mark.key for mark in _run_input(tree).marks if mark.side == "input"}
        at_fault = {(fault.node, "input") for fault in faults if fault.cause == "bad_input"}
        blamed: set[tuple[StepNode, Side]] = set()
        for _, _, node, mark in sorted(sightings, key=lambda sighting: sighting[:2]):
            is_new = mark.key not in shown and (node, mark.side) not in blamed
            shown.add(mark.key)
            if is_new:
                blamed.add((node, mark.side))
                findings.append(Finding("garbled", node.state, None, garbling(mark), (node.record.span_id,)))
                if (node, "input") not in at_fault:  # Garbled output from broken input is the same fault.
                    faults.append(Silent(node, CAUSE_OF[mark.side], garbling(mark)))
                    at_fault.add((node, mark.side))
    return faults, findings


def breach(violation: Violation) -> str:
    """A violation in words."""
    where = f" at {violation.path}" if violation.path else ""
    return f"the {violation.side} broke its contract{where} ({violation.detail})"


def applies(violation: Violation, state: str, source: str) -> bool:
    return violation.state in ("", state) and violation.sender in ("", source)


def _evidence(node: StepNode) -> tuple[list[Violation], list[GarbleSign]]:
    violations: list[Violation] = []
    marks: list[GarbleSign] = []
    holders: list[tuple[Side, Record]] = [("input", payload_of(node, "input")), ("output", payload_of(node, "output"))]
    if node.handed is not None:
        holders.append(("input", node.handed))
    for side, record in holders:
        violations += [v for v in record.violations if v.side == side and applies(v, node.state, node.source)]
        marks += [mark for mark in record.marks if mark.side == side]
    return list({(v.side, v.path, v.detail): v for v in violations}.values()), marks


def _run_input(tree: Tree) -> Record:
    for record in (tree.root.record, *tree.containers[:2]):
        if record.has_input and record.role != "step":
            return record
    return payload_of(tree.steps[0], "input")


def attach_outcomes(tree: Tree, run_id: str, late: Iterable[Outcome]) -> list[tuple[Outcome, StepNode | None]]:
    """Each of the run's outcomes, with its state filled in, and the step that it is about."""
    found: list[tuple[Outcome, StepNode | None]] = [(outcome, None) for outcome in dict.fromkeys(late)]
    for record in tree.records:
        for outcome in record.outcomes:
            if outcome.run_id and (outcome.run_id != run_id or (outcome, None) in found):
                continue
            scope = tree.scope_of[record.span_id]
            on_step = record.role in ("step", "model", "turn") and scope is not tree.root
            found.append(
                (outcome, scope if (outcome.state == scope.state or (on_step and not outcome.state)) else None)
            )
    if not found:
        return found

    by_state: dict[str, list[StepNode]] = {}
    for node in tree.steps:
        by_state.setdefault(node.state, []).append(node)
    attached = []
    for outcome, step in sorted(found, key=lambda pair: (pair[0].time, pair[0].name)):
        if step is None and (named := by_state.get(outcome.state)):
            step = next((node for node in reversed(named) if node.start <= outcome.time), named[0])
        if step is not None and outcome.result == "passed":
            step.excused = True
        attached.append((structs.replace(outcome, state=step.state if step else outcome.state or UNKNOWN), step))
    return attached
