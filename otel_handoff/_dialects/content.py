"""Takes the content off a span, and leaves what says who did what.

A key is safe, content or unlisted: `content_keys.py` and the dialects say which. Safe keys stay and content goes.
Unlisted keys, such as the app's own, stay unless the policy is an allow-list. `keep_attributes` overrules all that.
"""

import json
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase, translate
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._config import Config
from otel_handoff._dialects.base import text
from otel_handoff._dialects.content_keys import KEYS
from otel_handoff._dialects.endings import Endings
from otel_handoff._dialects.registry import Chooser, by_scope, dialects, translated
from otel_handoff._dialects.stack_traces import frames_of
from otel_handoff._dialects.translation import as_object
from otel_handoff._engine.records import Record
from otel_handoff._span import Attributes, Event, Span

MAX_METADATA_DEPTH = 4

_FREE_FORM = tuple(key for keys in KEYS.values() for key in keys.free_form)
_EVENT_NAME = re.compile(r"[\w.:/-]{1,100}", re.ASCII)
"""Anything else is a log message."""
_STACK_TRACE = "exception.stacktrace"
_as_json = json.JSONEncoder(default=str).encode


class StripPolicy(NamedTuple):
    """What stripping leaves, besides the safe keys."""

    allow_list: bool = False
    """Unlisted keys go too, on the resource as well."""
    keep: tuple[str, ...] = ()
    """Names or glob patterns of the attributes and metadata entries that stay whatever they are."""
    drop: tuple[str, ...] = ()
    """The attributes in which the config says that a team's own framework writes content."""

    @classmethod
    def of(cls, config: Config) -> "StripPolicy":
        rules = config.spans.values()
        read = tuple(key for rule in rules for key in (rule.name, *rule.when, rule.after, rule.session) if key)
        content = tuple(key for rule in rules for key in (rule.input, rule.output, rule.error) if key)
        return cls(config.allow_list, config.keep_attributes + read, content)


_DEFAULT = StripPolicy()


def is_content(key: str) -> bool:
    return not keeps(_DEFAULT, key)


def keeps(policy: StripPolicy, key: str) -> bool:
    """Whether the attribute stays as it is."""
    return _keeper(policy)(key)


@lru_cache(maxsize=16)
def _keeper(policy: StripPolicy) -> Callable[[str], bool]:
    return lru_cache(maxsize=8192)(partial(_decide, policy))


def _decide(policy: StripPolicy, key: str) -> bool:
    spellings = [key]
    if (name := short_name(key)) != key:
        if _listed().safe_metadata.fullmatch(name):
            return True
        spellings += [name, f"metadata.{name}"]
    if any(fnmatchcase(spelling, pattern) for pattern in policy.keep for spelling in spellings):
        return True
    if any(key == dropped or key.startswith(f"{dropped}.") for dropped in policy.drop):
        return False
    content, safe = _listed().content, _listed().safe
    return key in names.ATTRIBUTES or bool(safe.fullmatch(key)) or not (policy.allow_list or key.startswith(content))


class _Listed:
    """The fields of `Keys` and of the dialects, over all of them."""

    def __init__(self) -> None:
        content = [prefix for keys in KEYS.values() for prefix in keys.content]
        safe = [keys.safe for keys in KEYS.values() if keys.safe]
        self.metadata = [key for keys in KEYS.values() for key in keys.metadata]
        entries: list[str] = []
        for dialect in dialects().values():
            content += dialect.content_keys
            safe += map(translate, dialect.safe_keys)
            self.metadata += dialect.metadata_keys
            entries += map(translate, dialect.safe_metadata)
        self.content = (*content, *self.metadata)
        self.metadata_prefixes = tuple(f"{key}." for key in self.metadata)
        self.safe, self.safe_metadata = (re.compile("|".join(patterns), re.VERBOSE) for patterns in (safe, entries))


_listed = cache(_Listed)


