"""Spans on their way to the directory and to the `--forward` target."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from otel_handoff import _names as names
from otel_handoff._dialects.tags import step_tags, verdict_tags
from otel_handoff._engine.blame import confirm_marks
from otel_handoff._engine.records import Record
from otel_handoff._engine.runs import Run
from otel_handoff._live import losses
from otel_handoff._live.trace_directory import TraceDirectory
from otel_handoff._pipeline.span_evidence import add_evidence
from otel_handoff._server.held_spans import JSON, PROTOBUF, Batches, Held, Pieces, SpanEncoding, are_valid
from otel_handoff._server.options import Options
from otel_handoff._server.service_counters import ServiceCounters
from otel_handoff._span import Attributes, Event

BATCH_SPANS = 512
BATCH_BYTES = 2 * 2**20
"""Half of what a Collector takes by gRPC, should it pass a batch on."""

Send = Callable[[bytes, int], None]
"""Takes a request and the number of spans in it."""

_TRACES_AT_A_TIME = 64
"""Taking turns with judging for each trace would push the code of both out of the CPU's caches."""
_VERDICT_KEYS = (names.RUN_ID, names.RUN_RESULT, names.FROM, names.TO, names.CAUSE)
_OUR_SCOPE = PROTOBUF.envelope({}, names.SCOPE, None)[1]
_STALE_TAGS = (names.FROM_SPAN_ID, names.CAUSE)


class _TheirVerdict(NamedTuple):
    """A verdict span that an app wrote."""

    pieces: Pieces
    tags: Attributes
    findings: list[Event]


class _Requests:
    """Completes spans, and gathers them in export requests of a bounded size."""

    def __init__(self, form: SpanEncoding, most_bytes: int, send: Send) -> None:
        self._form, self._most_bytes, self._send = form, most_bytes, send
        self._batches: Batches = {}
        self._spans = self._bytes = 0

    def add(self, span: Pieces, tags: Attributes, findings: list[Event]) -> None:
        whole = self._form.whole(span.body, tags, findings)
        size = len(span.resource) + len(span.scope) + len(whole)
        if self._spans >= BATCH_SPANS or self._bytes + size > self._most_bytes:
            self.flush()
        self._batches.setdefault(span.resource, {}).setdefault(span.scope, []).append(whole)
        self._spans += 1
        self._bytes += size

    def flush(self) -> None:
        batches, spans = self._batches, self._spans
        self._batches, self._spans, self._bytes = {}, 0, 0
        if spans:
            self._send(self._form.request(batches), spans)


