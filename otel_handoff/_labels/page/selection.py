"""Which runs go on the page, and what must be remembered of the others."""

import heapq
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from msgspec import Struct

from otel_handoff._engine.runs import Run, Source
from otel_handoff._labels import evidence
from otel_handoff._labels.apply import MIN_PREFIX_CHARS, standing
from otel_handoff._labels.evidence import Selection
from otel_handoff._labels.label import Label, id_key
from otel_handoff._reports.earlier_turns import SessionTurns, Turn

Matches = Iterable[tuple[Run, list[Label]]]

_NUMBER = re.compile(r"0\d*|\d{12,}|\d+e\d+")
"""What a spreadsheet would not give back as it was typed."""


class Item(Struct):
    """A run on the page."""

    run: Run
    labels: list[Label]
    short_id: str = ""
    turn: Turn = Turn()

    @property
    def status(self) -> str:
        """What the page's list says of it before a person answers."""
        return "judged" if self.by("judge") else "waiting" if evidence.waits(self.run) else self.run.result

    def by(self, source: Source) -> Label | None:
        return standing([label for label in self.labels if label.source == source])


class Surroundings:
    """Sees every run that is read, so that an id on the page means what it means to any other command."""

    def __init__(self) -> None:
        self._turns = SessionTurns()
        self._runs_of_trace: dict[str, list[str]] = defaultdict(list)

    def add(self, run: Run) -> None:
        self._turns.add(run)
        self._runs_of_trace[id_key(run.trace_id)].append(run.run_id)

    def describe(self, items: list[Item]) -> list[Run]:
        """Gives each item its turn and its short id. Returns stand-ins for the other runs that a short id may fit."""
        turns, traces = self._turns.of(item.run for item in items), sorted(self._runs_of_trace)
        for item in items:
            item.turn, item.short_id = turns[item.run.run_id], self._short_id(item.run, traces)
        listed = {item.run.run_id for item in items}
        starts = {id_key(item.run.trace_id)[:MIN_PREFIX_CHARS] for item in items}
        alike = (trace for trace in traces if trace[:MIN_PREFIX_CHARS] in starts)
        others = ((trace, run_id) for trace in alike for run_id in self._runs_of_trace[trace] if run_id not in listed)
        return [Run(run_id=run_id, trace_id=trace, workflow="", result="ok") for trace, run_id in others]

    def _short_id(self, run: Run, traces: list[str]) -> str:
        """The shortest that a label file can name this run by."""
        trace = id_key(run.trace_id)
        if len(self._runs_of_trace[trace]) > 1 or not re.fullmatch("[0-9a-f]{32}", trace):
            return run.run_id
        place = bisect_left(traces, trace)
        neighbours = (*traces[max(place - 1, 0) : place], *traces[place + 1 : place + 2])
        shared = max((_shared_digits(trace, other) for other in neighbours), default=0)
        ids = [trace.lstrip("0"), *(trace[:length] for length in range(max(shared + 1, MIN_PREFIX_CHARS), 32))]
        return min((each for each in ids if each and not _NUMBER.fullmatch(each)), key=len, default=run.run_id)


def _shared_digits(one: str, other: str) -> int:
    return next((n for n, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(other))


def most_urgent(runs: Matches, select: Selection, limit: int) -> tuple[list[Item], int]:
    """Runs that wait for a label, then other failures, then the rest; newest first, and answered ones last."""

    def rank(item: Item) -> tuple[bool, int, bool, int, str]:
        urgency, judged = evidence.urgency(item.run), item.by("judge")
        if judged and judged.pair:
            urgency = min(urgency, 1)
        return item.by("human") is not None, urgency, judged is not None, -item.run.start, item.run.run_id

    return _best((Item(*match) for match in runs if evidence.selected(match[0], select)), limit, rank)


def blind_sample(runs: Matches, select: Selection, judged_only: bool, limit: int, seed: int) -> tuple[list[Item], int]:
    """Answered runs stay in the draw, so a second sitting carries on with the same sample."""
    items = (Item(*match) for match in runs if evidence.selected(match[0], select))
    pool = (item for item in items if not judged_only or item.by("judge"))
    return _best(pool, limit, lambda item: evidence.lot(item.run, seed))


def _best(items: Iterable[Item], limit: int, rank: Callable[[Item], Any]) -> tuple[list[Item], int]:
    """The first `limit` by rank, without holding the others, and how many there were."""
    seen = count()
    best = heapq.nsmallest(limit, (item for item, _ in zip(items, seen, strict=False)), key=rank)
    return best, next(seen)
