"""The runs on the page, what it is told of each, and the answers that it sends back."""

import heapq
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, Literal

from msgspec import Struct

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._errors import UserError
from otel_handoff._labels import evidence
from otel_handoff._labels.apply import failed_pair, standing
from otel_handoff._labels.evidence import Selection
from otel_handoff._labels.label import Label
from otel_handoff._labels.store import LabelFile, one_line
from otel_handoff._names import START, WORKFLOW_STATE

MAX_STEPS_SHOWN = 300
MAX_PAYLOAD_CHARS = 10_000
_MAX_NOTES = 20
_MAX_OUTLINE_DEPTH = 8

Matches = Iterable[tuple[Run, list[Label]]]


class Item(Struct):
    run: Run
    answer: Label | None
    """A person's."""
    judged: Label | None


class Reply(Struct, forbid_unknown_fields=True):
    """What the page sends. `unlabelled` takes an answer back."""

    result: Literal["failed", "ok", "unlabelled"]
    last_success: str = ""
    first_failure: str = ""
    failure_mode: str = ""
    reason: str = ""


def most_urgent(runs: Matches, select: Selection, limit: int) -> tuple[list[Item], int]:
    """Runs that wait for a label, then other failures, then the rest; newest first, and answered ones last."""

    def rank(item: Item) -> tuple[bool, int, bool, int, str]:
        urgency = evidence.urgency(item.run)
        if item.judged and item.judged.pair:
            urgency = min(urgency, 1)
        return item.answer is not None, urgency, item.judged is not None, -item.run.start, item.run.run_id

    return _best((_item(*match) for match in runs if evidence.selected(match[0], select)), limit, rank)


def blind_sample(runs: Matches, select: Selection, judged_only: bool, limit: int, seed: int) -> tuple[list[Item], int]:
    """Answered runs stay in the draw, so a second sitting carries on with the same sample."""
    items = (_item(*match) for match in runs if evidence.selected(match[0], select))
    pool = (item for item in items if item.judged or not judged_only)
    return _best(pool, limit, lambda item: evidence.lot(item.run, seed))


def _item(run: Run, labels: list[Label]) -> Item:
    answer, judged = (standing([label for label in labels if label.source == who]) for who in ("human", "judge"))
    return Item(run, answer, judged)


def _best(items: Iterable[Item], limit: int, rank: Callable[[Item], Any]) -> tuple[list[Item], int]:
    """The first `limit` by rank, without holding the others, and how many there were."""
    seen = count()
    best = heapq.nsmallest(limit, (item for item, _ in zip(items, seen, strict=False)), key=rank)
    return best, next(seen)


