"""Spans on their way to the directory and to the `--forward` target."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from otel_handoff import _names as names
from otel_handoff._dialects.tags import TagEvent, step_tags, verdict_tags
from otel_handoff._engine.blame import confirm_marks
from otel_handoff._engine.records import Record
from otel_handoff._engine.runs import Run
from otel_handoff._live import losses
from otel_handoff._live.trace_directory import TraceDirectory
from otel_handoff._pipeline.span_evidence import add_evidence
from otel_handoff._server import limits
from otel_handoff._server.held_spans import JSON, PROTOBUF, Held, Pieces, SpanEncoding, has_valid_ids
from otel_handoff._server.options import Options
from otel_handoff._server.service_counters import ServiceCounters
from otel_handoff._span import Attributes, Event, Span

BATCH_SPANS = 512
BATCH_BYTES = 2 * 2**20
"""Half of what a Collector takes by gRPC, should it pass a batch on."""

Send = Callable[[bytes, int], None]
"""Takes a request and the number of spans in it."""

_VERDICT_KEYS = (names.RUN_ID, names.RUN_RESULT, names.FROM, names.TO, names.CAUSE)
_STALE_TAGS = (names.FROM_SPAN_ID, names.CAUSE)


class _TheirVerdict(NamedTuple):
    """A verdict span that an app wrote."""

    gist: tuple[str, ...]
    findings: int
    pieces: Pieces


class Outgoing:
    """Completes a closed trace's spans with their tags, and writes them in batches.

    Files get the evidence alone, so that a span that comes later can still change what is read from them.
    """

    def __init__(self, options: Options, counters: ServiceCounters, send: Send | None) -> None:
        self._strips = options.config.strip_content
        self._counters = counters
        self._send = send
        self._directory = None
        if options.directory is not None:
            self._directory = TraceDirectory(options.directory, options.config.limits.max_directory_bytes)
        self._line_bytes = min(BATCH_BYTES, options.config.limits.max_directory_bytes // 64)
        self._to_store: list[Pieces] = []
        self._to_send: list[Pieces] = []

    def emit(self, held: dict[str, Held], records: list[Record], runs: list[Run], announce: list[Run]) -> None:
        """`records` are as they were before judging. The runs in `announce` get a verdict span if they need one."""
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
                self._to_store.append(_completed(JSON, span.stored, own, findings))
            if span.sent is not None:
                if step and names.CAUSE in step and not self._strips:  # A cause with no evidence reads as a stated one.
                    findings = add_evidence(own, findings, record, step, span.end)
                resources[record.service] = span.sent.resource
                sent = _completed(PROTOBUF, span.sent, _tagged(own, record, step), findings)
                if span.is_verdict and runs:
                    theirs.append(_TheirVerdict(_gist(own), len(findings), sent))
                else:
                    self._to_send.append(sent)
        if self._send is not None:
            self._add_verdicts(theirs, runs, announce, resources)

    def _add_verdicts(
        self, theirs: list[_TheirVerdict], runs: list[Run], announce: list[Run], resources: dict[str, bytes]
    ) -> None:
        """An app's own verdict stays if it is right, or if the app's counters point to it. Else ours replaces it."""
        ours = {_gist(tags[0]): (run, tags) for run in runs if (tags := verdict_tags(run))}
        stay = any(run.counted for run in runs)
        for gist, findings, pieces in theirs:
            is_complete = gist in ours and len(ours[gist][1][1]) <= findings
            if is_complete:
                del ours[gist]
            if is_complete or stay or not announce:
                self._to_send.append(pieces)
        wanted = {run.run_id for run in announce}
        for run, (attributes, events) in ours.values():
            if run.run_id in wanted:
                self._to_send.append(_verdict_span(run, attributes, events, resources.get(run.service)))

    def flush(self) -> None:
        to_store, to_send = self._to_store, self._to_send
        self._to_store, self._to_send = [], []
        for spans in _batches(to_store, self._line_bytes):
            assert self._directory is not None
            try:
                self._directory.write(_request(JSON, spans))
            except Exception as error:
                why = error.strerror if isinstance(error, OSError) else type(error).__name__
                message = f"Spans could not be written to {self._directory.path}: {why}."
                self._counters.lose("write_failed", message, len(spans))
        for batch in _batches(to_send, BATCH_BYTES):
            assert self._send is not None
            try:
                self._send(_request(PROTOBUF, batch), len(batch))
            except Exception as error:
                losses.failed("encoding spans", error, self._counters.own)
                self._counters.own.lose("export_failed", len(batch))

    def close(self) -> None:
        self.flush()
        if self._directory is not None:
            self._directory.close()


def _completed(form: SpanEncoding, span: Pieces, tags: Attributes, findings: list[Event]) -> Pieces:
    if tags:
        span.attributes += form.attributes(tags)
    if findings:
        span.events += form.events(findings)
    return span


def _batches(spans: Iterable[Pieces], most_bytes: int) -> Iterator[list[Pieces]]:
    batch: list[Pieces] = []
    total = 0
    for span in spans:
        size = span.size()
        if batch and (len(batch) >= BATCH_SPANS or total + size > most_bytes):
            yield batch
            batch, total = [], 0
        batch.append(span)
        total += size
    if batch:
        yield batch


def _request(form: SpanEncoding, spans: list[Pieces]) -> bytes:
    batches: dict[bytes, dict[bytes, list[Pieces]]] = {}
    for span in spans:
        batches.setdefault(span.resource, {}).setdefault(span.scope, []).append(span)
    return form.request(batches)


def _tagged(own: dict[str, Any], record: Record, step: dict[str, Any] | None) -> dict[str, Any]:
    if step is None:
        return own
    attributes = {key: value for key, value in own.items() if key not in _STALE_TAGS}
    if not record.dialect and record.role == "step":
        attributes.setdefault(names.KIND, record.kind)  # Beside a basis, `handoff.to` alone makes no step.
    return {**attributes, **step, names.COUNTED: True}


def _gist(attributes: Attributes) -> tuple[str, ...]:
    return tuple(str(attributes.get(key)) for key in _VERDICT_KEYS)


def _verdict_span(run: Run, attributes: dict[str, Any], events: list[TagEvent], resource: bytes | None) -> Pieces:
    """Its id follows from what it says, so a backend that gets it twice can tell."""
    span_id = hashlib.blake2b(repr((_gist(attributes), len(events))).encode(), digest_size=8).hexdigest()
    span = Span(run.trace_id, span_id, run.span_id, names.VERDICT_SPAN, run.end, run.end, {}, {})
    if not has_valid_ids(span):  # The top of the run is a stand-in.
        span.parent_id = ""
    service, scope = _envelope(run.service or names.UNKNOWN)
    pieces = Pieces(resource or service, scope, PROTOBUF.head(span, None), b"", b"")
    return _completed(PROTOBUF, pieces, attributes, [Event(name, run.end, found) for name, found in events])


@lru_cache(limits.MAX_SERVICES)
def _envelope(service: str) -> tuple[bytes, bytes]:
    return PROTOBUF.envelope({"service.name": service}, names.SCOPE, None)
