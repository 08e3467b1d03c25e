"""The messages that a model was given, each parsed only when it is asked for."""

import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from otel_handoff._conversation.chat_messages import Message, Role, is_message, read_message
from otel_handoff._conversation.recorded import SDK_ATTRIBUTE_LIMIT, Capture, read_recorded
from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._payloads.json_text import MAX_JSON_DEPTH
from otel_handoff._span import Attributes

MAX_HISTORY_FACTOR = 64
"""A history may be this many times the size limit, which then holds for each of its messages."""

_SEQUENCES = (list, tuple)
_LISTS = ("messages", "contents", "input", "prompt")
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class History:
    """A list of messages, oldest first. Indexing reads a message, and remembers it."""

    __slots__ = ("_fetch", "_read", "capture", "request")

    def __init__(self, count: int, fetch: Callable[[int], Any], capture: Capture = "whole") -> None:
        self._fetch = fetch
        self._read: list[Message | None] = [None] * count
        self.capture: Capture = capture
        self.request: dict[str, Any] = {}
        """Where the messages came in a whole request: its other fields. `field` parses one."""

    def __len__(self) -> int:
        return len(self._read)

    def __getitem__(self, index: int) -> Message:
        if (message := self._read[index]) is None:
            raw = self._fetch(index % len(self._read))
            if raw is ABSENT:
                self.capture = "cut"
            message = self._read[index] = read_message(raw)
        return message

    def __iter__(self) -> Iterator[Message]:
        return map(self.__getitem__, range(len(self._read)))

    def field(self, *keys: str) -> Any:
        """The first of these fields of the request that is set, or `ABSENT`."""
        for key in keys:
            if key in self.request and (value := _parsed(self.request[key])) and value is not ABSENT:
                return value
        return ABSENT

    @classmethod
    def of(cls, raw: Any, limit: int) -> "History":
        """From a prompt, a message, a list of them or a request that holds one: parsed, or as JSON text."""
        if raw is ABSENT:
            return NO_MESSAGES
        value = _split(raw) if isinstance(raw, str) and 1000 < len(raw) <= limit * MAX_HISTORY_FACTOR else ABSENT
        if value is ABSENT:
            value, capture = read_recorded(raw, limit)
            if capture != "whole":
                return cls(0, _parsed, capture)
        request: dict[str, Any] = {}
        if isinstance(value, dict) and (key := _list_key(value)):
            request, value = value, _opened(value[key])
        elif isinstance(value, dict):
            value = {key: _parsed(item) for key, item in value.items()}
            if not (is_message(value) or "content" in value or "parts" in value):
                return NO_MESSAGES
        if isinstance(value, _SEQUENCES) and len(value) == 1:  # LangChain sends a batch of one prompt.
            only = _opened(value[0], objects=False)
            value = only if isinstance(only, list) and only and not isinstance(only[0], str) else value
        items = value if isinstance(value, _SEQUENCES) else [value]
        history = cls(len(items), lambda index: _parsed(items[index], limit), "whole" if items else "absent")
        history.request = request
        return history


def _list_key(request: dict[str, Any]) -> str:
    """The field that holds a request's messages; empty if none is set."""
    for key in _LISTS:
        value = request.get(key)
        if not (value is None or (isinstance(value, msgspec.Raw) and len(value) == 4 and bytes(value) == b"null")):
            return key
    return ""


def _parsed(value: Any, limit: int = sys.maxsize) -> Any:
    return parse_json(bytes(value), limit) if isinstance(value, msgspec.Raw) else value


NO_MESSAGES = History(0, _parsed, "absent")


def _split(text: Any) -> Any:
    """A JSON list or object with its members left as text, which costs a tenth of parsing them; else `ABSENT`."""
    if sys.getrecursionlimit() > MAX_JSON_DEPTH:  # Only `parse_json` is safe from deep nesting then.
        value = parse_json(bytes(text) if isinstance(text, msgspec.Raw) else text, sys.maxsize)
        return value if isinstance(value, dict | list) else ABSENT
    try:
        return _split_object(text) if isinstance(text, str) and text.startswith("{") else _split_list(text)
    except (ValueError, RecursionError):
        return ABSENT


def _opened(value: Any, *, objects: bool = True) -> Any:
    """A member that `_split` left as text: a list is split in turn, and anything else is parsed if `objects` is set."""
    if not isinstance(value, msgspec.Raw):
        return value
    items = _split(value) if memoryview(value)[0] == ord("[") else ABSENT
    return _parsed(value) if items is ABSENT and objects else items


class Layout:
    """Where a convention that gives each field an attribute of its own keeps a list of messages."""

    def __init__(self, prefix: str, role: Role, *, is_openinference: bool) -> None:
        self.prefix, self.role, self.is_openinference = prefix, role, is_openinference
        self.opening_keys = frozenset(_keys(self, 0)[1:] + _keys(self, 1)[1:])
        """A list that has its start has one of these."""


