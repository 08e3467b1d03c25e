"""What the panel shows of a run: all that `otel-handoff show` prints, in plain words, for `runView` in panel.js."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from otel_handoff._engine.runs import NO_STEP, Fault, Run
from otel_handoff._reports import phrases, run_text
from otel_handoff._reports.cells import edge_at, known_cause
from otel_handoff._reports.earlier_turns import Turn
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.run_story import StoryEntry
from otel_handoff._reports.run_view import Omission, RunView, shortened, view_of
from otel_handoff._reports.short_names import with_checksum

MAX_STEPS = 50
"""Steps of one run: those around its fault. As many more parts tell what was said between them."""
MAX_FINDINGS = 20
"""Of one run, and as many outcomes."""
MAX_TEXT = 2000
"""Characters of a message or a reason."""
MAX_NAME = 120
MAX_TURNS = 5
"""Earlier turns of its session, and as many earlier messages of its chat."""

_RUN_TEXT = 60_000
"""Characters of all a run's messages. Where there are many, each is cut shorter."""
_LEAST_TEXT = 100

_RESOLUTIONS = {"healed": "; healed: a later attempt worked", "absorbed": "; absorbed: caught, but not fixed"}
_BASES = {
    "declared": "named by the app or its framework",
    "order": "told from the order of the steps",
    "ambiguous": "a guess, since several steps had just ended",
}
_BEHAVIORS = {"failed": "one failed", "unknown": "one has no clear result", "passed": "passed", "skipped": "skipped"}


def run_data(run: Run, content: bool) -> dict[str, Any]:
    marks = _marked_steps(run)
    view = _view(run, marks, content)
    outside = [fault for fault in run.faults if fault.target_step == NO_STEP]
    data = {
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
        "steps": _steps(run, view),
        "outside": [[clip(fault.target), _fault_words(fault)] for fault in outside[:MAX_FINDINGS]],
        "findingCount": len(run.findings),
        "findings": [
            [clip(finding.rule), clip(finding.state), clip(finding.path), _sentence(finding.detail, 300)]
            for finding in run.findings[:MAX_FINDINGS]
        ],
        "outcomeCount": len(run.outcomes),
        "outcomes": [_sentence(run_text.outcome(each).plain, 300) for each in run.outcomes[:MAX_FINDINGS]],
    }
    if view.has_content:
        data["chat"] = [_lines(view.request), _lines(view.answer), clip(view.answered_by), _entries(view.earlier)]
    if run.fault and run.error_type and run.fault.message:
        data["message"] = _lines(run.fault.message) if content else ""
    return data | ({"isCut": True} if content and view.is_cut else {})


def turn_data(turn: Turn, content: bool) -> list[Any]:
    """The run's place in its session, and each earlier turn's number, id, result and request."""
    earlier = [
        [number, clip(run.run_id), run.result, plain(run_text.in_brief(view_of(run).request, 100)) if content else ""]
        for number, run in turn.numbered(MAX_TURNS)
    ]
    return [str(turn), earlier]


def _view(run: Run, marks: tuple[int, int], content: bool) -> RunView:
    view = view_of(run)
    parts = view.shown
    if not content:  # Even so the run may hold its errors' messages.
        parts = [replace(part, entries=()) for part in parts if part.opens_step]
        view = RunView(parts=tuple(parts))
    steps = _shown_steps(run, *marks) | {NO_STEP}
    places = [place for place, part in enumerate(parts) if part.step in steps]
    centre = max((place for place in places if parts[place].step == marks[1]), default=len(parts))
    others = sorted((place for place in places if not parts[place].opens_step), key=lambda n: abs(n - centre))
    kept = set(places).difference(others[MAX_STEPS:])
    chars = _RUN_TEXT // (1 + sum(len(parts[place].entries) for place in kept))
    return shortened(view, max(_LEAST_TEXT, min(chars, MAX_TEXT)), list(kept), earlier=MAX_TURNS, system_chars=300)


def _steps(run: Run, view: RunView) -> list[dict[str, Any]]:
    """Each a step with its number `n`, or only what was `said` between steps, or a `gap`."""
    faults: defaultdict[int, list[str]] = defaultdict(list)
    for fault in run.faults:
        faults[fault.target_step].append(_fault_words(fault))
    rules: defaultdict[str, set[str]] = defaultdict(set)
    for finding in run.findings:
        for span_id in finding.span_ids:
            rules[span_id].add(finding.rule)

    items: list[dict[str, Any]] = []
    for part in view.parts:
        if isinstance(part, Omission):
            items.append({"gap": str(part)})
            continue
        shown: dict[str, Any] = {"depth": part.depth, "said": _entries(part.entries)}
        if part.opens_step:
            index, step = part.step, run.steps[part.step]
            shown |= {
                "n": index,
                "state": clip(step.state),
                "at": (step.start - run.start) // 1000,
                "for": max(0, step.end - step.start) // 1000,
                "notes": _sentence(run_text.step_facts(run, index, index in faults, timed=False), 300),
                "faults": list(dict.fromkeys(faults.get(index, ())))[:MAX_FINDINGS],
                "rules": sorted(rules.get(step.span_id, ())),
            }
        elif part.step != NO_STEP:
            shown["resumes"] = clip(run.steps[part.step].state)
        items.append({key: value for key, value in shown.items() if value or key == "n"})
    return items


def _entries(entries: Iterable[StoryEntry]) -> list[list[str]]:
    return [[entry.role, clip(entry.name), _lines(entry.text)] for entry in entries]


def _marked_steps(run: Run) -> tuple[int, int]:
    """The steps of the last success and the first failure. A label may name states alone."""
    if run.labelled_steps[1] != NO_STEP:
        return run.labelled_steps
    if edge := edge_at(run, (run.last_success, run.first_failure)):
        return edge.source_step, edge.target_step
    return NO_STEP, next((index for index, step in enumerate(run.steps) if step.state == run.first_failure), NO_STEP)


def _shown_steps(run: Run, last_success: int, first_failure: int) -> set[int]:
    count = len(run.steps)
    if count <= MAX_STEPS:
        return set(range(count))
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
    return shown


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


def _lines(text: str) -> str:
    return "\n".join(map(plain, text.strip("\n").expandtabs(4).splitlines()))


def _sentence(text: str, most: int = MAX_TEXT) -> str:
    return plain(text if len(text) <= most else text[:most] + "…")


def clip(name: str | None) -> str:
    """A name or an id as the page's data and its address hold it."""
    return with_checksum(name, MAX_NAME) if name else ""
