"""The columns of a label file, and the ways in which people spell them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

FORMAT = 1
"""The version of the files that this release writes."""

LAST = "last_success_state"
FIRST = "first_failure_state"
LAST_SPAN = "last_success_span"
FIRST_SPAN = "first_failure_span"
SPANS = (LAST_SPAN, FIRST_SPAN)

COLUMNS = {
    "trace": "trace",
    LAST: "last_success",
    FIRST: "first_failure",
    "result": "result",
    "failure_mode": "failure_mode",
    "annotation_reason": "reason",
    "source": "source",
    "blind": "blind",
    "model": "model",
    "prompt_version": "prompt_version",
    "prompt_hash": "prompt_hash",
    "labelled_at": "time",
    "label_format": "",
    "suggested_by": "suggested_by",
    LAST_SPAN: "last_span",
    FIRST_SPAN: "first_span",
}
"""In the order in which they are written, each with the field of `Label` that it holds."""

_SPELLINGS = {
    "trace": ("trace_id", "trace_no", "trace_number"),
    LAST: ("last_success", "last_successful_state", "last_successful_step", "last_success_step"),
    FIRST: ("first_failure", "first_failed_state", "first_failing_state", "first_failed_step", "first_failure_step"),
    "from": ("from_state", "handoff.from"),
    "to": ("to_state", "handoff.to"),
    "reason": ("why",),
    "labelled_at": ("labeled_at",),
}
_STAND_INS = {"from": LAST, "to": FIRST, "reason": "annotation_reason", "id": "trace", "run": "trace"}
"""Loose names, which count only in a file that lacks the proper column."""


def squeeze(text: str) -> str:
    """Text without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", text).casefold())


_KNOWN = (*COLUMNS, *_STAND_INS, "run_id", "failures")
_BY_SPELLING = {squeeze(spelling): name for name in _KNOWN for spelling in (name, *_SPELLINGS.get(name, ()))}


@lru_cache(maxsize=256)
def _column(heading: str) -> str | None:
    # "Last success state (required)" and "First failure state *" are still those columns.
    return _BY_SPELLING.get(squeeze(heading)) or _BY_SPELLING.get(squeeze(heading.partition("(")[0]))


def columns_of(headings: Iterable[str]) -> list[str | None]:
    """The column that each heading names, or None for one that is not ours."""
    found = [_column(heading) if len(heading) < 100 else None for heading in headings]
    present = set(found)
    stand_ins = {loose: None if proper in present else proper for loose, proper in _STAND_INS.items()}
    stand_ins["failures"] = None
    if "failures" in present:  # Its rows are a matrix's cells, not runs.
        stand_ins["from"] = stand_ins["to"] = None
    return [stand_ins.get(name, name) if name else None for name in found]
