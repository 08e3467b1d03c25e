"""Finds the signs of garbling that one payload can show. Whether one is a fault, and whose, is for the engine."""

from functools import cache
from typing import TYPE_CHECKING, Any, Final
from zlib import crc32

from msgspec import Struct

from otel_handoff._engine.records import GarbleSign, Side
from otel_handoff._guard import guarded
from otel_handoff._payloads.fingerprints import MAX_OBJECTS, fingerprints, may_hold_objects, pack
from otel_handoff._payloads.values import ABSENT, ATOMS, MAX_BYTES, MAX_DEPTH, VALUE_BYTES, survey

if TYPE_CHECKING:
    from otel_handoff._payloads.garble import TextScanner


class Scan(Struct, frozen=True, gc=False):
    marks: tuple[GarbleSign, ...] = ()
    objects: tuple[int, ...] = ()
    """Fingerprints of the dicts and models in the payload, those in JSON text or a foreign whole-string repr too."""
    complete: bool = True
    """False if a part of the payload lay past a limit."""


_MAX_VALUES: Final = min(MAX_OBJECTS, 2 * MAX_DEPTH)
LARGE: Final = 4096
"""From this length of text on, a payload is surveyed, and its size is noted."""
_CLEAN: Final = Scan()
_UNSEEN: Final = Scan(complete=False)


def glance(value: Any, max_bytes: int, by_name: bool) -> tuple[int, ...] | None:
    """The objects that `scan` would find, if it would find no sign and miss nothing; otherwise None.

    Most payloads are small, plain JSON with ordinary text. This settles those at half the cost of a scan.
    """
    if type(value) is str:
        return None if len(value) >= LARGE or len(value) > max_bytes or may_hold_objects(value) else ()
    texts: list[str] = [*value] if by_name else []
    values = [*value.values()] if by_name else [value]
    dicts = []
    try:
        for item in values:
            if (kind := type(item)) is str:
                if len(item) > LARGE:
                    return None
                texts.append(item)
            elif kind is dict:
                if len(values) + len(item) > _MAX_VALUES:
                    return None
                if item:
                    dicts.append(item)
                    texts += item
                    values += item.values()
            elif kind is list:
                if len(values) + len(item) > _MAX_VALUES:
                    return None
                values += item
            elif kind not in ATOMS:
                return None
        text = "".join(texts)
        if len(text) + VALUE_BYTES * len(values) > max_bytes or len(text) >= LARGE or may_hold_objects(text):
            return None
        objects: tuple[int, ...] = ()
        for fields in dicts:
            objects += (crc32(pack(fields)) or 1,)
        return objects
    except guarded():  # A key that is not text, a lone surrogate, a huge integer, or another thread changed it.
        return None


def scan(value: Any, side: Side, *, foreign: bool = False, by_name: bool = False, max_bytes: int = MAX_BYTES) -> Scan:
    """The signs of garbling in a payload, and the objects that it holds. Never raises.

    `foreign` says that the value came from a framework's span, where a string that is wholly a repr is the
    instrumentation's doing. `by_name` says that it is a call's arguments by name, and so no object itself.
    """
    if value is ABSENT:
        return _UNSEEN
    if type(value) is str and len(value) <= max_bytes and not may_hold_objects(value):
        return _CLEAN
    try:
        seen = survey(value, max_bytes)
        dicts = seen.dicts[1 if by_name else 0 : MAX_OBJECTS]
        objects = fingerprints(dicts, max_bytes) if dicts else ()
        if not may_hold_objects(seen.text):
            return Scan((), objects, not seen.cut)
        scanner = _text_scanner()(side, foreign, max_bytes)
        scanner.read_all(seen.texts, 0)
        objects += fingerprints(scanner.dicts[:MAX_OBJECTS], max_bytes)
        return Scan(tuple(scanner.marks), objects, scanner.complete and not seen.cut)
    except guarded():  # An integer too long to print, or another thread changed the payload.
        return _UNSEEN


@cache
def _text_scanner() -> "type[TextScanner]":
    # Compiling its patterns would double the time that importing this package takes.
    from otel_handoff._payloads.garble import TextScanner

    return TextScanner
