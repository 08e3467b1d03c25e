"""Outcomes that come apart from their run: joins each to its run, counts it, and reports it if it finds none.

Runs and outcomes arrive in any order. So an outcome is looked at only after the grace period, when its run has most
likely closed, and one that names a session moves on if a later turn before it closes after all.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from otel_handoff._engine.counts import outcome_count
from otel_handoff._engine.late_outcomes import KnownRuns, in_order, is_late, trace_of
from otel_handoff._engine.records import Outcome
from otel_handoff._engine.runs import Run
from otel_handoff._server import limits
from otel_handoff._server.options import Options
from otel_handoff._server.service_counters import ServiceCounters

_UNMATCHED = "An outcome matches no run. Check its run id or session, and that the run's spans come to this server."


class _Waiting(NamedTuple):
    until: float
    outcome: Outcome
    counts_for: tuple[str, str] | None
    """The service and version whose counter gets it; None if it is counted elsewhere."""
    is_new: bool


class Feedback:
    """Holds the latest such outcomes, each with the run that it has joined."""

    def __init__(self, options: Options, counters: ServiceCounters) -> None:
        self.changed: set[str] = set()
        """Runs whose outcomes have changed. The caller shows them again, and empties this."""
        self._options = options
        self._counters = counters
        self._known = KnownRuns(limits.MAX_KNOWN_RUNS)
        self._joined: OrderedDict[Outcome, str] = OrderedDict()
        """Every outcome that is held, with the id of its run, or an empty one."""
        self._by_trace: dict[str, dict[Outcome, None]] = {}
        self._by_session: dict[str, dict[Outcome, None]] = {}
        self._arrived: deque[_Waiting] = deque()
        self._unmatched: OrderedDict[Outcome, float] = OrderedDict()
        """Those that have found no run so far, each with the time at which that becomes a loss."""

    def add(self, outcome: Outcome, until: float, counts_for: tuple[str, str] | None, *, is_new: bool) -> None:
        """It is looked at once the time is `until`. One that is not new comes from the directory."""
        if outcome in self._joined:
            return
        self._joined[outcome] = ""
        if outcome.run_id:
            self._join(outcome, outcome.run_id)
        self._arrived.append(_Waiting(until, outcome, counts_for if is_new else None, is_new))
        while len(self._arrived) > limits.MAX_LATE_OUTCOMES // 2:
            self._look_at(self._arrived.popleft())
        while len(self._joined) > limits.MAX_LATE_OUTCOMES:
            self._forget(next(iter(self._joined)))

    def meet(self, run: Run) -> None:
        """For each run that has closed."""
        self._known.add(run)
        if self._unmatched:
            self.stop_waiting(run.run_id)
        for outcome in self._by_session.get(run.session, ()) if run.session else ():
            self._follow_session(outcome)

    def about(self, trace_ids: Iterable[str]) -> dict[str, list[Outcome]]:
        """The outcomes for these traces' runs, by run id."""
        late: dict[str, list[Outcome]] = {}
        found = (outcome for trace_id in trace_ids for outcome in self._by_trace.get(trace_id, ()))
        for outcome in in_order(found) if self._by_trace else ():
            run_id = self._joined[outcome]
            late.setdefault(run_id, []).append(structs.replace(outcome, run_id=run_id))
        return late

    def tick(self, now: float, *, may_give_up: bool = True) -> None:
        while self._arrived and self._arrived[0].until <= now:
            self._look_at(self._arrived.popleft())
        while may_give_up and self._unmatched and next(iter(self._unmatched.values())) <= now:
            self._give_up(next(iter(self._unmatched)))

    def stop_waiting(self, run_id: str) -> None:
        """The outcomes that name this run are not unmatched."""
        for outcome in self._by_trace.get(trace_of(run_id), ()):
            if self._joined[outcome] == run_id:
                self._unmatched.pop(outcome, None)

    def unmatched(self) -> list[Outcome]:
        """Those that still wait for a run."""
        return list(self._unmatched)

    def _look_at(self, waiting: _Waiting) -> None:
        until, outcome, counts_for, is_new = waiting
        if counts_for is not None and is_late(outcome):
            self._counters.of(*counts_for).add([outcome_count(self._known.workflow_of(outcome), outcome)])
        if outcome not in self._joined:
            return
        if outcome.session and not outcome.run_id:
            self._by_session.setdefault(outcome.session, {})[outcome] = None
            self._follow_session(outcome)
        # With several replicas, its run most likely went to another.
        if is_new and self._known.find(outcome) is None and not self._options.split_sessions:
            self._unmatched[outcome] = until + self._options.caller_grace
        if outcome.run_id:
            self.changed.add(outcome.run_id)

    def _follow_session(self, outcome: Outcome) -> None:
        if (run := self._known.find(outcome)) is not None and run.run_id != self._joined[outcome]:
            self.changed.update(filter(None, (self._joined[outcome], run.run_id)))
            self._unmatched.pop(outcome, None)
            self._join(outcome, run.run_id)

    def _join(self, outcome: Outcome, run_id: str) -> None:
        _discard(self._by_trace, trace_of(self._joined[outcome]), outcome)
        self._joined[outcome] = run_id
        self._by_trace.setdefault(trace_of(run_id), {})[outcome] = None

    def _give_up(self, outcome: Outcome) -> None:
        if self._unmatched.pop(outcome, None) is not None:
            self._counters.lose("unmatched_outcomes", _UNMATCHED)

    def _forget(self, outcome: Outcome) -> None:
        self._give_up(outcome)
        _discard(self._by_trace, trace_of(self._joined.pop(outcome)), outcome)
        _discard(self._by_session, outcome.session, outcome)


def _discard(index: dict[str, dict[Outcome, None]], key: str, outcome: Outcome) -> None:
    index.get(key, {}).pop(outcome, None)
    if not index.get(key):
        index.pop(key, None)
