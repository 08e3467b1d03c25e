"""The runs on the page. Counts cannot take a run back, so runs that may yet change are kept whole beside them."""

from collections.abc import Iterator

from otel_handoff._analysis.stages import RUNS
from otel_handoff._engine.runs import Run
from otel_handoff._server.live_page.time_slices import SlicedMatrices
from otel_handoff._server.options import Options

Key = tuple[int, str]
"""A group's serial number, and a run id."""


class Board:
    """Every run that the page counts: the recent ones by their key, and the rest in `history`."""

    def __init__(self, options: Options) -> None:
        self.version = 0
        """It goes up at every change."""
        self.history = SlicedMatrices(options.config)
        self._labels = options.labels
        self._recent: dict[Key, bytes] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._recent

    def size_of(self, key: Key) -> int:
        return len(self._recent.get(key, b""))

    def show(self, key: Key, run: Run) -> None:
        self._recent[key] = RUNS.pack_one(run)
        self.version += 1

    def withdraw(self, key: Key) -> None:
        self.version += self._recent.pop(key, None) is not None

    def settle(self, keys: list[Key]) -> None:
        """From now on the runs of one group stand as they are."""
        for run in self._labelled([self._recent.pop(key) for key in keys if key in self._recent]):
            self.history.add(run)

    def recent(self) -> Iterator[Run]:
        """The last shown first."""
        return self._labelled(list(reversed(self._recent.values())))

    def find(self, run_id: str) -> Run | None:
        packed = [packed for key, packed in self._recent.items() if key[1] == run_id]
        return next(self._labelled(packed), None) or self.history.find(run_id)

    def _labelled(self, packed: list[bytes]) -> Iterator[Run]:
        runs = map(RUNS.unpack_one, packed)
        return runs if self._labels is None else self._labels.apply(runs)
