"""Stands between the SDK's spans and their run's tracker: makes a span's record, and writes its tags on it."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.content import is_content
from otel_handoff._dialects.registry import by_scope
from otel_handoff._engine.counts import finding_count, outcome_count
from otel_handoff._engine.late_outcomes import is_late
from otel_handoff._engine.records import Ending, Record
from otel_handoff._live.attempt_scope import AttemptScope
from otel_handoff._live.convert import from_sdk, span_hex, trace_hex
from otel_handoff._live.counters import Exemplar
from otel_handoff._live.exception_endings import ending_of
from otel_handoff._live.open_runs import OpenRun, OpenRuns, OpenSpan, key_of
from otel_handoff._live.sampler import ratio_of
from otel_handoff._live.sdk_internals import contents, sampler_of, value_limit
from otel_handoff._live.sdk_patches import set_trusted
from otel_handoff._live.tracker import Tags, Tracker
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Span

MAX_LONE_FINDINGS = 1000

_NOTE_EVENTS = frozenset({names.OUTCOME_EVENT, names.FINDING_EVENT})
_ORDER_TAGS = (names.FROM, names.FROM_SPAN_ID, names.BASIS, names.PROVISIONAL)


def run_id_of(run: OpenRun) -> str:
    trace_id, span_id = key_of(run.top.context)
    return trace_hex(trace_id) if run.whole_trace else f"{trace_hex(trace_id)}-{span_hex(span_id)}"


def write_tags(span: Any, tags: Tags, end: int) -> None:
    set_trusted(span, tags.attributes)
    for name, attributes in tags.events:
        span.add_event(name, attributes, end)


def tags_alone(pipeline: Pipeline, record: Record, run: OpenRun | None) -> Tags | None:
    """With no processor, or after its run's close: what one span alone knows. Readers work out the rest."""
    tags = Tracker(pipeline, run_id_of(run) if run else "", lambda span_id: None).end(record)
    if tags is not None:
        unknown = [names.WORKFLOW] if run else [names.WORKFLOW, names.RUN_ID]
        for name in unknown if record.after else (*unknown, *_ORDER_TAGS):
            tags.attributes.pop(name, None)
    return tags


def begin_step(node: OpenSpan, record: Record) -> None:
    """Tells the tracker of a decorated step whose input has been seen."""
    run = node.run
    if run.caller:
        _follow_caller(node, record)
    with run.owner.lock:
        if not run.closed:
            _tracker_for(node).begin(record)


def sender(node: OpenSpan, record: Record) -> str:
    """The predecessor of a decorated step that has begun, or the sender of a handoff; empty if that is not known."""
    with node.run.owner.lock:
        return record.after if node.run.closed else _tracker_for(node).sender(record)


def end_foreign(node: OpenSpan, end: int) -> None:
    """For a span that the package's decorators did not make. It must still take attributes."""
    if node.needed or matters(node) or (node.parent is None and node.run.tracker is not None):
        _tag_foreign(node, end)
    elif node.parent is None:  # A top span's status and attributes count if a step begins later.
        node.end = end
    else:
        node.end, node.span = end, None


def _tag_foreign(node: OpenSpan, end: int) -> None:
    span, pipeline = node.span, node.run.owner.pipeline
    record = pipeline.reduce(_without_cut_content(span, end))
    if (ending := _truer_ending(record, node)) != record.ending:
        record.ending = ending
        span.set_attribute(names.ENDING, ending)
    if record.ending == "error" and not record.error_type and (error := _raised_in(node)) is not None:
        record.error_type = type(error).__name__
    if record.role == "step":
        if node.block is not None and record.attempt is None:
            _give_attempt(record, node, node.block)
        if (scope := scope_of(node)) is not None:
            scope.last_foreign_end = end
    if (tags := end_span(node, record)) is not None:
        write_tags(span, tags, end)


