"""Rows out of CSV, JSON and JSON Lines, as spreadsheets and editors really save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from otel_handoff._errors import UnknownFormat, UnreadableInput, UserError
from otel_handoff._labels.columns import FIRST, LAST, columns_of
from otel_handoff._labels.text import read_text
from otel_handoff._reports.spreadsheet import original_cell

MAX_LINES = 2_000_000
"""Room for the 1,048,576 rows, mostly empty, that a spreadsheet may save."""
MAX_JSON_VALUES = 3_000_000
MAX_TITLE_LINES = 50
MAX_LINE_CHARS = 131_072
"""Of a CSV file. It is the csv module's own limit on a cell, which only a global setting could change."""

TWIN = "\0"
"""Added to a heading as often as it has come before, to keep such columns apart."""


class Row(NamedTuple):
    place: str
    """Such as "row 3"."""
    cells: dict[str, str]
    """By column."""
    own: dict[str, Any]
    """The user's other cells, by heading, if they were asked for."""


class _Number(NamedTuple):
    """A JSON number as it was typed, since an id may be all digits."""

    text: str


_SEPARATORS = ",;\t|"
_OPEN_CELL = re.compile(r'(?:^|[,;\t|]) ?"[^"]*$')
_MAX_WRAPPED_CHARS = 10_000
_END = "\ue000end"
_GAP = re.compile(r"(?>[\s,\ufeff]++|(?:```|//|#)[^\r\n]*+)*+")
"""What may lie between JSON values: white space, comment lines and a Markdown fence."""
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))
_NEEDS = f"a label file is CSV, JSON or JSON Lines with the columns {LAST} and {FIRST}"


def read_rows(path: Path, with_own: bool = False) -> Iterator[Row]:
    text = read_text(path, "label file")
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise UnreadableInput(f"{path}: a label file may have at most {MAX_LINES:,} lines; split it")
    # A title such as "[draft]" may stand above a CSV header, so one bracket does not make a file JSON.
    first = _next_value(text, 0)
    if first is not None and re.compile(r'\{\s*["}]|\[\s*[\[\]{]').match(text, first):
        return _json_rows(path, text, with_own)
    return _csv_rows(path, text, with_own)