class Outgoing:
    """Completes a closed trace's spans with their tags, and writes them in batches.

    Files get the evidence alone, so that a span that comes later can still change what is read from them.
    """

    def __init__(self, options: Options, counters: ServiceCounters, send: Send | None) -> None:
        self._strips = options.config.strip_content
        self._counters = counters
        self._forwards = send is not None
        self._directory = None
        if options.directory is not None:
            self._directory = TraceDirectory(options.directory, options.config.limits.max_directory_bytes)
        self._to_store = _Requests(JSON, min(BATCH_BYTES, options.config.limits.max_directory_bytes // 64), self._store)
        self._to_send = _Requests(PROTOBUF, BATCH_BYTES, send or (lambda request, spans: None))
        self._closed: list[tuple[dict[str, Held], list[Record], list[Run], list[Run]]] = []

    def emit(self, held: dict[str, Held], records: list[Record], runs: list[Run], announce: list[Run]) -> None:
        """`records` are as they were before judging. The runs in `announce` get a verdict span if they need one."""
        self._closed.append((held, records, runs, announce))
        if len(self._closed) >= _TRACES_AT_A_TIME:
            self._complete_all()

    def _complete_all(self) -> None:
        closed, self._closed = self._closed, []
        for trace in closed:
            with losses.reporting("tagging a trace's spans", self._counters.own):
                self._complete(*trace)

    def _complete(self, held: dict[str, Held], records: list[Record], runs: list[Run], announce: list[Run]) -> None:
        confirm_marks(records)
        by_id = {record.span_id: record for record in records}
        tags = {span_id: found for run in runs for span_id, found in step_tags(run).items()}
        theirs: list[_TheirVerdict] = []
        resources = {}
        for span_id, span in held.items():
            record, step = by_id[span_id], tags.get(span_id)
            own, findings = span.tags_and_findings()
            if self._strips:
                findings = add_evidence(own, findings, record, step or {}, span.end)
            if span.stored is not None:
                self._to_store.add(span.stored, own, findings)
            if span.sent is not None:
                if step and names.CAUSE in step and not self._strips:  # A cause with no evidence reads as a stated one.
                    findings = add_evidence(own, findings, record, step, span.end)
                resources[record.service] = span.sent.resource
                if span.is_verdict and runs:
                    theirs.append(_TheirVerdict(span.sent, _tagged(own, record, step), findings))
                else:
                    self._to_send.add(span.sent, _tagged(own, record, step), findings)
        if self._forwards:
            self._add_verdicts(theirs, runs, announce, resources)

    def _add_verdicts(
        self, theirs: list[_TheirVerdict], runs: list[Run], announce: list[Run], resources: dict[str, bytes]
    ) -> None:
        """An app's own verdict stays if it is right, or if the app's counters point to it. Else ours replaces it."""
        ours = {_gist(tags[0]): (run, tags) for run in runs if (tags := verdict_tags(run))}
        stay = any(run.counted for run in runs)
        for verdict in theirs:
            gist = _gist(verdict.tags)
            is_complete = gist in ours and len(ours[gist][1][1]) <= len(verdict.findings)
            if is_complete:
                del ours[gist]
            if is_complete or stay or not announce:
                self._to_send.add(*verdict)
        wanted = {run.run_id for run in announce}
        for run, (attributes, events) in ours.values():
            if run.run_id in wanted:
                pieces = _verdict_span(run, attributes, len(events), resources.get(run.service))
                self._to_send.add(pieces, attributes, [Event(name, run.end, found) for name, found in events])

    def flush(self) -> None:
        self._complete_all()
        self._to_store.flush()
        self._to_send.flush()

    def _store(self, line: bytes, spans: int) -> None:
        assert self._directory is not None
        try:
            self._directory.write(line)
        except Exception as error:
            why = error.strerror if isinstance(error, OSError) else type(error).__name__
            self._counters.lose("write_failed", f"Spans could not be written to {self._directory.path}: {why}.", spans)

    def close(self) -> None:
        self.flush()
        if self._directory is not None:
            self._directory.close()


def _tagged(own: dict[str, Any], record: Record, step: dict[str, Any] | None) -> dict[str, Any]:
    if step is None:
        return own
    attributes = {key: value for key, value in own.items() if key not in _STALE_TAGS}
    if not record.dialect and record.role == "step":
        attributes.setdefault(names.KIND, record.kind)  # Beside a basis, `handoff.to` alone makes no step.
    return {**attributes, **step, names.COUNTED: True}


def _gist(attributes: Attributes) -> tuple[str, ...]:
    return tuple(str(attributes.get(key)) for key in _VERDICT_KEYS)


def _verdict_span(run: Run, attributes: Attributes, findings: int, resource: bytes | None) -> Pieces:
    """Its id follows from what it says, so a backend that gets it twice can tell."""
    span_id = hashlib.blake2b(repr((_gist(attributes), findings)).encode(), digest_size=8).digest()
    span = Span(
        trace_id=bytes.fromhex(run.trace_id),
        span_id=span_id,
        # The top of a run may be a stand-in, with an id that OTLP does not take.
        parent_span_id=bytes.fromhex(run.span_id) if are_valid(run.trace_id, run.span_id) else b"",
        name=names.VERDICT_SPAN,
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=run.end,
        end_time_unix_nano=run.end,
        status=Status(),
    )
    resource = resource or PROTOBUF.envelope({"service.name": run.service or names.UNKNOWN}, "", None)[0]
    return Pieces(resource, _OUR_SCOPE, span.SerializeToString())
