"""Which run an outcome is about, when it was recorded outside that run. An app, files and `serve` all ask here.

It names the run by id, or names a session and means the latest turn that began before it.
"""

from bisect import bisect_right, insort
from collections import OrderedDict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import structs

from otel_handoff._engine.records import BY_START, Outcome, Record
from otel_handoff._engine.runs import Run

MAX_KNOWN_TURNS = 50
"""Of one session, where memory is bounded."""


class KnownRun(NamedTuple):
    start: int
    run_id: str
    workflow: str


class KnownRuns:
    """Runs that an outcome can find. With `most`, only so many of the latest runs, and as many sessions."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self._runs: OrderedDict[str, KnownRun] = OrderedDict()
        self._turns: OrderedDict[str, list[KnownRun]] = OrderedDict()
        """By session, in order of their start."""

    def add(self, run: Run) -> None:
        """A run that is added again replaces its earlier form."""
        before = self._runs.get(run.run_id)
        known = self._runs[run.run_id] = KnownRun(run.start, run.run_id, run.workflow)
        if run.session:
            turns = self._turns[run.session] = self._turns.pop(run.session, [])
            if before is not None and before in turns:
                turns.remove(before)
            insort(turns, known)
            if self._most is not None:
                del turns[:-MAX_KNOWN_TURNS]
                if len(self._turns) > self._most:
                    self._turns.popitem(last=False)
        if self._most is not None and len(self._runs) > self._most:
            self._runs.popitem(last=False)

    def find(self, outcome: Outcome) -> KnownRun | None:
        if outcome.run_id:
            return self._runs.get(outcome.run_id)
        turns = self._turns.get(outcome.session, [])[:]
        earlier = bisect_right(turns, outcome.time, key=BY_START)
        return turns[earlier - 1] if earlier else None

    def workflow_of(self, outcome: Outcome) -> str:
        """Empty if its run is not known."""
        return run.workflow if (run := self.find(outcome)) else ""


def is_late(outcome: Outcome) -> bool:
    """Whether it says which run it is about. Any other is about the run that it lies in."""
    return bool(outcome.run_id or outcome.session)


def strays(records: Iterable[Record]) -> list[Outcome]:
    """For a trace that holds no run: the outcomes that name none, each about its span's session if there is one.

    An evaluation that a feedback handler logs lies in that request's trace, and tells only the conversation.
    """
    return [
        structs.replace(outcome, session=record.session)
        for record in records
        if record.outcomes
        for outcome in record.outcomes
        if not is_late(outcome)
    ]


def trace_of(run_id: str) -> str:
    """A run's id is TRACE or TRACE-SPAN."""
    return run_id.rpartition("-")[0] or run_id


def in_order(outcomes: Iterable[Outcome]) -> list[Outcome]:
    return sorted(outcomes, key=attrgetter("time", "name", "result"))


def target_in_words(outcome: Outcome) -> str:
    if outcome.run_id:
        return f"{outcome.name} for run {outcome.run_id}"
    return f"{outcome.name} for session {outcome.session}" if outcome.session else f"{outcome.name}, outside any run"
