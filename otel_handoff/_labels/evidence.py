"""Which runs a person or a judge is asked about, and what they may answer."""

import hashlib
from typing import Literal

from otel_handoff._engine.runs import Run
from otel_handoff._labels.apply import failed_pair, states_of
from otel_handoff._labels.label import Label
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


def derived_label(run: Run) -> Label:
    """The spans' own answer as a label. It has no states where the run waits for one."""
    last, first = (None if waits(run) else failed_pair(run)) or ("", "")
    return Label(
        source="derived",
        result="failed" if run.result == "failed" else "ok",
        last_success=last,
        first_failure=first,
        failure_mode=run.failure_mode or "",
        reason=run.why,
    )