def end_span(node: OpenSpan, record: Record) -> Tags | None:
    """Gives the tracker a span's record, and counts what cannot wait for the close."""
    run = node.run
    owner = run.owner
    if run.caller and record.role == "step":
        _follow_caller(node, record)
    record.counted = owner.counting
    if run.inherited:
        _inherit(record, run.inherited)
    with owner.lock:
        if run.closed:
            return None
        tags = _tracker_for(node).end(record)
        node.end, node.span, node.record = record.end, None, None
        if record.lingers:
            run.lingers = True
        if record.findings and len(run.findings) < MAX_LONE_FINDINGS:
            run.findings += record.findings
    if record.outcomes and owner.counting:
        _count_late_outcomes(record, owner)
    if tags is None:
        return None
    if run.inherited and names.WORKFLOW in tags.attributes:
        tags.attributes[names.WORKFLOW] = tags.workflow = record.workflow
    if run.ratio < 1:
        tags.attributes[names.SAMPLING_RATIO] = run.ratio
    if tags.loop is not None and owner.counting:
        sampled = run.top.context.trace_flags.sampled
        exemplar = Exemplar(record.trace_id, record.span_id, time.time()) if sampled else None
        owner.counters.add([finding_count(tags.workflow, tags.loop.state, tags.loop.rule)], exemplar)
    return tags


def _count_late_outcomes(record: Record, owner: OpenRuns) -> None:
    late = filter(is_late, record.outcomes)
    owner.counters.add([outcome_count(owner.closed_runs.workflow_of(outcome), outcome) for outcome in late])


def records_still_open(run: OpenRun) -> list[Record]:
    """The records of the spans that a closed run never ended. It gets a tracker if any of them matters."""
    still_open = [node for node in run.nodes.values() if not node.end]
    for node in still_open:
        if node.record is not None or matters(node):
            _tracker_for(node)
    if run.tracker is None or not still_open:
        return []
    now = max(run.start + run.age, *(node.end or node.start for node in run.nodes.values()))
    records = [_record_of(node) for node in still_open if node.needed or node.parent is None]
    return [structs.replace(record, end=now, ending="open") for record in records]


def abandon(node: OpenSpan) -> None:
    """Ends an own span of a closed run, marked as one that was still open."""
    record, span = node.record, node.span
    if record is not None and span.is_recording():
        node.left, record.end = True, time.time_ns()
        if (tags := tags_alone(node.run.owner.pipeline, record, node.run)) is not None:
            write_tags(span, tags, record.end)
        span.end(record.end)


def matters(node: OpenSpan) -> bool:
    """False if an open span is surely no more than a part of the tree."""
    scope, attributes, events = contents(node.span)
    if scope is not None and by_scope(scope.name) is not None:
        return True
    if attributes and node.run.owner.pipeline.relevant(attributes):
        return True
    return any(event.name in _NOTE_EVENTS for event in node.span.events) if events else False


def scope_of(node: OpenSpan) -> OpenSpan | None:
    """The nearest span above that is the package's or a framework's, else the run's top span."""
    scope = node.parent
    while scope and scope.parent and not scope.relevant:
        if scope.record is None and scope.span is not None and matters(scope):
            scope.relevant = True
        else:
            scope = scope.parent
    return scope


def inside_step(node: OpenSpan, block: AttemptScope | None = None) -> bool:
    """Whether an open step encloses the span; with `block`, one that began in that block."""
    return any(block is None or above.block is block for above, _ in _open_steps(node.parent))


def calling_state(node: OpenSpan) -> str:
    """The innermost open step at or above a span; from glue code, the step that last ended well."""
    for _, record in _open_steps(node):
        return record.name
    with node.run.owner.lock:
        return node.run.tracker.last_success(time.time_ns()) if node.run.tracker else ""


def claim_attempt(node: OpenSpan, record: Record, block: AttemptScope) -> None:
    run = node.run
    with run.owner.lock:
        if run.operations is None:
            run.operations = {}
        record.attempt = block.claim(record, run.operations)


def _open_steps(node: OpenSpan | None) -> Iterator[tuple[OpenSpan, Record]]:
    while node is not None:
        record, span, pipeline = node.record, node.span, node.run.owner.pipeline
        if record is None and span is not None and matters(node):
            record = pipeline.outline(from_sdk(span))
        if record is not None and record.role == "step":
            yield node, record
        node = node.parent


