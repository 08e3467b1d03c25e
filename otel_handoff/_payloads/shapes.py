"""Type hints as checks: one `Shape` class for each form of hint. `hints.py` builds a tree of them from a hint.

`check` gives None where the value fits, else a `Mismatch`. Where it cannot tell, it marks the `Walk` as partial.
"""

import enum
import numbers
from collections.abc import Callable, Collection
from itertools import repeat
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from otel_handoff._guard import guarded
from otel_handoff._payloads.contracts import PASSED, UNCHECKED, Checked, path_text
from otel_handoff._payloads.models import declared, field_names, fields_of, is_a, is_printable, is_proxy, stored_dict
from otel_handoff._payloads.values import ABSENT, COLLECTIONS, MAX_DEPTH, VALUE_BYTES

_SCALARS: Final = (type(None), str, bytes, bytearray, numbers.Number, enum.Enum)
_STEPS_PER_VALUE: Final = 4
_MAX_NAME: Final = 300
_PLAIN: Final[dict[type, Any]] = {
    bool: bool,
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    type(None): lambda _: None,
}
"""For each type of a Literal's values: how to get the plain value out of an instance of a subclass."""
_WIDER: Final[dict[type, tuple[type, ...]]] = {
    int: (numbers.Integral,),
    float: (numbers.Real,),
    complex: (numbers.Complex,),
    bytes: (bytes, bytearray, memoryview),
}


class Mismatch:
    """How a value misses its shape. It is `gross` if an object stands where text or a number should."""

    def __init__(self, detail: str, gross: bool = False) -> None:
        self.detail = detail
        self.gross = gross
        self.steps: list[str | int] = []
        """The path, from the inside out."""


class _PastLimit(Exception):
    pass


class Walk:
    """One check's budget: `room` for the payload's values, and `steps` for the options and fields that are tried."""

    __slots__ = ("depth", "optional", "partial", "room", "steps")

    def __init__(self, max_bytes: int, optional: Collection[str]) -> None:
        self.room = max_bytes // VALUE_BYTES
        self.steps = self.room * _STEPS_PER_VALUE
        self.depth = 0
        self.partial = False
        self.optional = optional

    def spend(self, values: int, steps: int = 0) -> None:
        self.room -= values
        self.steps -= steps
        if self.room < 0 or self.steps < 0 or self.depth >= MAX_DEPTH:
            raise _PastLimit

    def each(self, parts: Any, size: int) -> Mismatch | None:
        """Checks (step, shape, value) triples. A slight mismatch must not hide a gross one that follows it."""
        self.spend(size)
        self.depth += 1
        found = None
        for step, shape, value in parts:
            if type(value) not in shape.exact and (mismatch := shape.check(value, self)):
                mismatch.steps.append(step)
                if mismatch.gross:
                    found = mismatch
                    break
                found = found or mismatch
        self.depth -= 1
        return found


class Shape:
    """A compiled hint. This base class stands for one that cannot be checked."""

    name = "an unsupported type"
    exact: frozenset[type] = frozenset()
    """Types whose every value fits, so that callers can skip `check`."""
    scalar = False
    """Only text or a number fits."""

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        walk.partial = True
        return None

    def wrong(self, value: Any, walk: Walk, fits: bool | None = False) -> Mismatch | None:
        """The mismatch for a value of another type. It is unchecked if `fits` is None, or if it is a proxy."""
        kind = type(value)
        if fits is None or (kind not in ANYTHING.exact and is_proxy(kind)):
            walk.partial = True
            return None
        got = _name(kind) if _name(kind) != self.name else f"{kind.__module__}.{kind.__name__}"
        return Mismatch(f"expected {self.name}, got {got}", self.scalar and _is_structure(kind))

    def judge(self, value: Any, max_bytes: int, optional: Collection[str] = (), at: str = "") -> Checked:
        if value is ABSENT:
            return UNCHECKED
        walk = Walk(max_bytes, optional)
        try:
            mismatch = self.check(value, walk)
        except guarded():  # Past a limit, or changed by another thread.
            return UNCHECKED
        if mismatch is None:
            return UNCHECKED if walk.partial else PASSED
        steps = [at, *reversed(mismatch.steps)] if at else reversed(mismatch.steps)
        return Checked("violated", path_text(steps), mismatch.detail, mismatch.gross)


