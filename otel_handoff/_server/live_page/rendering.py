"""The page, the matrix's JSON and single runs. An answer is made again only when it may have changed."""

import json
import shlex
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from otel_handoff import _names as names
from otel_handoff._engine.late_outcomes import target_in_words
from otel_handoff._reports import phrases
from otel_handoff._reports.cell_samples import CellSamples
from otel_handoff._reports.cells import Pair
from otel_handoff._reports.html import LiveParts, Report
from otel_handoff._reports.html.cell_data import explanation_data
from otel_handoff._reports.html.run_data import run_data
from otel_handoff._reports.html.templates import environment
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.run_filters import Filters
from otel_handoff._reports.second_service import Echoes
from otel_handoff._server.live_page.query import PageQuery
from otel_handoff._server.live_page.trends import Trends
from otel_handoff._server.receiver import Receiver

REFRESH_SECONDS = 5
SLOW_SECONDS = 0.25
REST_FACTOR = 4
"""After a slow answer, the old one stands for so many times as long, so that readers cannot crowd spans out."""

RANGES = {
    "": "All time",
    "5m": "Last 5 minutes",
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "6h": "Last 6 hours",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
}

_MAX_KEPT_ANSWERS = 12
_MAX_CHOICES = 200
_WAITING = "Not shown yet:"


class PageResponse(NamedTuple):
    body: bytes
    age: float = 0
    """Seconds for which it has been out of date."""


class _Made(NamedTuple):
    state: object
    body: bytes
    at: float
    stands_until: float


class _Selection(NamedTuple):
    report: Report
    trends: Trends | None
    notices: list[str]
    workflows: list[str]
    services: list[str]
    """All that are known, whatever the query is."""


