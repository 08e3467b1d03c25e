"""`otel-handoff sessions`"""

import functools
import itertools

import click

from otel_handoff._analysis.spool import Spool
from otel_handoff._cli.arguments import ambiguous_id, cut_notice, json_option, limit_option, newest, reading, take_id
from otel_handoff._cli.output import note, print_json, stdout
from otel_handoff._cli.source import Input
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._reports.plain import counted
from otel_handoff._reports.session_timeline import Session, print_sessions, print_timeline, timeline_json


@click.command("sessions", options_metavar="[OPTIONS] [SESSION]")
@click.option("--session", metavar="ID", help="SESSION, for an id that looks like a path.")
@limit_option
@json_option
@reading
def command(source: Input, session: str | None, limit: int | None, as_json: bool) -> None:
    """List the sessions in PATHS, or show one as a timeline of runs, handoffs, retries and side effects.

    SESSION is a session's id, or the start of one. It may stand before or after PATHS.
    """
    if wanted := session or take_id(source, "session"):
        _show(source, wanted, as_json)
    else:
        _list(source, newest(limit, as_json), as_json)


def _list(source: Input, limit: int, as_json: bool) -> None:
    turns: Spool[Session] = Spool()
    alone = 0
    for run in source.runs():
        if run.session:
            turns.add(0, run.session, Session.of(run))
        else:
            alone += 1
    sessions: Spool[Session] = Spool()
    for _, own in itertools.groupby(turns, lambda turn: turn.id):
        session = functools.reduce(Session.joined, own)
        sessions.add(session.start, session.id, session)
    listed = sessions.last(limit)
    if as_json:
        print_json({"sessions": (session.to_json() for session in listed), "runs_without_session": alone})
    elif not sessions:
        note(f"No session in {counted(alone, 'run')}. Runs share one through run(session=...) or session.id.")
    else:
        print_sessions(stdout(), listed)
        rest = f", and {counted(alone, 'run')} in none" if alone else ""
        note(f"{counted(len(sessions), 'session')}{rest}.{cut_notice(limit, len(sessions))}")


def _show(source: Input, wanted: str, as_json: bool) -> None:
    found: dict[str, list[Run]] = {}
    for run in source.runs():
        if run.session and run.session.startswith(wanted):
            runs = found.setdefault(run.session, [])
            if run.session == wanted or len(found) == 1:  # The others can only be named in an error.
                runs.append(run)
    if not found:
        place = ", ".join(source.paths or source.label_paths)
        raise UserError(f"{wanted!r} is no file, and no session in {place}. 'otel-handoff sessions' lists them.")
    if wanted not in found and len(found) > 1:
        raise ambiguous_id(wanted, len(found), "session", found)
    runs = sorted(found.get(wanted) or next(iter(found.values())), key=lambda run: (run.start, run.run_id))
    session = functools.reduce(Session.joined, map(Session.of, runs))
    if as_json:
        print_json(timeline_json(session, runs))
    else:
        print_timeline(stdout(), session, runs)