class Anything(Shape):
    name = "Any"
    exact = frozenset({str, int, float, bool, type(None), list, dict})

    def check(self, value: Any, walk: Walk) -> None:
        return None


UNSUPPORTED: Final = Shape()
ANYTHING: Final = Anything()


class Instance(Shape):
    """A class. One that `may_wrap` a type, such as a descriptor, may be the hint for values of any class."""

    def __init__(self, kind: type, may_wrap: bool = False) -> None:
        self.name = _name(kind)
        self.exact = frozenset({kind, int} if kind is float else {kind})
        self.scalar = kind in (str, int, float)
        self.accepted = _WIDER.get(kind, (kind,))
        # The second is such as EmailStr, whose values are plain text.
        self.may_wrap = may_wrap or declared(kind, "__get_pydantic_core_schema__") is not None

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        fits: bool | None = False
        for accepted in self.accepted:
            if (fits := is_a(type(value), accepted)) and not (self.scalar and type(value) is bool):
                return None
        return self.wrong(value, walk, None if self.may_wrap else fits)


class Choice(Shape):
    """A Literal, or an Enum, whose members' values fit too."""

    def __init__(self, name: str, values: Collection[Any], kind: type | None = None) -> None:
        self.name = name
        self.values = values
        self.exact = frozenset([kind] if kind else [])
        self.scalar = all(isinstance(value, str | int | float | None) for value in values)
        self._plain = {(type(value), value) for value in values if type(value) in _PLAIN}
        self._others = {id(value) for value in values if type(value) not in _PLAIN}
        self._kinds = {type(value) for value in values}

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) in self.exact or id(value) in self._others:
            return None
        bases = [bool] if type(value) is bool else type(value).__mro__
        if (base := next((base for base in bases if base in self._kinds), None)) is None:
            return self.wrong(value, walk)
        if base not in _PLAIN and not issubclass(base, enum.Enum):
            return self.wrong(value, walk, None)
        if base in _PLAIN and (base, _PLAIN[base](value)) in self._plain:
            return None
        return Mismatch(f"expected {self.name}, got another {_name(type(value))}")


class Either(Shape):
    """A union."""

    def __init__(self, options: list[Shape]) -> None:
        self.options = options
        self.name = " | ".join(option.name for option in options)[:_MAX_NAME]
        self.exact = frozenset().union(*(option.exact for option in options))
        self.scalar = any(option.scalar for option in options)

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) in self.exact:
            return None
        walk.spend(1, len(self.options))
        partial, unsure, inner = walk.partial, False, []
        for option in self.options:
            walk.partial = False
            mismatch = option.check(value, walk)
            if mismatch is None and not walk.partial:
                walk.partial = partial
                return None
            if mismatch is None:
                unsure = True
            elif mismatch.steps:
                inner.append(mismatch)
        walk.partial = partial or unsure
        if unsure:
            return None
        if inner:
            return min(inner, key=lambda mismatch: mismatch.gross)
        if mismatch := self.wrong(value, walk):
            # Where a container would do, the wrong kind of container is no gross mismatch.
            mismatch.gross &= all(option.scalar or option.name in ("None", "bool") for option in self.options)
        return mismatch


class Later(Shape):
    """A name that is still being compiled: the inner mention in a recursive alias."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.shape = UNSUPPORTED

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        walk.spend(1)
        return self.shape.check(value, walk)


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
    """A tuple of fixed length."""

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
    """A mapping. Only one that keeps its items in a dict is looked into."""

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
        if issubclass(type(value), dict | MappingProxyType):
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


def _name(kind: type) -> str:
    return "None" if kind is type(None) else kind.__name__


def _is_structure(kind: type) -> bool:
    if issubclass(kind, _SCALARS):
        return False
    return issubclass(kind, (dict, *COLLECTIONS)) or field_names(kind) is not None or not is_printable(kind)
