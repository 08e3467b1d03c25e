"""The Vercel AI SDK: its `ai.*` spans, and from version 7 its GenAI ones."""

from otel_handoff._dialects import genai, messages
from otel_handoff._dialects.base import (
    GENERIC,
    Content,
    Dialect,
    as_step,
    content_of,
    field,
    first,
    number,
    payload,
    text,
    value_at,
)
from otel_handoff._dialects.structure import MILLISECOND
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Attributes, Span

_OPERATION = "ai.operationId"
_CALLS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def _claims(span: Span) -> bool:
    attributes = span.attributes
    operation = attributes.get(genai.OPERATION)
    named_after_model = operation == "invoke_agent" and span.name[13:] == attributes.get("gen_ai.request.model")
    return _OPERATION in attributes or operation == "agent_step" or named_after_model


def _finish_reason(attributes: Attributes) -> str:
    reasons = attributes.get("gen_ai.response.finish_reasons")
    last = reasons[-1] if isinstance(reasons, list | tuple) and reasons else ""
    return text(attributes, "ai.response.finishReason", "ai.finishReason") or str(last)


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    operation = text(attributes, _OPERATION)
    if operation in _CALLS or text(attributes, genai.OPERATION) == "invoke_agent":
        name = text(attributes, "ai.telemetry.functionId", "gen_ai.agent.name")
        as_step(record, "agent", name or operation.removeprefix("ai.") or "agent")
        if not name:
            record.hint("unnamed")
    elif operation.startswith(_CALLS):
        record.role = "model"
        record.tokens = number(attributes, "gen_ai.usage.input_tokens", "ai.usage.inputTokens") + number(
            attributes, "gen_ai.usage.output_tokens", "ai.usage.outputTokens"
        )
    elif operation == "ai.toolCall":
        as_step(record, "tool", text(attributes, "ai.toolCall.name") or span.name)
    elif text(attributes, genai.OPERATION) == "agent_step":
        record.role = "turn"
    elif not operation:
        genai.identify(span, record)

    if reason := _finish_reason(attributes):
        if record.role == "model":
            record.requests = reason == "tool-calls"
        if reason == "error":  # An error in the middle of a stream sets no status.
            record.fail("stream_error")


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if _OPERATION not in attributes:
        parts = field(value_at(attributes, limit, genai.OUTPUT), -1, "parts") if record.kind == "agent" else None
        if isinstance(parts, list) and field(parts, -1, "type") == "tool_approval_request" and record.ending == "well":
            record.ending = "paused"
        return genai.content(span, record, limit)
    if record.kind == "tool":
        taken = value_at(attributes, limit, "ai.toolCall.args", "ai.toolCall.input")
        given = value_at(attributes, limit, "ai.toolCall.result", "ai.toolCall.output", is_json=True)
        return content_of(taken, given)
    if "ai.prompt.tools" in attributes:
        record.keep("has_tools")
    if record.role == "model":
        return messages.of_conversation(span, record, limit)
    asked = value_at(attributes, limit, "ai.prompt.messages", "ai.prompt")
    instructions = field(asked, "system")
    if isinstance(asked, dict):
        asked = first(asked, "prompt", "messages")
    given = value_at(attributes, limit, "ai.response.object", "ai.response.text", "ai.result.text")
    return Content(messages.prompt(asked, limit, instructions), payload(ABSENT if given == "" else given))


def repair(records: list[Record]) -> None:
    by_id = {record.span_id: record for record in records}
    work: dict[str, list[Record]] = {}
    for record in records:
        if record.dialect not in (DIALECT.name, *GENERIC):  # Without a scope, some are a generic one's.
            continue
        above = by_id.get(record.parent_id)
        if above is not None and 0 < record.end - above.end <= MILLISECOND:
            record.end = max(record.start, above.end)
        if above is not None and above.role in ("turn", "model"):
            above = by_id.get(above.parent_id)
        if above is not None and above.kind == "agent" and (record.role == "model" or record.kind == "tool"):
            work.setdefault(above.span_id, []).append(record)
    for agent in records:
        if agent.dialect == DIALECT.name and agent.kind == "agent":
            _settle(agent, work.get(agent.span_id, []))


def _settle(agent: Record, work: list[Record]) -> None:
    tools = [record for record in work if record.kind == "tool"]
    if agent.hinted("unnamed") and not tools and not any(call.kept("has_tools") for call in work):
        agent.role, agent.kind, agent.name = "other", "step", ""  # It is only a model call.
        return
    # At the step limit the call returns as if all were well, with a tool's error that the model never saw.
    last_call = max((record.start for record in work if record.role == "model"), default=agent.end)
    unanswered = [tool for tool in tools if tool.ending in FAILED and tool.end > last_call]
    if unanswered and agent.ending == "well":
        agent.fail(unanswered[0].error_type)


DIALECT = Dialect(
    name="vercel_ai",
    # The older spans' scope is `ai`, with which too many others begin.
    scopes=("gen_ai",),
    claims=_claims,
    markers=(_OPERATION, f"{genai.OPERATION}=agent_step", f"{genai.OPERATION}=invoke_agent"),
    identify=identify,
    content=content,
    repair=repair,
    content_keys=("ai.",),
    safe_keys=(
        *(_OPERATION, "ai.telemetry.functionId", "ai.toolCall.name", "ai.toolCall.id", "ai.model.*", "ai.usage.*"),
        *("ai.finishReason", "ai.response.finishReason"),
    ),
    metadata_keys=("ai.telemetry.metadata",),
)
