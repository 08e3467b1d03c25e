"""A cell's rate over time: the time range in equal periods, each with a matrix of its own."""

from typing import NamedTuple

from otel_handoff._config import Config
from otel_handoff._reports.cells import Cell, Pair
from otel_handoff._reports.matrix import Matrix

MAX_PERIODS = 32

_WIDTHS = (10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 7 * 86400)
_SECOND = 10**9


class Period(NamedTuple):
    start: int
    cell: Cell | None
    """None if no run took the transition then."""


class Trends:
    def __init__(self, config: Config, first: int, last: int) -> None:
        """Periods begin at round times, so that their bars stay as they are from one update to the next."""
        least = (last - first) // _SECOND // (MAX_PERIODS - 1) + 1
        self.width = _SECOND * next((each for each in _WIDTHS if each >= least), least)
        self.start = first - first % self.width
        self._matrices = [Matrix(config) for _ in range(max(0, last - self.start) // self.width + 1)]
        self.end = self.start + self.width * len(self._matrices)

    def at(self, time: int) -> Matrix:
        """The matrix of the period that is nearest to a time."""
        return self._matrices[max(0, min((time - self.start) // self.width, len(self._matrices) - 1))]

    def of(self, pair: Pair) -> list[Period]:
        return [Period(self.start + n * self.width, each.cells.get(pair)) for n, each in enumerate(self._matrices)]
