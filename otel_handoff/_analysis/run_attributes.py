"""Picks the attributes that a command asked to know of each run, for `--where`, `compare --by` and `explain`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from otel_handoff._dialects.content import flat_attributes, is_content, short_name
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
    def __init__(self, keys: tuple[str, ...]) -> None:
        self._keys = [key for key in keys if key != EVERY]
        self._every = EVERY in keys
        self._last: tuple[Attributes | None, Pairs] = None, ()

    def pick(self, span: Span, record: Record) -> Pairs:
        """Those of the span and its resource. A span that only holds the tree together has none, but for a root."""
        if record.role == "note" or (record.role == "other" and record.parent_id and not record.entry):
            return ()
        if self._last[0] is not span.resource:
            self._last = span.resource, tuple(self._of(span.resource))
        return (*self._last[1], *self._of(span.attributes))

    def _of(self, attributes: Attributes) -> Iterator[tuple[str, str]]:
        flat = flat_attributes(attributes)
        for key in self._keys:
            spellings = (key, short_name(key), *(_MODEL_KEYS if key == MODEL else ()))
            yield from _pairs(key, next((flat[name] for name in spellings if name in flat), None))
        for key in filter(_holds_no_content, flat) if self._every else ():
            yield from _pairs(key, flat[key])


@lru_cache(maxsize=8192)
def _holds_no_content(key: str) -> bool:
    return not is_content(key)


def _pairs(key: str, value: Any) -> Iterator[tuple[str, str]]:
    for item in value[:MAX_ITEMS] if isinstance(value, list | tuple) else [value]:
        if isinstance(item, bool):
            yield key, str(item).lower()
        elif isinstance(item, str | int | float) and 0 < len(text := str(item)) <= MAX_VALUE_LENGTH:
            yield key, text
