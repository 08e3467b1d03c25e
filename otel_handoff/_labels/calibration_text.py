"""What `calibration` has measured, as tables in a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_handoff._labels.label import describe
from otel_handoff._reports.plain import counted, plain

MAX_ROWS_SHOWN = 10


def print_calibration(console: Console, report: dict[str, Any]) -> None:
    blind = f", {report['blind']:,} of them labelled blind" if report["blind"] else ""
    console.print(Text(f"{counted(report['n'], 'run')} compared{blind}", style="bold"))
    reasons = {
        "only_reference": "only in the reference",
        "only_other": "only in the other",
        "unlabelled": "that one side left without a pair",
        "suggested": "labelled with the suggestion in view",
    }
    if left_out := [f"{number:,} {reasons[kind]}" for kind, number in report["left_out"].items() if number]:
        console.print(f"Left out: {', '.join(left_out)}.")
    scores = ("agreement", "kappa")
    whole = [(name.replace("_", " "), *_scores(report[name])) for name in ("pair", "last_success", "first_failure")]
    _table(console, "Agreement, with 95% intervals", ("", *scores), whole)
    states = [
        (row["state"], f"{row['reference']}/{row['other']}/{row['both']}", *_scores(row)) for row in report["states"]
    ]
    _table(console, "Each state as the first failure", ("", "ref/other/both", *scores), states, most=None)
    prompts = [
        (f"{row['model']} v{row['version'] or '?'} {row['hash']}".strip(), str(row["n"]), *_scores(row["pair"]))
        for row in report["prompts"]
    ]
    _table(console, "The pair, by model and prompt", ("", "runs", *scores), prompts, most=None)
    confusions = [(str(row["runs"]), _pair(row["reference"]), _pair(row["other"])) for row in report["confusions"]]
    _table(console, "Most confused", ("runs", "reference", "other"), confusions)
    if report["disagreements"]:
        console.print(Text("\nRuns to look at, with 'otel-handoff show'", style="bold"))
    for row in report["disagreements"][:MAX_ROWS_SHOWN]:
        console.print(Text(plain(row["run_id"]), style="cyan"))
        for side in ("reference", "other"):
            line = Text(f"  {side:<10}{plain(_pair(row[side]))}  ").append(plain(row[f"{side}_reason"]), "dim")
            console.print(line, no_wrap=True, overflow="ellipsis")
    _more(console, len(report["disagreements"]) - MAX_ROWS_SHOWN)


def _table(
    console: Console,
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    most: int | None = MAX_ROWS_SHOWN,
) -> None:
    if not rows:
        return
    console.print(Text(f"\n{title}", style="bold"))
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("", "reference", "other"))
    for row in rows[:most]:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console.print(table)
    _more(console, len(rows) - (most or len(rows)))


def _more(console: Console, number: int) -> None:
    if number > 0:
        console.print(Text(f"and {number:,} more, in --json", style="dim"))


def _scores(scores: dict[str, Any] | None) -> tuple[str, str]:
    if scores is None:
        return "no answers", ""
    low, high = scores["agreement_interval"]
    share = f"{scores['agreement']:4.0%} ({low * 100:.0f}-{high:.0%})"
    if scores["kappa"] is None:
        return share, "undefined"
    low, high = scores["kappa_interval"]
    return share, f"{scores['kappa']:z5.2f} ({low:z.2f}, {high:z.2f})"


def _pair(cell: dict[str, str] | None) -> str:
    return describe((cell["from"], cell["to"]) if cell else None)