def strip_content(span: Span, policy: StripPolicy = _DEFAULT) -> Span:
    """A copy with no prompt, argument, result or exception message. The resource is left to `strip_resource`."""
    free_form = not span.attributes.keys().isdisjoint(_FREE_FORM)
    attributes = strip_attributes(span.attributes, StripPolicy(True, policy.keep) if free_form else policy)
    if span.status_message and "error.type" not in attributes and not any(e.name == "exception" for e in span.events):
        attributes |= _kind_of_error(span)
    if (read := translated(span)[0]) is not span and (read.status == "error" or "error.type" in read.attributes):
        attributes["error.type"] = read.attributes.get("error.type", attributes.get("error.type", "_OTHER"))
    # Some backends lose the scope. The content may then be all that tells the dialect.
    is_unscoped = not span.scope and read is span
    dialect = _chooser().choose(span) if is_unscoped else by_scope(span.scope)
    stripped = structs.replace(
        span,
        name=dialect.safe_name(span) if dialect and dialect.safe_name else span.name,
        attributes=attributes,
        events=[_strip_event(event, policy.keep) for event in span.events],
        status_message="",
    )
    if is_unscoped and dialect is not None and dialect.scopes and _chooser().choose(stripped) is not dialect:
        attributes[names.DIALECT] = dialect.name
    return stripped


_chooser = cache(Chooser)


def strip_resource(resource: Attributes, policy: StripPolicy) -> Attributes:
    """Only an allow-list touches it: it may hold the command line."""
    return strip_attributes(resource, policy) if policy.allow_list else resource


def strip_attributes(attributes: Attributes, policy: StripPolicy) -> dict[str, Any]:
    kept = {key: attributes[key] for key in filter(_keeper(policy), attributes)}
    for key in filter(attributes.__contains__, _listed().metadata):
        if key not in kept and (entries := _kept_entries(key, as_object(attributes[key]), policy)):
            kept[key] = _as_json(entries)
    return kept


def _kept_entries(path: str, entries: Attributes, policy: StripPolicy, depth: int = 1) -> dict[str, Any]:
    kept, stays = {}, _keeper(policy)
    for name, value in entries.items():
        if stays(f"{path}.{name}"):
            kept[name] = value
        elif policy.keep and isinstance(value, dict) and depth < MAX_METADATA_DEPTH:
            kept |= {name: inner} if (inner := _kept_entries(f"{path}.{name}", value, policy, depth + 1)) else {}
    return kept


def _kind_of_error(span: Span) -> Attributes:
    """The message may have been all that named the error."""
    record = Record("", "", "", 0, 0)
    Endings().read(span, record)
    return {"error.type": record.error_type} if record.error_type else {}


def _strip_event(event: Event, keep: tuple[str, ...]) -> Event:
    kept = strip_attributes(event.attributes, StripPolicy(True, keep))  # Any attribute of an event may be a message.
    if _STACK_TRACE not in kept and (whole := event.attributes.get(_STACK_TRACE)):
        frames = frames_of(str(whole), str(event.attributes.get("exception.message", "")))
        kept |= {_STACK_TRACE: frames} if frames else {}
    name = event.name if _EVENT_NAME.fullmatch(event.name) else text(kept, "exception.type") or "event"
    return Event(name, event.time, kept)


def short_name(key: str) -> str:
    """`tenant` for `metadata.tenant`, `langsmith.metadata.tenant` and the like. Any other key is its own."""
    return next((key.removeprefix(prefix) for prefix in _listed().metadata_prefixes if key.startswith(prefix)), key)


def flat_attributes(attributes: Attributes) -> dict[str, Any]:
    """The attributes, with each entry of a framework's metadata under its `short_name`, dotted if it is nested.

    A plain attribute wins over an entry of the same name, which is then `metadata.NAME`. Content is not removed.
    """
    flat: dict[str, Any] = {}
    entries: dict[str, Any] = {}
    for key, value in attributes.items():
        if key in _listed().metadata:
            entries.update(_leaves("", as_object(value)))
        elif key.startswith(_listed().metadata_prefixes):
            entries[short_name(key)] = value
        else:
            flat[key] = value
    return flat | {f"metadata.{name}" if name in flat else name: value for name, value in entries.items()}


def _leaves(path: str, entries: Attributes, depth: int = 1) -> Iterator[tuple[str, Any]]:
    for name, value in entries.items():
        if isinstance(value, dict) and depth < MAX_METADATA_DEPTH:
            yield from _leaves(f"{path}{name}.", value, depth + 1)
        else:
            yield f"{path}{name}", value
