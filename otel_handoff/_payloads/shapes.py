"""Types, compiled into checks. `hints.py` builds them."""

import enum
import numbers
from collections.abc import Collection
from typing import Any, Final

from otel_handoff._guard import guarded
from otel_handoff._payloads.checked import PASSED, UNCHECKED, Checked, path_text
from otel_handoff._payloads.models import field_names, is_printable
from otel_handoff._payloads.values import ABSENT, COLLECTIONS, MAX_DEPTH, VALUE_BYTES

_SCALARS: Final = (type(None), str, bytes, bytearray, numbers.Number, enum.Enum)
_WIDER: Final[dict[type, Any]] = {
    int: numbers.Integral,
    float: numbers.Real,
    complex: numbers.Complex,
    bytes: (bytes, bytearray, memoryview),
}


class Mismatch:
    def __init__(self, detail: str, gross: bool = False) -> None:
        self.detail = detail
        self.gross = gross
        self.steps: list[str | int] = []
        """The path, from the inside out."""


class _PastLimit(Exception):
    pass


class Walk:
    """One check's budget."""

    __slots__ = ("depth", "optional", "partial", "room")

    def __init__(self, max_bytes: int, optional: Collection[str]) -> None:
        self.room = max_bytes // VALUE_BYTES
        self.depth = 0
        self.partial = False
        self.optional = optional

    def spend(self, values: int) -> None:
        self.room -= values
        if self.room < 0 or self.depth >= MAX_DEPTH:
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
    """This base class stands for a hint that cannot be checked."""

    name = "an unsupported type"
    exact: frozenset[type] = frozenset()
    """Types whose every value fits, so that callers can skip `check`."""
    scalar = False
    """Only text or a number fits."""

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        walk.partial = True
        return None

    def wrong(self, value: Any) -> Mismatch:
        kind = type(value)
        got = _name(kind) if _name(kind) != self.name else f"{kind.__module__}.{kind.__name__}"
        return Mismatch(f"expected {self.name}, got {got}", self.scalar and _is_structure(kind))

    def judge(self, value: Any, max_bytes: int, optional: Collection[str] = (), at: str = "") -> Checked:
        if value is ABSENT:
            return UNCHECKED
        walk = Walk(max_bytes, optional)
        try:
            mismatch = self.check(value, walk)
        except guarded():  # Past a limit, changed by another thread, or a class that refuses `isinstance`.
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
    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.name = _name(kind)
        self.exact = frozenset({kind, int} if kind is float else {kind})
        self.scalar = kind in (str, int, float)
        self.accepted = _WIDER.get(kind, kind)

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if isinstance(value, self.accepted) and not (self.scalar and type(value) is bool):
            return None
        if hasattr(self.kind, "__get_pydantic_core_schema__"):  # Such as EmailStr, whose values are plain text.
            return super().check(value, walk)
        return self.wrong(value)


class Choice(Shape):
    """A Literal, or an Enum, whose members' values fit too."""

    def __init__(self, name: str, values: Collection[Any], kind: type | None = None) -> None:
        self.name = name
        self.values = values
        self.exact = frozenset([kind] if kind else [])
        self.scalar = all(isinstance(value, str | int | float | None) for value in values)

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) in self.exact:
            return None
        same_type = [
            choice
            for choice in self.values
            if isinstance(value, type(choice)) and (type(value) is bool) == (type(choice) is bool)
        ]
        if not same_type:
            return self.wrong(value)
        return None if value in same_type else Mismatch(f"expected {self.name}, got another {_name(type(value))}")


class Either(Shape):
    def __init__(self, options: list[Shape]) -> None:
        self.options = options
        self.name = " | ".join(option.name for option in options)
        self.exact = frozenset().union(*(option.exact for option in options))
        self.scalar = any(option.scalar for option in options)

    def check(self, value: Any, walk: Walk) -> Mismatch | None:
        if type(value) in self.exact:
            return None
        walk.spend(1)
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
        mismatch = self.wrong(value)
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


def _name(kind: type) -> str:
    return "None" if kind is type(None) else kind.__name__


def _is_structure(kind: type) -> bool:
    if issubclass(kind, _SCALARS):
        return False
    return issubclass(kind, (dict, *COLLECTIONS)) or field_names(kind) is not None or not is_printable(kind)
