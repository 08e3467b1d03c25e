"""Follows a span link from one agent's trace to another's, in a framework that has no dialect to say that it may.

A link often says only "this was started by that", as when one batch job starts a thousand runs. So it carries a run on
only where an agent begins a trace with a single link, and the trace that it points to has a step too.
"""

from otel_handoff._engine.records import Record
from otel_handoff._span import Span


def note_link(span: Span, record: Record) -> None:
    """Joins the span's trace to the one that it links to, for now. A session's turns stay runs of their own."""
    is_agent = record.role == "container" or (record.role == "step" and record.kind != "tool")
    if is_agent and len(span.links) == 1 and not (span.parent_id or record.session):
        (link,) = span.links
        if link.trace_id != span.trace_id:
            record.joins, record.links = (link.trace_id,), (link.span_id,)
            record.hint("linked")


def apart(records: list[Record]) -> list[list[Record]]:
    """The records of joined traces, split again wherever such a link led to a trace with no step."""
    if not [record for record in records if record.joins and record.hinted("linked")]:
        return [records]
    with_steps = {record.trace_id for record in records if record.role == "step"}
    leaders: dict[str, str] = {}

    def leader(trace_id: str) -> str:
        while (above := leaders.get(trace_id, trace_id)) != trace_id:
            leaders[trace_id] = leaders.get(above, above)
            trace_id = above
        return trace_id

    for record in records:
        for other in record.joins:
            if other in with_steps or not record.hinted("linked"):
                leaders[leader(record.trace_id)] = leader(other)
    parts: dict[str, list[Record]] = {}
    for record in records:
        parts.setdefault(leader(record.trace_id), []).append(record)
    return list(parts.values())
