"""Reads one recorded value, and tells how much of it reached the span."""

from typing import Any, Literal

from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._span import Attributes, Span

Capture = Literal["whole", "absent", "redacted", "cut"]
"""`cut` is content that lost a part to a limit: the SDK's on length or on attributes, or ours on size."""

SDK_ATTRIBUTE_LIMIT = 128
"""By default the SDK keeps so many attributes of a span, and drops the oldest."""

_REDACTED = frozenset({"__redacted__", "[redacted]", "<redacted>", "redacted", "[masked]", "<elided>"})
_REDACTIONS = ("REDACTED", "edacted]", "edacted>", "[MASKED]", "[masked]", "<elided>", "[Scrubbed due to")


def first(fields: Attributes, *keys: str) -> Any:
    """The first of these fields that is not None, or `ABSENT`."""
    for key in keys:
        if key in fields and (value := fields[key]) is not None:
            return value
    return ABSENT


def last_event(span: Span, name: str) -> Attributes | None:
    """The attributes of a span's last event of that name."""
    found = None
    for event in span.events:
        if event.name == name:
            found = event.attributes
    return found


def read_recorded(raw: Any, limit: int, *, is_json: bool = False) -> tuple[Any, Capture]:
    """An attribute's value with its JSON parsed. It is `ABSENT` unless it is whole."""
    if not isinstance(raw, str):
        return raw, "absent" if raw is ABSENT else "whole"
    if len(raw) > limit:
        return ABSENT, "cut"
    if len(raw) < 13 and raw.lower() in _REDACTED:
        return ABSENT, "redacted"
    if is_json or (raw and raw[0] in "{["):
        value = parse_json(raw, limit)
        if value is not ABSENT:
            return value, "whole"
        if raw.startswith("[Scrubbed due to"):
            return ABSENT, "redacted"
        if raw.startswith(('{"', '[{"', '["', "{\n", "[\n")) or (is_json and raw.startswith('"')):
            return ABSENT, "cut"  # The SDK's length limit cuts JSON with no marker.
    return raw, "whole"


def holds_redaction(text: str) -> bool:
    """Whether a scrubber has replaced some part of it."""
    return any(map(text.__contains__, _REDACTIONS))
