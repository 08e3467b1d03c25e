"""Sees any Python value as JSON, within a budget. Every other check starts from this view."""

import binascii
import datetime
import enum
import inspect
import json
import numbers
from collections import deque
from types import MappingProxyType
from typing import Any, Final

import msgspec

from otel_handoff._guard import guarded
from otel_handoff._payloads.models import declared, fields_of, is_proxy, is_root_model, is_standard, stored_dict

MAX_BYTES: Final = 262_144
"""The default size limit. A payload's size is the length of its text, plus `VALUE_BYTES` for each value in it."""
VALUE_BYTES: Final = 8
MAX_DEPTH: Final = 64


class _Absent(enum.Enum):
    ABSENT = "ABSENT"


ABSENT: Final = _Absent.ABSENT
"""No payload, which is not the same as a payload of None."""

COLLECTIONS: Final = (list, tuple, set, frozenset, deque)
ATOMS: Final = frozenset({int, float, bool, type(None)})
encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Opaque(dict[str, Any]):
    """Stands for what has no JSON form, such as a client or a generator, and for what lies past a limit."""

    __slots__ = ("kind",)

    def __init__(self, kind: type = object) -> None:
        self.kind = kind


class Survey(msgspec.Struct, gc=False):
    """One look at a payload. `scan`, `Digester.of` and schemas take it in place of the payload, to share the work."""

    value: Any
    """Only dicts with text keys, lists, text, numbers, booleans and None: the payload itself if it is so already."""
    texts: list[str]
    """Every string and key."""
    dicts: list[dict[str, Any]]
    """The shallowest first."""
    text: str
    """All of `texts`, joined, for a quick search."""
    cut: bool = False
    """A part lay past a limit, or in a cycle."""
    opaque: bool = False
    """A part has no JSON form."""
    encoded: bytes = b""

    def json(self) -> bytes:
        """The canonical form: keys sorted, no spaces."""
        if not self.encoded:
            self.encoded = canonical(self.value)
        return self.encoded


def survey(value: Any, max_bytes: int = MAX_BYTES) -> Survey:
    """The payload as JSON. Never raises: what cannot be read is cut."""
    if type(value) is Survey:
        return value
    try:
        seen = _survey_plain(value, max_bytes)
        if seen is None:
            copier = _Copier(max_bytes)
            copy = copier.copy(value)
            seen = Survey(copy, copier.texts, copier.dicts[::-1], "".join(copier.texts), copier.cut, copier.opaque)
    except guarded():  # Another thread changed it, or the stack was nearly full.
        return Survey(Opaque(), [], [], "", cut=True)
    return seen


def canonical(value: Any) -> bytes:
    try:
        return encode_sorted(value)
    except UnicodeEncodeError:  # A lone surrogate.
        return json.dumps(value, sort_keys=True).encode()


def _survey_plain(value: Any, max_bytes: int) -> Survey | None:
    """The quick way, with no copy, for a payload that is plain JSON and within the limits."""
    if type(value) is str:
        return Survey(value, [value], [], value) if len(value) <= max_bytes else None
    texts: list[str] = []
    dicts = []
    room = max_bytes // VALUE_BYTES
    level = [value]
    depth = 0
    while level:
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                texts.append(item)
            elif kind is dict:
                room -= len(item)
                if room < 0:
                    return None
                dicts.append(item)
                texts += item
                below += item.values()
            elif kind is list:
                room -= len(item)
                if room < 0:
                    return None
                below += item
            elif kind not in ATOMS:
                return None
        level = below
        depth += 1
        if depth > MAX_DEPTH:
            return None
    try:
        if sum(map(str.__len__, texts)) > room * VALUE_BYTES:
            return None
        return Survey(value, texts, dicts, "".join(texts))
    except guarded(TypeError):  # A key that is not text.
        return None