@lru_cache(maxsize=4096)
def _keys(layout: Layout, index: int) -> tuple[str, str, str]:
    here = f"{layout.prefix}.{index}.{'message.' if layout.is_openinference else ''}"
    return here, here + "role", here + "content"


@lru_cache(maxsize=4096)
def _part_keys(here: str, layout: Layout, index: int) -> tuple[str, str]:
    part = f"{here}contents.{index}.{'message_content.' if layout.is_openinference else ''}"
    return part + "type", part + "text"


@lru_cache(maxsize=4096)
def _call_keys(here: str, layout: Layout, index: int) -> tuple[str, str, str]:
    call = f"{here}tool_calls.{index}.{'tool_call.' if layout.is_openinference else ''}"
    function = f"{call}function." if layout.is_openinference else call
    return call + "id", function + "name", function + "arguments"


FLAT_PROMPTS = (
    Layout("llm.input_messages", "user", is_openinference=True),
    Layout("gen_ai.prompt", "user", is_openinference=False),
)
FLAT_REPLIES = (
    Layout("llm.output_messages", "assistant", is_openinference=True),
    Layout("gen_ai.completion", "assistant", is_openinference=False),
)


def _flat_message(attributes: Attributes, layout: Layout, index: int) -> Any:
    """One message's attributes, put together in OpenAI's shape; `ABSENT` if it has none."""
    get = attributes.get
    here, role_key, content_key = _keys(layout, index)
    role, content = get(role_key), get(content_key)
    if content is None:
        content = []
        while (part := _part_keys(here, layout, len(content)))[0] in attributes or part[1] in attributes:
            content.append({"type": get(part[0], "text"), "text": get(part[1])})
    elif not layout.is_openinference and isinstance(content, str) and content.startswith('[{"type"'):
        content = parts if isinstance(parts := parse_json(content), list) else content
    message = {"role": role, "content": content}
    if role in ("user", "system") and here + "tool_call_id" not in attributes:
        return message
    calls: list[dict[str, Any]] = []
    while (name := get((keys := _call_keys(here, layout, len(calls)))[1])) is not None:
        calls.append({"id": get(keys[0]), "name": name, "arguments": get(keys[2])})
    if not calls and (name := get(here + "function_call_name")) is not None:
        calls.append({"name": name, "arguments": get(here + "function_call_arguments_json")})
    if role is None and not (content or calls):
        return ABSENT
    if calls:
        message["tool_calls"] = calls
    for key in ("name", "finish_reason"):
        if (value := get(here + key)) is not None:
            message[key] = value
    if (call_id := get(here + "tool_call_id")) is not None:
        message.update(role="tool", tool_call_id=call_id)
    elif role is None:
        message["role"] = "assistant" if calls else layout.role
    return message


def flat_history(attributes: Attributes, layouts: tuple[Layout, ...]) -> History | None:
    """The messages in the first of these layouts that has any."""
    is_large = len(attributes) >= SDK_ATTRIBUTE_LIMIT
    for layout in layouts:
        has_start = not attributes.keys().isdisjoint(layout.opening_keys)
        if not (has_start or is_large) or (layout.is_openinference and _is_only_genai(attributes)):
            continue
        if has_start and not (is_large and _is_full(attributes)):
            return _whole_history(attributes, layout)
        if cut := _cut_history(attributes, layout):
            return cut
    return None


def _is_only_genai(attributes: Attributes) -> bool:
    return "gen_ai.operation.name" in attributes and "openinference.span.kind" not in attributes


def _cut_history(attributes: Attributes, layout: Layout) -> History:
    numbers = {key[len(layout.prefix) + 1 :].partition(".")[0] for key in attributes if key.startswith(layout.prefix)}
    kept = sorted(int(number) for number in numbers if number.isdecimal() and len(number) < 9)
    return History(len(kept), lambda index: _flat_message(attributes, layout, kept[index]), "cut")


def _whole_history(attributes: Attributes, layout: Layout) -> History:
    def holds(index: int) -> bool:
        _, role_key, content_key = _keys(layout, index)
        return role_key in attributes or content_key in attributes

    first = 0 if holds(0) else 1  # Some keep the first place for instructions, even where there are none.
    low, high = first, first + 1
    while holds(high):
        low, high = high, high * 2
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return History(high - first, lambda index: _flat_message(attributes, layout, first + index))


def _is_full(attributes: Attributes) -> bool:
    """Whether the span has just as many attributes as the SDK keeps by default, so that it has probably lost some."""
    if len(attributes) > SDK_ATTRIBUTE_LIMIT + 32:
        return False
    return len(attributes) - sum(map(str.startswith, attributes, repeat("handoff."))) == SDK_ATTRIBUTE_LIMIT
