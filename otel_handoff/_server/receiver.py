"""The receiver without its sockets: requests in, verdicts out. One thread calls it, and gives it the time."""

import math
import os

from otel_handoff._analysis.stages import RECORDS, Settings
from otel_handoff._config import digest_key
from otel_handoff._engine.late_outcomes import is_late, trace_of
from otel_handoff._engine.records import Record
from otel_handoff._pipeline import Pipeline
from otel_handoff._server.feedback import Feedback
from otel_handoff._server.first_verdicts import LATE, FirstVerdicts
from otel_handoff._server.held_spans import SpanFate
from otel_handoff._server.intake import Arrival, Batch, Request, read_request
from otel_handoff._server.live_page.board import Board
from otel_handoff._server.options import Options
from otel_handoff._server.outgoing import Outgoing, Send
from otel_handoff._server.refusals import Refusal
from otel_handoff._server.sampling import Sampling
from otel_handoff._server.schedule import Schedule
from otel_handoff._server.service_counters import ServiceCounters
from otel_handoff._server.signals import BAD_IDS
from otel_handoff._server.trace_closer import Closer
from otel_handoff._server.trace_groups import Group
from otel_handoff._server.trace_memory import Memory

_TOO_MANY = "A trace passed limits.max_run_spans. From there on, only spans that could be faults are judged."
_TOO_LATE = "Spans or outcomes came for a trace that is no longer in memory, so they changed no verdict."
_MAX_KNOWN_REJECTS = 10_000
_GONE_PER_KEPT = 10


