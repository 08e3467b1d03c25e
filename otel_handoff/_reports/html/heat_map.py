"""The heat map alone, as SVG. It uses no style sheet, since slide programs ignore those."""

import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from otel_handoff._reports import phrases
from otel_handoff._reports.grid import Grid, Measure
from otel_handoff._reports.html import palette
from otel_handoff._reports.html.templates import environment
from otel_handoff._reports.matrix import Matrix
from otel_handoff._reports.short_names import shorten_apart

_LETTER = 7.6
"""A generous width for one character of a label; nothing here can measure a font."""


def heat_map_svg(matrix: Matrix, notices: Sequence[str] = (), measure: Measure = "failures") -> str:
    grid = Grid(matrix, measure, whole_up_to=20)
    if not grid.total:
        grid = Grid(matrix, measure, whole_up_to=20, calm=True)
    labels = shorten_apart([*grid.rows, *grid.columns], 32)
    longest = _LETTER * max([10, *map(cell_len, labels.values())])
    notes = [line for note in (phrases.view_note(matrix), grid.note(), *notices) for line in textwrap.wrap(note, 88)]
    size = 44 if len(grid.columns) <= 20 else 34
    left, top = 36 + longest, 100 + longest * 0.72
    right, bottom = left + size * len(grid.columns), top + size * len(grid.rows)
    return (
        environment()
        .get_template("heat_map.svg")
        .render(
            grid=grid,
            title=phrases.headline(matrix),
            labels=labels,
            notes=notes,
            palette=palette,
            size=size,
            left=left,
            top=top,
            right=right,
            bottom=bottom,
            width=max(620, right + max(80, longest * 0.72)),
            height=bottom + 56 + 20 * len(notes),
        )
    )
