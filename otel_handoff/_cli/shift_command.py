"""`otel-handoff shift`: what a person does at a desk. Imports are late, so that help works without SQLAlchemy."""

import dataclasses
import functools
import json
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from otel_handoff._cli.arguments import json_option
from otel_handoff._cli.output import note, print_json, stdout, warn
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._reports.plain import plain

if TYPE_CHECKING:
    from otel_handoff.shift import Desk

URL_VARIABLE = "OTEL_HANDOFF_SHIFT_URL"
DEFAULT_URL = "sqlite:///desk.db"

_by_option = click.option("--by", metavar="NAME", help="Who decides. Default: your login name.")


def _with_database(function: Callable[..., None]) -> Callable[..., None]:
    """Adds --url, and turns a desk's errors into exit codes."""

    @click.option("--url", metavar="URL", help=f"The database. Default: {URL_VARIABLE}, else {DEFAULT_URL}.")
    @functools.wraps(function)
    def command(url: str | None, **options: Any) -> None:
        from otel_handoff.shift import DeskUnavailable, ShiftError

        given = url or click.get_current_context().obj
        hint = "" if given else f" Name the database with --url or {URL_VARIABLE}."
        try:
            function(url=_as_url(given or DEFAULT_URL), **options)
        except DeskUnavailable as error:
            raise UnreadableInput(f"{str(error).rstrip('.')}.{hint}") from None
        except ShiftError as error:
            raise UserError(str(error)) from None

    return command


def _as_url(text: str) -> str:
    return f"sqlite:///{text}" if text.endswith((".db", ".sqlite", ".sqlite3")) and "://" not in text else text


def _desk(name: str, url: str) -> "Desk":
    from otel_handoff.shift import Desk

    return Desk(name, url)


def _say(text: str) -> None:
    stdout().print(plain(text), soft_wrap=True)


@click.group("shift")
@click.option("--url", metavar="URL", envvar=URL_VARIABLE, hidden=True)
@click.pass_context
def command(context: click.Context, url: str | None) -> None:
    """Inspect a desk, and decide what waits for a person.

    A decision runs nothing by itself: the desk's holder acts on it when it next calls once().
    """
    context.obj = url


@command.command()
@click.argument("desk", required=False)
@click.option("--about", metavar="SUBJECT", multiple=True, help="Only what bears on this subject. May be repeated.")
@json_option
@_with_database
def show(desk: str | None, about: tuple[str, ...], as_json: bool, url: str) -> None:
    """Show a desk, or all of them: the holder, what waits for a person, and the note."""
    from otel_handoff.shift._database import Database
    from otel_handoff.shift._queries import read_statuses
    from otel_handoff.shift._status_screen import print_status

    statuses = read_statuses(Database(url)) if desk is None else [_desk(desk, url).status()]
    if about:
        statuses = [dataclasses.replace(status, note=status.note.about(*about)) for status in statuses]
    if as_json:
        desks = [dataclasses.asdict(status) for status in statuses]
        print_json({"desks": json.loads(json.dumps(desks, default=datetime.isoformat))})
        return
    for number, status in enumerate(statuses):
        if number:
            stdout().print()
        print_status(stdout(), status, about)
    if not statuses:
        note("This database holds no desk.")


@command.command()
@click.argument("desk")
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@_by_option
@_with_database
def approve(desk: str, keys: tuple[str, ...], by: str | None, url: str) -> None:
    """Let drafts run, each once and with the arguments shown."""
    from otel_handoff.shift._storable import topic

    opened = _desk(desk, url)
    for key in keys:
        opened.approve(key, by=by)
        _say(f"Approved {key}. It runs when the holder next asks for it.")
    current = opened.status().note
    unclear = {topic(each.subject) for each in current.quarantined}
    for action in current.pending:
        if action.key in keys and topic(action.subject or "") in unclear:
            warn(f"{action.key} cannot run until its subject, {action.subject}, is resolved.")


@command.command()
@click.argument("desk")
@click.argument("keys", metavar="KEY...", nargs=-1, required=True)
@click.option("--reason", default="", metavar="TEXT", help="Why, for the note.")
@_by_option
@_with_database
def reject(desk: str, keys: tuple[str, ...], reason: str, by: str | None, url: str) -> None:
    """Stop drafts from ever running."""
    opened = _desk(desk, url)
    for key in keys:
        opened.reject(key, reason, by=by)
        _say(f"Rejected {key}.")


@command.command()
@click.argument("desk")
@click.argument("item")
@click.option("--done", is_flag=True, help="ITEM is an action's key, and the action happened.")
@click.option("--not-done", is_flag=True, help="ITEM is an action's key, and the action did not happen.")
@click.option("--result", metavar="JSON", help="With --done: what once() returns for it.")
@click.option("--answer", default="", metavar="TEXT", help="What the agent should know, for the note.")
@_by_option
@_with_database
def resolve(
    desk: str, item: str, done: bool, not_done: bool, result: str | None, answer: str, by: str | None, url: str
) -> None:
    """Settle an unknown outcome, or lift a subject's quarantine."""
    if done and not_done:
        raise UserError("Give either --done or --not-done.")
    if result is not None and not done:
        raise UserError("--result goes with --done.")
    try:
        value = json.loads(result or "null")
    except (ValueError, RecursionError):
        raise UserError("--result must be JSON. Put a string in double quotes: '\"text\"'") from None
    _desk(desk, url).resolve(item, answer, happened=done if done or not_done else None, result=value, by=by)
    if done:
        _say(f"Recorded {item} as done. It will not run again.")
    elif not_done:
        _say(f"Recorded {item} as not done. It may run again.")
    else:
        _say(f"Resolved {item}. Actions on it may run again.")


@command.command("end-probation")
@click.argument("desk")
@_with_database
def end_probation(desk: str, url: str) -> None:
    """End a desk's probation early. Existing drafts still need a decision."""
    _desk(desk, url).end_probation()
    _say(f"Desk {desk} is off probation.")


def run_drill() -> None:
    """`otel-handoff demo --shift`."""
    from otel_handoff.shift._drill.trial import print_trials, run_trial

    note("Booking a week without the protocol...")
    without = run_trial(protocol=False)
    note("Booking it again with the protocol. The successor waits for the dead agent's lease to end...")
    print_trials(stdout(), without, run_trial(protocol=True))