class Receiver:
    """Owns all that the server knows. `take` adds a request, and `tick` closes the traces that are due."""

    def __init__(self, options: Options, send: Send | None = None) -> None:
        self.options = options
        self.settings = Settings(options.config, False, options.follow_sessions, digest_key() or os.urandom(32))
        self.plan = SpanFate(stores=options.directory is not None, forwards=send is not None)
        self.pipeline = Pipeline(options.config, digest_key=self.settings.digest_key)
        self.board = Board(options)
        self.counters = ServiceCounters(options.config)
        self.sampling = Sampling()
        self.verdicts = FirstVerdicts(self.counters)
        self._outgoing = Outgoing(options, self.counters, send)
        self.feedback = Feedback(options, self.counters)
        self._closer = Closer(options, self.pipeline, self.board, self.verdicts, self._outgoing, self.feedback)
        self.read = self._closer.read
        self.memory = Memory(self._closer.settle)
        self.schedule = Schedule(options, self.memory, self._closer, self.counters)
        self._most_spans = options.config.limits.max_run_spans
        self._rejected: dict[int, None] = {}

    def check_room(self, signal: str = "traces") -> None:
        """Raises Refusal. Any thread may ask. Logs need no room until they are known to hold an evaluation."""
        if signal == "traces" and self.memory.open_bytes >= self.options.open_bytes:
            raise self._full()

    def take(self, request: Request, now: float) -> int:
        """Gives the number of spans rejected. Raises Refusal, and then takes nothing."""
        self.check_room(request.signal)
        return self.accept(read_request(self.pipeline, self.plan, request), now)

    def accept(self, batch: Batch, now: float) -> int:
        """As `take`, for a request that has been read."""
        if batch.traces:
            self.check_room()
        is_crowded = self.memory.open_runs >= self.options.open_runs
        if is_crowded and not all(map(self.memory.find, batch.traces)):
            raise self._full()
        if batch.rejected and batch.checksum not in self._rejected:
            self._reject(batch)
        self.add(batch, now)
        return batch.rejected

    def add(self, batch: Batch, now: float, *, stored: bool = False) -> None:
        """`stored` spans come from the directory. They are shown and known again, and neither counted nor sent on."""
        self.counters.meet(batch.namespaces)
        self.sampling.note(batch.sampled)
        with self.verdicts.counting(not stored):
            for reason, message in batch.losses:
                self._lose(reason, message)
            for trace_id, arrivals in batch.traces.items():
                self._add_to_trace(trace_id, arrivals, now, stored)
        self._outgoing.flush()

    def tick(self, now: float, seconds: float = float("inf")) -> bool:
        """Closes what is due. True if the time ran out first."""
        more = self.schedule.tick(now, seconds)
        if not more:
            self.join_outcomes(now)
        self._outgoing.flush()
        return more

    def drain(self) -> None:
        """Closes every trace, with or without its root."""
        self.schedule.close_all()
        self.feedback.tick(math.inf, may_give_up=False)
        self._outgoing.close()

    def join_outcomes(self, now: float) -> None:
        """Looks at the outcomes that are due, and shows their runs again."""
        is_restoring = bool(self.schedule.restoring_until)
        self.feedback.tick(now, may_give_up=not is_restoring)
        changed, self.feedback.changed = self.feedback.changed, set()
        for run_id in changed:
            group = self.memory.find(trace_id := trace_of(run_id))
            if self.memory.remembers(trace_id) and not (group and run_id in group.shown):
                self.feedback.stop_waiting(run_id)
                if not is_restoring:
                    self._lose("late_spans", _TOO_LATE)
            elif group is not None and group.shown and group not in self.memory.open:
                self._closer.show_again(group)

    def _add_to_trace(self, trace_id: str, arrivals: list[Arrival], now: float, stored: bool) -> None:
        group = self.memory.find(trace_id) or self.memory.recall(trace_id)
        is_open = False
        for arrival in arrivals:
            if group.knows(arrival):
                if stored and group.take_as_stored(arrival.span_id):  # It was resent before the restore got here.
                    self.memory.hold(group, now)
                continue
            if not is_open:
                is_open = True
                self.read.traces += group.roots[trace_id] is None
                group.roots[trace_id] = bool(group.roots[trace_id])
                self._wake(group, now, stored)
            self.read.spans += 1
            if (group.cutoff or len(group.records) >= self._most_spans) and self._passes_by(group, arrival):
                continue
            group.keep(trace_id, arrival)
            if stored:
                group.take_as_stored(arrival.span_id)
            if arrival.has_ties:
                self._tie(group, arrival.record(), now, stored)
        if is_open:
            self.memory.hold(group, now)

    def _wake(self, group: Group, now: float, stored: bool) -> None:
        if group not in self.memory.open:
            group.is_stored, group.due = True, math.inf
        if not stored:
            group.is_stored, group.last, group.due = False, now, min(group.due, now + self.options.grace)
        self.memory.hold(group, now)

    def _passes_by(self, group: Group, arrival: Arrival) -> bool:
        """Stores and forwards, but does not judge, a span that is too late or one too many."""
        record = arrival.record()
        if record.start < group.cutoff:
            if record.role not in ("other", "note") or record.outcomes:
                self._lose("late_spans", _TOO_LATE)
        elif len(group.records) >= self._most_spans and not self._squeezes_in(group, record):
            self._lose("run_spans", _TOO_MANY)
        else:
            if group.cutoff and hash(record.parent_id) in group.gone:  # As in an app, work after a close is a new run.
                record.run_id = f"{record.trace_id}-{record.span_id}"
                arrival.packed = RECORDS.pack_one(record)
            return False
        if len(group.gone) < _GONE_PER_KEPT * self._most_spans:
            group.note_gone([hash(record.span_id)])
        if arrival.held is not None:
            self._outgoing.emit({record.span_id: arrival.held}, [record], [], [])
        return True

    def _squeezes_in(self, group: Group, record: Record) -> bool:
        """Past the limit there is room for what could be a fault, and some more for the spans above those kept."""
        if group.needed is None:
            group.needed = {kept.parent_id for kept in group.unpack()}
        is_needed = record.span_id in group.needed or not record.parent_id
        may_be_fault = record.ending != "well" or record.marks or record.violations or record.outcomes
        if len(group.records) >= (3 if is_needed else 2 if may_be_fault else 1) * self._most_spans:
            return False
        group.needed.add(record.parent_id)
        return True

    def _tie(self, group: Group, record: Record, now: float, stored: bool) -> None:
        for trace_id in record.joins:
            if self.memory.remembers(trace_id) and self.memory.find(trace_id) is None:
                self._lose("late_spans", LATE)
            elif len(group.roots) < self._most_spans and (other := self.memory.tie(group, trace_id)) is not None:
                self._closer.adopt(group, other)
        for outcome in filter(is_late, record.outcomes):
            # One that lies in the very run that it names is counted with that run.
            is_counted = record.counted or trace_of(outcome.run_id) == record.trace_id
            counts_for = None if is_counted else (record.service, record.version)
            self.feedback.add(outcome, now + self.options.grace * (not stored), counts_for, is_new=not stored)

    def _lose(self, reason: str, message: str) -> None:
        if self.verdicts.enabled:
            self.counters.lose(reason, message)

    def _reject(self, batch: Batch) -> None:
        self._rejected[batch.checksum] = None
        if len(self._rejected) > _MAX_KNOWN_REJECTS:
            del self._rejected[next(iter(self._rejected))]
        self.read.skipped += batch.rejected
        self.counters.lose("rejected_spans", BAD_IDS, batch.rejected)

    def _full(self) -> Refusal:
        self.schedule.refused = True
        return Refusal("full", "The receiver is full. Raise --open-memory or limits.max_open_runs.")
