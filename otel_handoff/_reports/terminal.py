"""The matrix in a terminal. Colour only repeats what the characters already say."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from otel_handoff._readers.reading import Read
from otel_handoff._reports import phrases
from otel_handoff._reports.cells import ranked
from otel_handoff._reports.grid import Grid, Measure, shade
from otel_handoff._reports.matrix import HOTSPOTS_SHOWN, Matrix
from otel_handoff._reports.plain import counted, plain
from otel_handoff._reports.run_filters import Filters
from otel_handoff._reports.short_names import shorten_apart

SUGGESTIONS_SHOWN = 5

_WHOLE_GRID_STATES = 16
_LONGEST_NAME = 32
_NUMBER_WIDTH = 4
"""A row's number, and the spaces around its name."""
_Row = tuple[Text | str, ...]
"""A line of a list: its figures, and then its words."""
_AXES = {
    "failures": "Rows: last success. Columns: first failure. [ ]: inside a state.",
    "faults": "All faults, caught or not. Rows: last success. Columns: the faulty state.",
}
_HEAT = (
    "dim",
    "color(16) on color(230)",
    "color(16) on color(223)",
    "color(16) on color(216)",
    "color(16) on color(208)",
    "bold color(231) on color(130)",
    "bold color(231) on color(88)",
)


def print_matrix(
    console: Console,
    matrix: Matrix,
    read: Read | None = None,
    top: int = HOTSPOTS_SHOWN,
    measure: Measure = "failures",
    filters: Filters | None = None,
) -> None:
    """The grid, the workstreams, the `top` of each list, and what could not be seen. A large grid follows the lists."""
    others = [f"{count:,} {result}" for result, count in matrix.results.items() if count and result != "failed"]
    headline = phrases.headline(matrix, filters)
    console.print(Text.assemble((headline, "bold"), f"; {', '.join(others)}" if others else ""))
    if matrix.view:
        console.print(Text(plain(phrases.view_note(matrix))))
    layout = _Layout(Grid(matrix, measure, whole_up_to=_WHOLE_GRID_STATES), console.width)
    if layout.grid.is_whole and layout.bands != [layout.grid.columns]:
        layout = _Layout(Grid(matrix, measure, whole_up_to=0), console.width)
    if layout.grid.is_whole:
        _print_grid(console, layout)
    if matrix.failed:
        _print_hotspots(console, matrix, top)
        _print_workstreams(console, matrix)
    _print_caught(console, matrix, top)
    _print_findings(console, matrix, top)
    if not layout.grid.is_whole:
        _print_grid(console, layout)
    _print_unseen(console, matrix, read)


def _print_grid(console: Console, layout: "_Layout") -> None:
    if not layout.grid.total:
        return
    console.print()
    console.print(Text(_AXES[layout.grid.measure], "dim"))
    for band in layout.bands:
        console.print()
        for line in layout.lines(band):
            line.rstrip()
            console.print(line, soft_wrap=True)
    if len(layout.bands) > 1:
        console.print(Text(f"The grid is in {len(layout.bands)} parts; a row's total covers them all.", "dim"))
    if note := layout.grid.note():
        console.print(Text(note, "dim"))


