"""The receiver without its sockets: requests in, verdicts out. One thread calls it, and gives it the time."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

from otel_handoff._engine.records import Record
from otel_handoff._live import losses
from otel_handoff._pipeline import Pipeline
from otel_handoff._readers import otlp_json, otlp_protobuf
from otel_handoff._server import limits, wire
from otel_handoff._server.board import Board
from otel_handoff._server.closer import Closer
from otel_handoff._server.counting import Counting
from otel_handoff._server.groups import Group
from otel_handoff._server.memory import Memory
from otel_handoff._server.options import Options
from otel_handoff._server.outgoing import Outgoing, Send
from otel_handoff._server.sampling import Sampling
from otel_handoff._server.schedule import Schedule
from otel_handoff._server.tally import LATE, Tally
from otel_handoff._server.wire import Held, Rest
from otel_handoff._span import Span

BAD_IDS = "A span needs a trace id of 16 bytes and a span id of 8, and neither may be zero."

_TOO_MANY = "A trace passed limits.max_run_spans. From there on, only spans that could be faults are judged."
_TOO_LATE = "Spans or outcomes came for a trace that is no longer in memory, so they changed no verdict."
_MAX_KNOWN_REJECTS = 10_000
_GONE_PER_KEPT = 10


class Full(Exception):
    """Nothing of the request was taken. The sender is to try again."""


class Request(NamedTuple):
    body: bytes
    is_json: bool = False
    compressed: bool = False


class Receiver:
    def __init__(self, options: Options, send: Send | None = None) -> None:
        self.options = options
        self.board = Board(options)
        self.counting = Counting(options.config)
        self.sampling = Sampling()
        self.tally = Tally(self.counting)
        self._pipeline = Pipeline(options.config)
        self._outgoing = Outgoing(options, self.counting, send)
        self._closer = Closer(options, self._pipeline, self.board, self.tally, self._outgoing)
        self.read = self._closer.read
        self.memory = Memory(self._closer.settle)
        self.schedule = Schedule(options, self.memory, self._closer, self.counting)
        self._most_spans = options.config.limits.max_run_spans
        self._rejected: dict[int, None] = {}

    def take(self, request: Request, now: float) -> int:
        """Gives the number of spans rejected. Raises Full, TooLarge or UnreadableInput, and then takes nothing."""
        if self.memory.open_bytes >= self.options.open_bytes:
            raise self._full()
        body = wire.inflate(request.body) if request.compressed else request.body
        spans = (otlp_json if request.is_json else otlp_protobuf).decode_request(body)
        if len(spans) > limits.MAX_REQUEST_SPANS:
            raise wire.TooLarge(f"{limits.MAX_REQUEST_SPANS:,} spans")
        is_crowded = self.memory.open_runs >= self.options.config.limits.max_open_runs
        if is_crowded and not all(self.memory.find(span.trace_id) for span in spans):
            raise self._full()

        rests: Iterable[Rest] = repeat(Rest())
        if self._outgoing.forwards:
            rests = wire.rests_of(body, spans, is_json=request.is_json, strip=self._outgoing.strips)
        usable = [pair for pair in zip(spans, rests, strict=False) if wire.has_valid_ids(pair[0])]
        if rejected := len(spans) - len(usable):
            self._reject(rejected, hash(body))
        self.add(usable, now, hold=self._outgoing.wanted)
        return rejected

    def add(self, spans: Sequence[tuple[Span, Rest]], now: float, *, hold: bool) -> None:
        traces: dict[str, list[tuple[Span, Rest]]] = {}
        resource = None
        for pair in spans:
            traces.setdefault(pair[0].trace_id, []).append(pair)
            if pair[0].resource is not resource:
                resource = pair[0].resource
                self.counting.meet(resource)
                self.sampling.meet(resource)
        self.sampling.see(span for span, _ in spans)
        for trace_id, pairs in traces.items():
            self._add_to_trace(trace_id, pairs, now, hold)
        self._outgoing.flush()

    def tick(self, now: float, seconds: float = float("inf")) -> bool:
        """Closes what is due. True if the time ran out first."""
        more = self.schedule.tick(now, seconds)
        self._outgoing.flush()
        return more

    def drain(self) -> None:
        """Closes every trace, with or without its root."""
        while self.memory.open:
            self.schedule.close_all(keep=max(0, len(self.memory.open) - 1000))
            self._outgoing.flush()
        self._outgoing.close()

    def _add_to_trace(self, trace_id: str, pairs: list[tuple[Span, Rest]], now: float, hold: bool) -> None:
        group = self.memory.find(trace_id) or self.memory.recall(trace_id)
        is_open = False
        for span, rest in pairs:
            if group.knows(span.span_id) and not (span.end and span.span_id in group.unended):
                continue
            if not is_open:
                is_open = True
                self.read.traces += group.roots[trace_id] is None
                group.roots[trace_id] = bool(group.roots[trace_id])
                self._wake(group, now)
            self.read.spans += 1
            record = self._reduce(span)
            held = self._outgoing.hold(span, rest) if hold else None
            if (group.gone or len(group.records) >= self._most_spans) and self._passes_by(group, record, held):
                continue
            group.keep(record, held)
            if record.role != "other" or record.dialect:
                group.matters = True
            if record.joins or record.outcomes:
                self._tie(group, record, now)
        if is_open:
            self.memory.hold(group, now)

    def _wake(self, group: Group, now: float) -> None:
        was_open = group in self.memory.open
        self.memory.hold(group, now)
        group.last = now
        group.due = min(group.due, now + self.options.grace) if was_open else now + self.options.grace

    def _reduce(self, span: Span) -> Record:
        try:
            return self._pipeline.reduce(span)
        except Exception as error:
            losses.failed("reading a span", error, self.counting.own)
            self.read.skipped += 1
            return Record(span.trace_id, span.span_id, span.parent_id, span.start, max(span.start, span.end))

    def _passes_by(self, group: Group, record: Record, held: Held | None) -> bool:
        """Stores and forwards, but does not judge, a span that is too late or one too many."""
        if record.start < group.cutoff:
            if record.role not in ("other", "note") or record.outcomes:
                self._lose("late_spans", _TOO_LATE)
        elif len(group.records) >= self._most_spans and not self._squeezes_in(group, record):
            self._lose("run_spans", _TOO_MANY)
        else:
            # Work that begins under a span which is no longer kept is a run of its own, and a whole one.
            record.entry |= group.needed is None and group.stand_in is None and hash(record.parent_id) in group.gone
            return False
        if len(group.gone) < _GONE_PER_KEPT * self._most_spans:
            group.note_gone([hash(record.span_id)])
        if held is not None:
            self._outgoing.emit({record.span_id: held}, [record], [], [])
        return True

    def _squeezes_in(self, group: Group, record: Record) -> bool:
        if group.needed is None:
            group.needed = {kept.parent_id for kept in group.unpack()}
        is_needed = record.span_id in group.needed or not record.parent_id
        may_be_fault = record.ending != "well" or record.marks or record.violations or record.outcomes
        if len(group.records) >= (3 if is_needed else 2 if may_be_fault else 1) * self._most_spans + is_needed:
            return False
        group.needed.add(record.parent_id)
        return True

    def _tie(self, group: Group, record: Record, now: float) -> None:
        for trace_id in record.joins:
            if self.memory.remembers(trace_id) and self.memory.find(trace_id) is None:
                self._lose("late_spans", LATE)
            elif len(group.roots) < self._most_spans and (other := self.memory.tie(group, trace_id)) is not None:
                self._closer.adopt(group, other)
        for outcome in record.outcomes:
            group.matters = True
            if not outcome.run_id:
                continue
            trace_id = outcome.run_id.rpartition("-")[0] or outcome.run_id  # A run's id is TRACE or TRACE-SPAN.
            self._closer.add_late(trace_id, outcome)
            target = self.memory.find(trace_id)
            if self.memory.remembers(trace_id) and not (target and outcome.run_id in target.shown):
                self._lose("late_spans", _TOO_LATE)
            elif target is not None and target not in self.memory.open:
                self._wake(target, now)

    def _lose(self, reason: str, message: str) -> None:
        if self.tally.enabled:
            self.counting.lose(reason, message)

    def _reject(self, count: int, request: int) -> None:
        """Such spans have no identity, so it is the request that is known again."""
        if request not in self._rejected:
            self._rejected[request] = None
            if len(self._rejected) > _MAX_KNOWN_REJECTS:
                del self._rejected[next(iter(self._rejected))]
            self.read.skipped += count
            self.counting.lose("rejected_spans", BAD_IDS, count)

    def _full(self) -> Full:
        self.schedule.refused = True
        losses.warn_once("Full, so senders are told to retry. Raise --open-memory or limits.max_open_runs.")
        return Full("The receiver is full.")
