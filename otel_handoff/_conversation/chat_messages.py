"""One chat message, read from any of the shapes that providers, frameworks and instrumentations give it."""

import re
from typing import Any, Literal

from msgspec import Struct

from otel_handoff._conversation.recorded import first
from otel_handoff._payloads import ABSENT, parse_json

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Struct, gc=False):
    """A model's request for a tool or a handoff."""

    id: str
    """Empty where the convention has none. Some frameworks repeat an id from one turn to the next."""
    name: str
    arguments: Any = ABSENT
    """As recorded: the model's own text, a value that the framework has parsed from it, or `ABSENT`."""
    rejected: bool = False
    """The framework has marked it as a call that it could not read."""

    def parsed(self) -> Any:
        """The arguments as a value; `ABSENT` if they were not recorded or are not JSON."""
        if not isinstance(self.arguments, str):
            return self.arguments
        return parse_json(self.arguments) if self.arguments.strip() else {}


class ToolResult(Struct, gc=False):
    """What a model was told that a tool gave."""

    call_id: str
    name: str
    """The tool's, where the message repeats it."""
    value: Any
    """Text, or a value where the convention keeps one."""
    is_error: bool = False
    """The message says so in a field of its own. Its text is not looked at."""


class Message(Struct, gc=False):
    """A message of any role. One that holds only tool results has the role `tool`, whatever the provider calls it."""

    role: Role
    text: str = ""
    """Its text parts, joined by newlines. Reasoning and tool results are no part of it."""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    name: str = ""
    """The agent that spoke, where the message says."""
    has_more: bool = False
    """It holds more than is read here: an image, audio, a refusal, a request for approval, a provider's own tool."""
    finish: str = ""
    """The finish reason as recorded, on a reply."""


