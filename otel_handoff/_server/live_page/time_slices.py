"""Runs that can no longer change, in bounded memory: all of them as counts, and the newest with a fault whole."""

import heapq
import time
from collections.abc import Iterator

from otel_handoff._analysis.stages import RUNS
from otel_handoff._config import Config
from otel_handoff._engine.runs import Run
from otel_handoff._names import OTHER
from otel_handoff._reports.html.run_lists import MAX_RUNS_PER_CELL
from otel_handoff._reports.matrix import Listing, Matrix
from otel_handoff._reports.run_filters import Filters
from otel_handoff._server import limits

_WIDTHS = tuple(
    seconds * 10**9 for seconds in (10, 60, 300, 1800, 3600, 6 * 3600, 86400, 30 * 86400, 30 * 86400 * 10**4)
)
"""Of a slice. Each divides the next, so that slices can be joined."""
_SLICES_PER_AGE = 64
"""At first, a slice may be as wide as its age divided by this."""
_CELLS_PER_SLICE = 4
"""What an empty slice costs, in cells."""
_EXAMPLE_BYTES = 200

Owner = tuple[str, str]
"""A workflow and a service."""
_OTHERS: Owner = OTHER, OTHER


class SlicedMatrices:
    """A matrix for each workflow, service and slice of time. Old slices are joined when room is short."""

    def __init__(self, config: Config) -> None:
        self.owners: set[Owner] = set()
        self._config = config
        self._slices: dict[tuple[Owner, int, int], Matrix] = {}
        """By owner, width and start."""
        self._cells = 0
        self._fineness: float = _SLICES_PER_AGE
        self._examples: dict[tuple[Owner, Listing], list[tuple[int, str, bytes]]] = {}
        """Each a heap, with the first to give way on top."""
        self._example_bytes = 0
        self._quota = MAX_RUNS_PER_CELL

    @property
    def has_others(self) -> bool:
        """Whether some runs have lost their workflow and service."""
        return _OTHERS in self.owners

    def add(self, run: Run) -> None:
        owner = run.workflow, run.service
        if owner not in self.owners:
            self.owners.add(owner := owner if len(self.owners) < limits.MAX_HISTORY_OWNERS else _OTHERS)
        matrix = self._slice(owner, _WIDTHS[0], run.start)
        cells = len(matrix.cells)
        for listing in matrix.add(run):
            self._keep(owner, listing, run)
        self._cells += len(matrix.cells) - cells
        if self._cells > limits.MAX_HISTORY_CELLS:
            self._make_room()

    def slices(self, filters: Filters) -> Iterator[tuple[Matrix, bool]]:
        """Those with runs that the filters keep, and whether each may also hold runs outside the time range."""
        for (owner, _, _), matrix in self._slices.items():
            if filters.keep_names(*owner) and filters.overlaps(matrix.first_start, matrix.last_start):
                yield matrix, not (filters.keep_time(matrix.first_start) and filters.keep_time(matrix.last_start))

    def examples(self, filters: Filters) -> Iterator[tuple[Listing, Run]]:
        """The runs to list for each cell."""
        found: dict[Listing, list[tuple[int, str, bytes]]] = {}
        for (owner, listing), kept in self._examples.items():
            if filters.keep_names(*owner):
                found.setdefault(listing, []).extend(each for each in kept if filters.keep_time(each[0]))
        for listing, kept in found.items():
            for *_, packed in heapq.nlargest(MAX_RUNS_PER_CELL, kept):
                yield listing, RUNS.unpack_one(packed)

    def find(self, run_id: str) -> Run | None:
        kept = (packed for each in self._examples.values() for _, own, packed in each if own == run_id)
        return next(map(RUNS.unpack_one, kept), None)

    def _slice(self, owner: Owner, width: int, start: int) -> Matrix:
        key = owner, width, start - start % width
        if key not in self._slices:
            self._slices[key] = Matrix(self._config)
            self._cells += _CELLS_PER_SLICE
        return self._slices[key]

    def _make_room(self) -> None:
        """Joins slices, the older the wider, until a quarter of the room is free."""
        now = time.time_ns()
        self._fineness = min(_SLICES_PER_AGE, 2 * self._fineness)
        for is_last in (*[False] * 8, True):
            slices, self._slices, self._cells = self._slices, {}, 0
            for (owner, width, start), matrix in slices.items():
                wanted = abs(now - start) / self._fineness
                width = max((each for each in _WIDTHS if width < each <= wanted), default=width)
                key = (_OTHERS, _WIDTHS[-1], 0) if is_last else (owner, width, start - start % width)
                if (joined := self._slices.setdefault(key, matrix)) is not matrix:
                    joined.absorb(matrix)
            self._cells = sum(len(matrix.cells) + _CELLS_PER_SLICE for matrix in self._slices.values())
            if is_last:
                self.owners.add(_OTHERS)
            if self._cells <= limits.MAX_HISTORY_CELLS * 3 // 4:
                return
            self._fineness /= 4

    def _keep(self, owner: Owner, listing: Listing, run: Run) -> None:
        kept = self._examples.setdefault((owner, listing), [])
        heapq.heappush(kept, (run.start, run.run_id, packed := RUNS.pack_one(run)))
        self._example_bytes += len(packed) + _EXAMPLE_BYTES
        self._trim((owner, listing))
        while self._example_bytes > limits.MAX_EXAMPLE_BYTES:
            if self._quota > 1:  # The longest lists give way first.
                self._quota = self._quota * 3 // 4
                for key in list(self._examples):
                    self._trim(key)
            else:
                self._trim(next(iter(self._examples)), to_nothing=True)

    def _trim(self, key: tuple[Owner, Listing], *, to_nothing: bool = False) -> None:
        kept = self._examples.pop(key) if to_nothing else self._examples[key]
        while len(kept) > (0 if to_nothing else self._quota):
            self._example_bytes -= len(heapq.heappop(kept)[-1]) + _EXAMPLE_BYTES
