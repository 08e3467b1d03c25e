"""The shapes that look inside a value: collections, mappings and models."""

from collections.abc import Callable
from itertools import repeat
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from otel_handoff._payloads.models import fields_of
from otel_handoff._payloads.shapes import ANYTHING, Mismatch, Shape, Walk
from otel_handoff._payloads.values import ABSENT, COLLECTIONS

_MAPPINGS: Final = (dict, MappingProxyType)


class Items(Shape):
    """A collection. Only the built-in ones are looked into, since iterating any other might consume it."""

    def __init__(self, kind: type, item: Shape) -> None:
        self.kind = kind
        self.item = item
        self.name = f"{kind.__name__}[{item.name}{', ...' if kind is tuple else ''}]"

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) is not list or self.kind is not list:
            if not isinstance(value, self.kind):
                return self.wrong(value)
            if type(value) not in COLLECTIONS:
                return None
        if len(value) <= walk.room and self.item.exact.issuperset(map(type, value)):
            walk.room -= len(value)
            return None
        return walk.each(zip(range(len(value)), repeat(self.item), value), len(value))


class Positions(Shape):
    def __init__(self, items: list[Shape]) -> None:
        self.items = items
        self.name = f"tuple[{', '.join(item.name for item in items)}]"

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if not isinstance(value, tuple):
            return self.wrong(value)
        if len(value) != len(self.items):
            return Mismatch(f"expected {self.name}, got a tuple of another length")
        return walk.each(zip(range(len(value)), self.items, value, strict=True), len(value))


class Pairs(Shape):
    def __init__(self, kind: type, key: Shape, item: Shape) -> None:
        self.kind = kind
        self.key = key
        self.item = item
        self.name = f"{kind.__name__}[{key.name}, {item.name}]"

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) is not self.kind and not isinstance(value, self.kind):
            return self.wrong(value)
        if not isinstance(value, _MAPPINGS):
            return None
        size = len(value)
        walk.spend(size)
        mismatch = None
        if self.item is not ANYTHING and not self.item.exact.issuperset(map(type, value.values())):
            mismatch = walk.each(zip(repeat("*"), repeat(self.item), value.values()), 0)
        if mismatch is None and not self.key.exact.issuperset(map(type, value)):
            mismatch = walk.each(zip(repeat("*"), repeat(self.key), value), 0)
            if mismatch:
                mismatch.detail = f"as a key, {mismatch.detail}"
                mismatch.gross = False
        return mismatch


class Field(NamedTuple):
    name: str
    shape: Shape
    required: bool
    default: Any = ABSENT
    alias: str = ""
    converted: bool = False
    """A validator has the last word on its value, so in an instance the hint may no longer hold."""


class Fields(Shape):
    """A TypedDict or a model. Its fields are compiled on first use, since they may refer back to it."""

    def __init__(self, kind: type, compile_fields: Callable[[], list[Field]], *, mapping: bool) -> None:
        self.kind = kind
        self.name = kind.__name__
        self.mapping = mapping
        self._compile_fields = compile_fields
        self._fields: list[Field] | None = None
        self._leaves: list[tuple[str, frozenset[type]]] | None = None
        """Set if the type of each field's value can settle the matter."""

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if self._leaves is not None and type(value) is dict:
            for name, exact in self._leaves:
                if type(value.get(name, ABSENT)) not in exact:
                    break
            else:
                return None
        if self._fields is None:
            self._fields = self._compile_fields()
            if all(field.shape.exact for field in self._fields):
                self._leaves = [(field.name, field.shape.exact) for field in self._fields]
        own = False
        if isinstance(value, _MAPPINGS):
            values: Any = value
        elif self.mapping or (values := fields_of(value)) is None:
            return None if not self.mapping and isinstance(value, self.kind) else self.wrong(value)
        else:
            own = isinstance(value, self.kind)
        parts = []
        missing = None
        for name, shape, required, default, alias, converted in self._fields:
            item = values.get(name, ABSENT)
            if item is ABSENT and alias:
                item = values.get(alias, ABSENT)
            if item is ABSENT:
                if required and not own and not missing and not (walk.depth == 0 and name in walk.optional):
                    missing = Mismatch("required, but missing")
                    missing.steps.append(name)
            elif type(item) not in shape.exact and item is not default and not (own and converted):
                parts.append((name, shape, item))
        mismatch = walk.each(parts, len(parts)) if parts else None
        return mismatch if mismatch and mismatch.gross else missing or mismatch