class Worklist:
    def __init__(self, items: list[Item], config: Config, file: LabelFile, *, blind: bool) -> None:
        self._items = items
        self._config = config
        self._file = file
        self._blind = blind
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    @property
    def answered(self) -> int:
        return sum(item.answer is not None for item in self._items)

    def overview(self) -> dict[str, Any]:
        modes = Counter(label.failure_mode for label in self._file.labels if label.source == "human")
        return {
            "blind": self._blind,
            "file": str(self._file.path),
            "modes": [mode for mode, _ in modes.most_common(50) if mode],
            "runs": [self._summary(item) for item in self._items],
        }

    def detail(self, index: int) -> dict[str, Any]:
        item = self._items[index]
        run = item.run
        return {
            **self._summary(item),
            "workflow": run.workflow,
            "started": run.start // 10**6,
            "rows": self._rows(item),
            "steps_left_out": max(0, len(run.steps) - MAX_STEPS_SHOWN),
            "suggestion": None if self._blind else _suggestion(item),
            "notes": [] if self._blind else _notes(run),
        }

    def answer(self, index: int, reply: Reply) -> dict[str, Any]:
        """Save the reply, and give the run's new summary. Raises UserError or OSError."""
        item = self._items[index]
        with self._lock:
            self._refuse_foreign(item.answer)
            if reply.result != "unlabelled":
                item.answer = self._file.save(self._label(item, reply), instead_of=item.answer)
            elif item.answer:
                self._file.remove(item.answer)
                item.answer = None
        return self._summary(item)

    def _refuse_foreign(self, answer: Label | None) -> None:
        if answer and answer.place and not answer.place.startswith(f"{self._file.path}, "):
            raise UserError(f"This run's label is in {answer.place}. To change it, give that file as --out.")

    def _label(self, item: Item, reply: Reply) -> Label:
        failed = reply.result == "failed"
        last, first = evidence.choices(_states(item))
        if failed and not (reply.last_success in last and reply.first_failure in first):
            raise UserError("Both states must be among this run's.")
        return Label(
            trace=item.run.run_id,
            result=reply.result,
            last_success=reply.last_success if failed else "",
            first_failure=reply.first_failure if failed else "",
            failure_mode=one_line(reply.failure_mode, evidence.MAX_MODE_CHARS) if failed else "",
            reason=one_line(reply.reason, evidence.MAX_REASON_CHARS),
            blind=self._blind and (item.answer is None or item.answer.blind),
        )

    def _summary(self, item: Item) -> dict[str, Any]:
        status = "waiting" if evidence.waits(item.run) else item.run.result
        return {
            "id": item.run.run_id,
            "status": "" if self._blind else "judged" if item.judged else status,
            "answer": _view(item.answer) if item.answer else None,
        }

    def _rows(self, item: Item) -> list[dict[str, Any]]:
        """All that can be picked: the start, the steps, states with no step to show, and the workflow."""
        run = item.run
        depths: list[int] = []
        for step in run.steps:
            depths.append(0 if step.scope == NO_STEP else depths[step.scope] + 1)
        rows: list[dict[str, Any]] = []
        for index in sorted(evidence.telling_steps(run)[:MAX_STEPS_SHOWN]):
            step = run.steps[index]
            declared = self._config.states.get(step.state)
            rows.append(
                {
                    "state": step.state,
                    "step": index,
                    "depth": depths[index],
                    "description": declared.description if declared else "",
                    "milliseconds": max(0, step.end - step.start) / 1e6,
                    "ending": step.ending,
                    "error": step.error_type,
                    "input": _payload(step.input),
                    "output": _payload(step.output),
                    "after": None if self._blind else step.predecessor,
                }
            )
        shown = {row["state"] for row in rows}
        states = evidence.real_states(run) if self._blind and not item.answer else _states(item)
        return [
            {"state": START, "only": "last", "description": "Nothing had succeeded."},
            *rows,
            *({"state": state, "description": "No step of it is shown."} for state in states if state not in shown),
            {"state": WORKFLOW_STATE, "only": "first", "description": "The fault lies in no step."},
        ]


def _states(item: Item) -> list[str]:
    """The run's states, and any other that an earlier label names, so that it can be kept."""
    named = [state for label in (item.answer, item.judged) if label for state in label.pair or ()]
    extra = [state for state in named if state not in (START, WORKFLOW_STATE)]
    return list(dict.fromkeys([*evidence.real_states(item.run), *extra]))


def _payload(value: Any) -> str | None:
    return None if value is None else evidence.clip(_outline(value), MAX_PAYLOAD_CHARS)


def _outline(value: Any, depth: int = 0) -> str:
    """Keys and items on lines of their own, and prose with its real line breaks, which reads faster than JSON."""
    if not (value and isinstance(value, dict | list)) or depth >= _MAX_OUTLINE_DEPTH:
        return evidence.as_text(value) or '""'
    if isinstance(value, list):
        return "\n".join("- " + _outline(item, depth + 1).replace("\n", "\n  ") for item in value)
    lines = []
    for key, item in value.items():
        text = _outline(item, depth + 1)
        apart = "\n" in text or (item and isinstance(item, dict | list))
        lines.append(f"{key}:\n{text}".replace("\n", "\n  ") if apart else f"{key}: {text}")
    return "\n".join(lines)


def _view(label: Label) -> dict[str, Any]:
    return {
        "result": label.result,
        "last_success": label.last_success,
        "first_failure": label.first_failure,
        "failure_mode": label.failure_mode,
        "reason": label.reason,
    }


def _suggestion(item: Item) -> dict[str, Any]:
    run = item.run
    if item.judged:
        return {**_view(item.judged), "by": f"The judge {item.judged.model}".strip()}
    pair = None if evidence.waits(run) else failed_pair(run)
    last, first = pair or ("", "")
    return {
        "result": "failed" if run.result == "failed" else "ok",
        "last_success": last,
        "first_failure": first,
        "failure_mode": run.failure_mode or "",
        "reason": run.why,
        "by": "The spans",
        "last_step": run.fault.source_step if pair and run.fault else None,
        "first_step": run.fault.target_step if pair and run.fault else None,
    }


def _notes(run: Run) -> list[str]:
    checks = [f"Check failed: {outcome.name}" for outcome in run.outcomes if outcome.result == "failed"]
    findings = [f"{finding.rule} in {finding.state}: {finding.detail}".removesuffix(": ") for finding in run.findings]
    return [*checks, *findings][:_MAX_NOTES]
