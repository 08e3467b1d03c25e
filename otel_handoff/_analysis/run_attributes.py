"""Picks the attributes that a command asked to know of each run, for `--where`, `compare --by` and `explain`."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from otel_handoff._config import Config
from otel_handoff._dialects.content import StripPolicy, flat_attributes, is_content, keeps, short_name
from otel_handoff._engine.records import Record
from otel_handoff._span import Attributes, Span

EVERY = "*"
"""In place of a key: all that hold no content."""
MODEL = "model"
"""Stands for the attribute in which a span's convention names its model."""
MAX_VALUE_LENGTH = 200
MAX_ITEMS = 16
"""Of an attribute that is a list. Each counts as a value."""

_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name", "ai.model.id", "gen_ai.response.model")

Pairs = tuple[tuple[str, str], ...]


class AttributePicker:
    def __init__(self, keys: tuple[str, ...], config: Config) -> None:
        self._without_content = StripPolicy(drop=StripPolicy.of(config).drop)
        self._keys = [key for key in keys if key != EVERY]
        self._every = EVERY in keys
        self._last: tuple[Attributes | None, Pairs] = None, ()

    def pick(self, span: Span, record: Record) -> Pairs:
        """Those of the span and its resource."""
        if not _has_attributes(record):
            return ()
        if self._last[0] is not span.resource:
            self._last = span.resource, tuple(self._of(span.resource))
        return (*self._last[1], *self._of(span.attributes))

    def _of(self, attributes: Attributes) -> Iterator[tuple[str, str]]:
        flat = flat_attributes(attributes)
        for key in self._keys:
            spellings = (key, short_name(key), *(_MODEL_KEYS if key == MODEL else ()))
            yield from _pairs(key, next((flat[name] for name in spellings if name in flat), None))
        for key in flat if self._every else ():
            if keeps(self._without_content, key):
                yield from _pairs(key, flat[key])


def few_attributes(span: Span, record: Record, kept: tuple[str, ...]) -> Pairs:
    """For `serve`, which has no time or room for all: a call's model, and what the config's `keep_attributes` names."""
    pairs: list[tuple[str, str]] = []
    if record.role == "model":
        key = next(filter(span.attributes.__contains__, _MODEL_KEYS), "")
        pairs += _pairs(key, span.attributes.get(key))
    if kept and _has_attributes(record):
        for attributes in (span.resource, span.attributes):
            for key, value in flat_attributes(attributes).items():
                pairs += _pairs(key, value) if _is_kept(key, kept) else ()
    return tuple(pairs)


def _has_attributes(record: Record) -> bool:
    """A span that only holds the tree together has none, but for a root."""
    return record.role != "note" and (record.role != "other" or not record.parent_id or bool(record.entry))


@lru_cache(maxsize=8192)
def _is_kept(key: str, kept: tuple[str, ...]) -> bool:
    spellings = key, f"metadata.{key}"
    return not is_content(key) and any(fnmatchcase(each, short_name(name)) for name in kept for each in spellings)


def _pairs(key: str, value: Any) -> Iterator[tuple[str, str]]:
    for item in value[:MAX_ITEMS] if isinstance(value, list | tuple) else [value]:
        if isinstance(item, bool):
            yield key, str(item).lower()
        elif isinstance(item, str | int | float) and 0 < len(text := str(item)) <= MAX_VALUE_LENGTH:
            yield key, text
