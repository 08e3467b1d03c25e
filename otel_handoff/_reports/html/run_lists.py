"""The runs that a page lists: the newest of each cell, cut down to what the page shows."""

import heapq
import json
from typing import Any

import msgspec

from otel_handoff._engine.runs import NO_STEP, Run, Step
from otel_handoff._reports.cells import Pair
from otel_handoff._reports.plain import plain

MAX_RUNS_PER_CELL = 200
MAX_RUNS = 3000
"""Runs in all the lists together; the longest lists give way first, and each keeps at least one."""
MAX_RUNS_WITH_CONTENT = 300
MAX_STEPS = 50
"""Steps of one run: those around its fault."""
MAX_FINDINGS = 10
MAX_TEXT = 1000
"""Characters of a payload or a reason."""
MAX_NAME = 120


class RunLists:
    """What is kept depends on the set of runs alone, never on their order."""

    def __init__(self, content: bool) -> None:
        self._content = content
        self._room = MAX_RUNS_WITH_CONTENT if content else MAX_RUNS
        self._quota = MAX_RUNS_PER_CELL
        self._heaps: dict[Pair, list[tuple[tuple[bool, int, str], bytes]]] = {}

    def add(self, pair: Pair, run: Run) -> None:
        heap = self._heaps.setdefault(pair, [])
        rank = run.result == "failed", run.start, run.run_id
        if len(heap) >= self._quota:
            if rank > heap[0][0]:
                heapq.heapreplace(heap, (rank, self.encode(run)))
            return
        heapq.heappush(heap, (rank, self.encode(run)))
        self._room -= 1
        while self._room < 0 and self._quota > 1:
            self._quota -= 1
            for other in self._heaps.values():
                if len(other) > self._quota:
                    heapq.heappop(other)
                    self._room += 1

    def of(self, pair: Pair) -> list[msgspec.Raw]:
        """As JSON: failed runs before recovered ones, and the newest first."""
        return [msgspec.Raw(encoded) for _, encoded in sorted(self._heaps.get(pair, ()), reverse=True)]

    def encode(self, run: Run) -> bytes:
        last_success, first_failure = _marked_steps(run)
        faults = {fault.target_step: f"{fault.cause}, {fault.resolution}" for fault in reversed(run.faults)}
        depths: list[int] = []
        for step in run.steps:
            depths.append(0 if step.scope == NO_STEP else depths[step.scope] + 1)

        steps = []
        for index in _shown_steps(run, last_success, first_failure):
            step = run.steps[index]
            shown = {
                "n": index,
                "state": _clip(step.state),
                "depth": depths[index],
                "at": (step.start - run.start) // 1000,
                "for": max(0, step.end - step.start) // 1000,
                "notes": _notes(step, faults.get(index)),
                "fault": index in faults,
                "input": self._payload(step.input),
                "output": self._payload(step.output),
            }
            steps.append({key: value for key, value in shown.items() if value or key == "n"})
        return msgspec.json.encode(
            {
                "id": _clip(run.run_id),
                "trace": _clip(run.trace_id),
                "workflow": _clip(run.workflow),
                "session": _clip(run.session),
                "result": run.result,
                "pair": [_clip(run.last_success), _clip(run.first_failure)],
                "cause": run.cause,
                "basis": run.basis,
                "source": run.source,
                "mode": _clip(run.failure_mode),
                "why": _clip(run.why, MAX_TEXT),
                "start": run.start // 10**6,
                "for": max(0, run.end - run.start) // 1000,
                "tokens": run.tokens,
                "marks": [last_success, first_failure],
                "stepCount": len(run.steps),
                "steps": steps,
                "findingCount": len(run.findings),
                "findings": [
                    [_clip(finding.rule), _clip(finding.state), _clip(finding.path), _clip(finding.detail, 300)]
                    for finding in run.findings[:MAX_FINDINGS]
                ],
            }
        )

    def _payload(self, value: Any) -> str:
        if not self._content or value is None:
            return ""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr, skipkeys=True)
        return "\n".join(map(plain, _cut(text, MAX_TEXT).splitlines()))


def _marked_steps(run: Run) -> tuple[int, int]:
    """The steps of the last success and the first failure. A label names states, so its steps are looked for."""
    pair = run.last_success, run.first_failure
    for fault in [*([run.fault] if run.fault else []), *run.faults]:
        if (fault.source, fault.target) == pair:
            return fault.source_step, fault.target_step
    for transition in run.transitions:
        if (transition.source, transition.target) == pair:
            return transition.source_step, transition.target_step
    return NO_STEP, next((index for index, step in enumerate(run.steps) if step.state == pair[1]), NO_STEP)


def _shown_steps(run: Run, last_success: int, first_failure: int) -> list[int]:
    count = len(run.steps)
    if count <= MAX_STEPS:
        return list(range(count))
    centre = first_failure if first_failure != NO_STEP else count - 1
    shown = {0, last_success} - {NO_STEP}
    scope = centre
    while scope != NO_STEP and len(shown) < MAX_STEPS // 2:
        shown.add(scope)
        scope = run.steps[scope].scope
    for distance in range(1, MAX_STEPS):
        for index in (centre - distance, centre + distance):
            if 0 <= index < count and len(shown) < MAX_STEPS:
                shown.add(index)
    return sorted(shown)


def _notes(step: Step, fault: str | None) -> str:
    inferred = step.attempt_kind == "retry" and step.attempt is None
    notes = (
        fault or (step.ending if step.ending != "well" else ""),
        _clip(step.error_type),
        "derived from messages" if step.derived else "",
        "inferred retry" if inferred else step.attempt_kind,
        "side effect" if step.side_effect else "",
        "predecessor ambiguous" if step.basis == "ambiguous" else "",
    )
    return " · ".join(filter(None, notes))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _clip(text: str | None, most: int = MAX_NAME) -> str:
    return plain(_cut(text, most)) if text else ""
