"""Whether each cell got worse or better between two sets of runs, and how a terminal says so."""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from otel_handoff._reports import phrases
from otel_handoff._reports.cells import Cell, Pair
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.stats import difference_interval, fisher, holm, smallest_p

ALPHA = 0.05
"""The chance of any false `worse` or `better` in one comparison."""

SAME_WITHIN = 0.25
"""A change that is not shown is `same` only if its interval rules out a move of this size."""

Change = Literal["worse", "better", "same", "too_few"]
CHANGES: tuple[Change, ...] = ("worse", "better", "same", "too_few")


class Failures(Struct, frozen=True):
    """One side's failed runs, out of so many runs."""

    failures: int
    runs: int

    @property
    def rate(self) -> float | None:
        return self.failures / self.runs if self.runs else None

    def to_json(self) -> dict[str, Any]:
        return {"failures": self.failures, "runs": self.runs, "rate": self.rate}


class Difference(Struct):
    """One cell, or the whole, before and after. `_decide` fills in the change, its interval and its p-value."""

    before: Failures
    after: Failures
    among: Literal["runs_through", "all_runs"]
    change: Change = "too_few"
    interval: tuple[float, float] | None = None
    p_value: float | None = None

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.before.failures, self.before.runs, self.after.failures, self.after.runs

    @property
    def failures(self) -> int:
        return self.before.failures + self.after.failures

    @property
    def size(self) -> float | None:
        return None if self.before.rate is None or self.after.rate is None else self.after.rate - self.before.rate

    def to_json(self) -> dict[str, Any]:
        return {
            "change": self.change,
            "before": self.before.to_json(),
            "after": self.after.to_json(),
            "among": self.among,
            "difference": self.size,
            "interval": self.interval and list(self.interval),
            "p_value": self.p_value,
        }


class Comparison:
    """The unit is the run, not the transition: the rounds of one loop are no independent trials."""

    def __init__(self, before: Matrix, after: Matrix) -> None:
        self.overall = Difference(
            Failures(before.failed, before.total), Failures(after.failed, after.total), "all_runs"
        )
        cells = {pair: _difference(pair, before, after) for pair in before.cells.keys() | after.cells.keys()}
        self.tests = _decide([self.overall, *cells.values()])
        self.cells = dict(sorted(cells.items(), key=lambda item: (_rank(item[1]), item[0])))

    @property
    def worse(self) -> bool:
        return any(difference.change == "worse" for difference in (self.overall, *self.cells.values()))

    def to_json(self) -> dict[str, Any]:
        return {
            "worse": self.worse,
            "alpha": ALPHA,
            "tests": self.tests,
            "overall": self.overall.to_json(),
            "cells": [{"from": pair[0], "to": pair[1], **cell.to_json()} for pair, cell in self.cells.items()],
        }


def _difference(pair: Pair, before: Matrix, after: Matrix) -> Difference:
    old, new = (matrix.cells.get(pair) or Cell(*pair) for matrix in (before, after))
    if all(cell.rate is not None and cell.rated_failures == cell.failures for cell in (old, new)):
        return Difference(Failures(old.failures, old.runs), Failures(new.failures, new.runs), "runs_through")
    # A path that is new, gone or has no rate can still fail more runs than it did.
    return Difference(Failures(old.failures, before.total), Failures(new.failures, after.total), "all_runs")


def _decide(differences: list[Difference]) -> int:
    """Fills in each change, and gives the number of tests that were corrected for."""
    usable = [difference for difference in differences if difference.size is not None]
    # A cell too sparse ever to reach ALPHA can raise no false alarm, so it need not make the others' tests stricter.
    tested = [d for d in usable if smallest_p(d.failures, d.before.runs, d.after.runs) <= ALPHA]
    for difference, p_value in zip(tested, holm([fisher(*d.counts) for d in tested]), strict=True):
        difference.p_value = p_value
    for difference in usable:
        low, high = difference.interval = difference_interval(*difference.counts, ALPHA / max(1, len(tested)))
        if difference.p_value is not None and difference.p_value <= ALPHA:
            # Holm's later steps are less strict than the interval, and have ruled out its other side of zero.
            rose = (difference.size or 0) > 0
            difference.change = "worse" if rose else "better"
            difference.interval = (max(low, 0.0), high) if rose else (low, min(high, 0.0))
        elif max(-low, high) < SAME_WITHIN and not _suspicious(difference):
            difference.change = "same"
    return len(tested)


