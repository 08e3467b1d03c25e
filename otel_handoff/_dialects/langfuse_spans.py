"""The spans of Langfuse's SDK: its decorator, its observations and its callback for LangChain."""

from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.base import Translator, text
from otel_handoff._dialects.translation import (
    Call,
    as_object,
    as_openinference,
    entries_under,
    follows_a_convention,
    unquoted,
)
from otel_handoff._payloads import parse_json
from otel_handoff._span import Span

_OBSERVATION = "langfuse.observation."
_KINDS = {"generation": "LLM", "span": "CHAIN", "event": "UNKNOWN"}
"""Its other types have the names that OpenInference gives them."""


def translate(span: Span) -> Span | None:
    attributes = span.attributes
    if follows_a_convention(attributes):
        return None
    kind = text(attributes, _OBSERVATION + "type").lower()
    metadata = as_object(attributes.get(_OBSERVATION + "metadata"))
    metadata = metadata | entries_under(attributes, _OBSERVATION + "metadata.")
    usage = as_object(attributes.get(_OBSERVATION + "usage_details"))
    call = Call(
        kind=_KINDS.get(kind, kind.upper()),
        input=unquoted(attributes.get(_OBSERVATION + "input")),
        output=unquoted(attributes.get(_OBSERVATION + "output")),
        metadata=metadata,
        tokens=usage.get("total") or usage.get("total_tokens"),
        is_langchain="seq:step:" in str(metadata.get("tags")),
        more={
            "llm.token_count.prompt": usage.get("input"),
            "llm.token_count.completion": usage.get("output"),
            "llm.invocation_parameters": attributes.get(_OBSERVATION + "model.parameters"),
            "tool.id": metadata.get("tool_call_id"),
            names.SESSION_ID: attributes.get("langfuse.session.id"),
        },
    )
    if call.kind == "LLM":
        call.input = _with_tools_apart(call.input)
    return _with_ending(as_openinference(span, call, ("langfuse.",)), span, is_root="is_langchain_root" in metadata)


def _with_tools_apart(prompt: Any) -> Any:
    """The callback lists the tools on offer as further messages, which would pass for tools' results."""
    if isinstance(prompt, str) and '"role": "tool", "content": {' not in prompt:
        return prompt
    listed = parse_json(prompt) if isinstance(prompt, str) else prompt
    if not isinstance(listed, list):
        return prompt
    count = len(listed)
    while count and _is_offer(listed[count - 1]):
        count -= 1
    return {"messages": listed[:count], "tools": [offer["content"] for offer in listed[count:]]}


def _is_offer(message: Any) -> bool:
    if not isinstance(message, dict) or message.keys() != {"role", "content"}:
        return False
    return message["role"] == "tool" and isinstance(message["content"], dict)


def _with_ending(translated: Span, span: Span, *, is_root: bool) -> Span:
    """It records an exception's message but not its class, which a live process adds as a tag."""
    attributes = span.attributes
    failed = span.status == "error" or text(attributes, _OBSERVATION + "level").upper() == "ERROR"
    message = str(attributes.get(_OBSERVATION + "status_message") or span.status_message)
    error_type = text(attributes, "error.type", names.RAISED)
    if not error_type and message.startswith(("(Interrupt(", "[Interrupt(")):
        error_type = "GraphInterrupt"
    elif not error_type and failed and not message and not span.events and is_root:
        error_type = "CancelledError"  # Or a stream that its reader closed. A real error shows on the spans inside.
    if error_type:
        translated.attributes = {**translated.attributes, "error.type": error_type}
    return structs.replace(translated, status="error", status_message=message) if failed else translated


TRANSLATOR = Translator(name="langfuse", key=_OBSERVATION + "type", translate=translate)
