"""What the vendors' dialects share. Each only translates its spans into OpenInference's shape.

A vendor's tracer hooks the same callbacks as OpenInference's does, so once a span is translated, the dialect for its
framework reads it like any other.
"""

from typing import Any

from msgspec import Struct, structs

from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._span import Attributes, Span

VENDOR = "vendor"
"""The hint that names the vendor whose span a record was."""

_KIND = "openinference.span.kind"
_NAME_KEYS = {"AGENT": "agent.name", "TOOL": "tool.name"}
_LANGCHAIN = "openinference.instrumentation.langchain"
_LANGCHAIN_KEYS = ("langgraph_node", "ls_integration", "is_langchain_root")


class Call(Struct, kw_only=True):
    """What a vendor's span says, in OpenInference's words."""

    kind: str
    input: Any = None
    output: Any = None
    """Each as text, JSON text or a parsed value."""
    metadata: dict[str, Any] = {}
    tokens: Any = None
    is_langchain: bool = False
    """LangChain's callbacks made it. Its metadata says so too, in newer versions."""
    more: dict[str, Any] = {}
    """Further attributes. One that is None is left out."""


def as_openinference(span: Span, call: Call, own_keys: tuple[str, ...]) -> Span:
    """The span with `call` in place of the attributes that have the vendor's own prefixes."""
    attributes = {key: value for key, value in span.attributes.items() if not key.startswith(own_keys)}
    given = {
        _KIND: call.kind,
        "input.value": call.input,
        "output.value": call.output,
        "metadata": call.metadata or None,
        "llm.token_count.total": call.tokens,
        **call.more,
    }
    attributes.update((key, value) for key, value in given.items() if value is not None and value is not ABSENT)
    is_langchain = call.is_langchain or any(key in call.metadata for key in _LANGCHAIN_KEYS)
    if call.kind in _NAME_KEYS and not (is_langchain and call.kind == "AGENT"):  # There it only guesses by the name.
        attributes.setdefault(_NAME_KEYS[call.kind], span.name)
    return structs.replace(span, attributes=attributes, scope=_LANGCHAIN if is_langchain else "")


def follows_a_convention(attributes: Attributes) -> bool:
    """Whether another instrumentation made the span, and a vendor's SDK only added to it."""
    return _KIND in attributes or "gen_ai.operation.name" in attributes or "traceloop.span.kind" in attributes


def unquoted(value: Any) -> Any:
    """A JSON string's text. Anything else stays as it is, since it may be large and never be read."""
    if isinstance(value, str) and value.startswith('"') and (inner := parse_json(value)) is not ABSENT:
        return inner
    return value


def as_object(value: Any) -> dict[str, Any]:
    """An object, from itself or its JSON text; else an empty one."""
    parsed = parse_json(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict) else {}


def entries_under(attributes: Attributes, prefix: str) -> dict[str, Any]:
    return {key[len(prefix) :]: unquoted(value) for key, value in attributes.items() if key.startswith(prefix)}
