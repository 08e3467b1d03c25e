"""The runs that a page lists: the newest of each cell."""

import heapq
from collections import defaultdict

import msgspec

from otel_handoff._engine.runs import Run
from otel_handoff._reports.cells import Pair
from otel_handoff._reports.html.run_data import run_data
from otel_handoff._reports.matrix import Listing

MAX_RUNS_PER_CELL = 200
"""Runs that failed there, and as many that only had a fault there."""
MAX_RUNS = 3000
"""Runs in all the lists together; the longest lists give way first, and each keeps at least one."""
MAX_RUNS_WITH_CONTENT = 300

_Entry = tuple[int, str, str, bytes]
"""A run's start, its id, its session and its JSON."""


class RunLists:
    """What is kept depends on the set of runs alone, never on their order."""

    def __init__(self, content: bool) -> None:
        self.quota = MAX_RUNS_PER_CELL
        """Each list is sure to hold so many of its newest runs."""
        self._content = content
        self._room = MAX_RUNS_WITH_CONTENT if content else MAX_RUNS
        self._heaps: defaultdict[Listing, dict[str, list[_Entry]]] = defaultdict(dict)

    def add(self, listing: Listing, run: Run, workflow: str = "") -> None:
        """Each `workflow` has lists of its own, so that a busy one does not crowd out the others."""
        heap = self._heaps[listing].setdefault(workflow, [])
        if len(heap) >= self.quota:
            if (run.start, run.run_id) > heap[0][:2]:
                heapq.heapreplace(heap, self._entry(run))
            return
        heapq.heappush(heap, self._entry(run))
        self._room -= 1
        while self._room < 0 and self.quota > 1:
            self.quota -= 1
            for other in (heap for heaps in self._heaps.values() for heap in heaps.values()):
                if len(other) > self.quota:
                    heapq.heappop(other)
                    self._room += 1

    def of(self, pair: Pair) -> list[msgspec.Raw]:
        """As JSON: the runs that failed there before the others, and the newest first."""
        lists = (self._heaps.get(Listing(pair, failed_here), {}) for failed_here in (True, False))
        entries = (sorted((entry for heap in heaps.values() for entry in heap), reverse=True) for heaps in lists)
        return [msgspec.Raw(encoded) for each in entries for *_, encoded in each]

    def failures(self, pair: Pair) -> int:
        """How many of `of(pair)` failed there."""
        return sum(map(len, self._heaps.get(Listing(pair, True), {}).values()))

    def in_sessions(self) -> list[Run]:
        """The listed runs that have a session, with nothing but that and their id."""
        entries = (entry for heaps in self._heaps.values() for heap in heaps.values() for entry in heap)
        known = sorted({(run_id, session) for _, run_id, session, _ in entries if session})
        return [Run(run_id=run_id, trace_id="", workflow="", session=session, result="ok") for run_id, session in known]

    def _entry(self, run: Run) -> _Entry:
        return run.start, run.run_id, run.session or "", msgspec.json.encode(run_data(run, self._content))
