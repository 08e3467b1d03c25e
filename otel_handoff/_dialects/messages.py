"""Chat messages, in the shapes that instrumentations write them, as payloads."""

from typing import Any

from otel_handoff._dialects.base import Payload, decoded
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT

_TOOL_CALLS = frozenset({"tool_call", "tool-call", "tool_use", "function_call"})
_SILENT_PARTS = _TOOL_CALLS | {"reasoning", "thinking", "blob", "image", "file", "uri"}


def _parts(message: Any) -> list[Any]:
    if not isinstance(message, dict):
        return [message]
    parts = message.get("parts", message.get("content"))
    return parts if isinstance(parts, list) else [parts]


def _text(part: Any) -> str:
    if isinstance(part, dict) and str(part.get("type")) not in _SILENT_PARTS and not part.get("thought"):
        part = part.get("text") or part.get("content")
    return part if isinstance(part, str) else ""


def _is_tool_call(part: Any) -> bool:
    return isinstance(part, dict) and (
        str(part.get("type")) in _TOOL_CALLS or bool(part.get("toolUse") or part.get("function_call"))
    )


def _as_list(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]


def texts_of(messages: Any) -> list[str]:
    """The text of each message that has any."""
    return [text for message in _as_list(messages) if (text := "\n".join(filter(None, map(_text, _parts(message)))))]


def _payload(texts: list[str], context: list[str], limit: int) -> Payload | None:
    if not texts:
        return None
    value = decoded(texts[-1].strip(), limit)
    return None if value is ABSENT else Payload(value, texts + context)


def prompt(messages: Any, limit: int, instructions: Any = ABSENT) -> Payload | None:
    """Its value is the last message's. All the text counts for garbling."""
    return _payload(texts_of(messages), texts_of(instructions), limit)


def reply(messages: Any, record: Record, limit: int) -> Payload | None:
    """What the assistant said. It notes on a model call whether it asked for tools."""
    if messages is ABSENT:
        return None
    own = [m for m in _as_list(messages) if not isinstance(m, dict) or m.get("role") in (None, "assistant", "model")]
    if record.role == "model" and record.requests is None:
        record.requests = any(
            (isinstance(message, dict) and message.get("tool_calls")) or any(map(_is_tool_call, _parts(message)))
            for message in own
        )
    return _payload(texts_of(own), [], limit)
