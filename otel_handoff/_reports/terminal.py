"""The matrix in a terminal. Colour only repeats what the characters already say."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from otel_handoff._reports import phrases
from otel_handoff._reports.grid import Grid, shade
from otel_handoff._reports.matrix import Matrix, Reading
from otel_handoff._reports.plain import counted, plain

HOTSPOTS_SHOWN = 10
SUGGESTIONS_SHOWN = 5

_LONGEST_NAME = 32
_NUMBER_WIDTH = 4
"""A row's number, and the spaces around its name."""
_HEAT = (
    "dim",
    "color(16) on color(230)",
    "color(16) on color(223)",
    "color(16) on color(216)",
    "color(16) on color(208)",
    "bold color(231) on color(130)",
    "bold color(231) on color(88)",
)


def print_matrix(console: Console, matrix: Matrix, read: Reading | None = None, top: int = HOTSPOTS_SHOWN) -> None:
    """The grid, the `top` hotspots, the workstreams, and what could not be seen."""
    others = [f"{count:,} {result}" for result, count in matrix.results.items() if count and result != "failed"]
    console.print(Text.assemble((phrases.headline(matrix), "bold"), f"; {', '.join(others)}" if others else ""))
    if matrix.view:
        console.print(Text(plain(phrases.view_note(matrix))))
    if matrix.failed:
        _print_grid(console, matrix)
        _print_hotspots(console, matrix, top)
        _print_workstreams(console, matrix)
    if unseen := phrases.blind_spots(matrix, read):
        console.print()
        console.print(Text.assemble(("Not seen: ", "bold"), "; ".join(unseen) + "."))


def _print_grid(console: Console, matrix: Matrix) -> None:
    layout = _Layout(Grid(matrix), console.width)
    if len(layout.bands) > 1 or len(layout.grid.states) > 20:
        layout = _Layout(Grid(matrix, failing_only=True), console.width)
    console.print()
    console.print(Text("Rows: last success. Columns: first failure. [ ]: inside a state.", "dim"))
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
    """Columns go by their names where those fit, else by the rows' numbers, and in bands if even those do not."""

    def __init__(self, grid: Grid, width: int) -> None:
        self.grid = grid
        self.numbers = {state: index for index, state in enumerate(grid.states, 1)}
        self.total_width = max(len("total"), len(str(grid.total))) + 1
        self.name_width = max(5, *(cell_len(plain(state)) for state in grid.states))
        self.widths = self._widths({state: plain(state) for state in grid.columns}, gap=2)
        self.named = self.name_width + sum(self.widths.values()) + self.total_width <= width
        self.bands: list[list[str]] = [grid.columns]
        if self.named:
            return

        room = width - _NUMBER_WIDTH - self.total_width
        least_name = min(self.name_width, _LONGEST_NAME, width // 3)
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
        for row in grid.rows if self.named else grid.states:
            # A state that is a column keeps its row, which is the key to its number.
            if len(self.bands) == 1 or row in band or any(grid.failures(row, column) for column in band):
                cells = [self._cell(row, column) for column in band]
                yield self._line(str(self.numbers[row]), plain(row), cells, str(grid.row_totals[row]), "")
        totals = [str(grid.column_totals[state]) for state in band]
        yield self._line("", "total", self._plain_cells(band, totals), str(grid.total), "bold")

    def _plain_cells(self, band: Sequence[str], texts: Sequence[str]) -> list[Text]:
        return [Text(_pad(f"{text} ", self.widths[state])) for state, text in zip(band, texts, strict=True)]

    def _cell(self, row: str, column: str) -> Text:
        failures = self.grid.failures(row, column)
        text = f"[{failures or ' '}]" if self.grid.is_inside(row, column) else f"{failures or '.'} "
        return Text(_pad(text, self.widths[column]), _HEAT[shade(failures, self.grid.most_failures)])

    def _line(self, number: str, name: str, cells: Sequence[Text], total: str, style: str) -> Text:
        name = phrases.shorten(name, self.name_width)
        return Text.assemble(
            ("" if self.named else f"{number:>2} ", "dim"),
            name + " " * (self.name_width - cell_len(name) + (not self.named)),
            *cells,
            (total.rjust(self.total_width), "bold"),
            style=style,
        )


def _pad(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text


def _print_hotspots(console: Console, matrix: Matrix, top: int) -> None:
    hotspots = matrix.hotspots()
    sources = matrix.sources()
    has_traces = matrix.has_traces
    table = _table()
    for cell in hotspots[:top]:
        details = phrases.cell_details(cell, with_causes=has_traces, with_sources=len(sources) > 1)
        if cell.rate is not None and cell.interval:
            rate = f"{phrases.percent(cell.rate)} of {cell.transitions:,} ({phrases.between(cell.interval)})"
            details.insert(0, rate)
        if has_traces and (note := phrases.rate_note(cell)):
            details.append(note)
        text = Text(plain(phrases.arrow(cell.pair)))
        if details:
            text.append("\n" + plain("; ".join(details)), "dim")
        table.add_row(Text(f"{cell.failures:,}", "bold"), text)
    if rest := hotspots[top:]:
        failures = sum(cell.failures for cell in rest)
        table.add_row(f"{failures:,}", Text(f"in {counted(len(rest), 'more cell')}", "dim"))
    explained = "failed runs; rate per transition (95% interval)" if has_traces else "failed runs"
    _section(console, "Hotspots", explained, table)
    if set(sources) != {"derived"}:
        console.print(Text(f"Located: {phrases.located(sources)}.", "dim"))


def _print_workstreams(console: Console, matrix: Matrix) -> None:
    configured = matrix.workstreams()
    shown = configured or matrix.suggested_workstreams()[:SUGGESTIONS_SHOWN]
    rows = [(workstream.failures, Text(plain(workstream.name))) for workstream in shown]
    if rest := matrix.unassigned if configured else matrix.failed - sum(failures for failures, _ in rows):
        rows.append((rest, Text("in no workstream" if configured else "elsewhere", "dim")))
    table = _table(numbers=2)
    for failures, name in rows:
        table.add_row(Text(f"{failures:,}", "bold"), phrases.percent(failures / matrix.failed), name)
    explained = "in fix order" if configured else "suggested; name your own under [workstreams] in the config"
    _section(console, "Workstreams", explained, table)


def _table(numbers: int = 1) -> Table:
    table = Table.grid(padding=(0, 2))
    for _ in range(numbers):
        table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    return table


def _section(console: Console, title: str, explained: str, table: Table) -> None:
    console.print()
    console.print(Text.assemble((title, "bold"), (f"  {explained}", "dim")))
    print_trimmed(console, Padding(table, (0, 0, 0, 2), expand=False))


def print_trimmed(console: Console, table: Table | Padding) -> None:
    """Prints a table without the spaces that pad its last column."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*(Text(segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
