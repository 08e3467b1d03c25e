"""What a person or a judge is shown of a run, and which runs they are shown."""

import hashlib
import json
from typing import Any, Literal

from otel_handoff._engine.runs import Run
from otel_handoff._labels.apply import states_of
from otel_handoff._labels.label_reader import can_store
from otel_handoff._labels.vocabulary import PSEUDO_STATES
from otel_handoff._names import START, UNKNOWN, WORKFLOW_STATE

Selection = Literal["waiting", "failed", "all"]
SELECTIONS: tuple[Selection, ...] = ("waiting", "failed", "all")

MAX_REASON_CHARS = 2000
MAX_MODE_CHARS = 100


def waits(run: Run) -> bool:
    """The run failed, and nothing in it says where."""
    return run.result == "failed" and run.first_failure == UNKNOWN


def urgency(run: Run) -> int:
    """The index of the narrowest selection that holds the run."""
    return 0 if waits(run) else 1 if run.result == "failed" else 2


def selected(run: Run, selection: Selection) -> bool:
    return urgency(run) <= SELECTIONS.index(selection)


def lot(run: Run, seed: int) -> bytes:
    """A random rank that depends on neither the order of the input nor the other runs."""
    return hashlib.sha256(f"{seed}:{run.run_id}".encode()).digest()


def real_states(run: Run) -> list[str]:
    """Those that a label can name. `(unknown)` is one only where it stands in for a step."""
    pseudo = set(PSEUDO_STATES) - {step.state for step in run.steps}
    return [state for state in states_of(run) if state not in pseudo and can_store(state)]


def choices(states: list[str]) -> tuple[list[str], list[str]]:
    """What may stand as the last success, and as the first failure."""
    return [START, *states], [*states, WORKFLOW_STATE]


def has_content(run: Run) -> bool:
    return any(step.input is not None or step.output is not None for step in run.steps)


def telling_steps(run: Run) -> list[int]:
    """Every step's index, in the order in which they are worth keeping when not all fit."""
    total = len(run.steps)
    first_of_state = {step.state: index for index, step in reversed(list(enumerate(run.steps)))}
    first_broken = {step.state: index for index, step in reversed(list(enumerate(run.steps))) if step.ending != "well"}
    firsts = {0, total - 1, *first_of_state.values(), *first_broken.values()}
    return sorted(
        range(total),
        key=lambda index: (index not in firsts, run.steps[index].ending == "well", min(index, total - 1 - index)),
    )


def as_text(payload: Any) -> str:
    if isinstance(payload, str):
        text = payload
    else:
        try:
            text = json.dumps(payload, ensure_ascii=False, default=str)
        except (RecursionError, ValueError, TypeError):
            text = "[a value that cannot be shown]"
    return text.encode(errors="replace").decode()


def clip(text: str, limit: int) -> str:
    """The start and the end, where questions and conclusions are, with a note of what lay between."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    return f"{text[:head]} [... {len(text) - limit:,} characters left out ...] {text[len(text) - (limit - head) :]}"
