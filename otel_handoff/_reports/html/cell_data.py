"""What the panel shows of a cell, but for its runs. `cellView` in panel.js reads it."""

from typing import Any

from otel_handoff._names import UNKNOWN
from otel_handoff._reports import phrases
from otel_handoff._reports.cell_samples import CellSamples
from otel_handoff._reports.cells import Cell, Pair, ranked
from otel_handoff._reports.explanation import explain
from otel_handoff._reports.explanation_text import sections
from otel_handoff._reports.html.run_data import clip
from otel_handoff._reports.plain import counted, plain


def explanation_data(samples: CellSamples, pair: Pair) -> list[Any]:
    """What `otel-handoff explain` says, as headings with lines. Each line is a text and the id of an example run.

    Where no run failed, it is about the caught faults. The suspects stand with the failures that have no state.
    """
    cell = samples.cells.get(pair)
    if cell is None or not (cell.failing.count or cell.caught.count):
        return []
    found = explain(samples, pair, caught=not cell.failing.count, with_suspects=UNKNOWN in pair)
    return [[title, [[plain(line.text), clip(line.example)] for line in lines]] for title, lines in sections(found)]


def cell_data(cell: Cell) -> dict[str, Any]:
    return {
        "from": plain(cell.source),
        "to": plain(cell.target),
        "failures": cell.failures,
        "otherRuns": cell.other_runs,
        "taken": cell.runs,
        "facts": _facts(cell),
    }


def _facts(cell: Cell) -> dict[str, str]:
    facts = {"Transitions": f"{cell.transitions:,}" if cell.transitions else ""}
    if cell.rate is not None and cell.interval:
        facts["Rate"] = f"{phrases.percent(cell.rate)} (95% interval {phrases.between(cell.interval)})"
    facts["Note"] = phrases.rate_note(cell)
    facts["Causes"] = phrases.tally(ranked(cell.known_causes))
    facts["What failed"] = phrases.errors(cell.errors, 10)
    facts["Failure modes"] = phrases.tally(ranked(cell.failure_modes), 10)
    facts["Located"] = phrases.located(ranked(cell.sources))
    if cell.ambiguous:
        facts["Ambiguous"] = f"in {counted(cell.ambiguous, 'run')}, another state may have been the last success"
    facts["Caught faults"] = phrases.caught(cell, 10)
    if cell.faults > cell.failures + cell.caught:
        facts["All faults"] = f"{cell.faults:,}, with those that came after a run's first failure"
    spent = [cell.nanoseconds and phrases.duration(cell.nanoseconds), cell.tokens and counted(cell.tokens, "token")]
    facts["Spent"] = ", ".join(part for part in spent if isinstance(part, str))
    return {name: plain(text) for name, text in facts.items() if text}
