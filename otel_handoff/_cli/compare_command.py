"""`otel-handoff compare`."""

import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

import click

from otel_handoff._cli.arguments import Moment, json_option, reading
from otel_handoff._cli.output import print_json, stdout, warn
from otel_handoff._cli.source import Input
from otel_handoff._cli.zoom_options import checking_inside, notices_for, viewing
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._names import WORKFLOW
from otel_handoff._reports.comparison import Comparison, print_comparison
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.phrases import moment
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_filters import values_of
from otel_handoff._reports.zoom import View

MAX_GROUPS = 1000
"""Distinct values of --by."""

_OF_THE_ROOT = ("service.version", "service.name", WORKFLOW)
"""A run across services has several of these, and counts under its root's. Of any other key, all values count."""


class Side(NamedTuple):
    name: str
    matrix: Matrix


@click.command()
@reading
@viewing
@click.option(
    "--by", metavar="KEY", help="Split one input by this attribute, or `model`, and compare its last two values."
)
@click.option("--before", metavar="VALUE", help="With --by: the value to compare against.")
@click.option("--after", metavar="VALUE", help="With --by: the value to judge.")
@click.option("--at", type=Moment(), help="Split one input at the time of the deploy: 2h, 2026-03-01T14:30Z.")
@click.option("--fail-on-worse", is_flag=True, help="Exit with 1 if a cell, or the whole, is worse.")
@json_option
def command(
    source: Input,
    view: View,
    by: str | None,
    before: str | None,
    after: str | None,
    at: int | None,
    fail_on_worse: bool,
    as_json: bool,
) -> None:
    """Tells which transitions got worse or better, beyond what chance explains.

    Give two inputs, BEFORE and AFTER, or split one with --by or --at.
    """
    if by and at is not None:
        raise UserError("--by and --at both split the input: choose one.")
    if not by and (before or after):
        raise UserError("--before and --after choose values of --by. To compare files, write: compare BEFORE AFTER.")
    if before and before == after:
        raise UserError(f"--before and --after are both {before!r}.")
    if by or at is not None:
        if not source.has_traces:
            raise UserError("A comparison needs traces: labels alone do not say how many runs went well.")
        runs = checking_inside(source.runs(attributes=(by,) if by else ()), view, source)
        if at is None:
            old, new = _split_by(runs, by or "", before, after, source, view)
        else:
            old, new = _split_at(runs, at, source, view)
        skipped = source.read.skipped
    else:
        old, new, skipped = _two_inputs(source, view)
    for side in (old, new):
        if not side.matrix.total:
            raise UnreadableInput(f"Nothing to compare: there are no runs for {side.name}.")

    comparison = Comparison(old.matrix, new.matrix)
    notices = [*notices_for(source, view), *dict.fromkeys(old.matrix.notices() + new.matrix.notices())]
    if as_json:
        names = {"before": old.name, "after": new.name}
        print_json({**names, **comparison.to_json(), "skipped": skipped, "notices": notices})
    else:
        print_comparison(stdout(), comparison, old.name, new.name)
    for notice in notices:
        warn(notice)
    if fail_on_worse and comparison.worse:
        sys.exit(1)


def _two_inputs(source: Input, view: View) -> tuple[Side, Side, int]:
    paths = source.given_paths
    if len(paths) != 2:
        raise UserError("Give two inputs, BEFORE and AFTER, or split one with --by service.version or --at TIME.")
    if paths == ["-", "-"]:
        raise UserError("Standard input can be only one of BEFORE and AFTER.")
    old, new = (Side(path, Matrix(source.config, view)) for path in paths)
    skipped = 0
    for side in (old, new):
        for run in checking_inside(source.runs(paths=[side.name]), view, source):
            side.matrix.add(run)
        skipped += source.read.skipped
    return old, new, skipped


def _split_at(runs: Iterable[Run], at: int, source: Input, view: View) -> tuple[Side, Side]:
    old, new = (
        Side(f"{word} {moment(at)} UTC", Matrix(source.config, view)) for word in ("the time before", "the time since")
    )
    for run in runs:
        (old if run.start < at else new).matrix.add(run)
    return old, new


def _split_by(
    runs: Iterable[Run], key: str, before: str | None, after: str | None, source: Input, view: View
) -> tuple[Side, Side]:
    groups: dict[str, Matrix] = {}
    without = 0
    for run in runs:
        values = values_of(run, key)
        value = values[0] if values and key in _OF_THE_ROOT else " + ".join(values)
        if not value:
            without += 1
        elif not (before and after) or value in (before, after):
            if value not in groups:
                if len(groups) >= MAX_GROUPS:
                    raise UserError(f"{key} has over {MAX_GROUPS:,} values: choose two with --before and --after.")
                groups[value] = Matrix(source.config, view)
            groups[value].add(run)

    values = _oldest_first(groups)
    found = f" Found: {', '.join(values[-10:])}." if values else ""
    for chosen in (before, after):
        if chosen and chosen not in groups:
            raise UserError(f"No run has {key} {chosen!r}.{found}")
    if len(values) < 2:
        raise UserError(f"--by needs runs with two values of {key}.{found or ' No run has one.'}")
    after = after or [value for value in values if value != before][-1]
    place = values.index(after)
    if not (before or place):
        raise UserError(f"{after!r} is the oldest {key}: say with --before what to compare it against.")
    before = before or values[place - 1]
    if without:
        warn(f"Left out {counted(without, 'run')} with no {key}.")
    if len(values) > 2:
        warn(f"{key} has {len(values)} values; comparing {before} with {after}. Choose with --before and --after.")
    return Side(f"{key} {before}", groups[before]), Side(f"{key} {after}", groups[after])


def _oldest_first(groups: dict[str, Matrix]) -> list[str]:
    """By first run; but by number if all are numbered versions that ran side by side, where time tells nothing."""
    starts = [matrix.first_start for matrix in groups.values()]
    ends = [matrix.last_start for matrix in groups.values()]
    numbered = all(re.fullmatch(r"v?[0-9]{1,9}(\.[0-9]{1,9})*", value, re.IGNORECASE) for value in groups)
    if groups and numbered and 2 * (min(ends) - max(starts)) >= max(ends) - min(starts):
        return sorted(groups, key=lambda value: [int(part) for part in re.findall("[0-9]+", value)])
    return sorted(groups, key=lambda value: (groups[value].first_start, value))
