"""What crosses traces: links that carry a run on, and outcomes that name a closed run."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import structs

from otel_handoff._analysis.buckets import bucket_of
from otel_handoff._analysis.stages import Ties
from otel_handoff._engine.late_outcomes import KnownRuns, in_order, trace_of
from otel_handoff._engine.records import Outcome


class TieBook:
    """Collects the ties while the input is read. Joined traces form a group, led by the one with the lowest id."""

    def __init__(self) -> None:
        self._leaders: dict[str, str] = {}
        self._late: dict[str, dict[Outcome, None]] = {}
        """By run id. The inner dict is an ordered set: a span that is repeated must count once."""
        self._loose: dict[Outcome, None] = {}
        """Those that name no run by its id."""
        self._met: set[str] = set()
        """The runs in `_late` that the input holds."""

    def add(self, joins: Iterable[tuple[str, str]], late: Iterable[Outcome]) -> None:
        for pair in joins:
            first, second = sorted(map(self.leader, pair))
            self._leaders[first] = self._leaders[second] = first
        for outcome in late:
            (self._late.setdefault(outcome.run_id, {}) if outcome.run_id else self._loose)[outcome] = None

    def join_sessions(self, turns: KnownRuns) -> None:
        """Gives each outcome that names a session the id of its turn."""
        for outcome in list(self._loose):
            if (turn := turns.find(outcome)) is not None:
                del self._loose[outcome]
                self.add((), [structs.replace(outcome, run_id=turn.run_id)])

    def meet(self, run_id: str) -> None:
        if run_id in self._late:
            self._met.add(run_id)

    def unmatched(self) -> list[Outcome]:
        """Once every run has been met."""
        lost = (outcome for run_id, each in self._late.items() if run_id not in self._met for outcome in each)
        return in_order([*self._loose, *lost])

    def leader(self, trace_id: str) -> str:
        """The trace that stands for this one's group."""
        leaders = self._leaders
        while (above := leaders.get(trace_id, trace_id)) != trace_id:
            leaders[trace_id] = leaders[above]  # halves the path
            trace_id = leaders[above]
        return trace_id

    def by_bucket(self, of_group: bool) -> dict[int, Ties]:
        """The ties of each trace, under the bucket of that trace or of its group."""
        ties = defaultdict[int, Ties](lambda: Ties({}, {}))

        def bucket(trace_id: str) -> int:
            return bucket_of(self.leader(trace_id) if of_group else trace_id)

        for trace_id in sorted(self._leaders):
            ties[bucket(trace_id)].groups[trace_id] = self.leader(trace_id)
        for run_id, outcomes in self._late.items():
            for trace_id in (run_id, trace_of(run_id)):
                ties[bucket(trace_id)].late[run_id] = in_order(outcomes)
        return ties
