"""Gathers what the page shows, and renders it."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from markupsafe import Markup
from msgspec import structs

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._names import UNKNOWN
from otel_handoff._readers.reading import Read
from otel_handoff._reports import phrases
from otel_handoff._reports.cell_samples import CellSamples
from otel_handoff._reports.cells import Cell, Pair, ranked
from otel_handoff._reports.earlier_turns import SessionTurns
from otel_handoff._reports.grid import HOTTEST, Grid, Measure
from otel_handoff._reports.html import palette
from otel_handoff._reports.html.cell_data import cell_data, explanation_data
from otel_handoff._reports.html.flow import draw_flow
from otel_handoff._reports.html.run_data import clip, turn_data
from otel_handoff._reports.html.run_lists import RunLists
from otel_handoff._reports.html.templates import environment
from otel_handoff._reports.matrix import MAX_CELLS, Listing, Matrix
from otel_handoff._reports.plain import plain
from otel_handoff._reports.run_filters import Filters
from otel_handoff._reports.short_names import shorten_apart
from otel_handoff._reports.workstreams import as_toml
from otel_handoff._reports.zoom import View
from otel_handoff._rules import RULES

MAX_HOTSPOTS = 200
"""And as many rows of caught faults, and of findings."""
MAX_WORKSTREAMS = 30
MAX_PROBLEMS = 10
MAX_WORKFLOW_BYTES = 3 * 2**20
"""The reports of single workflows, together. Those with the most failures are taken first."""

_PAIRS_SHOWN = 2
_MISSING_RUN = "The page holds only the newest runs with a fault. To see it, run: otel-handoff show {run_id} TRACES"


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
    """Add runs, and render at any time. It is not thread-safe.

    With `content`, the page shows payloads and errors' messages. It holds each workflow's own report, for a menu, and
    each cell's explanation, which uses whatever attributes the runs were read with. A `live` page fetches those two.
    """

    def __init__(
        self,
        config: Config,
        view: View | None = None,
        *,
        trace_url: str | None = None,
        content: bool = False,
        live: bool = False,
    ) -> None:
        self.matrix = Matrix(config, view)
        self._trace_url = trace_url and checked_trace_url(trace_url)
        self._content = content
        self._runs = RunLists(content)
        self._samples = None if live else CellSamples(view, messages=content)
        self._turns: SessionTurns | None = None
        self._workflows: dict[str, Matrix] = {}
        self._workflow_room = 0 if live else MAX_CELLS
        """Cells that the matrices of single workflows may yet take. If they run out, the page has no menu."""

    def add(self, run: Run) -> None:
        listings = self.matrix.add(run)
        if self._samples and run.start:  # Labels alone do not say which runs went well.
            self._samples.add(run)
        is_apart = self._workflow_room > 0 and run.workflow in self.matrix.workflows
        if is_apart:
            own = self._workflows.get(run.workflow) or Matrix(self.matrix.config, self.matrix.view)
            self._workflows[run.workflow] = own
            cells = len(own.cells)
            own.add(run)
            self._workflow_room -= len(own.cells) - cells
        for listing in listings:
            self._runs.add(listing, run, run.workflow if is_apart else "")

    def list_only(self, listing: Listing, run: Run) -> None:
        """Lists a run that the matrix has already counted."""
        self._runs.add(listing, run)

    def note_turn(self, run: Run) -> None:
        """For every run that was read, counted or not. The next `render` then says which turn each listed run is."""
        if run.session:
            self._turns = self._turns or SessionTurns()
            self._turns.add(run if self._content else structs.replace(run, steps=[], transitions=[], attributes={}))

    def render(
        self,
        read: Read | None = None,
        notices: Sequence[str] = (),
        live: LiveParts | None = None,
        *,
        filters: Filters | None = None,
        measure: Measure = "failures",
    ) -> str:
        """The page. `filters` are those that chose its runs, and `measure` is what the heat map shows at first."""
        chosen = [phrases.filter_note(filters)] if filters and filters.given() else []
        notices = [*chosen, *notices, *self.matrix.notices()]
        shared = {"live": live, "content": self._content, "notices": notices, "measure": measure}
        workflows, pairs = self._workflow_reports(read, shared)
        whole = _Contents(self.matrix, read, filters, also=pairs)
        data = {
            "traceUrl": self._trace_url and plain(self._trace_url),
            "missingRun": plain(live.missing_run if live else _MISSING_RUN),
            "quota": self._runs.quota,
            "turns": self._turn_data(),
            "cells": [self._cell_with_runs(cell) for cell in whole.clickable],
        }
        style, script = _assets()
        if live:
            style, script = style + live.style, script + live.script
        page = _rendered(
            "page.html",
            policy=_policy(style, script, connects=live is not None),
            style=Markup(style),
            script=Markup(script),
            headline=phrases.headline(self.matrix, filters),
            live=live,
            main=whole.render(data, shared),
            workflows=workflows,
            more_workflows=len(self.matrix.workflows) - len(workflows),
        )
        return str(page)

    def _turn_data(self) -> list[Any]:
        turns = self._turns.of(self._runs.in_sessions()) if self._turns else {}
        self._turns = None
        return [[clip(run_id), turn_data(turn, self._content)] for run_id, turn in sorted(turns.items())]

    def _cell_with_runs(self, cell: Cell) -> dict[str, Any]:
        return cell_data(cell) | {
            "runs": self._runs.of(cell.pair),
            "failedListed": self._runs.failures(cell.pair),
            "explained": explanation_data(self._samples, cell.pair) if self._samples else [],
        }

    def _workflow_reports(self, read: Read | None, shared: dict[str, Any]) -> tuple[list["_Choice"], set[Pair]]:
        """The menu's entries, and the cells that they can open. Their runs stand in the data of the whole report."""
        choices: list[_Choice] = []
        pairs: set[Pair] = set()
        names = [name for name in self._workflows if name and name in self.matrix.workflows]
        if self._workflow_room <= 0 or len(self.matrix.workflows) < 2:
            return choices, pairs
        short = shorten_apart(names, 48)
        room = MAX_WORKFLOW_BYTES
        for name in sorted(names, key=lambda name: (-self._workflows[name].failed, name)):
            matrix = self._workflows[name]
            contents = _Contents(matrix, read)
            main = contents.render({"cells": [cell_data(cell) for cell in contents.clickable]}, shared)
            if (room := room - len(main)) < 0:
                break
            choices.append(_Choice(clip(name), f"{short[name]} ({matrix.failed:,} of {matrix.total:,} failed)", main))
            pairs.update(cell.pair for cell in contents.clickable)
        return choices, pairs


