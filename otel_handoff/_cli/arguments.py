"""The options and arguments that commands share, taken the ways that people type them."""

import difflib
import functools
import os
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, TypeVar

import click

from otel_handoff._cli.source import DEFAULT_DIRECTORY, Input
from otel_handoff._config import split_pair
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._reports.run_filters import Filters, moment_of

Command = TypeVar("Command", bound=Callable[..., Any])

DEFAULT_LIMIT = 50
MAX_CANDIDATES_SHOWN = 3

_LIKE_A_PATH = re.compile(r"^[.~]*[/\\]|[/\\]$|\.(jsonl?|ndjson|pb|binpb|gz|zst|zip|otlp|log|txt|csv)$", re.IGNORECASE)


limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"List only the newest N; 0 for all. Default: {DEFAULT_LIMIT}, or all with --json.",
)


def newest(limit: int | None, as_json: bool) -> int:
    """How many to list; 0 for all."""
    return (0 if as_json else DEFAULT_LIMIT) if limit is None else limit


def cut_notice(limit: int, total: int) -> str:
    verb = "is" if limit == 1 else "are"
    return f" The newest {limit:,} {verb} listed; --limit 0 lists all." if 0 < limit < total else ""


def take_id(source: Input, noun: str) -> str | None:
    """Takes the one argument that is no path out of `source`, wherever among the paths it stands."""
    words = [
        word for word in source.given_paths if not (word == "-" or os.path.lexists(word) or _LIKE_A_PATH.search(word))
    ]
    if not words:
        return None
    if len(words) > 1:
        if paths := [word for word in words if os.sep in word]:
            raise UnreadableInput(f"{paths[-1]}: no such file or folder.")
        raise UserError(f"Neither {words[0]!r} nor {words[1]!r} is a file or folder, and only one can be a {noun}.")
    source.given_paths.remove(words[0])
    if not (source.given_paths or source.label_paths or DEFAULT_DIRECTORY.exists()):
        raise UnreadableInput(
            f"{words[0]} is no file or folder, and there is no {DEFAULT_DIRECTORY}/ here to look for that {noun} in."
        )
    return words[0].strip()


def ambiguous_id(wanted: str, count: int, noun: str, ids: Iterable[str]) -> UserError:
    shown = ", ".join(sorted(ids)[:MAX_CANDIDATES_SHOWN]) + (", ..." if count > MAX_CANDIDATES_SHOWN else "")
    return UserError(f"{wanted!r} fits {count:,} {noun}s: {shown}. Give more of the id.")


def typed_pair(text: str) -> tuple[str, str]:
    """The two states of a --pair."""
    try:
        return split_pair(text)
    except ValueError as error:
        raise UserError(f"--pair: {error}, in quotes.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """` Did you mean ...?`, or nothing."""
    names = {name.lower(): name for name in sorted(known)}
    near = [name for name in names if word.lower() in (name, name.rpartition("/")[2])]
    near = near or difflib.get_close_matches(word.lower(), names, n=1)
    return f" Did you mean {names[near[0]]!r}?" if near else ""


def choices(*declarations: str, of: Iterable[str], help: str, metavar: str) -> Callable[[Command], Command]:
    """An option that gives a set of known words: repeated or with commas, in any case, with - for _."""
    known = tuple(of)

    def parse(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
        words = [word.strip().lower().replace("-", "_") for value in values for word in value.split(",")]
        for word in words:
            if word not in known:
                raise click.BadParameter(f"{word!r} is not one of {', '.join(known)}.{suggestion(word, known)}")
        return frozenset(words)

    return click.option(
        *declarations, multiple=True, callback=parse, metavar=metavar, help=help.format(", ".join(known))
    )


class Share(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """`5%` or `0.05`, exactly, so that 1 in 10 is not above a limit of 0.1."""

    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Fraction:
        text = str(value).strip()
        if match := re.fullmatch(r"(\d{1,20}[.,]?\d{0,20}|\.\d{1,20}) *(%?)", text):
            share = Fraction(match[1].replace(",", ".")) / (100 if match[2] else 1)
            if share <= 1:
                return share
        raise click.BadParameter(f"{text!r} is no share between 0 and 1: write 5% or 0.05", ctx, param)


class Moment(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """An age, a date or an ISO 8601 time, as nanoseconds since the epoch."""

    name = "time"

    def __init__(self, *, end_of_day: bool = False) -> None:
        self.end_of_day = end_of_day

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return moment_of(str(value).strip(), end_of_day=self.end_of_day)
        except ValueError as error:
            self.fail(str(error), param, ctx)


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
    click.option(
        "--where",
        metavar="KEY=VALUE",
        multiple=True,
        help="Only runs whose resource, root or steps have this attribute, or `model`. A glob; repeatable.",
    ),
)


def _condition(text: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in text.replace("==", "=", 1).partition("="))
    if not (key and value) or key.endswith("!"):
        raise UserError(f"--where takes KEY=VALUE, such as tenant.id=acme, and got {text[:100]!r}.")
    return key, value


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
        where: tuple[str, ...],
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
        filters = Filters(workflow, service, since, until, tuple(map(_condition, where)))
        source = Input(paths, config=config, labels=labels, follow_sessions=follow_sessions, filters=filters)
        return function(*args, source=source, **options)

    for decorator in reversed(_READING):
        decorator(command)
    return command
