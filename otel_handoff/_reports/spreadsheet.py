"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

_SIGN = r"(?:[^\S\t\r\n]|['\"])*[=+\-@＝＋－＠]"
_AT_START = rf"(?='*[\t\r\n]|{_SIGN})"
# Where the list separator is a semicolon or a tab, a spreadsheet begins a new cell in the middle of one of ours.
_DANGER = re.compile(rf"^{_AT_START}|(?<=[;\t\r\n])(?={_SIGN})")
_GUARD = re.compile(rf"^'{_AT_START}|(?<=[;\t\r\n])'(?={_SIGN})")


def safe_cell(text: str) -> str:
    """`text`, with an apostrophe wherever a spreadsheet would begin a formula. `original_cell` undoes it."""
    return _DANGER.sub("'", text)


def original_cell(text: str) -> str:
    """The text that `safe_cell` was given."""
    return _GUARD.sub("", text)


def to_csv(rows: Iterable[Iterable[str | float | None]]) -> str:
    """Text goes through `safe_cell`, numbers stay numbers, and None is an empty cell."""
    out = io.StringIO()
    csv.writer(out).writerows([safe_cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    return out.getvalue()
