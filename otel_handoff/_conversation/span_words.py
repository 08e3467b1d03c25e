"""All that one span holds for a person or a judge to read: messages, a task and an error's message.

Checks read no more of a span than they need, and pass over what is cut or too large. A reader wants all of it, and
wants to be told what is missing.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from otel_handoff._conversation.chat_messages import Message, ToolResult, read_message, read_reply
from otel_handoff._conversation.history import History
from otel_handoff._conversation.model_calls import Conversation
from otel_handoff._conversation.printed import read_printed
from otel_handoff._conversation.recorded import read_recorded
from otel_handoff._engine.records import FAILED, Line, Record, Words
from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._span import Span

MAX_VALUE_CHARS = 16 * 2**20

_KEYS = {
    "input": (
        *("input.value", "gen_ai.tool.call.arguments", "gen_ai.input.messages", "traceloop.entity.input"),
        *("crew_inputs", "kickoff_inputs", "flow_inputs"),
    ),
    "output": ("output.value", "gen_ai.tool.call.result", "gen_ai.output.messages", "traceloop.entity.output"),
}
_LOSSES = {"cut": "seems to have been cut short when it was recorded", "redacted": "was redacted"}
_FINISHES = {"length": "The reply ran into its limit on tokens.", "content_filter": "A filter stopped the reply."}


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON. Every encoding accepts the result."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif not isinstance(value, str):
        try:
            value = "" if value is ABSENT else json.dumps(value, ensure_ascii=False, default=str)
        except (RecursionError, ValueError, TypeError):
            value = "[a value that cannot be shown]"
    return str(value.encode(errors="replace").decode())


def lines_of(messages: Iterable[Message]) -> Iterator[Line]:
    """A line for each text, tool call and tool result, since frameworks group these anew from one call to the next."""
    asked: dict[str, str] = {}
    for message in messages:
        asked.update((call.id, call.name) for call in message.calls if call.id)
        for result in filter(_is_a_result, message.results):
            name, call_id = as_text(result.name or asked.get(result.call_id, "")), as_text(result.call_id)
            yield Line("tool", _result_text(result.value), name=name, is_error=result.is_error, call_id=call_id)
        if message.text or (message.has_more and message.role != "tool"):
            yield Line(message.role, as_text(message.text), name=as_text(message.name), has_more=message.has_more)
        for call in message.calls:
            yield Line("call", as_text(call.arguments), name=as_text(call.name))


def _is_a_result(result: ToolResult) -> bool:
    """Langfuse lists the tools on offer among the messages."""
    is_offer = isinstance(result.value, dict) and result.value.get("type") == "function"
    return bool(result.call_id) or not (is_offer or result.value is ABSENT)


def _result_text(value: Any) -> str:
    if isinstance(value, str) and value.startswith('[{"type"') and isinstance(blocks := parse_json(value), list):
        texts = read_message({"content": blocks})
        value = value if texts.has_more or not texts.text else texts.text
    return as_text(value)


def words_of(span: Span, record: Record, limit: int) -> Words | None:
    """`record` has its payloads, as far as they are within `limit`. None if the span has nothing to add to them."""
    if record.role == "other" and record.parent_id and not record.entry:
        return None
    words = Words(record.start, record.end)
    call = Conversation(span, MAX_VALUE_CHARS)
    if record.role == "model":
        _read_call(call, words, failed=record.ending != "well")
    else:
        words.gave = tuple(lines_of(call.transcript))
        words.input, words.output = (_payload(span, record, side, limit, words) for side in ("input", "output"))
        _read_tasks(span, words)
    if record.ending in FAILED and record.error_text:
        words.error, words.error_type = _whole_message(span, record.error_text), record.error_type
    return None if words == Words(record.start, record.end) else words


def _read_call(call: Conversation, words: Words, *, failed: bool) -> None:
    history, instructions, reply = call.history, call.instructions, call.reply
    if len(history) == 1 and isinstance(request := read_printed(history[0].text), dict) and "messages" in request:
        history = History.of(request, MAX_VALUE_CHARS)
        instructions = read_message(history.field("system")).text
    messages = list(history)
    opening = next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))
    if instructions:
        messages[:opening] = [Message("system", instructions)]
    if reply is not None and reply.has_more and (response := read_printed(reply.text)) is not ABSENT:
        reply = read_reply(response) or reply
    words.given = tuple(lines_of(messages))
    if reply is not None:
        words.gave = tuple(lines_of([reply])) or (() if failed else (Line("assistant", ""),))
    if not words.given and history.capture == "cut":
        words.given = (Line("user", as_text(call.written_history())),)
    for part, capture in (("prompt", history.capture), ("reply", call.reply_capture)):
        if capture in _LOSSES:
            words.notes += (f"The {part} {_LOSSES[capture]}.",)
    if call.finish in _FINISHES:
        words.notes += (_FINISHES[call.finish],)


def _payload(span: Span, record: Record, side: str, limit: int, words: Words) -> Any:
    """A step's payload only where its dialect could not read it; a container's, too, where its dialect did not."""
    is_step = record.role == "step"
    if (kept := getattr(record, side)) is not None:
        return None if is_step else kept
    raw = next((value for key in _KEYS[side] if (value := span.attributes.get(key))), ABSENT)
    if raw is ABSENT or (is_step and read_recorded(raw, limit)[1] == "whole"):
        return None
    value, capture = read_recorded(raw, MAX_VALUE_CHARS)
    if capture in _LOSSES:
        words.notes += (f"The {side} {_LOSSES[capture]}.",)
    return value if capture == "whole" else as_text(raw)[:MAX_VALUE_CHARS] if capture == "cut" else None


def _read_tasks(span: Span, words: Words) -> None:
    """CrewAI's. A task that failed has its text only in the crew's list."""
    attributes = span.attributes
    if "task_id" in attributes:
        words.task_id = as_text(attributes["task_id"])
        result = read_recorded(attributes.get("output.value", ABSENT), MAX_VALUE_CHARS)[0]
        own = {key: attributes.get(f"task_{key}") for key in ("description", "expected_output")}
        words.tasks = {words.task_id: task} if (task := _task(own) or _task(result)) else {}
    elif isinstance(listed := read_recorded(attributes.get("crew_tasks", ABSENT), MAX_VALUE_CHARS)[0], list):
        words.tasks = {as_text(each.get("id")): task for each in listed if (task := _task(each))}


def _task(fields: Any) -> str:
    if not (isinstance(fields, dict) and fields.get("description")):
        return ""
    expected = fields.get("expected_output")
    return as_text(fields["description"]) + (f"\nExpected: {as_text(expected)}" if expected else "")


def _whole_message(span: Span, start: str) -> str:
    """A record keeps only the start of an error's message."""
    messages = (*(event.attributes.get("exception.message") for event in reversed(span.events)), span.status_message)
    return as_text(next((text for text in messages if isinstance(text, str) and text.startswith(start)), start))
