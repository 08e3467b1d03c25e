"""Turns a request into packed records. It keeps no state, so under load it runs in processes of its own."""

import os
import traceback
import zlib
from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from otel_handoff import _names as names
from otel_handoff._analysis.run_attributes import few_attributes
from otel_handoff._analysis.stages import RECORDS, Stages
from otel_handoff._dialects.content import StripPolicy, strip_content, strip_resource
from otel_handoff._engine.records import Record
from otel_handoff._errors import UnreadableInput
from otel_handoff._names import SAMPLING_RATIO
from otel_handoff._pipeline import Pipeline
from otel_handoff._server import held_spans, limits, request_size, sampling
from otel_handoff._server.held_spans import Held, Holder, Original
from otel_handoff._server.refusals import Refusal
from otel_handoff._server.signals import DECODERS
from otel_handoff._span import Attributes, Span


class Request(NamedTuple):
    """An export request as it came."""

    body: bytes
    is_json: bool = False
    compressed: bool = False
    most_bytes: int = limits.DEFAULT_REQUEST_MIB * 2**20
    signal: str = "traces"


class SpanFate(NamedTuple):
    """What becomes of the spans themselves."""

    stores: bool = False
    forwards: bool = False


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
    held: Held | None

    def record(self) -> Record:
        return next(RECORDS.unpack(self.packed))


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
    originals: Iterable[Original | None] = repeat(None)
    if plan.forwards:
        originals = held_spans.originals_of(body, spans, is_json=request.is_json)
    is_valid = held_spans.has_valid_ids if request.is_json else held_spans.has_valid_sizes
    usable = [pair for pair in zip(spans, originals, strict=False) if is_valid(pair[0])]
    batch = read_spans(pipeline, plan, usable)
    # Each span is held with its resource, which the request has only once.
    held = sum(each.held.size for arrivals in batch.traces.values() for each in arrivals if each.held)
    if held > limits.MAX_HELD_PER_REQUEST_BYTE * max(request.most_bytes, limits.DEFAULT_REQUEST_MIB * 2**20):
        raise Refusal("too_large", "The request's resources are too large for so many spans. Send smaller batches.")
    if len(usable) < len(spans):
        batch.rejected, batch.checksum = len(spans) - len(usable), zlib.crc32(body)
    return batch


def read_elsewhere(stages: Stages, plan: SpanFate, request: Request) -> bytes | Exception:
    """For a process of `Workers`, which would take an exception for its own failure."""
    try:
        return msgspec.msgpack.encode(read_request(stages._pipeline, plan, request))
    except Refusal as error:
        return error


def read_spans(pipeline: Pipeline, plan: SpanFate, spans: Iterable[tuple[Span, Original | None]]) -> Batch:
    policy = StripPolicy.of(pipeline.config) if pipeline.config.strip_content else None
    holder = Holder(plan.stores, plan.forwards, policy) if any(plan) else None
    batch, resource, service = Batch(), None, ""
    kept_resource: Attributes = {}
    for span, original in spans:
        if span.resource is not resource:
            resource = span.resource
            service = str(resource.get("service.name", ""))[:200]
            kept_resource = strip_resource(resource, policy) if policy else resource
            if namespace := resource.get("service.namespace"):
                batch.namespaces[service] = str(namespace)[:200]
            if (share := sampling.share_by_attributes(resource)) < 1:
                batch.sampled[service] = share
        arrivals = batch.traces.setdefault(span.trace_id, [])
        # A sampler marks a trace's root, or all of its spans.
        may_tell = not (arrivals and span.parent_id) or SAMPLING_RATIO in span.attributes
        if may_tell and (share := sampling.kept_share(span)) < 1:
            batch.sampled[service] = share
        record = _reduce(pipeline, span, batch)
        arrivals.append(
            Arrival(
                span.span_id,
                RECORDS.pack([record]),
                span.start,
                not span.parent_id and record.ending != "open",
                not span.end,
                bool(record.role != "other" or record.dialect or record.outcomes),
                bool(record.joins or record.outcomes),
                holder.hold(_stripped(span, policy, batch), kept_resource, original) if holder else None,
            )
        )
    return batch


def _reduce(pipeline: Pipeline, span: Span, batch: Batch) -> Record:
    try:
        record = pipeline.reduce(span)
        record.attributes = few_attributes(span, record, pipeline.config.keep_attributes)
        return record
    except Exception as error:
        batch.losses.append(("internal_error", _bug("reading a span", error)))
        return Record(span.trace_id, span.span_id, span.parent_id, span.start, max(span.start, span.end))


def _stripped(span: Span, policy: StripPolicy | None, batch: Batch) -> Span:
    try:
        return span if policy is None else strip_content(span, policy)
    except Exception as error:
        batch.losses.append(("content_dropped", _bug("stripping a span of its content", error)))
        tags = {key: value for key, value in span.attributes.items() if key in names.ATTRIBUTES}
        return structs.replace(span, name="(content dropped)", attributes=tags, events=(), status_message="")


def _bug(doing: str, error: Exception) -> str:
    """The error's message is left out: it may quote a payload."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"A bug while {doing}: {type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}."
