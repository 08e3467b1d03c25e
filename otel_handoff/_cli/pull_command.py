"""`otel-handoff pull`."""

import shlex
import time
from pathlib import Path

import click

from otel_handoff._cli.arguments import Moment, config_option
from otel_handoff._cli.output import logged_warnings, note, stderr, warn
from otel_handoff._cli.source import DEFAULT_DIRECTORY, MAX_PROBLEMS_SHOWN
from otel_handoff._config import load_config
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._pull import BACKENDS
from otel_handoff._pull.pull_query import Query
from otel_handoff._pull.pulling import Pull, Pulled
from otel_handoff._reports.plain import counted, plain

LOGGED_EVERY_SECONDS = 10


@click.command()
@click.argument("backend", type=click.Choice(BACKENDS, case_sensitive=False), metavar="BACKEND")
@click.argument("url")
@click.option("--since", type=Moment(), required=True, help="From when: 2h, 2026-03-01, 2026-03-01T14:30Z.")
@click.option("--until", type=Moment(end_of_day=True), help="Up to then, or through that date. Default: now.")
@click.option("--service", metavar="NAME", help="Only this service (Jaeger, Tempo, Langfuse).")
@click.option("--project", metavar="NAME", help="Only this project or experiment (Phoenix, MLflow, LangSmith).")
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    default=DEFAULT_DIRECTORY,
    help=f"Where the files go. Default: {DEFAULT_DIRECTORY}/.",
)
@click.option("--content", is_flag=True, help="Keep prompts, arguments, results and error messages.")
@config_option
def command(
    backend: str,
    url: str,
    since: int,
    until: int | None,
    service: str | None,
    project: str | None,
    directory: Path,
    content: bool,
    config: str | None,
) -> None:
    """Fetch whole traces from a backend into files that every command reads.

    BACKEND is jaeger, tempo, phoenix, mlflow, langfuse or langsmith. Credentials come from the vendor's usual
    variables. Content is checked and then stripped. Run it again to resume: no trace is written twice.
    """
    query = Query(max(since, 0), time.time_ns() if until is None else until, service or project or "")
    if query.since >= query.until:
        raise UserError("--since must be earlier than --until." if until else "--since lies in the future.")
    with logged_warnings():
        pull = Pull(backend, query, directory.expanduser(), load_config(config), content=content)
    for option, name in (("service", service), ("project", project)):
        if name and option != pull.backend.CHOOSES_BY:
            raise UserError(f"{backend} takes --{pull.backend.CHOOSES_BY}, not --{option}.")
    _run(pull, url)
    _report(pull, directory)


def _run(pull: Pull, url: str) -> None:
    """Shows the count so far: in place on a terminal, and as a line now and then in a log."""
    console = stderr()
    logged = time.monotonic()

    def progress(done: Pulled) -> None:
        nonlocal logged
        so_far = f"Pulling: {counted(done.written + done.unchanged, 'trace')} so far"
        status.update(so_far)
        if not console.is_terminal and time.monotonic() > logged + LOGGED_EVERY_SECONDS:
            logged = time.monotonic()
            note(so_far)

    with console.status("Pulling") as status:
        pull.run(url, progress, lambda seconds: note(f"Waiting {seconds:,.0f} s, as the backend asks."))


def _report(pull: Pull, directory: Path) -> None:
    done, query = pull.done, pull.query
    is_whole = not (done.stopped or query.missed)
    if done.written or done.unchanged:
        before = f" {done.unchanged:,} more {'was' if done.unchanged == 1 else 'were'} there already."
        summary = f"Pulled {counted(done.written, 'trace')} ({counted(done.spans, 'span')}) into {directory}."
        click.echo(plain(summary + before * bool(done.unchanged)))
    elif is_whole:
        warn("The backend has no trace in this range. A time with no zone is local time.")
    if done.broken:
        warn(f"{counted(done.broken, 'trace')} came partial, with a span that is open or has no parent in the backend.")
    if query.cut:
        warn(f"The backend has cut {counted(query.cut, 'attribute value')} short, so their payloads are not checked.")
    for what in query.missed[:MAX_PROBLEMS_SHOWN]:
        warn(f"Could not get {what}")
    if query.missed[MAX_PROBLEMS_SHOWN:]:
        warn(f"... and {len(query.missed) - MAX_PROBLEMS_SHOWN:,} more like these.")
    if done.stopped and not query.seen:
        raise UnreadableInput(done.stopped)
    if not is_whole:
        cause = f"{done.stopped.rstrip('.')}. " if done.stopped else ""
        raise UnreadableInput(f"{cause}The pull is incomplete. Run it again to fetch the rest.")
    if done.written or done.unchanged:
        folder = "" if directory == DEFAULT_DIRECTORY else f" {shlex.quote(str(directory))}"
        note(f"Next: otel-handoff matrix{folder}")
