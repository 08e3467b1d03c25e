"""Evaluations that came as log records. The reader gives each as a stand-in span beneath the span that it judges."""

from otel_handoff import _names as names
from otel_handoff._dialects.base import Dialect
from otel_handoff._engine.records import Record
from otel_handoff._span import Span

_NAME = "evaluations"


def identify(span: Span, record: Record) -> None:
    record.role = "note"


def repair(records: list[Record]) -> None:
    """Moves each outcome to the span that it judges, as if it were an event there.

    If that span is not in the trace, the outcome is about the run as a whole.
    """
    spans = {record.span_id: record for record in records if record.dialect != _NAME}
    top = next((record for record in spans.values() if record.parent_id not in spans), None)
    for note in records:
        if note.dialect != _NAME or top is None:
            continue
        if judged := spans.get(note.parent_id):
            judged.outcomes += tuple(outcome for outcome in note.outcomes if outcome not in judged.outcomes)
            note.outcomes = ()
        above = judged or top
        # An evaluation may come hours later, and must not make the run that long.
        note.parent_id, note.start, note.end = above.span_id, above.end, above.end


DIALECT = Dialect(name=_NAME, scopes=(names.EVALUATION_LOG_SCOPE,), identify=identify, repair=repair)
