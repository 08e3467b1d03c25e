"""Labels as the bytes of a file."""

import csv
import io
import json
from collections.abc import Sequence
from typing import NamedTuple

from otel_handoff._labels.columns import COLUMNS, FORMAT, SPANS
from otel_handoff._labels.label import Label
from otel_handoff._labels.tables import TWIN
from otel_handoff._reports.spreadsheet import safe_cell

SUFFIXES = (".csv", ".json", ".jsonl")
_PAGE_COLUMNS = ("suggested_by", *SPANS)


class FileLayout(NamedTuple):
    """A file's form and columns: the standard ones, then those that only the page writes, then the user's own."""

    suffix: str
    has_page_columns: bool = False
    own: tuple[str, ...] = ()

    def fitting(self, labels: Sequence[Label]) -> "FileLayout":
        """With the columns that these labels need as well."""
        from_page = any(label.suggested_by or label.last_span or label.first_span for label in labels)
        own = dict.fromkeys((*self.own, *(heading for label in labels for heading in label.own)))
        return FileLayout(self.suffix, self.has_page_columns or from_page, tuple(own))

    def encode(self, labels: Sequence[Label], header: bool = True) -> bytes:
        if self.suffix == ".csv":
            return self._csv(labels, header).encode()
        lines = [
            json.dumps({name: cell for name, cell in _cells(label).items() if cell} | label.own) for label in labels
        ]
        if self.suffix == ".json":
            return ("[\n" + ",\n".join(lines) + "\n]\n").encode()
        return "".join(f"{line}\n" for line in lines).encode() or b"[]\n" * header

    def _csv(self, labels: Sequence[Label], header: bool) -> str:
        """The user's own cells go back as they came, formulas included."""
        names = [name for name in COLUMNS if self.has_page_columns or name not in _PAGE_COLUMNS]
        out = io.StringIO()
        writer = csv.writer(out)
        if header:
            out.write("\ufeff")  # Excel takes CSV for UTF-8 only if it begins with a byte-order mark.
            writer.writerow([*names, *(heading.rstrip(TWIN) for heading in self.own)])
        for label in labels:
            cells = _cells(label)
            writer.writerow([*(safe_cell(str(cells[n])) for n in names), *(label.own.get(h, "") for h in self.own)])
        return out.getvalue()


def _cells(label: Label) -> dict[str, str | int]:
    cells = {column: getattr(label, field) if field else FORMAT for column, field in COLUMNS.items()}
    is_open = label.result == "unlabelled" and label.source == "human"  # So that typing a pair is all that it takes.
    return cells | {"result": "" if is_open else label.result, "blind": "yes" if label.blind else ""}
