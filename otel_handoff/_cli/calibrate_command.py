"""`otel-handoff calibrate`."""

import math
from collections.abc import Iterator
from pathlib import Path

import click

from otel_handoff._cli.arguments import config_option, json_option
from otel_handoff._cli.output import note, print_json, stdout, warn
from otel_handoff._cli.source import Input
from otel_handoff._config import Config, load_config
from otel_handoff._errors import UnknownFormat, UnreadableInput, UserError
from otel_handoff._labels.apply import failed_pair, match_labels, refuse_undeclared
from otel_handoff._labels.calibration import MIN_CALIBRATION_RUNS, Case, calibrate, cases_from_labels
from otel_handoff._labels.calibration_text import print_calibration
from otel_handoff._labels.evidence import derived_label, waits
from otel_handoff._labels.label import Label
from otel_handoff._labels.label_reader import read_labels
from otel_handoff._reports.plain import counted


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
        print_calibration(stdout(), report)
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