def _tracker_for(node: OpenSpan) -> Tracker:
    """The run's tracker, ready for this span. Spans above it that only hold the tree together now get records."""
    run = node.run
    run.ending_trace = node.key[0]
    if (tracker := run.tracker) is None:
        run.ratio = _sampling_ratio(run.top)
        tracker = run.tracker = Tracker(run.owner.pipeline, run_id_of(run), partial(_peek, run))
    elif node.needed:
        return tracker
    node.needed, above = True, node.parent
    if above is not None and not above.needed:
        ended = []
        while above is not None and not above.needed:
            above.needed = True
            if above.end:
                ended.append(above)
            above = above.parent
        for each in reversed(ended):
            tracker.end(_record_of(each))
            each.span = None
    return tracker


_last_sampler: tuple[object, float] = (None, 1.0)


def _sampling_ratio(span: Any) -> float:
    """A process nearly always has one sampler, so the last answer is kept."""
    global _last_sampler
    sampler, known = sampler_of(span), _last_sampler
    if sampler is not known[0]:
        known = _last_sampler = sampler, ratio_of(sampler)
    return known[1]


def _record_of(node: OpenSpan) -> Record:
    if node.record is not None:
        record = node.record
    elif node.span is not None:
        record = node.run.owner.pipeline.reduce(from_sdk(node.span, node.end))
    else:
        parent_id = span_hex(node.parent.key[1]) if node.parent else ""
        record = Record(trace_hex(node.key[0]), span_hex(node.key[1]), parent_id, node.start, node.end)
    record.counted = node.run.owner.counting
    if node.run.inherited:
        _inherit(record, node.run.inherited)
    return record


def _inherit(record: Record, inherited: tuple[str, str]) -> None:
    record.workflow, record.session = inherited[0], record.session or inherited[1]


def _raised_in(node: OpenSpan) -> BaseException | None:
    """The exception in flight at a span's end, unless it was so at its start too."""
    error = sys.exception()
    return None if id(error) == node.handling else error


def _truer_ending(record: Record, node: OpenSpan) -> Ending:
    """A span shows no cancellation, and names only an exception's own class. The exception in flight tells more."""
    if (error := _raised_in(node)) is None:
        return record.ending
    ending = ending_of(node.run.owner.pipeline, error)
    if record.ending == "error":
        return ending if type(error).__name__ == record.error_type else "error"
    if record.ending == "well" and ending == "cancelled" and node.span.status.is_unset:
        return ending
    return record.ending


def _give_attempt(record: Record, node: OpenSpan, block: AttemptScope) -> None:
    if not block.declared.operation_id or inside_step(node, block):
        record.attempt = block.key_only(record.side_effect)
    elif not block.ended_well(record.name):  # A graph may visit a node twice, and that is no retry.
        claim_attempt(node, record, block)


def _follow_caller(node: OpenSpan, record: Record) -> None:
    """The first top-level steps of a run follow the state in another process that called it."""
    run = node.run
    if inside_step(node):
        return
    first = not run.first_success or record.start < run.first_success
    if first and not record.after and record.name != run.caller:
        record.after, record.basis = run.caller, "declared"
    if record.ending == "well" and not run.first_success:
        run.first_success = record.end


def _without_cut_content(span: Any, end: int) -> Span:
    """The SDK's limit on an attribute's length leaves no marker, but here the limit is known."""
    seen = from_sdk(span, end)
    if limit := value_limit(span):
        seen.attributes = {
            key: "[redacted]" if type(value) is str and len(value) >= limit and is_content(key) else value
            for key, value in seen.attributes.items()
        }
    return seen


def _peek(run: OpenRun, span_id: str) -> Record | Span | None:
    node = run.nodes.get((run.ending_trace, int(span_id or "0", 16)))
    if node is None or node.end:
        return None
    return node.record or from_sdk(node.span, 0)
