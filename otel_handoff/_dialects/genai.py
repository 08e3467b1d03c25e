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
    decoded,
    field,
    first,
    number,
    payload,
    text,
)
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Attributes, Span

OPERATION = "gen_ai.operation.name"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
INPUT = "gen_ai.input.messages"
OUTPUT = "gen_ai.output.messages"

_ARGUMENT_KEYS = frozenset({ARGUMENTS, "traceloop.entity.input"})
_RESULT_KEYS = frozenset({RESULT, "traceloop.entity.output"})
_MODEL_CALLS = frozenset({"chat", "generate_content", "text_completion", "completion"})
_HANDOFF_TARGETS = ("gen_ai.handoff.to_agent", "gen_ai.agent.handoff.target.name", "gen_ai.transfer.target.name")
_HANDOFF_TOOLS = ("transfer_to_", "handoff_to_")
_MARKERS = frozenset(
    {
        OPERATION,
        "traceloop.span.kind",
        "gen_ai.request.model",
        "gen_ai.tool.name",
        "llm.request.type",
        *_HANDOFF_TARGETS,
    }
)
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
        as_step(record, "agent", text(attributes, "gen_ai.agent.name") or name or _unnamed(span, "gen_ai.agent.id"))
    elif operation == "execute_tool":
        as_step(record, "tool", text(attributes, "gen_ai.tool.name") or name or _unnamed(span))
        if record.name.startswith(_HANDOFF_TOOLS) and record.ending == "well":
            # `transfer_to_savings` may be an ordinary tool: the repair settles it, once the run's agents are known.
            record.hands_to = (record.name.partition("_to_")[2],)
    elif operation in ("invoke_node", "task"):
        as_step(record, "step", name or span.name)
    elif operation in ("invoke_workflow", "invoke_graph"):
        as_container(record, text(attributes, "gen_ai.workflow.name", "traceloop.workflow.name") or name)
    elif operation in ("handoff", "agent_handoff"):
        as_handoff(record, "")
    if record.role != "other":
        record.tokens = number(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens") + number(
            attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"
        )


def read_handoff(span: Span, record: Record) -> bool:
    """Whether the span passes control on, by any of the conventions that are proposed for that."""
    target = text(span.attributes, *_HANDOFF_TARGETS)
    if not target or text(span.attributes, "gen_ai.transfer.mode") == "return_to_caller":
        return False
    # A remote target may well begin unseen.
    as_handoff(record, "" if target == "unknown" else target, target_required=span.kind not in ("client", "producer"))
    return True


def _unnamed(span: Span, *keys: str) -> str:
    bare = span.name in ("invoke_agent", "execute_tool")
    return (text(span.attributes, *keys) if bare else "") or span.name


def from_events(span: Span, key: str) -> Any:
    """Content that is in an attribute, or else in an event's."""
    value = first(span.attributes, key)
    if value is ABSENT and span.events:
        return next((event.attributes[key] for event in span.events if key in event.attributes), ABSENT)
    return value


def _indexed(attributes: Attributes, prefix: str) -> Any:
    """Messages in the older form, `gen_ai.prompt.0.content`."""
    found: list[dict[str, Any]] = []
    while f"{prefix}.{len(found)}.role" in attributes or f"{prefix}.{len(found)}.content" in attributes:
        here = f"{prefix}.{len(found)}"
        calls = f"{here}.tool_calls.0.name" in attributes
        found.append({"content": attributes.get(f"{here}.content"), "tool_calls": calls})
    return found or ABSENT


def conversation(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    taken, given = decoded(from_events(span, INPUT), limit), decoded(from_events(span, OUTPUT), limit)
    if taken is ABSENT and given is ABSENT:
        taken, given = _indexed(attributes, "gen_ai.prompt"), _indexed(attributes, "gen_ai.completion")
    instructions = decoded(first(attributes, "gen_ai.system_instructions"), limit)
    return Content(messages.prompt(taken, limit, instructions), messages.reply(given, record, limit))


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
        given = decoded(first(attributes, "traceloop.entity.output"), limit, is_json=True)
        return Content(call_arguments(taken), payload(given))
    if record.kind == "tool" or record.role == "handoff":
        return Content(
            payload(decoded(first(attributes, ARGUMENTS), limit)), payload(decoded(first(attributes, RESULT), limit))
        )
    return conversation(span, record, limit)


def settle_handoff_tools(records: list[Record]) -> None:
    """A tool named `transfer_to_X` is a handoff, and no state, if X is an agent of the run."""
    candidates = [r for r in records if r.hands_to and r.kind == "tool" and r.name.startswith(_HANDOFF_TOOLS)]
    if not candidates:
        return
    states = {(r.alias or r.name).casefold().replace(" ", "_"): r.name for r in records if r.kind != "tool" and r.name}
    for record in candidates:
        target, record.hands_to = states.get(record.hands_to[0].casefold()), ()
        if target is not None:
            as_handoff(record, target, target_required=False)


DIALECT = Dialect(
    name="genai",
    claims=lambda span: not _MARKERS.isdisjoint(span.attributes),
    markers=("gen_ai.", "traceloop.", "llm."),
    identify=identify,
    content=content,
    repair=settle_handoff_tools,
    content_keys=("gen_ai.", "traceloop.entity.input", "traceloop.entity.output", "traceloop.prompt", "langfuse."),
)
