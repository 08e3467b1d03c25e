"""The part of a matrix that a picture can hold: which rows and columns to draw, and how dark each cell is."""

from collections import Counter
from math import ceil, sqrt

from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.plain import counted

MAX_GRID_STATES = 60
"""States in a grid; those of the coldest cells are left out."""

SHADES = 6


class Grid:
    def __init__(self, matrix: Matrix, failing_only: bool = False) -> None:
        self.cells = matrix.cells
        self.row_totals, self.column_totals = matrix.totals()
        self.total = matrix.failed
        self.most_failures = max((cell.failures for cell in self.cells.values()), default=0)

        traffic: Counter[str] = Counter()
        for cell in self.cells.values():
            traffic[cell.target] += cell.transitions
        everyone = matrix.states()
        hottest = sorted((cell for cell in self.cells.values() if cell.failures), key=lambda cell: -cell.failures)
        others = sorted(everyone, key=lambda state: (-self.involvement(state), -traffic[state]))
        # A cell can be drawn only with both its ends.
        ranking = list(dict.fromkeys([*(state for cell in hottest for state in cell.pair), *others]))
        kept = {state for state in ranking[:MAX_GRID_STATES] if self.involvement(state) or not failing_only}
        self.states = [state for state in everyone if state in kept]
        self.calm_states = sum(not self.involvement(state) for state in self.states)
        self.left_out = len(everyone) - len(kept)
        self.rows = [state for state in self.states if state != WORKFLOW_STATE or self.row_totals[state]]
        self.columns = [state for state in self.states if state != START or self.column_totals[state]]
        self.failures_left_out = sum(cell.failures for cell in self.cells.values() if not kept.issuperset(cell.pair))

    def involvement(self, state: str) -> int:
        return self.row_totals[state] + self.column_totals[state]

    def failures(self, row: str, column: str) -> int:
        cell = self.cells.get((row, column))
        return cell.failures if cell else 0

    def is_inside(self, row: str, column: str) -> bool:
        return row == column and row not in (START, WORKFLOW_STATE, UNKNOWN, OTHER)

    def note(self) -> str:
        if self.failures_left_out:
            return (
                f"Not drawn: {counted(self.left_out, 'state')} with {counted(self.failures_left_out, 'failure')}, "
                "which the totals include."
            )
        return f"Not drawn: {counted(self.left_out, 'state')} with no failure." if self.left_out else ""


def shade(value: float, highest: float) -> int:
    """0 for nothing, else 1 to SHADES. By square root, so that one large cell does not wash out the others."""
    return min(SHADES, ceil(SHADES * sqrt(value / highest))) if value and highest else 0