class _Copier:
    """Builds the JSON view of anything else. It iterates only the built-in containers, so it consumes nothing."""

    def __init__(self, max_bytes: int) -> None:
        self.room = max_bytes
        self.path: set[int] = set()
        self.texts: list[str] = []
        self.dicts: list[dict[str, Any]] = []
        self.cut = False
        self.opaque = False

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            if not self._spend(len(value)):
                return Opaque()
            self.texts.append(value)
            return value
        if kind in ATOMS:
            return value
        if id(value) in self.path or len(self.path) >= MAX_DEPTH or self.room < VALUE_BYTES:
            self.cut = True
            return Opaque()
        self.path.add(id(value))
        result = self._composite(value, kind)
        self.path.remove(id(value))
        return result

    def _composite(self, value: Any, kind: type) -> Any:
        if kind is dict:
            return self._mapping(value.items())
        if kind is MappingProxyType and (shown := stored_dict(value)) is not None:
            return self._mapping(dict.items(shown))
        if kind is list or kind is tuple:
            return self._collection(value, kind)
        if (fields := fields_of(value)) is not None:
            return (
                self.copy(fields["root"]) if "root" in fields and is_root_model(kind) else self._mapping(fields.items())
            )
        if issubclass(kind, dict) and kind is not Opaque:
            return self._mapping(dict.items(value))
        for base in COLLECTIONS:
            if issubclass(kind, base):
                return self._collection(value, base)
        if issubclass(kind, bytes | bytearray):
            size = (bytes if issubclass(kind, bytes) else bytearray).__len__(value)
            return binascii.b2a_base64(value, newline=False).decode() if self._spend(size) else Opaque()
        if (scalar := _scalar(value, kind)) is not ABSENT:
            return self.copy(scalar)
        self.opaque = True
        return value if kind is Opaque else Opaque(kind)

    def _mapping(self, items: Any) -> dict[str, Any]:
        if not self._spend(len(items) * VALUE_BYTES):
            return Opaque()
        result = {}
        for key, item in items:
            if type(key) is str and len(key) <= self.room:
                self.room -= len(key)
                self.texts.append(key)
            else:
                key = key_text(self.copy(key))
            result[key] = item if type(item) in ATOMS else self.copy(item)
        self.dicts.append(result)
        return result

    def _collection(self, value: Any, base: Any) -> Any:
        if not self._spend(base.__len__(value) * VALUE_BYTES):
            return Opaque()
        items = [self.copy(item) for item in base.__iter__(value)]
        return sorted(items, key=canonical) if base is set or base is frozenset else items

    def _spend(self, size: int) -> bool:
        if size > self.room:
            self.cut = True
            return False
        self.room -= size
        return True


def key_text(key: Any) -> str:
    """A key as JSON spells it."""
    return key if type(key) is str else canonical(key).decode()


def _scalar(value: Any, kind: type) -> Any:
    """What JSON encoders commonly write for a value that stands for text or a number.

    It is read with the methods of its nearest class from the standard library or NumPy, never with a subclass's.
    """
    if issubclass(kind, enum.Enum):
        return ABSENT if value is ABSENT else object.__getattribute__(value, "_value_")
    base: Any = next(base for base in kind.__mro__ if is_standard(base) or base.__module__ == "numpy")
    if issubclass(kind, str):
        return str.__str__(value)
    if inspect.isabstract(base):
        return ABSENT
    if issubclass(base, numbers.Integral):
        return base.__int__(value)
    if issubclass(base, numbers.Number) and hasattr(base, "__float__") and not issubclass(base, complex):
        # Two long decimals that round to one float must not get one digest.
        number = base.__float__(value)
        is_exact = base.__eq__(value, number) is True or base.__eq__(value, base(repr(number)))
        return number if is_exact else ABSENT
    if issubclass(base, datetime.date | datetime.time):
        return base.isoformat(value)
    # By name, since importing uuid would cost more than the rest of this module.
    if base.__module__.partition(".")[0] in ("pathlib", "uuid", "ipaddress") and base.__str__ is not object.__str__:
        return ABSENT if declared(kind, "__getattr__") or is_proxy(kind) else base.__str__(value)
    return ABSENT
