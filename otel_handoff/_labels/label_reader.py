"""Label files into checked labels."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

from msgspec.structs import replace

from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import Source
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._labels.columns import COLUMNS, FIRST, FORMAT, LAST, SPANS, squeeze
from otel_handoff._labels.label import Answer, Label, describe, id_key
from otel_handoff._labels.tables import read_rows
from otel_handoff._labels.vocabulary import Vocabulary, fold, usual_spellings
from otel_handoff._pipeline.states import States

MAX_LABELS = 100_000
MAX_NAME_CHARS = 500

_T = TypeVar("_T")

_SOURCES: dict[Source, tuple[str, ...]] = {
    "human": ("", "human", "person", "people", "manual"),
    "judge": ("judge", "llm", "llmjudge", "model"),
    "derived": ("derived",),
}
_RESULTS: dict[Answer, tuple[str, ...]] = {
    "failed": ("failed", "fail", "failure"),
    # The last four are what `search` exports for runs that did not fail.
    "ok": ("ok", "pass", "passed", "success", "notafailure", "recovered", "paused", "cancelled", "incomplete"),
    "unlabelled": ("unlabelled", "unlabeled"),
}
_AS_TYPED = ("failure_mode", "annotation_reason", "model", "prompt_version", "prompt_hash", "labelled_at", *SPANS)
"""The columns whose text goes into a label as it is."""
_NO_VALUE = {"", "-", "–", "—", "n/a", "null", "nan", "#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!"}


def read_labels(paths: Iterable[str | os.PathLike[str]], config: Config) -> list[Label]:
    """The labels of all the files, in order and without repeats. Raises UserError.

    A state that the config does not list may still be one of the traces'. So it is only noted here, in
    `Label.outside`, and the functions of `apply` raise the error once they know.
    """
    labels: dict[object, Label] = {}
    for number, label in enumerate(_labels(dict.fromkeys(map(Path, paths)), config, with_own=False)):
        key = (id_key(label.trace), label.author) if label.trace else number
        earlier = labels.get(key)
        if earlier is None or earlier.result == "unlabelled" or _supersedes(label, earlier):
            labels[key] = label
        else:
            refuse_conflict(earlier, label)
    usual = usual_spellings(Counter(label.failure_mode for label in labels.values() if label.failure_mode))
    return [
        replace(label, failure_mode=usual[fold(label.failure_mode)]) if label.failure_mode else label
        for label in labels.values()
    ]


def read_every_row(path: Path) -> list[Label]:
    """For a file that is to be rewritten: each row as it is spelt, with the user's own cells. Raises UserError."""
    return list(_labels([path], Config(), with_own=True))


def _labels(paths: Iterable[Path], config: Config, *, with_own: bool) -> Iterator[Label]:
    states = _Speller(config)
    rows = ((path, row) for path in paths for row in read_rows(path, with_own))
    for number, (path, row) in enumerate(rows, 1):
        if number > MAX_LABELS:
            raise UnreadableInput(f"{path}, {row.place}: a command reads at most {MAX_LABELS:,} labels")
        label = _label(f"{path}, {row.place}", row.cells, states)
        yield replace(label, own=row.own) if row.own else label


def _supersedes(label: Label, other: Label) -> bool:
    """A blind sample asks again about a run that was labelled with a suggestion in view, perhaps into another file."""
    return label.blind and label.result != "unlabelled" and other.saw_suggestion


def can_store(state: str) -> bool:
    """Whether a file that names this state could be read again."""
    return len(state) <= MAX_NAME_CHARS and "\0" not in state and state.strip().lower() not in _NO_VALUE


def refuse_conflict(earlier: Label, later: Label) -> None:
    """Raise UserError if one author has given two answers about what is known to be one run."""
    if earlier.author != later.author or "unlabelled" in (earlier.result, later.result):
        return
    if _supersedes(earlier, later) or _supersedes(later, earlier):
        return
    if describe(earlier.pair).casefold() != describe(later.pair).casefold():
        raise UserError(
            f"{later.place}: trace {later.trace} is labelled {describe(later.pair)!r} here, but "
            f"{describe(earlier.pair)!r} in {earlier.place}; keep one"
        )


