"""Pydantic AI's own spans."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Content, Dialect, as_step, content_of, field, payload, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    genai.identify(span, record)
    record.session = text(attributes, "pydantic_ai.root_conversation_id") or record.session
    if record.role == "other" and "agent_name" in attributes:
        as_step(record, "agent", text(attributes, "agent_name"))
    if "pydantic_ai.tool.deferral.name" in attributes:
        record.ending = "paused"
    if record.kind == "tool" and (record.name == "final_result" or record.name.startswith("final_result_")):
        record.role, record.kind, record.name = "turn", "step", ""  # The framework's tool for an output function.


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.kind == "tool":
        taken = value_at(attributes, limit, genai.ARGUMENTS, "tool_arguments")
        return content_of(taken, value_at(attributes, limit, genai.RESULT, "tool_response"))
    if record.kind != "agent":
        return genai.content(span, record, limit)
    result = value_at(attributes, limit, "final_result")
    calls, approvals = field(result, "calls"), field(result, "approvals")
    deferred = calls + approvals if isinstance(calls, list) and isinstance(approvals, list) else None
    if field(deferred, 0, "part_kind") == "tool-call":
        record.ending = "paused"
        return Content()
    return Content(None, payload(result))


DIALECT = Dialect(
    name="pydantic_ai",
    scopes=("pydantic-ai",),
    markers=("pydantic_ai.all_messages", "pydantic_ai.tool.deferral.name", "gen_ai.agent.call.id", "tool_arguments="),
    claims=lambda span: any(key.startswith(("gen_ai.", "pydantic_ai.")) for key in span.attributes),
    identify=identify,
    content=content,
    control_flow={"CallDeferred": "paused", "ApprovalRequired": "paused"},
    content_keys=(
        "pydantic_ai.",
        "final_result",
        "tool_arguments",
        "tool_response",
        "all_messages",
        "events",
        "logfire.",
        "model_request_parameters",
    ),
    safe_keys=(
        *("agent_name", "model_name", "pydantic_ai.root_conversation_id", "pydantic_ai.tool.deferral.name"),
        *("pydantic_ai.tool.retry.attempt", "pydantic_ai.tool.retry.max_retries"),
    ),
)
