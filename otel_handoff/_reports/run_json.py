"""One run in full, as `show --json` prints it."""

from typing import Any

from msgspec import structs

from otel_handoff._conversation import as_text
from otel_handoff._engine.runs import NO_STEP, Run, Step
from otel_handoff._reports import run_text
from otel_handoff._reports.earlier_turns import Turn
from otel_handoff._reports.run_view import RunView, view_of


def run_json(run: Run, content: bool = False, turn: Turn | None = None) -> dict[str, Any]:
    """What `search --json` gives of a run, and all that its verdict rests on."""
    return {
        **run.to_dict(),
        "service": run.service,
        "started": run_text.iso_time(run.start),
        "ended": run_text.iso_time(run.end),
        "steps": [_step_json(step, content) for step in run.steps],
        "faults": [
            {
                "from": fault.source,
                "to": fault.target,
                "cause": fault.cause,
                "resolution": fault.resolution,
                "error_type": fault.error_type or None,
                "origin": fault.origin,
                "rule": fault.rule or None,
                "step": _index(fault.target_step),
                "first": fault == run.fault,
            }
            for fault in run.faults
        ],
        "outcomes": [
            {"name": o.name, "result": o.result, "state": o.state, "failure_mode": o.failure_mode or None}
            for o in run.outcomes
        ],
        "turn": turn.number if turn and run.session else None,
        "earlier_turns": [earlier.run_id for earlier in turn.earlier] if turn else [],
        **(_view_json(view_of(run)) if content else {}),
    }


def _view_json(view: RunView) -> dict[str, Any]:
    said = ((part.step, entry) for part in view.shown for entry in part.entries)
    return {
        "request": view.request or None,
        "answer": view.answer or None,
        "earlier_messages": [{"role": e.role, "name": e.name, "text": e.text} for e in view.earlier],
        "conversation": [{"step": _index(step), "role": e.role, "name": e.name, "text": e.text} for step, e in said],
    }


def _step_json(step: Step, content: bool) -> dict[str, Any]:
    taken, given = (as_text(value) if isinstance(value, bytes) else value for value in (step.input, step.output))
    return {
        "state": step.state,
        "kind": step.kind,
        "derived": step.derived,
        "span_id": step.span_id,
        "scope": _index(step.scope),
        "started": run_text.iso_time(step.start),
        "ended": None if step.ending == "open" else run_text.iso_time(step.end),
        "ending": step.ending,
        "error_type": step.error_type or None,
        "from": step.predecessor,
        "basis": step.basis,
        "payload": step.payload,
        "side_effect": step.side_effect,
        "attempt_kind": step.attempt_kind or None,
        "attempt": step.attempt and {key: value or None for key, value in structs.asdict(step.attempt).items()},
        **({"input": taken, "output": given, "message": step.message or None} if content else {}),
    }


def _index(step: int) -> int | None:
    return None if step == NO_STEP else step
