"""At a span's end: reduces it to a record, hands that to its run's tracker, and writes the tags on the span."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.content import is_content
from otel_handoff._engine.records import Ending, Record
from otel_handoff._live.attempt_scope import AttemptScope, Operation
from otel_handoff._live.convert import from_sdk, scope_name, span_hex, trace_hex
from otel_handoff._live.counters import CounterStore, Exemplar
from otel_handoff._live.endings import ending_of
from otel_handoff._live.open_runs import OpenRun, OpenSpan, key_of
from otel_handoff._live.sampler import ratio_of
from otel_handoff._live.sdk_internals import attributes_of, has_events, sampler_of, value_limit
from otel_handoff._live.sdk_patches import set_trusted
from otel_handoff._pipeline import Pipeline, Tags, Tracker
from otel_handoff._span import Span

MAX_LONE_FINDINGS = 1000

_NOTE_EVENTS = frozenset({names.OUTCOME_EVENT, names.FINDING_EVENT})
_ORDER_TAGS = (names.FROM, names.FROM_SPAN_ID, names.BASIS, names.PROVISIONAL)


def run_id_of(run: OpenRun) -> str:
    trace_id, span_id = key_of(run.top.context)
    return trace_hex(trace_id) if run.whole_trace else f"{trace_hex(trace_id)}-{span_hex(span_id)}"


def operations_of(run: OpenRun) -> dict[str, Operation]:
    if run.operations is None:
        run.operations = {}
    return run.operations


def write_tags(span: Any, tags: Tags, end: int) -> None:
    set_trusted(span, tags.attributes)
    for name, attributes in tags.events:
        span.add_event(name, attributes, end)


def tags_alone(pipeline: Pipeline, record: Record, run: OpenRun | None) -> Tags | None:
    """With no processor, or after its run's close: what one span alone knows. Readers work out the rest."""
    tags = pipeline.tracker(run_id_of(run) if run else "", lambda span_id: None).end(record)
    if tags is not None:
        unknown = [names.WORKFLOW] if run else [names.WORKFLOW, names.RUN_ID]
        for name in unknown if record.after else (*unknown, *_ORDER_TAGS):
            tags.attributes.pop(name, None)
    return tags


