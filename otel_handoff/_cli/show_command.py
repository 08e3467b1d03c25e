"""`otel-handoff show`"""

import heapq
from collections.abc import Iterable

import click

from otel_handoff._cli.arguments import MAX_CANDIDATES_SHOWN, ambiguous_id, json_option, reading, take_id
from otel_handoff._cli.output import note, print_json, stdout
from otel_handoff._cli.source import Input
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._reports.earlier_turns import SessionTurns
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_json import run_json
from otel_handoff._reports.run_tree import print_run
from otel_handoff._reports.run_view import view_of


@click.command("show", options_metavar="[OPTIONS] [RUN_ID]")
@click.option("--content", is_flag=True, help="Also print the request, the answer and what each step said.")
@click.option("--full", is_flag=True, help="As --content, with nothing cut.")
@json_option
@reading
def command(source: Input, content: bool, full: bool, as_json: bool) -> None:
    """Show one run as a tree, with its fault marked and the reason for its pair.

    RUN_ID is a run's or a trace's id, the start of one, or a step's span id. It may stand before or after PATHS.
    Without it, the newest failed run is shown, or else the newest run.
    """
    wanted = take_id(source, "run id")
    content |= full
    turns = SessionTurns()
    runs = source.runs(keep_content=content, each=turns.add)
    run = _find(runs, wanted, ", ".join(source.paths or source.label_paths)) if wanted else _newest(runs)
    turn = turns.of([run])[run.run_id]
    if content and not view_of(run).has_content:
        note("This run's spans hold no content.")
    if as_json:
        print_json(run_json(run, content, turn))
    else:
        print_run(stdout(), run, turn, full=full)


def _closeness(run: Run, wanted: str) -> int:
    """0 for no match. Only the runs that match best compete."""
    run_id = run.run_id.lower()
    if run_id == wanted:
        return 3
    # Some backends drop an id's leading zeros, or write it as a UUID.
    if run.trace_id.lower() in (wanted, wanted.replace("-", "").zfill(32)):
        return 2
    is_span = wanted == run.span_id or any(step.span_id == wanted for step in run.steps)
    return int(is_span or run_id.startswith(wanted))


def _find(runs: Iterable[Run], wanted: str, place: str) -> Run:
    best, count, total = 1, 0, 0
    found: list[Run] = []
    text = wanted.lower().removeprefix("0x")
    for run in runs:
        total += 1
        closeness = _closeness(run, text)
        if closeness > best:
            best, count, found = closeness, 0, []
        if closeness == best:
            count += 1
            found = heapq.nsmallest(MAX_CANDIDATES_SHOWN, [*found, run], key=lambda run: run.run_id)
    if not found:
        raise UserError(
            f"{wanted!r} is no file, and no id among the {counted(total, 'run')} in {place}. "
            "'otel-handoff search' lists them."
        )
    if count > 1:
        raise ambiguous_id(wanted, count, "run", (run.run_id for run in found))
    return found[0]


def _newest(runs: Iterable[Run]) -> Run:
    def rank(run: Run) -> tuple[bool, int, str]:
        return run.result == "failed", run.start, run.run_id

    newest, total = None, 0
    for run in runs:
        total += 1
        newest = max(newest or run, run, key=rank)
    if newest is None:
        raise UserError("There is no run to show.")
    if total > 1:
        which = "newest failed one" if newest.result == "failed" else "newest"
        note(f"Of {total:,} runs, this is the {which}. Give a run id to see another.")
    return newest
