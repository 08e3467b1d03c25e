"""Writes on a span what its content showed, so that it gives the same verdict once the content is stripped."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.tags import TagEvent, step_tags, write_evidence
from otel_handoff._engine.blame import confirm_marks
from otel_handoff._engine.records import Record
from otel_handoff._pipeline.pipeline import Pipeline
from otel_handoff._span import Event, Span


def add_evidence(
    tags: dict[str, Any], events: Sequence[Event], record: Record, step: Mapping[str, Any], end: int
) -> list[Event]:
    """Adds to a span's `tags`, and gives its events with the broken contracts among them.

    `record` is the span's as it was before judging, and `step` holds its `step_tags`.
    """
    if record.role == "other" and record.ending == "well":
        return list(events)
    found: dict[str, Any] = {names.SESSION_ID: record.session} if record.session else {}
    if record.dialect and step.get(names.BASIS) == "declared":  # Some frameworks declare it only in their content.
        found |= {key: step[key] for key in (names.FROM, names.FROM_SPAN_ID, names.BASIS) if key in step}
    broken: list[TagEvent] = []
    write_evidence(record, found, broken)
    if names.PAYLOAD_RESULT in tags and not record.violations:
        found.pop(names.PAYLOAD_RESULT, None)  # The app's own also tells of garbling.
    tags |= found
    # The record holds the broken contracts that the span came with, and any that were found here.
    kept = [event for event in events if not (broken and event.attributes.get(names.RULE) == "contract")]
    return kept + [Event(name, end, attributes) for name, attributes in broken]


def with_evidence(trace: list[Span], pipeline: Pipeline) -> list[Span]:
    """Copies of the spans of one whole trace, or of several that are joined, each with its evidence."""
    records = [pipeline.reduce(span) for span in trace]
    runs = pipeline.judge(map(copy.copy, records)).runs  # judging changes the records
    steps = {span_id: tags for run in runs for span_id, tags in step_tags(run).items()}
    confirm_marks(records)
    copies = []
    for span, record in zip(trace, records, strict=True):
        attributes = dict(span.attributes)
        events = add_evidence(attributes, span.events, record, steps.get(span.span_id, {}), span.end)
        copies.append(structs.replace(span, attributes=attributes, events=events))
    return copies
