"""Spans on their way to the directory and to the `--forward` target."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.tags import TagEvent, step_tags, verdict_tags, write_evidence
from otel_handoff._engine.records import Record
from otel_handoff._engine.runs import Run
from otel_handoff._engine.silent import confirm_marks
from otel_handoff._live import losses
from otel_handoff._live.directory import TraceDirectory
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._server import wire
from otel_handoff._server.counting import Counting
from otel_handoff._server.options import Options
from otel_handoff._server.wire import Held, Rest
from otel_handoff._span import Attributes, Event, Span

BATCH_SPANS = 512
BATCH_BYTES = 2 * 2**20
"""Half of what a Collector takes by gRPC, should it pass a batch on."""

Send = Callable[[bytes, int], None]
"""Takes a request and the number of spans in it."""

_VERDICT_KEYS = (names.RUN_ID, names.RUN_RESULT, names.FROM, names.TO, names.CAUSE)
_STALE_TAGS = (names.FROM_SPAN_ID, names.CAUSE)


class Outgoing:
    """Files get the evidence alone, so that a span that comes later can still change what is read from them."""

    def __init__(self, options: Options, counting: Counting, send: Send | None) -> None:
        self._strips = options.config.strip_content
        self._forwards = send is not None
        self._counting = counting
        self._send = send
        self._directory = None
        if options.directory is not None:
            self._directory = TraceDirectory(options.directory, options.config.limits.max_directory_bytes)
        self._line_bytes = min(BATCH_BYTES, options.config.limits.max_directory_bytes // 64)
        self._resources: dict[bytes, Attributes] = {}
        self._to_store: list[tuple[Span, int]] = []
        self._to_send: list[tuple[tuple[Span, Rest], int]] = []

    def emit(self, held: dict[str, Held], records: list[Record], runs: list[Run], announce: list[Run]) -> None:
        """`records` are as they were before judging. The runs in `announce` get a verdict span if they need one."""
        confirm_marks(records)
        by_id = {record.span_id: record for record in records}
        tags = {span_id: found for run in runs for span_id, found in step_tags(run).items()}
        theirs: list[tuple[Span, Held]] = []
        resources = {}
        for span_id, each in held.items():
            span, record = self._unpack(each), by_id[span_id]
            resources[record.service] = span.resource
            if self._strips and (record.role != "other" or record.ending != "well"):
                span = _with_evidence(span, record, tags.get(span_id, {}))
            if self._directory is not None:
                self._to_store.append((span, each.size))
            if span.name == names.VERDICT_SPAN and runs:
                theirs.append((span, each))
            elif self._forwards:
                self._to_send.append(((_tagged(span, record, tags.get(span_id)), each.rest), each.size))
        if self._forwards:
            self._add_verdicts(theirs, runs, announce, resources)

    def _add_verdicts(
        self, theirs: list[tuple[Span, Held]], runs: list[Run], announce: list[Run], resources: dict[str, Attributes]
    ) -> None:
        """An app's own verdict stays if it is right, or if the app's counters point to it. Else ours replaces it."""
        ours = {_gist(tags[0]): (run, tags) for run in runs if (tags := verdict_tags(run))}
        stay = any(run.counted for run in runs)
        for span, each in theirs:
            gist = _gist(span.attributes)
            is_complete = gist in ours and len(ours[gist][1][1]) <= len(span.events)
            if is_complete:
                del ours[gist]
            if is_complete or stay or not announce:
                self._to_send.append(((span, each.rest), each.size))
        wanted = {run.run_id for run in announce}
        for run, tags in ours.values():
            if run.run_id in wanted:
                resource = resources.get(run.service) or {"service.name": run.service or names.UNKNOWN}
                self._to_send.append(((_verdict_span(run, *tags, resource), Rest()), 500 * (1 + len(tags[1]))))

    def flush(self) -> None:
        to_store, to_send = self._to_store, self._to_send
        self._to_store, self._to_send, self._resources = [], [], {}
        for spans in _batches(to_store, self._line_bytes):
            assert self._directory is not None
            try:
                self._directory.write(encode_line(spans))
            except Exception as error:
                why = error.strerror if isinstance(error, OSError) else type(error).__name__
                message = f"Spans could not be written to {self._directory.path}: {why}."
                self._counting.lose("write_failed", message, len(spans))
        for batch in _batches(to_send, BATCH_BYTES):
            assert self._send is not None
            try:
                self._send(wire.encode(batch), len(batch))
            except Exception as error:
                losses.failed("encoding spans", error, self._counting.own)
                self._counting.own.lose("export_failed", len(batch))

    def close(self) -> None:
        self.flush()
        if self._directory is not None:
            self._directory.close()

    def _unpack(self, held: Held) -> Span:
        span: Span = pickle.loads(held.span)
        if held.resource not in self._resources:
            self._resources[held.resource] = pickle.loads(held.resource)
        span.resource = self._resources[held.resource]
        return span


def _batches(items: Iterable[tuple[Any, int]], most_bytes: int) -> Iterator[list[Any]]:
    batch: list[Any] = []
    total = 0
    for item, size in items:
        if batch and (len(batch) >= BATCH_SPANS or total + size > most_bytes):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch


def _with_evidence(span: Span, record: Record, tags: dict[str, Any]) -> Span:
    attributes: dict[str, Any] = {names.SESSION_ID: record.session} if record.session else {}
    if record.dialect and tags.get(names.BASIS) == "declared":  # Some frameworks declare it only in their content.
        attributes |= {key: tags[key] for key in (names.FROM, names.FROM_SPAN_ID, names.BASIS) if key in tags}
    events: list[TagEvent] = []
    write_evidence(record, attributes, events)
    if names.PAYLOAD_RESULT in span.attributes and not record.violations:
        attributes.pop(names.PAYLOAD_RESULT, None)  # The app's own also tells of garbling.
    # The record holds the broken contracts that the span came with, and any that were found here.
    kept = [e for e in span.events if not (events and e.attributes.get(names.RULE) == "contract")]
    added = [Event(name, span.end, found) for name, found in events]
    return structs.replace(span, attributes={**span.attributes, **attributes}, events=kept + added)


def _tagged(span: Span, record: Record, tags: dict[str, Any] | None) -> Span:
    if tags is None:
        return span
    attributes = {key: value for key, value in span.attributes.items() if key not in _STALE_TAGS}
    if not record.dialect and record.role == "step":
        attributes.setdefault(names.KIND, record.kind)  # Beside a basis, `handoff.to` alone makes no step.
    return structs.replace(span, attributes={**attributes, **tags, names.COUNTED: True})


def _gist(attributes: Attributes) -> tuple[str, ...]:
    return tuple(str(attributes.get(key)) for key in _VERDICT_KEYS)


def _verdict_span(run: Run, attributes: dict[str, Any], events: list[TagEvent], resource: Attributes) -> Span:
    """Its id follows from what it says, so a backend that gets it twice can tell."""
    span_id = hashlib.blake2b(repr((_gist(attributes), len(events))).encode(), digest_size=8).hexdigest()
    span = Span(run.trace_id, span_id, run.span_id, names.VERDICT_SPAN, run.end, run.end, attributes, resource)
    span.scope, span.events = names.SCOPE, [Event(name, run.end, found) for name, found in events]
    if not wire.has_valid_ids(span):  # The top of the run is a stand-in.
        span.parent_id = ""
    return span
