"""A payload as a reader wants it: its chat messages apart from its other data, and that data as an outline."""

import json
from typing import Any, NamedTuple

from otel_handoff._conversation import as_text, is_message, lines_of, read_message, read_printed
from otel_handoff._engine.records import Line
from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._payloads.reprs import ReprReader

_MAX_OUTLINE_DEPTH = 8
_MAX_MESSAGE_DEPTH = 4
_MAX_LINE_CHARS = 110
_SHORTHAND = ("user", "human", "assistant", "ai", "system")
"""LangChain takes a message as a pair of one of these and a text."""


class Split(NamedTuple):
    lines: tuple[Line, ...]
    rest: Any
    """None where nothing else is in it."""


def split_messages(value: Any, *, of_tool: bool = False) -> Split:
    """A tool's data may only look like messages, so of a tool just a framework's wrapping of its result is opened."""
    lines: list[Line] = []
    taken = 0

    def without_messages(part: Any, depth: int, in_list: bool = False) -> Any:
        nonlocal taken
        if found := _lines_in(part, depth, in_list):
            taken += 1
            if (
                in_list or tuple(lines[-len(found) :]) != found
            ):  # A result may have its last message again, under another key.
                lines.extend(found)
            return None
        if depth >= _MAX_MESSAGE_DEPTH or not isinstance(part, dict | list):
            return part
        count = taken
        if isinstance(part, list):
            items = [item for item in (without_messages(item, depth + 1, True) for item in part) if _is_filled(item)]
            return items if taken > count else part
        fields = {key: kept for key, item in part.items() if _is_filled(kept := without_messages(item, depth + 1))}
        return fields if taken > count else part

    rest = without_messages(value, 0)
    if not lines or (of_tool and [line.role for line in lines] != ["tool"]):
        return Split((), value)
    return Split(tuple(lines), rest or None)


def _lines_in(part: Any, depth: int, in_list: bool) -> tuple[Line, ...]:
    if depth and (printed := read_printed(part)) is not ABSENT:  # A whole payload that is a repr is a fault to be seen.
        part = printed
    if in_list and isinstance(part, list) and len(part) == 2 and part[0] in _SHORTHAND and isinstance(part[1], str):
        part = {"role": part[0], "content": part[1]}
    if not is_message(part):
        return ()
    message = read_message(part)
    is_silent = message.role == "assistant" and ("content" in part or "role" not in part)
    return tuple(lines_of([message])) or ((Line("assistant", ""),) if is_silent else ())


def _is_filled(value: Any) -> bool:
    return not (value is None or (isinstance(value, dict | list | str) and not value))


def outline(value: Any, depth: int = 0) -> str:
    """Keys and items on lines of their own, and prose with its real line breaks, which reads faster than JSON."""
    if not (value and isinstance(value, dict | list)) or depth >= _MAX_OUTLINE_DEPTH:
        return as_text(value) or '""'
    if depth and (short := _on_one_line(value)):
        return short
    if isinstance(value, list):
        return "\n".join("- " + outline(item, depth + 1).replace("\n", "\n  ") for item in value)
    lines = []
    for key, item in value.items():
        text, name = outline(item, depth + 1), as_text(key)
        apart = "\n" in text or (item and isinstance(item, dict | list) and not text.startswith(("{", "[")))
        lines.append(f"{name}:\n{text}".replace("\n", "\n  ") if apart else f"{name}: {text}")
    return "\n".join(lines)


def _on_one_line(value: dict[Any, Any] | list[Any]) -> str:
    """Empty unless it is flat and short."""
    items = value.values() if isinstance(value, dict) else value
    if len(value) > _MAX_LINE_CHARS or any(isinstance(item, dict | list) and item for item in items):
        return ""
    texts = [as_text(item) or '""' for item in items]
    if isinstance(value, dict):
        line = "{" + ", ".join(f"{as_text(key)}: {text}" for key, text in zip(value, texts, strict=True)) + "}"
    else:
        line = f"[{', '.join(texts)}]"
    return "" if len(line) > _MAX_LINE_CHARS or "\n" in line else line


def gist(value: Any) -> str:
    """Equal for a value, its JSON and its repr, which is how one thing may stand on several spans."""
    if isinstance(value, str):
        value = value.strip()
        if value.startswith(("{", "[", '"')):
            parsed = parse_json(value, len(value))
            if parsed is ABSENT:
                reader = ReprReader()
                parsed = reader.read(value, 0)
                parsed = parsed if reader.position == len(value) else ABSENT
            value = value if parsed is ABSENT else parsed
    try:
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    except (RecursionError, ValueError, TypeError):
        return as_text(value)


def clip(text: str, limit: int) -> str:
    """The start and the end, where questions and conclusions are, with a note of what lay between."""
    head = limit * 2 // 3
    cut = f"{text[:head]} [... {len(text) - limit:,} characters left out ...] {text[len(text) - (limit - head) :]}"
    return cut if len(cut) < len(text) else text