class Tagger:
    def __init__(self, pipeline: Pipeline, counters: CounterStore, counting: bool) -> None:
        self.pipeline = pipeline
        self.counters = counters
        self.counting = counting
        self._sampling: tuple[object, float] = (None, 1.0)

    def end_foreign(self, node: OpenSpan, end: int) -> None:
        """For a span that the package's decorators did not make. It must still take attributes."""
        span = node.span
        if not (node.needed or self.matters(span) or (node.parent is None and node.run.tracker is not None)):
            node.end = end
            if node.parent is not None:  # A top span's status and attributes count if a step begins later.
                node.span = None
            return
        record = self.pipeline.reduce(_without_cut_content(span, end))
        if (ending := self._truer_ending(record, node)) != record.ending:
            record.ending = ending
            span.set_attribute(names.ENDING, ending)
        if record.role == "step":
            if node.block is not None and record.attempt is None:
                self._give_attempt(record, node, node.block)
            if (scope := self.scope_of(node)) is not None:
                scope.last_foreign_end = end
                if record.ending == "well":
                    scope.last_state = record.name
        if (tags := self.end(node, record)) is not None:
            write_tags(span, tags, end)

    def end(self, node: OpenSpan, record: Record) -> Tags | None:
        run = node.run
        if run.caller and record.role == "step":
            self._follow_caller(node, record)
        record.counted = self.counting
        if run.inherited:
            record.workflow, record.session = run.inherited[0], record.session or run.inherited[1]
        with run.owner.lock:
            if run.closed:
                return None
            tracker = run.tracker or self._track(run)
            run.ending_trace = node.key[0]
            node.needed = True
            if node.parent is not None and not node.parent.needed:
                self._need(node.parent, tracker)
            tags = tracker.end(record)
            node.end, node.span, node.record = record.end, None, None
            if record.lingers:
                run.lingers = True
            if record.findings and len(run.findings) < MAX_LONE_FINDINGS:
                run.findings += record.findings
        if run.inherited and tags is not None and names.WORKFLOW in tags.attributes:
            tags.attributes[names.WORKFLOW] = tags.workflow = record.workflow
        if run.ratio < 1 and tags is not None:
            tags.attributes[names.SAMPLING_RATIO] = run.ratio
        if tags is not None and tags.loop is not None and self.counting:
            sampled = run.top.context.trace_flags.sampled
            exemplar = Exemplar(record.trace_id, record.span_id, time.time()) if sampled else None
            self.counters.add(names.FINDINGS, (tags.workflow, tags.loop.state, tags.loop.rule), 1, exemplar)
        if record.outcomes:
            run.owner.processor.closer.count_late(record.outcomes)
        return tags

    def close(self, run: OpenRun) -> tuple[Tracker, list[Record]] | None:
        """A detached run's tracker and the records of its open spans; None if none of its spans ever mattered."""
        still_open = [node for node in run.nodes.values() if not node.end] if run.open_spans else []
        mattering = [node for node in still_open if node.record is not None or self.matters(node.span)]
        if run.tracker is None and not mattering:
            return None
        tracker = run.tracker or self._track(run)
        for node in mattering:
            self._need(node, tracker)
        records = [self._record(node) for node in still_open if node.needed or node.parent is None]
        if records:
            now = max(run.start + run.age, *(node.end or node.start for node in run.nodes.values()))
            records = [structs.replace(record, end=now, ending="open") for record in records]
        return tracker, records

    def abandon(self, node: OpenSpan) -> None:
        """End an own span of a closed run, marked as one that was still open."""
        record, span = node.record, node.span
        if record is not None and span.is_recording():
            node.left, record.end = True, time.time_ns()
            if (tags := tags_alone(self.pipeline, record, node.run)) is not None:
                write_tags(span, tags, record.end)
            span.end(record.end)

    def matters(self, span: Any) -> bool:
        if self.pipeline.relevant(scope_name(span), attributes_of(span)):
            return True
        return has_events(span) and any(event.name in _NOTE_EVENTS for event in span.events)

    def scope_of(self, node: OpenSpan) -> OpenSpan | None:
        """The nearest span above that is the package's or a framework's, else the run's top span."""
        scope = node.parent
        while scope and scope.parent and not scope.relevant:
            if scope.record is None and scope.span is not None and self.matters(scope.span):
                scope.relevant = True
            else:
                scope = scope.parent
        return scope

    def inside_step(self, node: OpenSpan, block: AttemptScope | None = None) -> bool:
        """Whether an open step encloses the node; with `block`, one that began in that block."""
        return any(block is None or above.block is block for above, _ in self._open_steps(node.parent))

    def calling_state(self, node: OpenSpan) -> str:
        """The innermost open step at or above a span; from glue code, the step that last ended well."""
        for _, record in self._open_steps(node):
            return record.name
        scope = node if node.last_state else self.scope_of(node)
        return scope.last_state if scope else ""

    def _open_steps(self, node: OpenSpan | None) -> Iterator[tuple[OpenSpan, Record]]:
        while node is not None:
            record, span = node.record, node.span
            if record is None and span is not None and self.matters(span):
                record = self.pipeline.outline(from_sdk(span))
            if record is not None and record.role == "step":
                yield node, record
            node = node.parent

    def _track(self, run: OpenRun) -> Tracker:
        if sampler_of(run.top) is not self._sampling[0]:
            self._sampling = sampler_of(run.top), ratio_of(sampler_of(run.top))
        run.ratio = self._sampling[1]
        run.tracker = self.pipeline.tracker(run_id_of(run), partial(_peek, run))
        return run.tracker

    def _need(self, node: OpenSpan | None, tracker: Tracker) -> None:
        """Spans that only hold the tree together get a record once a span below them matters."""
        ended = []
        while node is not None and not node.needed:
            node.needed = True
            if node.end:
                ended.append(node)
            node = node.parent
        for each in reversed(ended):
            tracker.end(self._record(each))
            each.span = None

    def _record(self, node: OpenSpan) -> Record:
        if node.record is not None:
            record = node.record
        elif node.span is not None:
            record = self.pipeline.reduce(from_sdk(node.span, node.end))
        else:
            parent_id = span_hex(node.parent.key[1]) if node.parent else ""
            record = Record(trace_hex(node.key[0]), span_hex(node.key[1]), parent_id, node.start, node.end)
        record.counted = self.counting
        if inherited := node.run.inherited:
            record.workflow, record.session = inherited[0], record.session or inherited[1]
        return record

    def _truer_ending(self, record: Record, node: OpenSpan) -> Ending:
        """A span shows no cancellation, and names only an exception's own class. The exception in flight tells more."""
        error = sys.exception()
        if error is None or id(error) == node.handling:
            return record.ending
        ending = ending_of(self.pipeline, error)
        if record.ending == "error":
            return ending if type(error).__name__ == record.error_type else "error"
        if record.ending == "well" and ending == "cancelled" and node.span.status.is_unset:
            return ending
        return record.ending

    def _give_attempt(self, record: Record, node: OpenSpan, block: AttemptScope) -> None:
        if not block.declared.operation_id or self.inside_step(node, block):
            record.attempt = block.key_only(record.side_effect)
        elif not block.ended_well(record.name):  # A graph may visit a node twice, and that is no retry.
            with node.run.owner.lock:
                record.attempt = block.claim(record, operations_of(node.run))

    def _follow_caller(self, node: OpenSpan, record: Record) -> None:
        run = node.run
        if self.inside_step(node):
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
    number = int(span_id or "0", 16)
    node = run.nodes.get((run.ending_trace, number))
    if node is None or node.end:
        return None
    return node.record or from_sdk(node.span, 0)
