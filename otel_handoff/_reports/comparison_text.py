"""A comparison in a terminal."""

from collections import Counter

from rich.console import Console
from rich.text import Text

from otel_handoff._reports import phrases
from otel_handoff._reports.comparison import CHANGES, Comparison, Difference, Sample
from otel_handoff._reports.plain import counted, plain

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


def _sample(sample: Sample) -> str:
    return "no runs" if sample.rate is None else f"{phrases.percent(sample.rate)} ({sample.failures}/{sample.runs})"