_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage", "usermessage"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "aimessage", "aimessagechunk", "assistantmessage"), "assistant"),
    **dict.fromkeys(("chatbot", "tool-call", "toolcallrequestevent"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage", "tool-response", "functionexecutionresultmessage"), "tool"),
    "toolcallexecutionevent": "tool",
}
_CALLS = frozenset({"tool_call", "tool-call", "tool_use", "function_call", "invalid_tool_call"})
_RESULTS = frozenset({"tool_call_response", "tool-result", "tool_result", "function_call_output", "function_result"})
_THOUGHTS = frozenset({"reasoning", "thinking", "redacted_thinking", "text_reasoning"})
_TEXTS = frozenset({"", "text", "input_text", "output_text"})
_NESTED_CALLS = ("toolUse", "function_call", "functionCall", "tool_call")
_NESTED_RESULTS = ("toolResult", "function_response", "functionResponse", "tool_call_result")
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_ITEMS = _CALLS | _RESULTS | _THOUGHTS
_UNREAD_KEYS = ("refusal", "audio", "images", "parsed")
_CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls", "function_call")
_ASSISTANTS_KEYS = {*_CALL_KEYS, *_UNREAD_KEYS, *_FINISH_KEYS, "response_metadata", "meta", "raw", "name", "source"}
_PRINTED_OBJECT = re.compile(r"\w{0,40}(?:Response|Message|Completion|Item)\w{0,40}\(\s{0,9}\w{1,64}=")
_PRINTED_CALL = re.compile(r"ResponseFunctionToolCall\(arguments='.{0,4000}?', call_id='([^']*)', name='([^']*)'")
"""One instrumentor of the OpenAI Agents SDK records a call as text, the way that Python prints it."""
_PRINTED_FINISH = re.compile(r"finish_reason='(\w{1,40})'")


def _word(fields: dict[str, Any], *keys: str) -> str:
    for key in keys:
        if key in fields and (value := fields[key]) and isinstance(value, str):
            return value
    return ""


def _object(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        if key in fields and (value := fields[key]) and isinstance(value, dict):
            return value
    return {}


def _call(fields: dict[str, Any]) -> ToolCall:
    function = _object(fields, "function") or fields
    return ToolCall(
        _word(fields, "call_id", "toolCallId", "toolUseId", "id"),
        _word(function, "name", "toolName", "tool_name"),
        first(function, "arguments", "args", "input"),
        fields.get("type") == "invalid_tool_call" or fields.get("invalid") is True,
    )


def _result(fields: dict[str, Any]) -> ToolResult:
    value = first(fields, "response", "result", "output", "content", "parts")
    is_error = fields.get("status") == "error" or first(fields, "is_error", "isError", "tool_call_error") is True
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # The Vercel AI SDK's.
        value, is_error = value["value"], is_error or str(value["type"]).startswith("error")
    if isinstance(value, list) and value and all(isinstance(block, dict) for block in value):
        if len(value) == 1 and value[0].keys() == {"json"}:
            value = value[0]["json"]
        elif all(block.get("type") == "text" or block.keys() == {"text"} for block in value):
            value = "\n".join(_word(block, "text", "content") for block in value)
    call_id = _word(fields, "tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")
    return ToolResult(call_id, _word(fields, "name", "toolName", "tool_name"), value, is_error)


def _add_part(message: Message, texts: list[str], part: Any) -> None:
    if not isinstance(part, dict):
        if isinstance(part, str):
            texts.append(part)
        message.has_more |= not (part is None or part is ABSENT or isinstance(part, str))
        return
    if not isinstance(kind := part.get("type"), str):
        kind = ""
    if kind in _CALLS or (not kind and "arguments" in part and "name" in part):
        message.calls += (_call(part),)
    elif kind in _RESULTS or (not kind and "call_id" in part):
        message.results += (_result(part),)
    elif kind in _THOUGHTS or part.get("thought") or "reasoningContent" in part:
        return
    elif kind in _TEXTS and isinstance(text := first(part, "text", "content"), str):
        texts.append(text)
    elif call := _object(part, *_NESTED_CALLS):
        message.calls += (_call(call),)
    elif result := _object(part, *_NESTED_RESULTS):
        message.results += (_result(result),)
    else:
        message.has_more = True


def _unwrapped(raw: dict[str, Any]) -> tuple[dict[str, Any], str, Role | None]:
    """A message's own fields, its role as written, and that role in our words. LangChain wraps them in two ways."""
    fields, written = raw, raw.get("role")
    if "lc" in raw and isinstance(path := raw.get("id"), list) and path:
        fields = _object(raw, "kwargs")
        written = fields.get("role") or path[-1]
    elif "role" not in raw:
        fields, written = _object(raw, "data") or raw, raw.get("type")
    if not isinstance(written, str):
        return fields, "", None
    return fields, written, _ROLES.get(written) or _ROLES.get(written.lower().removeprefix("messagerole."))


def is_message(raw: Any) -> bool:
    """Whether a value is surely a message, and not some other object."""
    if not isinstance(raw, dict):
        return False
    fields, written, role = _unwrapped(raw)
    return ("role" in raw or "content" in fields) if role else written in _ITEMS


def read_message(raw: Any, role: Role = "user") -> Message:
    """A message, which has `role` unless it names its own. Never raises, whatever JSON it is given."""
    if not isinstance(raw, dict):
        is_pair = isinstance(raw, list) and len(raw) == 2 and isinstance(raw[0], str) and raw[0] in _ROLES
        raw = {"role": raw[0], "content": raw[1]} if is_pair else {"content": raw}  # A pair is LangChain's shorthand.
    fields, written, named = _unwrapped(raw)
    message = Message(named or role)
    if (parts := fields.get("content")) is None:
        parts = first(fields, "parts", "contents", "blocks", "text")
    if named is None and (written in _ITEMS or written.endswith("_call")):
        message.role, parts = "assistant", fields  # In OpenAI's Responses API, each is an item beside the messages.
    if isinstance(parts, str):
        message.text = parts
    elif parts is not ABSENT and parts != []:
        texts: list[str] = []
        for part in parts if isinstance(parts, list) else (parts,):
            _add_part(message, texts, part)
        message.text = texts[0] if len(texts) == 1 else "\n".join(filter(None, texts))

    if message.role == "tool" and not message.results:
        message.text, message.results = "", (_result(fields),)
    elif message.results and not (message.text or message.calls):
        message.role = "tool"
    elif message.role == "assistant":
        _add_assistants_fields(message, fields)
    return message


def _add_assistants_fields(message: Message, fields: dict[str, Any]) -> None:
    extra = fields.get("additional_kwargs")
    if extra and isinstance(extra, dict) and any(extra.values()):
        fields = extra | {key: value for key, value in fields.items() if value}
    calls: list[ToolCall] = []
    for key, value in fields.items():
        if not value or key not in _ASSISTANTS_KEYS:
            continue
        if key in ("tool_calls", "toolCalls") and isinstance(value, list):
            if not (fields.get("invalid_tool_calls") and isinstance(extra, dict) and value is extra.get(key)):
                calls[:0] = [_call(call) for call in value if isinstance(call, dict)]
        elif key == "invalid_tool_calls" and isinstance(value, list):
            calls += [_call({**call, "invalid": True}) for call in value if isinstance(call, dict)]
        elif key == "function_call" and isinstance(value, dict):
            calls += [] if fields.get("tool_calls") else [_call(value)]
        elif key in _UNREAD_KEYS:
            message.has_more = True
        elif key in ("response_metadata", "meta") and isinstance(value, dict):
            message.finish = message.finish or _finish_in(value)
        elif key == "raw" and (found := _PRINTED_FINISH.search(str(value))):  # Only smolagents has it there.
            message.finish = message.finish or found[1]
        elif key in _FINISH_KEYS and isinstance(value, str):
            message.finish = value
        elif key in ("name", "source") and isinstance(value, str) and "call_id" not in fields:
            message.name = value
    message.calls = tuple(calls) or message.calls  # LangChain keeps a provider's blocks beside its own list.
    if "=" in message.text[:120] and _PRINTED_OBJECT.match(message.text):
        if printed := _PRINTED_CALL.findall(message.text):
            message.text, message.calls = "", tuple(ToolCall(call_id, name) for call_id, name in printed)
        else:
            message.has_more = True


def _finish_in(fields: dict[str, Any]) -> str:
    incomplete = fields.get("incomplete_details")
    return (isinstance(incomplete, dict) and _word(incomplete, "reason")) or _word(fields, *_FINISH_KEYS, "error_code")


def read_reply(raw: Any) -> Message | None:
    """What a model gave, as one message: from text, a message, a list of them, or a provider's whole response.

    Of several choices it is the first. It is None for an object of no known shape.
    """
    finish = ""
    for _ in range(7):  # A response holds choices, which hold a message.
        if isinstance(raw, list) and raw and (isinstance(raw[0], list) or _is_choice(raw[0])):
            raw = raw[0]
        elif isinstance(raw, dict) and not is_message(raw):
            finish = _finish_in(_object(raw, "generation_info", "generationInfo") or raw) or finish
            raw = first(raw, "generations", "choices", "candidates", "replies", "output", "message", "content", "text")
        else:
            break
    else:
        return None
    if raw is ABSENT or raw is None:
        return Message("assistant", finish=finish) if finish else None
    if isinstance(raw, list) and not any(map(is_message, raw)):
        raw = {"content": raw}
    if not isinstance(raw, list) or len(raw) == 1:
        reply = read_message(raw[0] if isinstance(raw, list) else raw, "assistant")
        reply.finish = finish or reply.finish
        return reply if reply.role == "assistant" else None
    messages = [read_message(item, "assistant") for item in raw]
    own = [message for message in messages if message.role == "assistant"]
    if not own:
        return None
    reply = own[-1]
    reply.text = next((message.text for message in reversed(own) if message.text), "")
    reply.calls = tuple(call for message in own for call in message.calls)
    reply.has_more = any(message.has_more for message in own)
    reply.results = tuple(result for message in messages for result in message.results)
    reply.finish = finish or reply.finish
    return reply


def _is_choice(raw: Any) -> bool:
    """Also a whole response that stands in a list, as the OpenAI Agents SDK records a streamed one."""
    if not isinstance(raw, dict) or "role" in raw:
        return False
    return "message" in raw or "index" in raw or raw.get("object") == "response" or _finish_in(raw) != ""
