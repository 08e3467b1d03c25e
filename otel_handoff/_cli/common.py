"""What the commands share."""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import click

from otel_handoff._cli.filters import Moment
from otel_handoff._cli.source import Input
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._reports.run_filters import Filters

EXTRAS = {
    "aiohttp": "serve",
    "prometheus_client": "serve",
    "httpx": "judge",
    "sqlalchemy": "shift",
    "psycopg": "postgres",
}
"""The extra that brings each optional module."""

config_option = click.option(
    "--config", metavar="FILE", help="The config file. Default: OTEL_HANDOFF_CONFIG, else otel-handoff.toml."
)
"""Passes `config: str | None`, for `load_config`."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_READING = (
    click.argument("paths", nargs=-1, type=click.Path(readable=False, allow_dash=True)),
    config_option,
    click.option(
        "--labels", metavar="FILE", multiple=True, help="Labels that override derived pairs. May be repeated."
    ),
    click.option("--follow-sessions", is_flag=True, help="Let a run carry on from the last turn of its session."),
    click.option("--workflow", metavar="NAME", multiple=True, help="Only this workflow's runs. A glob; repeatable."),
    click.option("--service", metavar="NAME", multiple=True, help="Only this service's runs. A glob; repeatable."),
    click.option("--since", type=Moment(), help="Only runs begun since then: 2h, 2026-03-01, 2026-03-01T14:30Z."),
    click.option("--until", type=Moment(end_of_day=True), help="Only runs begun before then, or on that date."),
)


def reading(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command PATHS and the options that choose its input, and passes them on as `source: Input`."""

    @functools.wraps(function)
    def command(
        *args: Any,
        paths: tuple[str, ...],
        config: str | None,
        labels: tuple[str, ...],
        follow_sessions: bool,
        workflow: tuple[str, ...],
        service: tuple[str, ...],
        since: int | None,
        until: int | None,
        **options: Any,
    ) -> Any:
        if since is not None and until is not None and since >= until:
            raise UserError("--since must be earlier than --until.")
        for kind in ("json", "csv"):
            if (
                options.get(f"as_{kind}")
                and paths
                and paths[-1].endswith(f".{kind}")
                and not os.path.lexists(paths[-1])
            ):
                raise UnreadableInput(
                    f"{paths[-1]}: no such file or folder. --{kind} takes no file: to save its output, use > FILE."
                )
        filters = Filters(workflow, service, since, until)
        source = Input(paths, config=config, labels=labels, follow_sessions=follow_sessions, filters=filters)
        return function(*args, source=source, **options)

    for decorator in reversed(_READING):
        decorator(command)
    return command


def missing_extra(extra: str, module: str) -> UserError:
    return UserError(
        f"This needs {module}, which comes with the {extra!r} extra. "
        f'In your clone of otel-handoff, run: pip install ".[{extra}]"'
    )


def require_extra(extra: str, *modules: str) -> None:
    """Raises UserError, with the command that installs `extra`, unless all of `modules` can be imported."""
    for module in modules:
        try:
            found = importlib.util.find_spec(module)
        except ImportError:
            found = None
        if found is None:
            raise missing_extra(extra, module)
