"""The shapes that look inside a value: collections, mappings and models."""

from collections.abc import Callable
from itertools import repeat
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from otel_handoff._payloads.models import fields_of, is_a, stored_dict
from otel_handoff._payloads.shapes import _MAX_NAME, ANYTHING, Mismatch, Shape, Walk
from otel_handoff._payloads.values import ABSENT, COLLECTIONS

_MAPPINGS: Final = (dict, MappingProxyType)


class Items(Shape):
    """A collection. Only the built-in ones are looked into, since iterating any other might consume it."""

    def __init__(self, kind: type, item: Shape) -> None:
        self.kind = kind
        self.item = item
        self.name = f"{kind.__name__}[{item.name}{', ...' if kind is tuple else ''}]"[:_MAX_NAME]

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) is not list or self.kind is not list:
            if not (fits := is_a(type(value), self.kind)):
                return self.wrong(value, walk, fits)
            if type(value) not in COLLECTIONS:
                return None
        if len(value) <= walk.room and self.item.exact.issuperset(map(type, value)):
            walk.room -= len(value)
            return None
        return walk.each(zip(range(len(value)), repeat(self.item), value), len(value))


class Positions(Shape):
    def __init__(self, items: list[Shape]) -> None:
        self.items = items
        self.name = f"tuple[{', '.join(item.name for item in items)}]"[:_MAX_NAME]

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if not issubclass(type(value), tuple):
            return self.wrong(value, walk)
        if (size := tuple.__len__(value)) != len(self.items):
            return Mismatch(f"expected {self.name}, got a tuple of another length")
        return walk.each(zip(range(size), self.items, tuple.__iter__(value), strict=True), size)


class Pairs(Shape):
    def __init__(self, kind: type, key: Shape, item: Shape) -> None:
        self.kind = kind
        self.key = key
        self.item = item
        self.name = f"{kind.__name__}[{key.name}, {item.name}]"[:_MAX_NAME]

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) is not self.kind and not (fits := is_a(type(value), self.kind)):
            return self.wrong(value, walk, fits)
        if (stored := stored_dict(value)) is None:
            return None
        keys, values = dict.keys(stored), dict.values(stored)
        walk.spend(len(keys))
        mismatch = None
        if self.item is not ANYTHING and not self.item.exact.issuperset(map(type, values)):
            mismatch = walk.each(zip(repeat("*"), repeat(self.item), values), 0)
        if mismatch is None and not self.key.exact.issuperset(map(type, keys)):
            mismatch = walk.each(zip(repeat("*"), repeat(self.key), keys), 0)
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
        walk.spend(0, 1 + len(self._fields or ()) // 4)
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
        own = not self.mapping and type.__subclasscheck__(self.kind, type(value))
        if issubclass(type(value), _MAPPINGS):
            if (values := stored_dict(value)) is None:
                return self.wrong(value, walk, None)
            own = False
        elif self.mapping or (values := fields_of(value)) is None:
            return None if own else self.wrong(value, walk)
        parts = []
        missing = None
        for name, shape, required, default, alias, converted in self._fields:
            item = dict.get(values, name, ABSENT)
            if item is ABSENT and alias:
                item = dict.get(values, alias, ABSENT)
            if item is ABSENT:
                if required and not own and not missing and not (walk.depth == 0 and name in walk.optional):
                    missing = Mismatch("required, but missing")
                    missing.steps.append(name)
            elif type(item) not in shape.exact and item is not default and not (own and converted):
                parts.append((name, shape, item))
        mismatch = walk.each(parts, len(parts)) if parts else None
        return mismatch if mismatch and mismatch.gross else missing or mismatch
