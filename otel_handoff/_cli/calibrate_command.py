"""`otel-handoff calibrate`."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_handoff._cli.arguments import config_option, json_option
from otel_handoff._cli.output import note, print_json, stdout, warn
from otel_handoff._cli.source import Input
from otel_handoff._config import Config, load_config
from otel_handoff._errors import UnknownFormat, UnreadableInput, UserError
from otel_handoff._labels.apply import failed_pair, match_labels, refuse_undeclared
from otel_handoff._labels.calibration import MIN_CALIBRATION_RUNS, Case, calibrate, cases_from_labels
from otel_handoff._labels.evidence import derived_label, waits
from otel_handoff._labels.label import Label, describe
from otel_handoff._labels.label_reader import read_labels
from otel_handoff._reports.plain import counted, plain

MAX_ROWS_SHOWN = 10


@click.command("calibrate")
@click.argument("reference", type=click.Path(readable=False, path_type=Path))
@click.argument("other", type=click.Path(readable=False, allow_dash=True, path_type=Path))
@config_option
@click.option("--follow-sessions", is_flag=True, help="With traces: let a run carry on from its session's last turn.")
@click.option(
    "--min-kappa", type=click.FloatRange(-1, 1), metavar="K", help="Exit with 1 if the pair's kappa is lower."
)
@json_option
def command(
    reference: Path, other: Path, config: str | None, follow_sessions: bool, min_kappa: float | None, as_json: bool
) -> None:
    """Measure how well OTHER agrees with the label file REFERENCE.

    OTHER is a second label file, such as the judge's; or traces, to measure the derived pairs.
    """
    if min_kappa is not None and math.isnan(min_kappa):
        raise UserError("--min-kappa must be a number from -1 to 1.")
    traces = Input([str(other)], config=config, follow_sessions=follow_sessions)
    report = calibrate(_cases(reference, other, traces, load_config(config)))
    if suggested := report["left_out"].get("suggested"):
        warn(
            f"Left out {counted(suggested, 'label')} made with the suggestion in view. People tend to accept one, so "
            "such labels are no evidence. Use 'otel-handoff label --blind'."
        )
    if suggested and not report["n"]:
        if as_json:
            print_json(report)
        click.echo("Failed: no label is left to compare.", err=True)
        raise SystemExit(2 if min_kappa is None else 1)
    if not report["n"]:
        raise UserError(f"No run has an answer in both {reference} and {other}. Runs are matched by the column trace.")
    if as_json:
        print_json(report)
    else:
        _print(stdout(), report)
    if report["n"] < MIN_CALIBRATION_RUNS:
        warn(f"Only {counted(report['n'], 'run')} compared, so the intervals are wide. Aim for {MIN_CALIBRATION_RUNS}.")
    kappa = report["pair"]["kappa"]
    if min_kappa is not None and (kappa is None or round(kappa, 9) < min_kappa):
        found = "undefined, since every label is the same pair" if kappa is None else f"{kappa:.3f}"
        click.echo(f"Failed: the pair's kappa is {found}; --min-kappa is {min_kappa:g}.", err=True)
        raise SystemExit(1)


def _cases(reference: Path, other: Path, traces: Input, config: Config) -> list[Case]:
    truth = read_labels([reference], config)
    try:
        labels = read_labels([other], config)
    except (UnknownFormat, UnreadableInput) as not_labels:
        try:
            return list(_against_traces(read_labels([reference], traces.config), traces))
        except (UnknownFormat, UnreadableInput):
            if other.is_file():
                raise not_labels from None
            raise
    # `label` and `judge` stamp their rows with a time, and take states from traces, which the config may not list.
    both = [*truth, *labels]
    refuse_undeclared(both, {state for label in both if label.time for state in label.pair or ()})
    if {"human", "judge"} <= {label.source for label in labels}:
        note(f"{other} holds labels by people and by a judge; only the judge's are measured.")
        labels = [label for label in labels if label.source == "judge"]
        if other.samefile(reference):
            truth = [label for label in truth if label.source == "human"]
    return cases_from_labels(truth, labels)


def _against_traces(labels: list[Label], traces: Input) -> Iterator[Case]:
    for run, own in match_labels(traces.runs(), labels, warn):
        no_pair = Label(source="derived", result="unlabelled" if waits(run) else "ok")
        yield Case(run.run_id, own, [derived_label(run) if failed_pair(run) and not waits(run) else no_pair])


def _print(console: Console, report: dict[str, Any]) -> None:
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
