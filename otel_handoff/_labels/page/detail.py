"""One run as the page is told it."""

from collections.abc import Sequence
from typing import Any

from msgspec import to_builtins

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._labels import evidence
from otel_handoff._labels.apply import failed_pair
from otel_handoff._labels.label import Label
from otel_handoff._labels.step_order import Spot, find_spot
from otel_handoff._names import START, WORKFLOW_STATE
from otel_handoff._reports.earlier_turns import Turn
from otel_handoff._reports.payload_text import clip, outline
from otel_handoff._reports.run_text import in_brief
from otel_handoff._reports.run_view import Omission, StepPart, shortened, telling_order, view_of

MAX_STEPS_SHOWN = 300
MAX_PAYLOAD_CHARS = 10_000
MAX_EARLIER_MESSAGES = 50
_MAX_QUESTION_CHARS = 200
_MAX_NOTES = 20


def question_of(run: Run) -> str:
    return in_brief(view_of(run).request, _MAX_QUESTION_CHARS)


def run_detail(
    run: Run, config: Config, states: Sequence[str] = (), keep: Sequence[int] = (), *, blind: bool, full: bool
) -> dict[str, Any]:
    """`rows` are what can be picked: the start, the steps, those of `states` that have none, and the workflow.

    `parts` are what is read, in order, each with its row. The steps in `keep` are never left out.
    """
    view = view_of(run)
    if not full:
        positions = telling_order(view, run, keep)[:MAX_STEPS_SHOWN]
        view = shortened(view, MAX_PAYLOAD_CHARS, positions, earlier=MAX_EARLIER_MESSAGES)
    depths = {part.step: part.depth for part in view.shown if part.step != NO_STEP}
    steps = [_step_row(run, index, depths[index], config, blind, full) for index in sorted(depths)]
    shown = {row["state"] for row in steps}
    rows = [
        {"state": START, "only": "last", "description": "Nothing had succeeded."},
        *steps,
        *({"state": state, "description": "No step of it is shown."} for state in states if state not in shown),
        {"state": WORKFLOW_STATE, "only": "first", "description": "The fault lies in no step."},
    ]
    row_of = {row["step"]: number for number, row in enumerate(steps, 1)} | {NO_STEP: len(rows) - 1}
    payloads = (getattr(run.steps[row["step"]], side) for row in steps for side in ("input", "output"))
    return {
        "workflow": run.workflow,
        "started": run.start // 10**6,
        "request": view.request,
        "final_answer": view.answer,
        "answered_by": view.answered_by,
        "has_content": view.has_content,
        "earlier_messages": to_builtins(view.earlier),
        "rows": rows,
        "parts": _parts(run, view.parts, row_of, blind),
        "steps_left_out": len(run.steps) - len(steps),
        "is_cut": view.is_cut or not (full or all(_payload(each, False) == _payload(each, True) for each in payloads)),
    }


def _step_row(run: Run, index: int, depth: int, config: Config, blind: bool, full: bool) -> dict[str, Any]:
    step = run.steps[index]
    declared = config.states.get(step.state)
    return {
        "state": step.state,
        "step": index,
        "depth": depth,
        "description": declared.description if declared else "",
        "milliseconds": max(0, step.end - step.start) / 1e6,
        "ending": step.ending,
        "error": step.error_type,
        "message": step.message,
        "input": _payload(step.input, full),
        "output": _payload(step.output, full),
        "after": None if blind else step.predecessor,
    }


def _payload(value: Any, full: bool) -> str | None:
    return None if value is None else outline(value) if full else clip(outline(value), MAX_PAYLOAD_CHARS)


def _parts(run: Run, parts: Sequence[StepPart | Omission], row_of: dict[int, int], blind: bool) -> list[dict[str, Any]]:
    """`after` is the last success that goes with a part as the first failure."""
    sources = {each.target_step: each.source_step for each in reversed(run.transitions)}
    last_inside: dict[int, int] = {}
    found: list[dict[str, Any]] = []
    for part in parts:
        if isinstance(part, Omission):
            found.append({"gap": str(part)})
            continue
        if not part.opens_step:
            before = last_inside.get(part.step, part.step)
            state = START if before == NO_STEP else run.steps[before].state
        else:
            step = run.steps[part.step]
            before, state = sources.get(part.step, NO_STEP), step.predecessor
            if step.ending == "well":
                last_inside[step.scope] = part.step
        after = None if blind else {"state": state, "step": None if before == NO_STEP else before}
        found.append(
            {"row": row_of[part.step], "part": part.number, "entries": to_builtins(part.entries), "after": after}
        )
    return found


def session_detail(run: Run, turn: Turn, blind: bool) -> dict[str, Any] | None:
    if not run.session:
        return None
    earlier = [
        {"turn": number, "id": each.run_id, "status": "" if blind else each.result, "question": question_of(each)}
        for number, each in turn.numbered()
    ]
    return {"id": run.session, "turn": turn.number, "turns": turn.total, "earlier": earlier}


def label_detail(run: Run, label: Label) -> dict[str, Any]:
    spots = find_spot(run, label.last_span, label.last_success), find_spot(run, label.first_span, label.first_failure)
    if spots == (Spot(), Spot()) and run.fault and label.pair == failed_pair(run):
        spots = Spot(run.fault.source_step), Spot(run.fault.target_step)
    found: dict[str, Any] = {
        "result": label.result,
        "last_success": label.last_success,
        "first_failure": label.first_failure,
        "failure_mode": label.failure_mode,
        "reason": label.reason,
    }
    for side, spot in zip(("last", "first"), spots, strict=True):
        found |= {f"{side}_step": None if spot.step == NO_STEP else spot.step, f"{side}_part": spot.part}
    return found


def suggestion_detail(run: Run, judged: Label | None) -> dict[str, Any]:
    if judged:
        return {**label_detail(run, judged), "by": f"The judge {judged.model}".strip()}
    return {**label_detail(run, evidence.derived_label(run)), "by": "The spans"}


def notes_on(run: Run) -> list[str]:
    checks = [f"Check failed: {outcome.name}" for outcome in run.outcomes if outcome.result == "failed"]
    findings = [f"{finding.rule} in {finding.state}: {finding.detail}".removesuffix(": ") for finding in run.findings]
    notes = [*checks, *findings]
    return notes if len(notes) <= _MAX_NOTES else [*notes[:_MAX_NOTES], f"and {len(notes) - _MAX_NOTES:,} more"]
