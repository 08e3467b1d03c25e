"""Monocle's spans, which say what they are in `span.type`, whatever the framework."""

from typing import Any

from otel_handoff._dialects.base import Content, Dialect, as_container, as_handoff, as_step, content_of, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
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
    def data(name: str, *keys: str) -> Any:
        return next((value_at(e.attributes, limit, *keys) for e in span.events if e.name == name), ABSENT)

    if record.role != "step":
        return Content()
    return content_of(data("data.input", "input", "query"), data("data.output", "response"))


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