def _suspicious(difference: Difference) -> bool:
    """1 failure against 8 may be chance, but nobody would call it the same."""
    lower, higher = sorted((difference.before, difference.after), key=lambda sample: sample.rate or 0)
    expected = lower.failures * higher.runs / lower.runs
    return higher.failures >= max(2 * expected, expected + 3)


def _rank(difference: Difference) -> tuple[int, float, int]:
    decided = difference.change in ("worse", "better")
    extra_failures = abs(difference.size or 0) * difference.after.runs
    return CHANGES.index(difference.change) if decided else 2, -extra_failures, -difference.failures


UNDECIDED_SHOWN = 8

_STYLES = {"worse": "bold red", "better": "bold blue", "same": "", "too_few": "yellow"}


def print_comparison(console: Console, comparison: Comparison, before: str, after: str) -> None:
    """Every cell that changed, then the largest moves that may be chance."""
    changes = Counter(difference.change for difference in comparison.cells.values())
    console.print(_verdict(comparison, changes["worse"], changes["better"]))
    console.print(Text(f"Before: {plain(before)}\nAfter:  {plain(after)}", "dim"), soft_wrap=True)
    console.print()
    _print_difference(console, "all runs", comparison.overall, "")

    failing = [item for item in comparison.cells.items() if item[1].failures]
    shown = failing[: changes["worse"] + changes["better"] + UNDECIDED_SHOWN]
    for pair, difference in shown:
        among = ", of all runs" if difference.among == "all_runs" else ""
        _print_difference(console, plain(phrases.arrow(pair)), difference, among)

    console.print()
    summary = ", ".join(f"{changes[change]:,} {change}" for change in CHANGES)
    hidden = len(comparison.cells) - len(shown)
    console.print(Text(f"Cells: {summary}." + (f" --json lists the {hidden:,} not shown." if hidden else "")))
    console.print(
        Text(
            "A cell's rate is the share of the runs through it that failed there. In brackets: "
            f"the change's 95% interval, corrected for {counted(max(1, comparison.tests), 'test')}.",
            "dim",
        )
    )


def _verdict(comparison: Comparison, worse: int, better: int) -> Text:
    if worse:
        return Text(f"Worse in {counted(worse, 'cell')}.", _STYLES["worse"])
    if comparison.worse:
        return Text("Worse overall, though no one cell stands out.", _STYLES["worse"])
    if better:
        return Text(f"Better in {counted(better, 'cell')}, and none is shown to be worse.", _STYLES["better"])
    if comparison.overall.change == "better":
        return Text("Better overall, and no cell is shown to be worse.", _STYLES["better"])
    if comparison.overall.change == "too_few":
        return Text("Too few runs to tell.", "bold yellow")
    return Text("No change beyond chance.", "bold")


def _print_difference(console: Console, name: str, difference: Difference, among: str) -> None:
    console.print(Text.assemble((f"{difference.change:<9}", _STYLES[difference.change]), name), soft_wrap=True)
    figures = f"{_sample(difference.before)} to {_sample(difference.after)}{among}"
    if difference.size is not None and difference.interval:
        low, high = difference.interval
        figures += f": {difference.size * 100:+.1f} points ({low * 100:+.1f} to {high * 100:+.1f})"
    console.print(Text(" " * 9 + figures, "dim"), soft_wrap=True)


def _sample(sample: Failures) -> str:
    return "no runs" if sample.rate is None else f"{phrases.percent(sample.rate)} ({sample.failures}/{sample.runs})"