class _Layout:
    """Columns go by their names where those fit, else by numbers, and in bands if even those do not.

    In a whole grid the numbers are those of the rows. In another, a key stands under each band.
    """

    def __init__(self, grid: Grid, width: int) -> None:
        self.grid, self.width = grid, width
        self.numbers = {state: index for index, state in enumerate(grid.states if grid.is_whole else grid.columns, 1)}
        self.total_width = max(len("total"), len(str(grid.total))) + 1
        self.rows = grid.states if grid.is_whole else grid.rows
        self.name_width = max([len("total"), *(cell_len(plain(state)) for state in self.rows)])
        self.widths = self._widths({state: plain(state) for state in grid.columns}, gap=2)
        self.named = self.name_width + sum(self.widths.values()) + self.total_width <= width
        self.bands: list[list[str]] = [grid.columns]
        if self.named:
            self.rows = grid.rows
        else:
            self._number_columns(width - _NUMBER_WIDTH - self.total_width)
        self.names = shorten_apart(self.rows, self.name_width)

    def _number_columns(self, room: int) -> None:
        grid = self.grid
        least_name = min(self.name_width, _LONGEST_NAME, self.width // 3)
        failing = [state for state in grid.columns if grid.column_totals[state]]
        for columns, gap in ((grid.columns, 2), (grid.columns, 1), (failing, 1)):
            self.widths = self._widths({state: str(self.numbers[state]) for state in columns}, gap)
            spare = room - sum(self.widths.values())
            if spare >= least_name:
                break
        self.name_width = min(self.name_width, max(spare, least_name))
        self.bands = [[]]
        for state in self.widths:
            if self.bands[-1] and sum(self.widths[s] for s in [*self.bands[-1], state]) > room - self.name_width:
                self.bands.append([])
            self.bands[-1].append(state)

    def _widths(self, headings: dict[str, str], gap: int) -> dict[str, int]:
        """A count always has room for the diagonal's brackets."""
        totals = self.grid.column_totals
        return {
            state: max(cell_len(text) + gap, len(str(totals[state])) + 2, 2 + gap) for state, text in headings.items()
        }

    def lines(self, band: Sequence[str]) -> Iterator[Text]:
        grid = self.grid
        headings = [plain(state) if self.named else str(self.numbers[state]) for state in band]
        yield self._line("", "", self._plain_cells(band, headings), "total", "bold")
        for row in self.rows:
            if grid.is_whole or any(grid.count(row, column) for column in band):
                cells = [self._cell(row, column) for column in band]
                yield self._line(str(self.numbers.get(row)), self.names[row], cells, str(grid.row_totals[row]), "")
        totals = [str(grid.column_totals[state]) for state in band]
        yield self._line("", "total", self._plain_cells(band, totals), str(grid.total), "bold")
        if not (self.named or grid.is_whole):
            yield from self._key(band)

    def _key(self, band: Sequence[str]) -> Iterator[Text]:
        names = shorten_apart(self.grid.columns, max(16, min(_LONGEST_NAME, self.width - _NUMBER_WIDTH)))
        entries = [f"{self.numbers[state]:>2} {names[state]}" for state in band]
        widest = max(map(cell_len, entries)) + 2
        across = max(1, (self.width + 2) // widest)
        for start in range(0, len(entries), across):
            yield Text("".join(_ljust(entry, widest) for entry in entries[start : start + across]), "dim")

    def _plain_cells(self, band: Sequence[str], texts: Sequence[str]) -> list[Text]:
        return [Text(_rjust(f"{text} ", self.widths[state])) for state, text in zip(band, texts, strict=True)]

    def _cell(self, row: str, column: str) -> Text:
        count = self.grid.count(row, column)
        text = f"[{count or ' '}]" if self.grid.is_inside(row, column) else f"{count or '.'} "
        return Text(_rjust(text, self.widths[column]), _HEAT[shade(count, self.grid.highest)])

    def _line(self, number: str, name: str, cells: Sequence[Text], total: str, style: str) -> Text:
        return Text.assemble(
            (f"{number:>2} " if self.grid.is_whole and not self.named else "", "dim"),
            _ljust(name, self.name_width + (not self.named)),
            *cells,
            (total.rjust(self.total_width), "bold"),
            style=style,
        )


def _rjust(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text


def _ljust(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _print_hotspots(console: Console, matrix: Matrix, top: int) -> None:
    hotspots = matrix.hotspots()
    sources = matrix.sources()
    has_traces = matrix.has_traces
    rows: list[_Row] = []
    for cell in hotspots[:top]:
        details = phrases.cell_details(cell, with_sources=len(sources) > 1)
        if cell.rate is not None and cell.interval:
            rate = f"{phrases.percent(cell.rate)} of {cell.transitions:,} ({phrases.between(cell.interval)})"
            details.insert(0, rate)
        if has_traces and (note := phrases.rate_note(cell)):
            details.append(note)
        rows.append((_figure(cell.failures), _entry(phrases.arrow(cell.pair), "; ".join(details))))
    rows += _rest([cell.failures for cell in hotspots[top:]])
    explained = "failed runs; rate per transition (95% interval)" if has_traces else "failed runs"
    _section(console, "Hotspots", explained, rows)
    if set(sources) != {"derived"}:
        console.print(Text(f"Located: {phrases.located(sources)}.", "dim"))


def _print_workstreams(console: Console, matrix: Matrix) -> None:
    configured = matrix.workstreams()
    shown = configured or matrix.suggested_workstreams()[:SUGGESTIONS_SHOWN]
    rows = [(stream.failures, _entry(stream.name, phrases.workstream_errors(stream))) for stream in shown]
    if rest := matrix.unassigned if configured else matrix.failed - sum(failures for failures, _ in rows):
        rows.append((rest, Text("in no workstream" if configured else "elsewhere", "dim")))
    table = [(_figure(failures), phrases.percent(failures / matrix.failed), name) for failures, name in rows]
    explained = "in fix order" if configured else "suggested; name your own under [workstreams] in the config"
    _section(console, "Workstreams", explained, table)
    for note in phrases.outage_notes(matrix):
        console.print(Text(plain(note)))


def _print_caught(console: Console, matrix: Matrix, top: int) -> None:
    cells = matrix.caught()
    rows: list[_Row] = [
        (_figure(cell.caught), _entry(phrases.arrow(cell.pair), phrases.caught(cell))) for cell in cells[:top]
    ]
    rows += _rest([cell.caught for cell in cells[top:]])
    _section(console, "Caught faults", "healed: a later attempt worked; absorbed: nothing fixed it", rows)


def _print_findings(console: Console, matrix: Matrix, top: int) -> None:
    places = list(ranked(matrix.finding_runs).items())
    rows: list[_Row] = [(_figure(runs), Text(plain(f"{rule} at {state}"))) for (rule, state), runs in places[:top]]
    if rest := places[top:]:
        rows.append(("", Text(f"and {len(rest):,} more", "dim")))
    _section(console, "Findings", "runs with each; otel-handoff search --rule RULE lists them", rows)


def _print_unseen(console: Console, matrix: Matrix, read: Read | None) -> None:
    rows = [(f"{runs:,}", Text.assemble(gap.checks, (f": {gap.remedy}", "dim"))) for gap, runs in matrix.gaps()]
    _section(console, "Not checked", "runs in which a check could not run, and what switches it on", rows)
    if unseen := phrases.blind_spots(matrix, read):
        console.print()
        console.print(Text.assemble(("Not seen: ", "bold"), "; ".join(unseen) + "."))


def _rest(counts: list[int]) -> list[_Row]:
    """One row for the cells that a list has no room for, if there are any."""
    return [(f"{sum(counts):,}", Text(f"in {counted(len(counts), 'more cell')}", "dim"))] if counts else []


def _figure(count: int) -> Text:
    return Text(f"{count:,}", "bold")


def _entry(name: str, details: str) -> Text:
    return Text.assemble(plain(name), (f"\n{plain(details)}" if details else "", "dim"))


def _section(console: Console, title: str, explained: str, rows: Sequence[_Row]) -> None:
    """A list under its heading; nothing if it is empty."""
    if not rows:
        return
    figures = (Column(justify="right", no_wrap=True) for _ in rows[0][:-1])
    table = Table.grid(*figures, Column(overflow="fold"), padding=(0, 2))
    for row in rows:
        table.add_row(*row)
    console.print()
    console.print(Text.assemble((title, "bold"), (f"  {explained}", "dim")))
    print_trimmed(console, Padding(table, (0, 0, 0, 2), expand=False))


def print_trimmed(console: Console, table: Table | Padding) -> None:
    """Prints a table without the spaces that pad its last column."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*(Text(segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