class _Speller:
    """Gives a typed state the config's spelling, also where it is a name that the config has since merged."""

    def __init__(self, config: Config) -> None:
        declared = [name for name, state in config.states.items() if not state.ignore]
        self.vocabulary = Vocabulary(declared)
        self.closed = bool(declared)
        self._merged = States(config)
        self._seen: dict[str, str | None] = {}

    def spell(self, typed: str) -> str:
        if typed not in self._seen:
            find = self.vocabulary.find
            self._seen[typed] = find(typed) or (find(self._merged.rename(typed)) if typed else None)
        return self._seen[typed] or typed

    def declared(self, *typed: str) -> bool:
        return all(self._seen[name] for name in typed if name)


def _label(place: str, cells: dict[str, str], states: _Speller) -> Label:
    version = cells.get("label_format", "")
    if version and not re.fullmatch(rf"{FORMAT}([.,]0+)?", version):
        raise UserError(f"{place}: label_format is {version[:20]!r}, but this release reads {FORMAT}; upgrade it")
    trace = normalize("NFKC", _name(place, cells, "run_id") or _name(place, cells, "trace"))
    trace = re.sub(r"^(\d+)\.0+$", r"\1", trace)  # A column of numbers with a gap in it comes back as floats.
    if re.fullmatch(r"\d[.,]\d+E\+\d+", trace, re.IGNORECASE):
        raise UserError(f"{place}: a spreadsheet has rounded the id to {trace}; format that column as text")
    last, first = _name(place, cells, LAST), _name(place, cells, FIRST)
    result = _result(place, cells.get("result", ""), last, first)
    if result != "failed":
        last = first = ""
    as_typed: dict[str, Any] = {COLUMNS[column]: cells[column] for column in _AS_TYPED if column in cells}
    return Label(
        **as_typed,
        trace=trace,
        result=result,
        last_success=states.spell(last),
        first_failure=states.spell(first),
        source=_choose(place, "source", cells.get("source", ""), _SOURCES),
        blind=cells.get("blind", "").lower() in ("yes", "true", "1"),
        suggested_by=cells.get("suggested_by", "").lower(),
        states_mode="failure_mode" in cells or "label_format" in cells,
        place=place,
        declared=(declared := states.declared(last, first)),
        outside=states.vocabulary if states.closed and not declared else None,
    )


def _name(place: str, cells: dict[str, str], column: str) -> str:
    name = cells.get(column, "")
    if len(name) > MAX_NAME_CHARS:
        raise UserError(f"{place}: {column} is longer than {MAX_NAME_CHARS} characters")
    return "" if name.lower() in _NO_VALUE else name


def _result(place: str, typed: str, last: str, first: str) -> Answer:
    if not squeeze(typed):
        result: Answer = "failed" if last or first else "unlabelled"
    else:
        result = _choose(place, "result", typed, _RESULTS)
    if result != "failed":
        # A recovered run reports the pair of its first fault.
        if first and squeeze(typed) != "recovered":
            raise UserError(f"{place}: result is {typed!r}, yet {FIRST} is filled in; clear one of them")
    elif not (last or first):
        return "unlabelled"
    elif not last:
        raise UserError(f"{place}: {LAST} is empty; write (start) if nothing had succeeded")
    elif not first:
        raise UserError(f"{place}: {FIRST} is empty; fill it in, or set the column result to ok")
    return result


def _choose(place: str, column: str, typed: str, spellings: dict[_T, tuple[str, ...]]) -> _T:
    key = squeeze(typed)
    for value, accepted in spellings.items():
        if key in accepted:
            return value
    raise UserError(f"{place}: {column} is {typed[:40]!r}, but must be one of {', '.join(map(str, spellings))}")
