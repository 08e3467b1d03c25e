"""OpenTelemetry's GenAI conventions, and OpenLLMetry's decorators: the reading of any span that nothing else claims."""

from typing import Any

from otel_handoff._dialects import messages
from otel_handoff._dialects.base import (
    Content,
    Dialect,
    Payload,
    as_container,
    as_handoff,
    as_step,
    content_of,
    decoded,
    field,
    number,
    payload,
    text,
    value_at,
)
from otel_handoff._dialects.span_names import is_event, is_id, is_turn, state_in
from otel_handoff._dialects.structure import MILLISECOND, as_agent, note_arguments, note_set_up
from otel_handoff._engine.records import Record, StepKind
from otel_handoff._span import Span

OPERATION = "gen_ai.operation.name"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
INPUT = "gen_ai.input.messages"
OUTPUT = "gen_ai.output.messages"
SET_UP = ("gen_ai.agent.description", "gen_ai.agent.tools", "gen_ai.tool.definitions", "gen_ai.system_instructions")

_ARGUMENT_KEYS = frozenset({ARGUMENTS, "traceloop.entity.input"})
_RESULT_KEYS = frozenset({RESULT, "traceloop.entity.output"})
_MODEL_CALLS = frozenset({"chat", "generate_content", "text_completion", "completion"})
_TRANSFER_TARGET = "gen_ai.transfer.target.name"
_HANDOFF_TARGETS = ("gen_ai.handoff.to_agent", "gen_ai.agent.handoff.target.name", _TRANSFER_TARGET)
_MARKERS = (OPERATION, "traceloop.span.kind", "gen_ai.request.model", "gen_ai.tool.name", "llm.request.type")
_BY_TRACELOOP_KIND = {"agent": "invoke_agent", "tool": "execute_tool", "workflow": "invoke_workflow", "task": "task"}


def operation_of(span: Span) -> tuple[str, str]:
    """The operation, and the name that follows it in the span's name. Some spans have only that until they end."""
    word, _, rest = span.name.partition(" ")
    attributes = span.attributes
    operation = text(attributes, OPERATION) or _BY_TRACELOOP_KIND.get(text(attributes, "traceloop.span.kind"), "")
    if not operation:
        if word in ("invoke_agent", "invoke_workflow", "invoke_node", "execute_tool"):
            operation = word
        elif "gen_ai.request.model" in attributes or "llm.request.type" in attributes:
            operation = "chat"
        elif "gen_ai.tool.name" in attributes:
            operation = "execute_tool"
    return operation, rest if word == operation else ""


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    operation, name = operation_of(span)
    name = name or text(attributes, "traceloop.entity.name")
    if operation != "invoke_agent" and read_handoff(span, record):
        return
    if operation in _MODEL_CALLS:
        record.role = "model"
    elif operation == "invoke_agent":
        as_named(span, record, "agent", text(attributes, "gen_ai.agent.name") or name or _readable_id(span))
    elif operation == "execute_tool":
        as_named(span, record, "tool", text(attributes, "gen_ai.tool.name") or name)
    elif operation in ("invoke_node", "task"):
        as_named(span, record, "step", name)
    elif operation in ("invoke_workflow", "invoke_graph"):
        as_container(record, text(attributes, "gen_ai.workflow.name", "traceloop.workflow.name") or name)
    elif operation in ("handoff", "agent_handoff"):
        as_handoff(record, "")
    if record.role != "other":
        record.tokens = number(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens") + number(
            attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"
        )


def as_named(span: Span, record: Record, kind: StepKind, name: str) -> None:
    """Makes a step of a span. If it gives no `name`, its own name must do, unless it is only a turn or an event."""
    if not name and is_turn(span.name):
        record.role = "turn"
    elif name or not _is_moment(span, kind):
        name = name.removesuffix(".__call__") or state_in(span.name)
        if kind == "agent":
            as_agent(record, name)
            note_set_up(record, *map(span.attributes.get, SET_UP))
        else:
            as_step(record, kind, name)


def _is_moment(span: Span, kind: StepKind) -> bool:
    """Whether a span only marks an event. On a clock of milliseconds a real tool may take no time either."""
    is_instant = span.start == span.end and (kind == "agent" or span.start % MILLISECOND > 0)
    return bool(span.parent_id) and (is_instant or is_event(span.name))


def _readable_id(span: Span) -> str:
    """An agent's id, where that is the nearest thing to a name that it has."""
    agent_id = text(span.attributes, "gen_ai.agent.id")
    return agent_id if span.name == "invoke_agent" or (state_in(span.name) != span.name and not is_id(agent_id)) else ""


def read_handoff(span: Span, record: Record) -> bool:
    """Whether the span passes control on, by any of the conventions that are proposed for that."""
    attributes = span.attributes
    if attributes.keys().isdisjoint(_HANDOFF_TARGETS):
        return False
    target, mode = text(attributes, *_HANDOFF_TARGETS), text(attributes, "gen_ai.transfer.mode")
    if not target or mode == "return_to_caller":
        return False
    is_tool = operation_of(span)[0] == "execute_tool" or "tool.name" in attributes
    record.target_required = span.kind not in ("client", "producer")  # A remote target may well begin unseen.
    if is_tool and not mode and _TRANSFER_TARGET in attributes:
        record.hint("target", target)  # Only the spans after it show whether control came back.
        return False
    as_handoff(record, "" if target == "unknown" else target, target_required=record.target_required)
    return True


def call_arguments(value: Any) -> Payload | None:
    """Arguments recorded as `{"args": [...], "kwargs": {...}}`. Positional ones have lost their names."""
    positional, named = field(value, "args"), field(value, "kwargs")
    if not (isinstance(positional, list) and isinstance(named, dict)):
        return payload(value)
    if not positional:
        return Payload(named)
    if len(positional) == 1 and not named:
        return Payload(positional[0], collapsed=True)
    return Payload({**{f"_{index}": item for index, item in enumerate(positional)}, **named})


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.kind == "tool":
        record.no_result = not _ARGUMENT_KEYS.isdisjoint(attributes) and _RESULT_KEYS.isdisjoint(attributes)
    if "traceloop.entity.input" in attributes and ARGUMENTS not in attributes:
        taken = decoded(attributes["traceloop.entity.input"], limit, is_json=True)
        given = value_at(attributes, limit, "traceloop.entity.output", is_json=True)
        return Content(call_arguments(taken), payload(given))
    if record.kind == "tool" or record.role == "handoff":
        taken, given = value_at(attributes, limit, ARGUMENTS), value_at(attributes, limit, RESULT)
        note_arguments(record, taken)
        return content_of(taken, given)
    return messages.of_conversation(span, record, limit)


DIALECT = Dialect(
    name="genai",
    markers=tuple(f"{key}=" for key in (*_MARKERS, *_HANDOFF_TARGETS)),
    session_keys=("gen_ai.conversation.id", "traceloop.association.properties.session_id"),
    identify=identify,
    content=content,
)
