"""Label files for a command that keeps running: they are read again whenever they change."""

import os
from collections.abc import Iterable, Iterator, Sequence

from otel_handoff._config import Config
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._labels.apply import MIN_PREFIX_CHARS, apply_labels
from otel_handoff._labels.label import Label, id_key
from otel_handoff._labels.label_reader import read_labels


class FollowedLabels:
    """Keeps the labels by the start of their id, so that most runs pass `apply` with one look-up."""

    def __init__(self, paths: Sequence[str], config: Config) -> None:
        """Raises UserError. Later, a file that cannot be used leaves the last good labels in place."""
        self.version = 0
        """It goes up at every change."""
        self._paths, self._config = paths, config
        self._problem = ""
        self._read()

    def reread(self) -> str:
        """Gives what is wrong with the files, if anything is."""
        if self._stamps != [_stamp(path) for path in self._paths]:
            try:
                self._read()
            except UserError as error:
                self._problem = f"The labels are as they were before this error: {error}"
        return self._problem

    def apply(self, runs: Iterable[Run]) -> Iterator[Run]:
        """Only the few runs that a label may name are held against the labels."""
        named, wanted = [], set()
        for run in runs:
            ids = id_key(run.run_id), id_key(run.trace_id), id_key(run.trace_id).lstrip("0")
            if starts := {each[:MIN_PREFIX_CHARS] for each in ids} & self._by_start.keys():
                named.append(run)
                wanted |= starts
            else:
                yield run
        try:
            labels = [label for start in sorted(wanted) for label in self._by_start[start]]
            named = list(apply_labels(named, labels)) if named else []
        except UserError as error:
            self._problem = f"Some labels are left out: {error}"
        yield from named

    def _read(self) -> None:
        self._stamps = [_stamp(path) for path in self._paths]
        by_start: dict[str, list[Label]] = {}
        for label in read_labels(self._paths, self._config):
            by_start.setdefault(id_key(label.trace)[:MIN_PREFIX_CHARS], []).append(label)
        self._by_start, self._problem = by_start, ""
        self.version += 1


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size
