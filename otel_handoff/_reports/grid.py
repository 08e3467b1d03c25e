"""The part of a matrix that a picture can hold: which rows and columns to draw, and how dark each cell is."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, sqrt
from typing import Literal

from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.plain import counted

MAX_GRID_STATES = 60
"""Rows of a grid, and as many columns; those of the coldest cells are left out."""

HOTTEST = 10
"""The rows and columns of so many cells come first, in the matrix's order. The others follow by their heat."""

SHADES = 6

Measure = Literal["failures", "faults"]


class Grid:
    """With at most `whole_up_to` states, every state is a row and a column, in the matrix's order.

    A larger grid has the rows and columns that hold a count. With `calm`, the others follow as far as there is room.
    """

    def __init__(self, matrix: Matrix, measure: Measure, *, whole_up_to: int, calm: bool = False) -> None:
        self.cells = matrix.cells
        self.measure = measure
        self.noun = measure.removesuffix("s")
        self.counts = {cell.pair: getattr(cell, measure) for cell in matrix.hottest_first()}
        self.row_totals, self.column_totals = matrix.totals(measure)
        self.total = self.row_totals.total()
        self.highest: int = max(self.counts.values(), default=0)

        self.states = matrix.states()
        self.is_whole = len(self.states) <= whole_up_to
        self.rows = [state for state in self.states if state != WORKFLOW_STATE or self.row_totals[state]]
        self.columns = [state for state in self.states if state != START or self.column_totals[state]]
        self.calm_left_out = False
        if not self.is_whole:
            hottest = sorted(filter(self.counts.get, self.counts), key=lambda pair: -self.counts[pair])
            self.rows = self._hot_first(self.rows, [pair[0] for pair in hottest], self.row_totals, calm)
            self.columns = self._hot_first(self.columns, [pair[1] for pair in hottest], self.column_totals, calm)
        self.left_out = self.total - sum(self.count(row, column) for row in self.rows for column in self.columns)

    def _hot_first(self, states: Sequence[str], by_heat: list[str], totals: Counter[str], calm: bool) -> list[str]:
        hot = list(dict.fromkeys(by_heat))[:MAX_GRID_STATES]
        first = set(hot if len(hot) <= HOTTEST else by_heat[:HOTTEST])
        drawn = [*(state for state in states if state in first), *(state for state in hot if state not in first)]
        others = [state for state in states if not totals[state]]
        room = MAX_GRID_STATES - len(drawn) if calm else 0
        self.calm_left_out |= len(others) > room
        return drawn + others[:room]

    def count(self, row: str, column: str) -> int:
        count: int = self.counts.get((row, column), 0)
        return count

    def is_inside(self, row: str, column: str) -> bool:
        return row == column and row not in (START, WORKFLOW_STATE, UNKNOWN, OTHER)

    def note(self) -> str:
        if self.left_out:
            return f"Not drawn: {counted(self.left_out, self.noun)} in the coldest cells, which the totals include."
        return f"Not drawn: rows and columns with no {self.noun}." if self.calm_left_out else ""


def shade(value: float, highest: float) -> int:
    """0 for nothing, else 1 to SHADES. By square root, so that one large cell does not wash out the others."""
    return min(SHADES, ceil(SHADES * sqrt(value / highest))) if value and highest else 0
