"""Turns a request into packed records. It keeps no state, so under load it runs in processes of its own."""

import zlib
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from otel_handoff import _names as names
from otel_handoff._analysis.run_attributes import few_attributes
from otel_handoff._analysis.stages import RECORDS, Stages, place_of
from otel_handoff._dialects.content import StripPolicy, strip_content
from otel_handoff._engine.records import Record
from otel_handoff._errors import UnreadableInput
from otel_handoff._names import SAMPLING_RATIO
from otel_handoff._pipeline import Pipeline
from otel_handoff._server import held_spans, limits, request_size, sampling
from otel_handoff._server.held_spans import Held, Original, SpanFate
from otel_handoff._server.refusals import Refusal
from otel_handoff._server.signals import DECODERS
from otel_handoff._span import Span


class Request(NamedTuple):
    """An export request as it came."""

    body: bytes
    is_json: bool = False
    compressed: bool = False
    most_bytes: int = limits.DEFAULT_REQUEST_MIB * 2**20
    signal: str = "traces"


class Arrival(Struct, array_like=True, gc=False):
    """One span: its record, and the little that must be known of it without unpacking that."""

    span_id: str
    packed: bytes
    start: int
    is_root: bool
    is_unended: bool
    matters: bool
    """It is more than a plain HTTP or database span."""
    has_ties: bool
    """It joins other traces, or holds an outcome."""
    held: Held | None = None

    def record(self) -> Record:
        return RECORDS.unpack_one(self.packed)


class Batch(Struct):
    """What one request held, ready for the judging thread."""

    traces: dict[str, list[Arrival]] = {}
    rejected: int = 0
    checksum: int = 0
    """Of the request, if spans were rejected: they have no identity of their own."""
    namespaces: dict[str, str] = {}
    """By service."""
    sampled: dict[str, float] = {}
    """The share that was kept, by service."""
    losses: list[tuple[str, str]] = []
    """Each a reason and a message."""


BATCHES = msgspec.msgpack.Decoder(Batch)


def read_request(pipeline: Pipeline, plan: SpanFate, request: Request) -> Batch:
    """Raises Refusal."""
    body = request_size.inflate(request.body, request.most_bytes) if request.compressed else request.body
    decoder = DECODERS[request.signal]
    if request.is_json:
        request_size.check_json(body)
    else:
        request_size.check_protobuf(body, decoder.descriptor)
    try:
        spans = (decoder.json if request.is_json else decoder.protobuf)(body)
    except UnreadableInput as error:
        raise Refusal("unreadable", str(error)[:500]) from None
    if len(spans) > limits.MAX_REQUEST_SPANS:
        raise request_size.too_many()
    if request.signal == "logs":
        plan = plan._replace(forwards=False)  # The spans only stand in for log records.
    originals = held_spans.originals_of(body, spans, is_json=request.is_json) if plan.forwards else [None] * len(spans)
    is_valid = [held_spans.are_valid(span.trace_id, span.span_id, span.parent_id) for span in spans]
    batch = read_spans(pipeline, list(compress(spans, is_valid)), plan, list(compress(originals, is_valid)))
    # Each span is held with its resource, which the request has only once.
    held = sum(each.held.size for arrivals in batch.traces.values() for each in arrivals if each.held)
    if held > limits.MAX_HELD_PER_REQUEST_BYTE * max(request.most_bytes, limits.DEFAULT_REQUEST_MIB * 2**20):
        raise Refusal("too_large", "The request's resources are too large for so many spans. Send smaller batches.")
    if not all(is_valid):
        batch.rejected, batch.checksum = is_valid.count(False), zlib.crc32(body)
    return batch


def read_elsewhere(stages: Stages, plan: SpanFate, request: Request) -> bytes | Exception:
    """For a process of `Workers`, which would take an exception for its own failure."""
    try:
        return msgspec.msgpack.encode(read_request(stages._pipeline, plan, request))
    except Refusal as error:
        return error


def read_spans(pipeline: Pipeline, spans: list[Span], plan: SpanFate, originals: Sequence[Original | None]) -> Batch:
    # Each kind of work is done for all spans before the next, which is faster: its code stays in the CPU's caches.
    batch, resource, service = Batch(), None, ""
    records = [_reduce(pipeline, span, batch) for span in spans]
    arrivals = list(map(_arrival, spans, records))
    for span, arrival in zip(spans, arrivals, strict=True):
        if span.resource is not resource:
            resource = span.resource
            service = str(resource.get("service.name", ""))[:200]
            if namespace := resource.get("service.namespace"):
                batch.namespaces[service] = str(namespace)[:200]
            if (share := sampling.share_by_attributes(resource)) < 1:
                batch.sampled[service] = share
        trace = batch.traces.setdefault(span.trace_id, [])
        # A sampler marks a trace's root, or all of its spans.
        may_tell = not (trace and span.parent_id) or SAMPLING_RATIO in span.attributes
        if may_tell and (share := sampling.kept_share(span)) < 1:
            batch.sampled[service] = share
        trace.append(arrival)
    if any(plan):
        policy = StripPolicy.of(pipeline.config) if pipeline.config.strip_content else None
        stripped = [_stripped(span, policy, batch) for span in spans] if policy else spans
        for arrival, held in zip(arrivals, held_spans.hold(stripped, originals, plan, policy), strict=True):
            arrival.held = held
    return batch


def _arrival(span: Span, record: Record) -> Arrival:
    is_root = not span.parent_id and record.ending != "open"
    matters = bool(record.role != "other" or record.dialect or record.outcomes)
    has_ties = bool(record.joins or record.outcomes)
    return Arrival(span.span_id, RECORDS.pack_one(record), span.start, is_root, not span.end, matters, has_ties)


def _reduce(pipeline: Pipeline, span: Span, batch: Batch) -> Record:
    try:
        record = pipeline.reduce(span)
        record.attributes = few_attributes(span, record, pipeline.config.keep_attributes)
        return record
    except Exception as error:
        batch.losses.append(("internal_error", f"A bug while reading a span: {place_of(error)}."))
        return Record(span.trace_id, span.span_id, span.parent_id, span.start, max(span.start, span.end))


def _stripped(span: Span, policy: StripPolicy, batch: Batch) -> Span:
    try:
        return strip_content(span, policy)
    except Exception as error:
        batch.losses.append(("content_dropped", f"A bug while stripping a span of its content: {place_of(error)}."))
        tags = {key: value for key, value in span.attributes.items() if key in names.ATTRIBUTES}
        return structs.replace(span, name="(content dropped)", attributes=tags, events=(), status_message="")