class _Choice(NamedTuple):
    key: str
    text: str
    main: Markup


class _Contents:
    """What the page shows of one matrix. `clickable` are the cells that it can open, with those of `also`."""

    def __init__(
        self, matrix: Matrix, read: Read | None, filters: Filters | None = None, also: Iterable[Pair] = ()
    ) -> None:
        self.matrix, self.read, self.filters = matrix, read, filters
        cells = matrix.hottest_first()
        self.hotspots = [cell for cell in cells if cell.failures]
        self.caught = matrix.caught()
        self.flow = draw_flow(cells)
        self.workstreams = matrix.workstreams() or matrix.suggested_workstreams()
        self.grids = [Grid(matrix, "failures", whole_up_to=HOTTEST, calm=True)]
        if any(cell.faults > cell.failures for cell in cells):
            self.grids.append(Grid(matrix, "faults", whole_up_to=HOTTEST))

        pairs = {*also, *(cell.pair for cell in (*self.hotspots[:MAX_HOTSPOTS], *self.caught[:MAX_HOTSPOTS]))}
        pairs.update(edge.cell.pair for edge in (self.flow.edges if self.flow else ()))
        pairs.update(pair for each in self.workstreams[:MAX_WORKSTREAMS] for pair in each.pairs[:_PAIRS_SHOWN])
        pairs.update((row, column) for grid in self.grids for row in grid.rows for column in grid.columns)
        self.clickable = [cell for cell in cells if cell.pair in pairs]

    def render(self, data: dict[str, Any], shared: dict[str, Any]) -> Markup:
        matrix, read, workstreams = self.matrix, self.read, self.workstreams[:MAX_WORKSTREAMS]
        findings = list(ranked(matrix.finding_runs).items())
        drawn = [state for grid in self.grids for state in (*grid.rows, *grid.columns)]
        names = [*drawn, *(state for cell in self.clickable for state in cell.pair), *(w.name for w in workstreams)]
        return _rendered(
            "main.html",
            **shared,
            # With no `<`, nothing in the data can end its script element.
            data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
            index={cell.pair: index for index, cell in enumerate(self.clickable)},
            names=shorten_apart([*names, *(state for (_, state), _ in findings[:MAX_HOTSPOTS])], 90),
            headings=shorten_apart(drawn, 28),
            matrix=matrix,
            has_traces=matrix.has_traces,
            headline=phrases.headline(matrix, self.filters),
            is_filtered=bool(self.filters and self.filters.given()),
            scope=_scope(matrix),
            view_note=phrases.view_note(matrix),
            grid=self.grids[0],
            grids=self.grids,
            unknown=UNKNOWN,
            most=MAX_HOTSPOTS,
            hotspots=self.hotspots,
            caught=self.caught,
            findings=findings,
            rules=RULES,
            sources=matrix.sources(),
            causes=matrix.causes(),
            meanings=phrases.CAUSES,
            workstreams=workstreams,
            workstream_count=len(self.workstreams),
            outage_notes=phrases.outage_notes(matrix),
            pairs_shown=_PAIRS_SHOWN,
            suggestion=as_toml(workstreams).split("\n") if not matrix.config.workstreams else [],
            flow=self.flow,
            unseen=matrix.unseen(read),
            read=read,
            problems=read.problems[:MAX_PROBLEMS] if read else (),
        )


def _rendered(template: str, **values: Any) -> Markup:
    return Markup(environment().get_template(template).render(values))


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


def _scope(matrix: Matrix) -> list[str]:
    workflows = [name for name in ranked(matrix.workflows) if name] if matrix.has_traces else []
    names = ", ".join(map(shorten_apart(workflows[:3], 40).__getitem__, workflows[:3]))
    first, last = phrases.moment(matrix.first_start), phrases.moment(matrix.last_start)
    until = last.rpartition(" ")[2] if first[:10] == last[:10] else last
    parts = (
        names + (f" and {len(workflows) - 3} more" if len(workflows) > 3 else ""),
        first and last and (f"{first} UTC" if first == last else f"{first} to {until} UTC"),
    )
    return [part for part in parts if part]
