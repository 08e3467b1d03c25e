"""Monocle's spans, which say what they are in `span.type`, whatever the framework."""

from otel_handoff._dialects.base import (
    Content,
    Dialect,
    as_container,
    as_handoff,
    as_step,
    content_of,
    event_value,
    text,
)
from otel_handoff._engine.records import Record
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind, name = text(attributes, "span.type"), text(attributes, "entity.1.name") or span.name
    if kind == "agentic.invocation":
        as_step(record, "agent", name)
    elif kind in ("agentic.tool.invocation", "agentic.mcp.invocation"):
        as_step(record, "tool", name)
    elif kind == "agentic.delegation":
        as_handoff(record, text(attributes, "entity.1.to_agent"), target_required=False)
    elif kind in ("agentic.request", "agentic.turn"):
        as_container(record, text(attributes, "workflow.name"))
    elif kind.startswith("inference"):
        record.role = "model"
    record.session = record.session or text(attributes, "scope.agentic.session")


def content(span: Span, record: Record, limit: int) -> Content:
    if record.role != "step":
        return Content()
    taken = event_value(span, "data.input", limit, "input", "query")
    return content_of(taken, event_value(span, "data.output", limit, "response"))


DIALECT = Dialect(
    name="monocle",
    scopes=("monocle_apptrace",),
    markers=("entity.1.type", "monocle_apptrace.version"),
    identify=identify,
    content=content,
    safe_keys=(
        *("monocle_apptrace.version", "span.type", "scope.agentic.session"),
        *("entity.[0-9].name", "entity.[0-9].type", "entity.[0-9].to_agent"),
    ),
)
