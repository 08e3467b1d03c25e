"""Where a run stands in its session. Runs stream by in no order, so those of a session wait in a temporary file."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from otel_handoff._analysis.buckets import Buckets, Packer, bucket_of
from otel_handoff._engine.runs import Run

MAX_EARLIER_TURNS = 20

_RUNS = Packer(Run)


class Turn(NamedTuple):
    """A run's place among those of its session that were read. Sampling may have dropped others."""

    number: int = 1
    total: int = 1
    earlier: tuple[Run, ...] = ()
    """The nearest `MAX_EARLIER_TURNS`, oldest first."""

    def __str__(self) -> str:
        return f"turn {self.number:,} of {self.total:,}"

    def numbered(self, most: int = MAX_EARLIER_TURNS) -> list[tuple[int, Run]]:
        """The last of the earlier turns, each with its number."""
        return list(enumerate(self.earlier, self.number - len(self.earlier)))[-most:]


class SessionTurns:
    """Is given every run that is read, and then tells for a few of them which turns came before."""

    def __init__(self) -> None:
        self._buckets = Buckets()

    def add(self, run: Run) -> None:
        if run.session:
            self._buckets.add(bucket_of(run.session), _RUNS.pack([run]))

    def of(self, runs: Iterable[Run]) -> defaultdict[str, Turn]:
        """By run id. It can be asked once, after every run has been added."""
        wanted = {run.run_id: run.session for run in runs if run.session}
        sessions = set(wanted.values())
        buckets = set(map(bucket_of, sessions))
        turns: defaultdict[str, Turn] = defaultdict(Turn)
        with closing(self._buckets):
            for bucket, packed in self._buckets.drain():
                found = defaultdict(list)
                for run in _RUNS.unpack(packed) if bucket in buckets else ():
                    if run.session in sessions:
                        found[run.session].append(run)
                for session in found.values():
                    session.sort(key=lambda run: (run.start, run.run_id))
                    for place, run in enumerate(session):
                        if run.run_id in wanted:
                            earlier = session[max(place - MAX_EARLIER_TURNS, 0) : place]
                            turns[run.run_id] = Turn(place + 1, len(session), tuple(earlier))
        return turns
