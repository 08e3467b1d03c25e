"""What `matrix` and `compare` share: the zoom options, and the notices that go with their input."""

import difflib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from otel_handoff._cli.source import Input
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._reports.zoom import View

MAX_NAMES_SEARCHED = 1000


def viewing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command --zoom, --agents-only and --inside, and passes them on as `view: View`."""

    @click.option("--zoom", type=click.IntRange(min=1), metavar="N", help="Fold a/b names to N levels.")
    @click.option("--agents-only", is_flag=True, help="Fold tools into their agents.")
    @click.option("--inside", metavar="STATE", help="Only what happens within this state.")
    @functools.wraps(function)
    def command(*args: Any, zoom: int | None, agents_only: bool, inside: str | None, **options: Any) -> Any:
        if inside is not None and not inside.strip():
            raise UserError("--inside needs the name of a state.")
        return function(*args, view=View(zoom, agents_only, inside and (inside.rstrip("/") or inside)), **options)

    return command


def checking_inside(runs: Iterable[Run], view: View, source: Input) -> Iterator[Run]:
    """Passes the runs on. A mistyped --inside is an error at their end, since it would look like no failures."""
    runs = iter(runs)
    names = set(source.config.states)
    if view.inside and not any(map(view.holds, names)):
        for run in runs:
            yield run
            own = {*(step.state for step in run.steps), *filter(None, (run.last_success, run.first_failure))}
            if any(map(view.holds, own)):
                break
            if len(names) < MAX_NAMES_SEARCHED:
                names |= own
        else:
            names |= {name.partition("/")[0] for name in names}
            near = difflib.get_close_matches(view.inside, sorted(names), n=1, cutoff=0)
            raise UserError(f"--inside: no state {view.inside!r}" + (f"; the nearest is {near[0]!r}." if near else "."))
    yield from runs


def notices_for(source: Input, view: View) -> list[str]:
    notices = []
    if source.labels:
        from otel_handoff._labels.calibration import uncalibrated

        notices.append(uncalibrated(source.labels))
    if view.agents_only and not source.has_traces:
        notices.append("--agents-only folded nothing: only traces say which states are tools.")
    return [notice for notice in notices if notice]
