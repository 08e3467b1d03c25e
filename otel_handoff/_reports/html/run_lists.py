"""The runs that a page lists: the newest of each cell, cut down to what the page shows."""

import heapq
import json
from collections import defaultdict
from typing import Any

import msgspec

from otel_handoff._engine.runs import NO_STEP, Fault, Run
from otel_handoff._reports import phrases, run_text
from otel_handoff._reports.cells import Pair, known_cause
from otel_handoff._reports.matrix import Listing
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.short_names import with_checksum

MAX_RUNS_PER_CELL = 200
"""Runs that failed there, and as many that only had a fault there."""
MAX_RUNS = 3000
"""Runs in all the lists together; the longest lists give way first, and each keeps at least one."""
MAX_RUNS_WITH_CONTENT = 300
MAX_STEPS = 50
"""Steps of one run: those around its fault."""
MAX_FINDINGS = 20
"""Of one run, and as many outcomes."""
MAX_TEXT = 1000
"""Characters of a payload or a reason."""
MAX_NAME = 120

_RESOLUTIONS = {"healed": "; healed: a later attempt worked", "absorbed": "; absorbed: caught, but not fixed"}
_BASES = {
    "declared": "named by the app or its framework",
    "order": "told from the order of the steps",
    "ambiguous": "a guess, since several steps had just ended",
}
_BEHAVIORS = {"failed": "one failed", "unknown": "one has no clear result", "passed": "passed", "skipped": "skipped"}

_Entry = tuple[int, str, bytes]
"""A run's start, its id, and its JSON."""


class RunLists:
    """What is kept depends on the set of runs alone, never on their order."""

    def __init__(self, content: bool) -> None:
        self.quota = MAX_RUNS_PER_CELL
        """Each list is sure to hold so many of its newest runs."""
        self._content = content
        self._room = MAX_RUNS_WITH_CONTENT if content else MAX_RUNS
        self._heaps: defaultdict[Listing, dict[str, list[_Entry]]] = defaultdict(dict)

    def add(self, listing: Listing, run: Run, workflow: str = "") -> None:
        """Each `workflow` has lists of its own, so that a busy one does not crowd out the others."""
        heap = self._heaps[listing].setdefault(workflow, [])
        if len(heap) >= self.quota:
            if (run.start, run.run_id) > heap[0][:2]:
                heapq.heapreplace(heap, (run.start, run.run_id, self.encode(run)))
            return
        heapq.heappush(heap, (run.start, run.run_id, self.encode(run)))
        self._room -= 1
        while self._room < 0 and self.quota > 1:
            self.quota -= 1
            for other in (heap for heaps in self._heaps.values() for heap in heaps.values()):
                if len(other) > self.quota:
                    heapq.heappop(other)
                    self._room += 1

    def of(self, pair: Pair) -> list[msgspec.Raw]:
        """As JSON: the runs that failed there before the others, and the newest first."""
        lists = (self._heaps.get(Listing(pair, failed_here), {}) for failed_here in (True, False))
        entries = (sorted((entry for heap in heaps.values() for entry in heap), reverse=True) for heaps in lists)
        return [msgspec.Raw(encoded) for each in entries for *_, encoded in each]

    def failures(self, pair: Pair) -> int:
        """How many of `of(pair)` failed there."""
        return sum(map(len, self._heaps.get(Listing(pair, True), {}).values()))

    def encode(self, run: Run) -> bytes:
        """All that `otel-handoff show` prints of a run, in plain words."""
        marks = _marked_steps(run)
        faults: defaultdict[int, list[str]] = defaultdict(list)
        for fault in run.faults:
            faults[fault.target_step].append(_fault_words(fault))
        outside = [fault for fault in run.faults if fault.target_step == NO_STEP]
        return msgspec.json.encode(
            {
                "id": clip(run.run_id),
                "trace": clip(run.trace_id),
                "workflow": clip(run.workflow),
                "result": run.result,
                "pair": [clip(run.last_success), clip(run.first_failure)],
                "error": clip(run.error_type or known_cause(run)),
                "mode": clip(run.failure_mode),
                "why": _sentence(run.why),
                "start": run.start // 10**6,
                "for": max(0, run.end - run.start) // 1000,
                "facts": _facts(run),
                "marks": marks,
                "stepCount": len(run.steps),
                "steps": self._steps(run, marks, faults),
                "outside": [[clip(fault.target), _fault_words(fault)] for fault in outside[:MAX_FINDINGS]],
                "findingCount": len(run.findings),
                "findings": [
                    [clip(finding.rule), clip(finding.state), clip(finding.path), _sentence(finding.detail, 300)]
                    for finding in run.findings[:MAX_FINDINGS]
                ],
                "outcomeCount": len(run.outcomes),
                "outcomes": [_sentence(run_text.outcome(each).plain, 300) for each in run.outcomes[:MAX_FINDINGS]],
            }
        )

    def _steps(self, run: Run, marks: tuple[int, int], faults: dict[int, list[str]]) -> list[dict[str, Any]]:
        depths: list[int] = []
        for step in run.steps:
            depths.append(0 if step.scope == NO_STEP else depths[step.scope] + 1)
        rules: defaultdict[str, set[str]] = defaultdict(set)
        for finding in run.findings:
            for span_id in finding.span_ids:
                rules[span_id].add(finding.rule)

        steps = []
        for index in _shown_steps(run, *marks):
            step = run.steps[index]
            shown = {
                "n": index,
                "state": clip(step.state),
                "depth": depths[index],
                "at": (step.start - run.start) // 1000,
                "for": max(0, step.end - step.start) // 1000,
                "notes": _sentence(run_text.step_facts(run, index, index in faults, timed=False), 300),
                "faults": list(dict.fromkeys(faults.get(index, ())))[:MAX_FINDINGS],
                "rules": sorted(rules.get(step.span_id, ())),
                "input": self._payload(step.input),
                "output": self._payload(step.output),
            }
            steps.append({key: value for key, value in shown.items() if value or key == "n"})
        return steps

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


def _facts(run: Run) -> dict[str, str | None]:
    cause = known_cause(run)
    spent = [phrases.duration(run.end - run.start)] if run.end > run.start else []
    facts = {
        "Workflow": clip(run.workflow),
        "Service": clip(f"{run.service} {run.version}".strip()),
        "Session": run.session and clip(run.session) + (", resumed after a pause" if run.resumed else ""),
        "Spent": ", ".join([*spent, counted(run.tokens, "token")] if run.tokens else spent),
        "Cause": cause and phrases.CAUSES[cause],
        "What failed": clip(run_text.what_failed(run)),
        "Failure mode": clip(run.failure_mode),
        "Located": run.first_failure and phrases.SOURCES[run.source],
        "Last success": run.basis and _BASES[run.basis],
    }
    if run.start:
        facts["Execution"] = "no error or time-out is left" if run.execution == "ok" else "an error or time-out is left"
        facts["Outcomes"] = _BEHAVIORS[run.behavior] if run.behavior else "none recorded"
    return {name: text for name, text in facts.items() if text}


def _fault_words(fault: Fault) -> str:
    what = run_text.what_failed(fault)
    words = phrases.CAUSES[fault.cause] + (f" ({what})" if what else "") + _RESOLUTIONS.get(fault.resolution, "")
    return _sentence(words[0].upper() + words[1:])


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _sentence(text: str, most: int = MAX_TEXT) -> str:
    return plain(_cut(text, most))


def clip(name: str | None) -> str:
    """A name or an id as the page's data and its address hold it."""
    return with_checksum(name, MAX_NAME) if name else ""
