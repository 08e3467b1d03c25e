"""Tool calls over the Model Context Protocol: the SDK's own spans, OpenLLMetry's, and any in the convention."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Content, Dialect, as_step, content_of, decoded, field, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if text(attributes, "mcp.method.name") == "tools/call":
        as_step(record, "tool", text(attributes, "gen_ai.tool.name") or span.name.rpartition("tools/call ")[2])
        # A client that gives up leaves no mark. The repair clears this where the server is seen to have answered.
        is_client = span.kind == "client" or span.name.startswith("MCP send ")  # Some backends lose the kind.
        record.no_result = is_client and genai.RESULT not in attributes
    elif span.name.startswith("tools/list") or text(attributes, "mcp.method.name") == "tools/list":
        record.role = "note"  # Its result may say which tools have side effects.
    elif text(attributes, "traceloop.span.kind") == "tool":
        as_step(record, "tool", text(attributes, "traceloop.entity.name") or span.name.removesuffix(".tool"))


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.role == "note":
        return Content()
    if "traceloop.entity.input" not in attributes:
        unanswered, found = record.no_result, genai.content(span, record, limit)
        record.no_result = record.no_result or unanswered
        return found
    record.no_result = "traceloop.entity.output" not in attributes
    taken = decoded(attributes["traceloop.entity.input"], limit)
    given = value_at(attributes, limit, "traceloop.entity.output")
    if field(given, "is_error") is True:
        record.fail("tool_error")
    result = field(given, "result")
    return content_of(field(taken, "arguments"), given if result is ABSENT else decoded(result, limit))


def repair(records: list[Record]) -> None:
    served = {record.parent_id: record for record in records if record.entry and record.kind == "tool"}
    for record in records:
        if record.role == "note" and record.dialect == DIALECT.name:
            record.role = "other"
        if record.no_result and (server := served.get(record.span_id)) is not None:
            record.no_result = server.end > record.end or server.ending == "cancelled"


DIALECT = Dialect(
    name="mcp",
    scopes=("mcp-python-sdk", "opentelemetry.instrumentation.mcp"),
    markers=("mcp.method.name",),
    identify=identify,
    content=content,
    repair=repair,
)
