"""The Transition Failure Matrix: runs are counted into it one at a time, and none is kept."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from otel_handoff._config.schema import Config, split_pair
from otel_handoff._engine.runs import RESULTS, Fault, Run, Transition
from otel_handoff._names import OTHER, UNKNOWN
from otel_handoff._readers.reading import Read
from otel_handoff._reports.cells import Cell, Pair, count_capped, errors_of, ranked
from otel_handoff._reports.state_order import order_states
from otel_handoff._reports.workstreams import Workstream, fix_order, suggest
from otel_handoff._reports.zoom import Lens, View
from otel_handoff._rules import GAPS, Gap

HOTSPOTS_SHOWN = 10

MAX_CELLS = 20_000
"""Distinct pairs; later ones count as `(other) -> (other)`."""

MAX_WORKFLOWS = 200
"""Distinct workflow names; later ones count as `(other)`."""

MAX_FINDING_PLACES = 2000
"""Distinct pairs of a rule and a state; later ones count under the state `(other)`."""


class Listing(NamedTuple):
    """A cell under which a page lists a run."""

    pair: Pair
    failed_here: bool
    """Else it only had a fault here."""


class Matrix:
    """The counts of a set of runs, as seen through a view."""

    def __init__(self, config: Config, view: View | None = None) -> None:
        self.config = config
        self.view = view or View()
        self.cells: dict[Pair, Cell] = {}
        self.results: dict[str, int] = dict.fromkeys(RESULTS, 0)
        self.workflows: Counter[str] = Counter()
        self.first_start = self.last_start = 0
        self.steps = self.unchecked_steps = self.ambiguous_steps = 0
        self.stateless_runs = 0
        """Runs in whose spans no step was found."""
        self.faulty_runs = 0
        self.findings: Counter[tuple[str, str]] = Counter()
        self.finding_runs: Counter[tuple[str, str]] = Counter()
        """The findings, and the runs that have any, by rule and state."""
        self._gaps: Counter[str] = Counter()
        self.overflowed = False
        self.failed_elsewhere = 0
        """With `view.inside`: runs that entered the state, and failed on the way in or outside it."""
        self.unassigned = 0
        """Failures in none of the config's workstreams."""
        self._workstreams = [Workstream(name) for name in config.workstreams]
        self._workstreams_of: dict[Pair, set[int]] = {}
        for index, pairs in enumerate(config.workstreams.values()):
            for text in pairs:
                self._workstreams_of.setdefault(split_pair(text), set()).add(index)

    def add(self, run: Run) -> list[Listing]:
        """Counts a run. Gives the cells within the view in which it failed or had a fault."""
        lens = Lens(self.view, run) if self.view else None
        taken = set()
        for transition in run.transitions:
            if cell := self._cell_of(transition, lens):
                cell.transitions += transition.count
                taken.add((cell.source, cell.target))
        for pair in taken:
            self.cells[pair].runs += 1
        faulty = set()
        for fault in run.faults:
            if cell := self._cell_of(fault, lens):
                cell.add_fault(fault, run)
                faulty.add(cell.pair)

        cell = None
        own = run.last_success or UNKNOWN, run.first_failure or UNKNOWN
        if run.result == "failed" or (run.result == "recovered" and run.first_failure):
            seen = lens.verdict(*own) if lens else own
            cell = self._cell(seen) if seen else None
        if lens and cell is None and not lens.entered:
            return []

        listings = []
        if cell and run.result == "failed":
            cell.add_failure(run, took_it=cell.pair in taken)
            self._assign(run, own, cell.pair)
            faulty.discard(cell.pair)
            listings.append(Listing(cell.pair, True))
        elif cell:
            cell.recovered += 1
            faulty.add(cell.pair)
        for pair in faulty:
            self.cells[pair].other_runs += 1
            listings.append(Listing(pair, False))
        if cell is None and run.result == "failed":
            self.failed_elsewhere += 1
        else:
            self._count_run(run, lens)
            self.faulty_runs += bool(listings)
        return listings

    def absorb(self, other: "Matrix") -> None:
        """Adds a matrix of other runs, with the same config and view, as if each of its runs were added here."""
        for pair, cell in other.cells.items():
            self._cell(pair).absorb(cell)
        for result, count in other.results.items():
            self.results[result] += count
        count_capped(self.workflows, other.workflows, MAX_WORKFLOWS, OTHER)
        for place, count in other.findings.items():
            self._count_findings(place, count, other.finding_runs[place])
        self._gaps.update(other._gaps)
        self.faulty_runs += other.faulty_runs
        self._count_start(other.first_start)
        self._count_start(other.last_start)
        for name in ("steps", "unchecked_steps", "ambiguous_steps", "stateless_runs", "failed_elsewhere", "unassigned"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.overflowed |= other.overflowed
        for ours, theirs in zip(self._workstreams, other._workstreams, strict=True):
            ours.add(theirs.cells, theirs.errors)

    def _cell_of(self, edge: Transition | Fault, lens: Lens | None) -> Cell | None:
        pair = lens.edge(edge) if lens else (edge.source, edge.target)
        return pair and (self.cells.get(pair) or self._cell(pair))

    def _cell(self, pair: Pair) -> Cell:
        if pair not in self.cells and len(self.cells) >= MAX_CELLS:
            self.overflowed = True
            pair = OTHER, OTHER
        if pair not in self.cells:
            self.cells[pair] = Cell(*pair)
        return self.cells[pair]

    def _count_run(self, run: Run, lens: Lens | None) -> None:
        self.results[run.result] += 1
        count_capped(self.workflows, {run.workflow: 1}, MAX_WORKFLOWS, OTHER)
        for gap in run.gaps:
            self._gaps[gap] += 1
        if run.findings:
            seen = ((found.rule, lens.state(found.state) if lens else found.state) for found in run.findings)
            for place, count in Counter((rule, state) for rule, state in seen if state is not None).items():
                self._count_findings(place, count, 1)
        self._count_start(run.start)
        self.steps += len(run.steps)
        self.stateless_runs += bool(run.start) and not run.steps  # A run that is only a label has no start.
        for step in run.steps:
            if step.payload == "unchecked":
                self.unchecked_steps += 1
            if step.basis == "ambiguous":
                self.ambiguous_steps += 1

    def _count_findings(self, place: tuple[str, str], findings: int, runs: int) -> None:
        count_capped(self.findings, {place: findings}, MAX_FINDING_PLACES, (place[0], OTHER))
        count_capped(self.finding_runs, {place: runs}, MAX_FINDING_PLACES, (place[0], OTHER))

    def _count_start(self, start: int) -> None:
        if start:
            self.first_start = min(self.first_start or start, start)
            self.last_start = max(self.last_start, start)

    def _assign(self, run: Run, own: Pair, seen: Pair) -> None:
        # The run's own pair decides, so a workstream keeps its count at every zoom.
        indexes = self._workstreams_of.get(own, ())
        self.unassigned += not indexes
        for index in indexes:
            self._workstreams[index].add({seen: 1}, errors_of(run))

    @property
    def total(self) -> int:
        return sum(self.results.values())

    @property
    def failed(self) -> int:
        return self.results["failed"]

    @property
    def has_traces(self) -> bool:
        """False for a matrix made of labels alone."""
        return bool(self.first_start or self.steps or any(cell.transitions for cell in self.cells.values()))

    def states(self) -> Sequence[str]:
        configured = self.view.listed(name for name, state in self.config.states.items() if not state.ignore)
        traffic = {pair: cell.transitions or cell.failures for pair, cell in self.cells.items()}
        if self.view.agents_only:
            # The config does not say which states are tools, and those must not linger as empty rows.
            seen = {state for pair in traffic for state in pair}
            configured = (state for state in configured if state in seen)
        return order_states(configured, traffic)

    def hottest_first(self) -> list[Cell]:
        return sorted(
            self.cells.values(), key=lambda c: (-c.failures, -(c.rate or 0), -c.faults, -c.transitions, c.pair)
        )

    def hotspots(self) -> list[Cell]:
        return [cell for cell in self.hottest_first() if cell.failures]

    def caught(self) -> list[Cell]:
        """The cells with faults that failed no run. Those that nothing fixed come first."""
        cells = (cell for cell in self.cells.values() if cell.caught)
        return sorted(cells, key=lambda cell: (cell.healed - cell.caught, -cell.healed, cell.pair))

    def gaps(self) -> list[tuple[Gap, int]]:
        """The checks that could not run, each with its number of runs."""
        return [(GAPS[key], runs) for key, runs in ranked(self._gaps).items()]

    def totals(self, measure: str = "failures") -> tuple[Counter[str], Counter[str]]:
        """Failures or faults, by row and by column."""
        rows: Counter[str] = Counter()
        columns: Counter[str] = Counter()
        for cell in self.cells.values():
            rows[cell.source] += getattr(cell, measure)
            columns[cell.target] += getattr(cell, measure)
        return rows, columns

    def sources(self) -> dict[str, int]:
        """Failures by who located them."""
        return _summed(cell.sources for cell in self.cells.values())

    def causes(self) -> dict[str, int]:
        return _summed(cell.known_causes for cell in self.cells.values() if cell.failures)

    def workstreams(self) -> list[Workstream]:
        """The config's, in fix order."""
        return fix_order(self._workstreams)

    def suggested_workstreams(self) -> list[Workstream]:
        return [] if self._workstreams else suggest(self.hotspots())

    def unseen(self, read: Read | None) -> dict[str, int]:
        cells, read = self.cells.values(), read or Read()
        return {
            "steps": self.steps,
            "unchecked_steps": self.unchecked_steps,
            "ambiguous_steps": self.ambiguous_steps,
            "ambiguous_failures": sum(cell.ambiguous for cell in cells),
            "unlocated_failures": sum(cell.failures for cell in cells if cell.target == UNKNOWN),
            "incomplete_runs": self.results["incomplete"],
            "skipped": read.skipped,
            "stateless_runs": self.stateless_runs,
            **structs.asdict(read.left_out),
        }

    def to_json(self, read: Read | None = None, notices: Sequence[str] = ()) -> dict[str, Any]:
        """What `matrix --json` prints."""
        states = self.states()
        rows, columns = self.totals()
        return {
            "read": {key: getattr(read, key) if read else 0 for key in ("files", "spans", "traces", "skipped")},
            "runs": {"total": self.total, **self.results},
            "states": list(states),
            "cells": [cell.to_json() for cell in self.hottest_first()],
            "row_totals": {state: rows[state] for state in states},
            "column_totals": {state: columns[state] for state in states},
            "workstreams": [workstream.to_json() for workstream in self.workstreams()],
            "suggested_workstreams": [workstream.to_json() for workstream in self.suggested_workstreams()],
            "sources": self.sources(),
            "findings": [
                {"rule": rule, "state": state, "runs": runs, "findings": self.findings[rule, state]}
                for (rule, state), runs in ranked(self.finding_runs).items()
            ],
            "not_checked": [
                {"lacks": key, **GAPS[key]._asdict(), "runs": runs} for key, runs in ranked(self._gaps).items()
            ],
            "unseen": self.unseen(read),
            "view": {**structs.asdict(self.view), "failed_elsewhere": self.failed_elsewhere},
            "notices": [*notices, *self.notices()],
        }

    def notices(self) -> list[str]:
        if not self.overflowed:
            return []
        return [
            f"There are over {MAX_CELLS:,} distinct pairs, and the rest count as {OTHER} -> {OTHER}. "
            "Merge states whose names hold ids with `match` in the config."
        ]


def _summed(counters: Iterable[Counter[str]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for counter in filter(None, counters):
        total.update(counter)
    return ranked(total)
