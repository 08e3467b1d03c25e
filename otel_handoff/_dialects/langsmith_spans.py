"""The spans of LangSmith's OpenTelemetry mode, which Logfire's recipe for LangChain uses too."""

import re
from typing import Any

from msgspec import structs

from otel_handoff._conversation import last_event
from otel_handoff._dialects.base import Translator, number, text
from otel_handoff._dialects.translation import Call, as_object, as_openinference, entries_under
from otel_handoff._span import Span

_KIND = "langsmith.span.kind"
_KINDS = {"PARSER": "CHAIN", "PROMPT": "CHAIN"}
_OWN_KEYS = (
    *("langsmith.", "gen_ai.operation.", "gen_ai.prompt", "gen_ai.completion"),
    *("gen_ai.request.", "gen_ai.input.", "gen_ai.output."),
)
_EXCEPTION = re.compile(r"(?:\w+\.)*([A-Za-z_]\w{0,99})(?:\(|:)")
_TRACEBACK = re.compile(r"\s*Traceback \(most recent call last\)")


def translate(span: Span) -> Span | None:
    attributes = span.attributes
    if "openinference.span.kind" in attributes or text(attributes, "gen_ai.operation.name").startswith("invoke_"):
        return None  # Another instrumentation made it, and the app added the kind for LangSmith's sake.
    kind = text(attributes, _KIND).upper()
    output = attributes.get("gen_ai.completion", attributes.get("gen_ai.output.messages"))
    call = Call(
        kind=_KINDS.get(kind, kind),
        input=_unwrapped(attributes.get("gen_ai.prompt", attributes.get("gen_ai.input.messages")), "input"),
        output=None if output in ("{}", {}) else _unwrapped(output, "output"),
        metadata=entries_under(attributes, "langsmith.metadata."),
        tokens=number(attributes, "gen_ai.usage.input_tokens") + number(attributes, "gen_ai.usage.output_tokens"),
        is_langchain="seq:step:" in str(attributes.get("langsmith.span.tags")),
    )
    return _with_ending(as_openinference(span, call, _OWN_KEYS))


def _unwrapped(value: Any, key: str) -> Any:
    """It keeps a value that is no object under one key."""
    if isinstance(value, str) and not value.startswith(f'{{"{key}":'):
        return value
    inner = as_object(value)
    return inner[key] if inner.keys() == {key} else value


def _with_ending(span: Span) -> Span:
    """Its exception event has the class `Exception`, and the real one's repr and stack as the message.

    The status of a span that was exported while it ran stays OK whatever happens later.
    """
    raised = last_event(span, "exception")
    message = str((raised or {}).get("exception.message") or span.status_message)
    if raised is None and span.status != "error":
        return span
    named = _EXCEPTION.match(message)
    error_type = text(span.attributes, "error.type") or (named[1] if named else text(raised or {}, "exception.type"))
    return structs.replace(
        span,
        attributes={**span.attributes, "error.type": error_type} if error_type else span.attributes,
        events=[event for event in span.events if event.name != "exception"],
        status="error",
        status_message=_TRACEBACK.split(message, maxsplit=1)[0],
    )


TRANSLATOR = Translator(name="langsmith", key=_KIND, translate=translate, late=True)
