"""The matrix as CSV: one row for each cell, so that a spreadsheet can sort it or pivot it."""

from otel_handoff._engine.runs import CAUSES
from otel_handoff._reports.cells import ranked
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.phrases import SOURCES, errors
from otel_handoff._reports.plain import plain
from otel_handoff._reports.spreadsheet import to_csv

COLUMNS = (
    *("from", "to", "failures", "faults", "transitions", "rate", "rate_low", "rate_high"),
    *(f"cause_{cause}" for cause in CAUSES),
    *(f"source_{source}" for source in SOURCES),
    *("seconds", "tokens", "healed", "absorbed", "error_type", "origin", "errors"),
)


def matrix_csv(matrix: Matrix) -> str:
    rows: list[list[str | float | None]] = [list(COLUMNS)]
    for cell in matrix.hottest_first():
        rates = cell.rate, *(cell.interval or (None, None))
        rows.append(
            [
                *(plain(cell.source), plain(cell.target), cell.failures, cell.faults, cell.transitions or None),
                *(None if rate is None else round(rate, 6) for rate in rates),
                *(cell.causes[cause] for cause in CAUSES),
                *(cell.sources[source] for source in SOURCES),
                *(round(cell.nanoseconds / 1e9, 3), cell.tokens, cell.healed, cell.absorbed),
                *next(iter(ranked(cell.errors)), (None, None)),
                errors(cell.errors, len(cell.errors)),
            ]
        )
    return to_csv(rows)
