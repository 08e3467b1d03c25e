"""The runs on the page. A report cannot take a run back, so runs that may yet change are kept beside it."""

import copy

from otel_handoff._analysis.stages import RUNS
from otel_handoff._engine.runs import Run
from otel_handoff._reports.html import Report
from otel_handoff._server.options import Options

REFRESH_SECONDS = 5

Key = tuple[int, str]
"""A group's serial number, and a run id."""


class Board:
    def __init__(self, options: Options) -> None:
        self.version = 0
        self._settled = Report(options.config, trace_url=options.trace_url, refresh_seconds=REFRESH_SECONDS)
        self._recent: dict[Key, bytes] = {}
        self._view: Report | None = None
        """All the runs, but for those in `_unseen`. None until somebody looks, and after a run has changed."""
        self._unseen: dict[Key, None] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._recent

    def size_of(self, key: Key) -> int:
        return len(self._recent.get(key, b""))

    def show(self, key: Key, run: Run) -> None:
        packed = RUNS.pack([run])
        if self._recent.get(key) != packed:
            self.withdraw(key)
            self._recent[key] = packed
            self._unseen[key] = None
            self.version += 1

    def withdraw(self, key: Key) -> None:
        if self._recent.pop(key, None) is not None:
            self.version += 1
            if key in self._unseen:
                del self._unseen[key]
            else:
                self._view = None

    def settle(self, key: Key) -> None:
        """From now on the run stands as it is."""
        for run in RUNS.unpack(self._recent.pop(key, b"")):
            self._settled.add(run)
        if key in self._unseen:
            del self._unseen[key]
            self._view = None

    def report(self) -> Report:
        keys = self._unseen if self._view is not None else self._recent
        if self._view is None:
            self._view = copy.deepcopy(self._settled)
        for key in keys:
            for run in RUNS.unpack(self._recent[key]):
                self._view.add(run)
        self._unseen = {}
        return self._view
