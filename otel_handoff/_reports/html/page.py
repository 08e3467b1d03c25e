"""Gathers what the page shows, and renders it."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from markupsafe import Markup

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._names import UNKNOWN
from otel_handoff._reports import phrases
from otel_handoff._reports.cells import Cell, Pair, ranked
from otel_handoff._reports.grid import Grid
from otel_handoff._reports.html import palette
from otel_handoff._reports.html.flow import draw_flow
from otel_handoff._reports.html.run_lists import RunLists
from otel_handoff._reports.html.templates import environment
from otel_handoff._reports.matrix import Matrix, Reading
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.workstreams import as_toml
from otel_handoff._reports.zoom import View

MAX_HOTSPOTS = 200
MAX_WORKSTREAMS = 30
MAX_PROBLEMS = 10

_PAIRS_SHOWN = 2
_MISSING_RUN = "The page holds only the newest runs of each cell. To see it, run: otel-handoff show {run_id} TRACES"


class LiveParts(NamedTuple):
    """What `serve` adds to the page."""

    style: str
    script: str
    """It runs after the page's own."""
    status: Markup
    """For the header."""
    controls: Markup
    trend: Callable[[Cell], str]
    no_runs: str
    missing_run: str
    """How to get a run that a link names and the page lacks. `{run_id}` stands for its id."""


class Report:
    """Add runs, and render at any time. It is not thread-safe. With `content`, the page shows the steps' payloads."""

    def __init__(
        self,
        config: Config,
        view: View | None = None,
        *,
        trace_url: str | None = None,
        content: bool = False,
    ) -> None:
        self.matrix = Matrix(config, view)
        self._trace_url = trace_url and checked_trace_url(trace_url)
        self._content = content
        self._runs = RunLists(content)

    def add(self, run: Run) -> None:
        if cell := self.matrix.add(run):
            self._runs.add(cell.pair, run)

    def list_only(self, pair: Pair, run: Run) -> None:
        """Lists a run that the matrix has already counted."""
        self._runs.add(pair, run)

    def listed(self, run: Run) -> bytes:
        """A run as the page's data has it."""
        return self._runs.encode(run)

    def render(self, read: Reading | None = None, notices: Sequence[str] = (), live: LiveParts | None = None) -> str:
        matrix = self.matrix
        cells = matrix.hottest_first()
        hotspots = [cell for cell in cells if cell.failures]
        grid = Grid(matrix)
        flow = draw_flow(cells)
        workstreams = matrix.workstreams() or matrix.suggested_workstreams()

        states = set(grid.states)
        pairs = {cell.pair for cell in hotspots[:MAX_HOTSPOTS]}
        pairs.update(edge.cell.pair for edge in (flow.edges if flow else ()))
        pairs.update(pair for workstream in workstreams[:MAX_WORKSTREAMS] for pair in workstream.pairs[:_PAIRS_SHOWN])
        clickable = [cell for cell in cells if cell.pair in pairs or states.issuperset(cell.pair)]

        style, script = _assets()
        if live:
            style, script = style + live.style, script + live.script
        return (
            environment()
            .get_template("page.html")
            .render(
                policy=_policy(style, script, connects=live is not None),
                style=Markup(style),
                script=Markup(script),
                data=self._data(clickable, live.missing_run if live else _MISSING_RUN),
                index={cell.pair: index for index, cell in enumerate(clickable)},
                matrix=matrix,
                has_traces=matrix.has_traces,
                headline=phrases.headline(matrix),
                scope=_scope(matrix),
                view_note=phrases.view_note(matrix),
                notices=[*notices, *matrix.notices()],
                content=self._content,
                live=live,
                grid=grid,
                unknown=UNKNOWN,
                hotspots=hotspots[:MAX_HOTSPOTS],
                hotspot_count=len(hotspots),
                sources=matrix.sources(),
                causes=matrix.causes(),
                workstreams=workstreams[:MAX_WORKSTREAMS],
                workstream_count=len(workstreams),
                pairs_shown=_PAIRS_SHOWN,
                suggestion=as_toml(workstreams[:MAX_WORKSTREAMS]).split("\n") if not matrix.config.workstreams else [],
                flow=flow,
                unseen=matrix.unseen(read),
                read=read,
                problems=read.problems[:MAX_PROBLEMS] if read else (),
            )
        )

    def _data(self, cells: Sequence[Cell], missing_run: str) -> Markup:
        data: dict[str, Any] = {
            "traceUrl": self._trace_url and plain(self._trace_url),
            "missingRun": plain(missing_run),
            "sources": phrases.SOURCES,
            "cells": [
                {
                    "from": plain(cell.source),
                    "to": plain(cell.target),
                    "failures": cell.failures,
                    "recovered": cell.recovered,
                    "facts": _facts(cell),
                    "runs": self._runs.of(cell.pair),
                }
                for cell in cells
            ],
        }
        # With no `<`, nothing in the data can end its script element.
        return Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))


def _policy(style: str, script: str, *, connects: bool) -> str:
    style, script = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script))
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if connects else "")


def checked_trace_url(template: str) -> str:
    try:
        parts = urlsplit(template)
        usable = template.lower().startswith(("http://", "https://")) and parts.netloc and "{trace_id}" in template
    except ValueError:
        usable = False
    if not usable:
        raise UserError(
            f"The trace link {template!r} must begin with http:// or https:// and hold {{trace_id}}, "
            "as in 'http://localhost:16686/trace/{trace_id}'."
        )
    if "@" in parts.netloc:
        raise UserError("The trace link holds a user name or password, which every reader of the page would get.")
    return template


@cache
def _assets() -> tuple[str, str]:
    folder = files(__package__) / "assets"
    style, script = (
        "".join((folder / name).read_text(encoding="utf-8") for name in names)
        for names in (("page.css", "figures.css", "panel.css"), ("panel.js", "page.js"))
    )
    return palette.css() + style, script


def _facts(cell: Cell) -> dict[str, str]:
    facts = {"Transitions": f"{cell.transitions:,}" if cell.transitions else ""}
    if cell.rate is not None and cell.interval:
        facts["Rate"] = f"{phrases.percent(cell.rate)} (95% interval {phrases.between(cell.interval)})"
    facts["Note"] = phrases.rate_note(cell)
    facts["Causes"] = phrases.tally(ranked(cell.causes))
    facts["Failure modes"] = phrases.tally(ranked(cell.failure_modes), 10)
    facts["Located"] = phrases.located(ranked(cell.sources))
    if cell.ambiguous:
        facts["Ambiguous"] = f"in {counted(cell.ambiguous, 'run')}, another state may have been the last success"
    if cell.faults > cell.failures:
        facts["Faults"] = f"{cell.faults:,}, with those that did not decide a run"
    spent = [cell.nanoseconds and phrases.duration(cell.nanoseconds), cell.tokens and counted(cell.tokens, "token")]
    facts["Spent"] = ", ".join(part for part in spent if isinstance(part, str))
    return {name: plain(text) for name, text in facts.items() if text}


def _scope(matrix: Matrix) -> list[str]:
    workflows = [name for name in ranked(matrix.workflows) if name] if matrix.has_traces else []
    names = ", ".join(phrases.shorten(plain(name), 40) for name in workflows[:3])
    first, last = phrases.moment(matrix.first_start), phrases.moment(matrix.last_start)
    until = last.rpartition(" ")[2] if first[:10] == last[:10] else last
    parts = (
        names + (f" and {len(workflows) - 3} more" if len(workflows) > 3 else ""),
        first and last and (f"{first} UTC" if first == last else f"{first} to {until} UTC"),
    )
    return [part for part in parts if part]