class Answers:
    """Makes a report of the runs that a query picks. Only the judging thread may call it."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._options = receiver.options
        self._made: OrderedDict[object, _Made] = OrderedDict()
        self._new_report()  # A bad --trace-url is an error at the start.

    def page(self, query: PageQuery) -> PageResponse:
        return self._kept("page", query, self._page)

    def matrix(self, query: PageQuery) -> PageResponse:
        return self._kept("json", query, self._matrix)

    def run(self, run_id: str) -> PageResponse | None:
        """One run, as the page lists it."""
        run = self._receiver.board.find(run_id)
        return PageResponse(json.dumps(run_data(run, content=False)).encode()) if run else None

    def cell(self, query: PageQuery, pair: Pair) -> PageResponse:
        """The explanation of a cell that is named as the page names it."""
        return self._kept(pair, query, lambda query, _: self._cell(query.filters(), pair))

    def _kept(self, kind: str | Pair, query: PageQuery, make: Callable[[PageQuery, list[str]], str]) -> PageResponse:
        receiver, began = self._receiver, time.perf_counter()
        notices, read = self._notices(), receiver.read
        labels = self._options.labels and self._options.labels.version
        second = int(time.time()) if query.since or query.until else 0
        state = receiver.board.version, read.spans, read.skipped, read.left_out, notices, labels, second
        made = self._made.pop((kind, query), None)
        if made is None or (made.state != state and began >= made.stands_until):
            body = make(query, notices).encode()
            spent = time.perf_counter() - began
            made = _Made(state, body, began, began + (REST_FACTOR * spent if spent > SLOW_SECONDS else 0))
        self._made[kind, query] = made
        if len(self._made) > _MAX_KEPT_ANSWERS:
            self._made.popitem(last=False)
        return PageResponse(made.body, 0 if made.state == state else began - made.at)

    def _matrix(self, query: PageQuery, notices: list[str]) -> str:
        chosen = self._select(query.filters(), for_page=False)
        return json.dumps(chosen.report.matrix.to_json(self._receiver.read, notices + chosen.notices))

    def _cell(self, filters: Filters, shown: Pair) -> str:
        """Older runs are only sums, so it is made of the recent ones, and says so."""
        board = self._receiver.board
        runs = list(filter(filters.keep, board.recent()))
        faults = [(fault.source, fault.target) for run in runs for fault in run.faults]
        pairs = {*faults, *((run.last_success or names.UNKNOWN, run.first_failure or names.UNKNOWN) for run in runs)}
        pair = next((pair for pair in pairs if tuple(map(plain, pair)) == shown), shown)
        samples = CellSamples(only=pair, messages=False)
        for run in runs:
            samples.add(run)
        note = ""
        if any(pair in matrix.cells for matrix, _ in board.history.slices(filters)):
            note = f"Explained from the latest {counted(len(runs), 'run')}: older ones are kept only as sums."
            if directory := self._options.directory:
                note += (
                    f" For all: otel-handoff explain {shlex.quote(directory)} --pair {shlex.quote(phrases.arrow(pair))}"
                )
        return json.dumps({"explained": explanation_data(samples, pair), "explainedNote": plain(note)})

    def _page(self, query: PageQuery, notices: list[str]) -> str:
        chosen = self._select(query.filters(), for_page=True)
        parts = _macros()
        # This one comes and goes with the traffic, and among the others it would move the whole page each time.
        waiting = next((notice for notice in notices if notice.startswith(_WAITING)), "")
        notices = [notice for notice in notices if notice != waiting]
        live = LiveParts(
            *_assets(),
            status=parts.status(REFRESH_SECONDS),
            controls=parts.controls(_menus(query, chosen), waiting),
            trend=lambda cell: parts.trend(cell, chosen.trends) if chosen.trends else "",
            no_runs="No run matches." if chosen.workflows else "Runs will appear here as they close.",
            missing_run=self._how_to_get_a_run(),
        )
        notices = [*filter(None, [query.complaint()]), *notices, *chosen.notices]
        return chosen.report.render(self._receiver.read, notices, live)

    def _new_report(self) -> Report:
        return Report(self._options.config, trace_url=self._options.trace_url, live=True)

    def _select(self, filters: Filters, *, for_page: bool) -> _Selection:
        history, report = self._receiver.board.history, self._new_report()
        owners, runs, echoes = set(history.owners), [], Echoes()
        for run in self._receiver.board.recent():
            owners.add((run.workflow, run.service))
            if filters.keep(run):
                runs.append(run)
                echoes.add(run)
                (report if for_page else report.matrix).add(run)
        slices = list(history.slices(filters))
        for matrix, _ in slices:
            report.matrix.absorb(matrix)

        trends = None
        if for_page and report.matrix.total:
            for listing, run in history.examples(filters):
                report.list_only(listing, run)
            last = filters.until or max(report.matrix.last_start + 1, time.time_ns() if filters.since else 0)
            trends = Trends(self._options.config, filters.since or report.matrix.first_start, last - 1)
            for run in runs:
                trends.at(run.start).add(run)
            for matrix, _ in slices:
                trends.at((matrix.first_start + matrix.last_start) // 2).absorb(matrix)

        workflows, services = (sorted({owner[side] for owner in owners} - {""})[:_MAX_CHOICES] for side in (0, 1))
        notices = echoes.notices()
        if unsure := sum(matrix.total for matrix, is_cut in slices if is_cut):
            notices.append(f"Older runs are kept as sums, so up to {unsure:,} of these lie just outside the range.")
        if history.has_others and (filters.workflows or filters.services):
            notices.append(f"There are too many workflows, so some older runs count under {names.OTHER}.")
        for noun, wanted, known in (
            ("workflow", filters.workflows, workflows),
            ("service", filters.services, services),
        ):
            if wanted and known and not report.matrix.total:
                notices.append(f"No run matches. Known {noun}s include: {', '.join(known[:10])}.")
        return _Selection(report, trends, notices, workflows, services)

    def _how_to_get_a_run(self) -> str:
        if self._options.directory is None:
            return "This server does not hold it, and keeps no files. Look for it in your tracing backend."
        command = f"otel-handoff show {{run_id}} {shlex.quote(self._options.directory)}"
        return f"This server does not hold it in memory. If it is still in the directory, run there: {command}"

    def _notices(self) -> list[str]:
        receiver = self._receiver
        notices = receiver.sampling.notices()
        if self._options.labels is not None and (problem := self._options.labels.reread()):
            notices.append(problem)
        if receiver.schedule.restoring_until:
            notices.append("Stored traces are still being read, so the counts are too low.")
        elif waiting := sum(1 for group in receiver.memory.open if group.matters and not group.shown):
            notices.append(f"{_WAITING} {counted(waiting, 'open trace')}.")
        if unmatched := receiver.feedback.unmatched():
            notices.append(
                f"No run so far for {counted(len(unmatched), 'outcome')}, such as {target_in_words(unmatched[0])}."
            )
        if lost := receiver.counters.lost():
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(lost.items()))
            notices.append(f"Counted in handoff.lost: {reasons}. The server's log says what to do.")
        if refused := [each for each in receiver.counters.own.series(names.REFUSALS) if each.value]:
            reasons = ", ".join(f"{each.labels[0]} {each.value:,}" for each in sorted(refused))
            notices.append(f"Requests were refused, so senders may have dropped spans: {reasons}.")
        return notices


class _Menu(NamedTuple):
    parameter: str
    label: str
    entries: dict[str, str]
    chosen: str
    other: str
    """What the address asks for, if no entry does."""


def _menus(query: PageQuery, chosen: _Selection) -> list[_Menu]:
    words = " ".join(filter(None, (query.since and f"since {query.since}", query.until and f"until {query.until}")))
    other = words if query.until or query.since not in RANGES else ""
    menus = [_Menu("since", "Time range", RANGES, query.since, other)]
    for name, wanted, known in (
        ("workflow", query.workflows, chosen.workflows),
        ("service", query.services, chosen.services),
    ):
        other = ", ".join(wanted) if len(wanted) > 1 or not set(wanted) <= set(known) else ""
        entries = {"": f"All {name}s"} | {each: each for each in known}
        menus.append(_Menu(name, name.capitalize(), entries, "".join(wanted), other))
    return menus


@cache
def _macros() -> Any:
    source = (files(__package__) / "live.html").read_text(encoding="utf-8")
    return environment().from_string(source).make_module({"moment": phrases.moment})


@cache
def _assets() -> tuple[str, str]:
    style, script = ((files(__package__) / name).read_text(encoding="utf-8") for name in ("live.css", "live.js"))
    return style, script
