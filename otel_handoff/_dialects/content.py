"""Takes the content off a span, and leaves what says who did what."""

import json
import re
from functools import lru_cache
from typing import Any

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._dialects.base import text
from otel_handoff._dialects.endings import Endings
from otel_handoff._dialects.registry import by_scope, dialects
from otel_handoff._engine.records import Record
from otel_handoff._payloads import parse_json
from otel_handoff._span import Attributes, Event, Span

_METADATA_KEYS = re.compile(r"langgraph_(node|step|checkpoint_ns)|checkpoint_ns|ls_integration|lc_agent_name|thread_id")
_IDENTITY = re.compile(
    r"""
    gen_ai\.(
        operation\.name | system | provider\.name | conversation\.id | output\.type | event\.(start|end)_time
      | agent\.(name|id|version) | workflow\.(name|nodes|edges|nested) | task\.(name|id|parent\.id|status)
      | tool\.(name|type|status|call\.id) | usage\..* | (agent\.)?handoff\.(from_agent|to_agent|\w+\.name)
      | transfer\.(mode|target\.(name|type)) | evaluation\.(name|score\.(label|value))
      | request\.(model|temperature|top_[pk]|max_tokens|seed|stream) | response\.(id|model|finish_reasons) )
  | llm\.(token_count\..* | cost\..* | model_name | provider | system | finish_reason | request\.type)
  | (tool|agent)\.(name|id) | (in|out)put\.mime_type | message\.(type|payload_type|\w+_id) | task_(id|key|name)
  | traceloop\.association\.properties\.(langgraph_(node|step|checkpoint_ns) | checkpoint_ns | ls_\w+ | lc_agent_name
      | thread_id | session_id)
  | langgraph\.command\.(source|goto)_node | langfuse\.(observation\.type|session\.id)
  | pydantic_ai\.(root_conversation_id | tool\.deferral\.name | tool\.retry\.(attempt|max_retries))
  | gcp\.vertex\.agent\.\w+_id | smolagents\.max_steps
  | ai\.(operationId | telemetry\.functionId | toolCall\.(name|id) | model\..* | usage\..* | response\.finishReason)
    """,
    re.VERBOSE,
)
"""Within a namespace that holds content, only these are kept, so that a new attribute there is dropped."""

_ALWAYS_CONTENT = (
    "exception.message",
    "exception.stacktrace",
    "error.message",
    "error.stack",
    "otel.status_description",
)
_SAFE_IN_EVENTS = ("handoff.", "exception.type", "exception.escaped", "error.type", "finish_reason")


@lru_cache(maxsize=4096)
def is_content(key: str) -> bool:
    prefixes = (*_ALWAYS_CONTENT, *(prefix for dialect in dialects().values() for prefix in dialect.content_keys))
    return key.startswith(prefixes) and not _IDENTITY.fullmatch(key)


def strip_content(span: Span) -> Span:
    """A copy with no prompt, argument, result or exception message."""
    attributes = {key: value for key, value in span.attributes.items() if not is_content(key)}
    if metadata := _identity_in(span.attributes.get("metadata")):
        attributes["metadata"] = json.dumps(metadata)
    if span.status_message and "error.type" not in attributes and not any(e.name == "exception" for e in span.events):
        attributes |= _kind_of_error(span)
    dialect = by_scope(span.scope)
    return structs.replace(
        span,
        name=dialect.safe_name(span) if dialect and dialect.safe_name else span.name,
        attributes=attributes,
        events=[_strip_event(event, span.scope == names.SCOPE) for event in span.events],
        status_message="",
    )


def _identity_in(metadata: Any) -> dict[str, Any]:
    parsed = parse_json(metadata) if isinstance(metadata, str) else metadata
    return (
        {key: value for key, value in parsed.items() if _METADATA_KEYS.fullmatch(key)}
        if isinstance(parsed, dict)
        else {}
    )


def _kind_of_error(span: Span) -> Attributes:
    """The message may have been all that named the error."""
    record = Record("", "", "", 0, 0)
    Endings().read(span, record)
    return {"error.type": record.error_type} if record.error_type else {}


def _strip_event(event: Event, own: bool) -> Event:
    # Any attribute of an event may be a message. The package's own stack traces hold only frames, unless asked.
    frames_only = own and "exception.message" not in event.attributes
    kept = {
        key: value
        for key, value in event.attributes.items()
        if key.startswith(_SAFE_IN_EVENTS)
        or _IDENTITY.fullmatch(key)
        or (frames_only and key == "exception.stacktrace")
    }
    name = event.name if " " not in event.name.strip() else text(kept, "exception.type") or "event"
    return Event(name, event.time, kept)
