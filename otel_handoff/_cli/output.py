"""Where commands write: results to stdout, progress and warnings to stderr."""

import contextlib
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otel_handoff._names import SCOPE
from otel_handoff._reports.plain import plain

if TYPE_CHECKING:
    from rich.console import Console

PROGRESS_DELAY_SECONDS = 0.3


@cache
def _console_class() -> "type[Console]":
    from rich.console import Console  # Slow to import, and a command that prints JSON has no use for it.

    class Piped(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Left to itself, rich exits with 1, which means that a gate failed.

    return Piped


def stdout() -> "Console":
    """A console for results. Markup is off, so that users' text stays text: style with `rich.text.Text`."""
    return _console_class()(markup=False, emoji=False, highlight=False)


def stderr() -> "Console":
    """A console for progress and warnings, with markup off."""
    return _console_class()(stderr=True, markup=False, emoji=False, highlight=False)


def warn(message: str) -> None:
    stderr().print(f"Warning: {plain(message)}", style="yellow", soft_wrap=True)


def note(message: str) -> None:
    stderr().print(plain(message), style="dim", soft_wrap=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage().removeprefix("otel-handoff: "))


@contextlib.contextmanager
def logged_warnings() -> Iterator[None]:
    """Shows what the package logs, such as a doubt about the config, like any other warning."""
    logger, handler = logging.getLogger(SCOPE), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def write_to(target: str, pieces: Iterable[bytes]) -> None:
    """Writes a file, with the folders that lead to it; or for `-`, standard output."""
    if target == "-":
        for piece in pieces:
            click.echo(piece, nl=False)
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        with open(target, "wb") as file:
            file.writelines(pieces)


def print_json(document: Any) -> None:
    """Prints ASCII alone, which is valid JSON whatever the terminal's encoding.

    A value of a dict that is an iterator is printed as a list, one item at a time.
    """
    if not (isinstance(document, dict) and any(isinstance(value, Iterator) for value in document.values())):
        click.echo(json.dumps(document, indent=2))
    elif sys.stdout is not None:
        sys.stdout.writelines(_json_pieces(document))


def _json_pieces(document: dict[str, Any]) -> Iterator[str]:
    def indented(value: Any, margin: str) -> str:
        return json.dumps(value, indent=2).replace("\n", f"\n{margin}")

    for place, (key, value) in enumerate(document.items()):
        yield f"{',' if place else '{'}\n  {json.dumps(key)}: "
        if not isinstance(value, Iterator):
            yield indented(value, "  ")
            continue
        count = 0
        for count, item in enumerate(value, 1):
            yield f"{'[' if count == 1 else ','}\n    {indented(item, '    ')}"
        yield "\n  ]" if count else "[]"
    yield "\n}\n"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives `update(done, total)` on a terminal, else None. Quick work never shows a bar, and none is left behind."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich.progress import Progress

    bar = Progress(console=stderr(), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=None)
    due = time.monotonic() + PROGRESS_DELAY_SECONDS

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total or None)
        if not bar.live.is_started and time.monotonic() > due:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