def _tidy(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()


def _csv_rows(path: Path, text: str, with_own: bool) -> Iterator[Row]:
    lines = _lines(path, text)
    header_line, separator, heading = _find_header(path, lines)
    columns = columns_of(heading)
    own = _own_headings(heading, columns) if with_own else {}
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    number = header_line
    try:
        for number, raw in enumerate(reader, header_line + 1):
            if raw == [_END]:
                return
            if not any(raw):
                continue
            if raw[-1].endswith(_END):
                raise UserError(f"{path}, row {number}: a quotation mark is opened and never closed")
            cells = [_tidy(cell) for cell in raw]
            if _is_filler(cells) or cells == heading:
                continue
            if any(cells[len(columns) :]):
                raise UserError(
                    f"{path}, row {number}: it has more cells than the header; put quotes round text with {separator!r}"
                )
            yield Row(
                f"row {number}",
                {name: original_cell(cell) for name, cell in zip(columns, cells, strict=False) if name},
                {own[n]: cell for n, cell in enumerate(raw) if n in own and (cell or heading[n])} if own else {},
            )
    except csv.Error:
        raise UnreadableInput(
            f"{path}, row {number + 1}: a cell is longer than {MAX_LINE_CHARS:,} characters; is a quote left open?"
        ) from None


def _own_headings(heading: list[str], columns: list[str | None]) -> dict[int, str]:
    seen: Counter[str] = Counter()
    own = {}
    for place, (text, column) in enumerate(zip(heading, columns, strict=True)):
        if column is None:
            own[place] = text + TWIN * seen[text]
            seen[text] += 1
    return own


def _lines(path: Path, text: str) -> Iterator[str]:
    file = io.StringIO(text, newline="")
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARS:
            raise UnreadableInput(f"{path}, line {number}: it is longer than {MAX_LINE_CHARS:,} characters")
        yield line


def _is_filler(cells: list[str]) -> bool:
    """An empty row, a comment, or the rule under a Markdown table's header."""
    filled = [cell for cell in cells if cell]
    if not any(cell.strip(":-") for cell in filled):
        return True
    return cells[0].startswith("# ") or (len(filled) == 1 and cells[0].startswith(("#", "```")))


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Read up to and including the header: its line's number, its separator and its cells."""
    lacking = None
    for number, first_line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        line = _with_wrapped_cells(first_line, lines)
        for separator in _SEPARATORS:
            cells = [_tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            columns = columns_of(cells)
            if LAST in columns and FIRST in columns:
                _refuse_repeats(f"{path}, row {number}", columns)
                return number, separator, cells
            if not lacking and (LAST in columns or FIRST in columns):
                lacking = f"{path}, row {number}: the header has no column {FIRST if LAST in columns else LAST}"
    if lacking:
        raise UserError(lacking)
    raise UnknownFormat(f"{path}: found no header row; {_NEEDS}")


def _with_wrapped_cells(line: str, lines: Iterator[str]) -> str:
    """A heading that wraps is a quoted cell that goes on in the next line."""
    for _ in range(MAX_TITLE_LINES):
        if not (line.count('"') % 2 and _OPEN_CELL.search(line.replace('""', "")) and len(line) < _MAX_WRAPPED_CHARS):
            break
        line += next(lines, "")[:_MAX_WRAPPED_CHARS]
    return line


def _refuse_repeats(place: str, columns: list[str | None]) -> None:
    seen = set()
    for name in filter(None, columns):
        if name in seen:
            raise UserError(f"{place}: two columns both mean {name}; rename or remove one")
        seen.add(name)


def _json_rows(path: Path, text: str, with_own: bool) -> Iterator[Row]:
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise UnreadableInput(f"{path}: a label file may hold at most {MAX_JSON_VALUES:,} JSON values; split it")
    any_labels = False
    for line, document in _documents(path, text):
        for place, entry in _entries(document, f"line {line}"):
            columns = columns_of(entry) if isinstance(entry, dict) else []
            if not {LAST, FIRST, "result", "label_format"}.intersection(columns):
                if any_labels:
                    raise UserError(f"{path}, {place}: expected an object with {LAST} and {FIRST}")
                raise UnknownFormat(f"{path}, {place}: this is not a label; {_NEEDS}")
            any_labels = True
            where = f"{path}, {place}"
            _refuse_repeats(where, columns)
            fields = list(zip(columns, entry.items(), strict=True))
            cells = {name: _json_cell(where, name, value) for name, (_, value) in fields if name}
            try:
                own = {key: _with_numbers(value) for name, (key, value) in fields if with_own and not name}
            except (RecursionError, ValueError):
                raise UnreadableInput(f"{where}: a value is too long, or nested too deeply") from None
            yield Row(place, cells, own)


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return json.loads(value.text) if isinstance(value, _Number) else value


def _documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text with its first line, whether it takes one line or many."""
    decoder = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None, strict=False)
    line, counted, end = 1, 0, 0
    while (start := _next_value(text, end)) is not None:
        line += text.count("\n", counted, start)
        counted = start
        try:
            document, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            raise UnreadableInput(f"{path}, line {error.lineno}: not valid JSON: {_json_fault(error)}") from None
        except RecursionError:
            raise UnreadableInput(f"{path}, line {line}: the JSON is nested too deeply") from None
        yield line, document


def _next_value(text: str, position: int) -> int | None:
    gap = _GAP.match(text, position)
    return gap.end() if gap and gap.end() < len(text) else None


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 2]
    if not after:
        return "it ends too early"
    if before.endswith(",") and after[0] in "]}":
        return f"remove the comma before {after[0]}"
    if after in ("//", "/*") or after[0] == "#":
        return "JSON has no comments"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}"


def _entries(document: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(document, dict):
        document = next((document[key] for key in ("labels", "runs") if isinstance(document.get(key), list)), document)
    if isinstance(document, list):
        for number, entry in enumerate(document, 1):
            yield f"entry {number}", entry
    else:
        yield place, document


def _json_cell(place: str, name: str, value: Any) -> str:
    if isinstance(value, dict | list):
        raise UserError(f"{place}: {name} must be text, not {'a list' if isinstance(value, list) else 'an object'}")
    if isinstance(value, _Number):
        return value.text
    # JSON can spell half a surrogate pair, which no terminal or file would take.
    return "" if value is None else _tidy(str(value)).encode(errors="replace").decode()
