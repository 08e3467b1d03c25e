"""What a dialect is, and what it gives."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from otel_handoff._conversation import Conversation, read_recorded
from otel_handoff._conversation import first as first
from otel_handoff._conversation import holds_redaction as holds_redaction
from otel_handoff._engine.records import Ending, Record, StepKind
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Attributes, Span

MAX_NAME = 200
GENERIC = ("openinference", "genai")
"""The dialects that read a convention and no one framework, in the order in which they may claim a span."""


class Payload(Struct, gc=False):
    value: Any
    """What contracts check, and arguments are compared by."""
    text: Any = ABSENT
    """What is searched for garbling, if that is not `value`."""
    collapsed: bool = False
    """The instrumentation writes an object with one text field as that text alone, so `value` may stand for one."""
    by_name: bool = False
    """`value` is a decorated function's arguments by name. A contract may be about its only one."""


class Content(Struct, gc=False):
    input: Payload | None = None
    output: Payload | None = None
    conversation: Conversation | None = None
    """A model call's messages, where the dialect has begun to read them."""


class Dialect(Struct, frozen=True, kw_only=True):
    """How one instrumentation's spans are read."""

    name: str
    identify: Callable[[Span, Record], None]
    """Sets the record's role and name, and what else the span says without its content. The span may be open."""
    content: Callable[[Span, Record, int], Content] | None = None
    """The payloads of a step, model call, container or handoff, each up to so many bytes. It may add to the record."""
    reads_turns: bool = False
    """`content` is given turns too, for what it adds to their records. A turn's payloads are never checked."""
    scopes: tuple[str, ...] = ()
    """Prefixes of the instrumentation scopes that it reads."""
    markers: tuple[str, ...] = ()
    """Attributes that point to it under another scope or none, as in an export: `prefix`, `key=` or `key=value`."""
    wording: str = ""
    """A pattern for span names or error messages that point to it, on a span that has any dialect's marker."""
    claims: Callable[[Span], bool] | None = None
    """The last word on a span that a marker or the wording points to. Without it, each such span is the dialect's."""
    repair: Callable[[list[Record]], None] | None = None
    """Mends the tree, given all the records of a trace in order of start. It may add records."""
    control_flow: Mapping[str, Ending] = {}
    """Exception classes that are no error, by their bare or full name."""
    content_keys: tuple[str, ...] = ()
    """Prefixes of the attributes that hold content."""
    safe_keys: tuple[str, ...] = ()
    """Globs for the attributes that hold only names and ids. They survive stripping, even by allow-list."""
    metadata_keys: tuple[str, ...] = ()
    """Attributes that hold the app's own metadata: as one JSON object, or an entry each under `KEY.NAME`."""
    safe_metadata: tuple[str, ...] = ()
    """As `safe_keys`, for the names of entries in anyone's metadata."""
    session_keys: tuple[str, ...] = ()
    """Attributes that hold a session's id, on whatever span they are found."""
    name_prefix: str = ""
    """What stands before a step's state in its span's name, for as long as the span has no attributes."""
    carries_on: bool = False
    """Its span links carry a run on into another trace."""
    safe_name: Callable[[Span], str] | None = None
    """The span's name without content, if it can hold any."""


class Translator(Struct, frozen=True, kw_only=True):
    """The dialect of a vendor that traces many frameworks. It rewrites a span, which another dialect then reads."""

    name: str
    key: str
    """An attribute that each of its spans has."""
    translate: Callable[[Span], Span | None]
    """None for a span that is not its own after all."""
    late: bool = False
    """It makes its spans after the work is done, so a parent may end before its children begin."""


def text(attributes: Attributes, *keys: str) -> str:
    """The first of these attributes that is set, as a name or an id."""
    for key in keys:
        if key not in attributes:
            continue
        if type(value := attributes[key]) is str and value:
            return value[:MAX_NAME]
        if value is not None and value != "":
            # A str-Enum's own str() is its member's name.
            return (str.__str__(value) if isinstance(value, str) else str(value))[:MAX_NAME]
    return ""


def number(attributes: Attributes, *keys: str) -> int:
    for key in keys:
        if key not in attributes:
            continue
        if isinstance(value := attributes[key], (int, float)) and 0 < value < 2**53:
            return int(value)
        if isinstance(value, str) and value.isdecimal() and len(value) < 16:
            return int(value)
    return 0


def as_step(record: Record, kind: StepKind, name: str) -> None:
    record.role, record.kind, record.name = "step", kind, name[:MAX_NAME]


def as_container(record: Record, name: str = "") -> None:
    record.role, record.name = "container", name[:MAX_NAME]


def as_handoff(record: Record, target: Any, *, target_required: bool = True) -> None:
    record.role, record.target_required = "handoff", target_required
    record.name = target[:MAX_NAME] if isinstance(target, str) else ""


def decoded(raw: Any, limit: int, *, is_json: bool = False) -> Any:
    """An attribute's value with its JSON parsed; `ABSENT` if it is missing, redacted, truncated or too big."""
    return read_recorded(raw, limit, is_json=is_json)[0]


def value_at(attributes: Attributes, limit: int, *keys: str, is_json: bool = False) -> Any:
    """The first of these attributes that is set, `decoded`."""
    raw = first(attributes, *keys)
    return raw if raw is ABSENT else read_recorded(raw, limit, is_json=is_json)[0]


def event_value(span: Span, name: str, limit: int, *keys: str) -> Any:
    """`value_at`, in the span's first event of that name."""
    return next((value_at(event.attributes, limit, *keys) for event in span.events if event.name == name), ABSENT)


def content_of(taken: Any, given: Any = ABSENT) -> Content:
    return Content(payload(taken), payload(given))


def payload(value: Any) -> Payload | None:
    return None if value is ABSENT else Payload(value)


def field(value: Any, *path: str | int) -> Any:
    """What lies at `path` in parsed JSON, or `ABSENT`."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step, ABSENT)
        elif isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return ABSENT
    return value
