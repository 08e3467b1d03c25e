"""Finds the signs of garbling that one payload can show. Whether one is a fault, and whose, is for the engine."""

import re
from collections.abc import Iterable
from typing import Any, Final
from zlib import crc32

from msgspec import Struct

from otel_handoff._engine.records import Mark, Side
from otel_handoff._payloads.json_text import parse_json
from otel_handoff._payloads.prose import Prose
from otel_handoff._payloads.reprs import ReprReader
from otel_handoff._payloads.values import ABSENT, MAX_BYTES, canonical, survey

MAX_OBJECTS: Final = 128
"""Fingerprints of one payload's own dicts, and as many again of those in its text. The shallowest are kept."""
MAX_MARKS: Final = 32
MAX_SUSPECTS: Final = 128
"""Places in one payload that are examined for the prose around them."""
MAX_WRAPPINGS: Final = 4
"""JSON or a repr inside a string, inside JSON, and so on."""

_JAVASCRIPT = re.compile(r"\[object (Object|Promise)\]")
_DEFAULT_REPR = re.compile(
    r"<(?:(?:\w|\.(?:<locals>)?){1,200}+ object|built-in method \w{1,80}+ of [\w.]{1,200}+ object"
    r"|(?:function|(?:coroutine|generator|async_generator) object) (?:\w|\.|<\w{1,9}+>){1,200}+"
    r") at 0x[0-9a-fA-F]{4,16}+>"
)
_REPR_HINT = re.compile(r"\((?:\w{1,64}+)=|\{-?\d{1,20}+: ")
_REPR_START = re.compile(
    r"\{(?:\s{0,9}'|-?\d{1,20}+: )|(?<![A-Za-z0-9_])(?:[A-Z]\w{0,63}+|namespace)(?:\[[\w, ]{1,64}\])?\(\w{1,64}+="
    r"|(?<![A-Za-z0-9_?&;/-])[A-Za-z_]\w{0,63}+=(?=[-'\"\d\[{(<A-Z]|[a-z_.]{1,40}+\()"
)
_OPENS_AS_REPR = re.compile(r"""[\[({]{0,9}+(?:<|[\w.]{1,200}+\(|\w{1,64}+=)|[\[({]{1,9}+['"\d]""")
_FENCED_JSON = re.compile(r"```(?:json)?\s*+([\[{].*)```", re.DOTALL)


class Scan(Struct, frozen=True, gc=False):
    marks: tuple[Mark, ...] = ()
    objects: tuple[int, ...] = ()
    """Fingerprints of the dicts and models in the payload, those written as JSON or as a whole-string repr too."""
    complete: bool = True
    """False if a part of the payload lay past a limit."""


_CLEAN: Final = Scan()
_UNSEEN: Final = Scan(complete=False)


def scan(value: Any, side: Side, *, foreign: bool = False, by_name: bool = False, max_bytes: int = MAX_BYTES) -> Scan:
    """Never raises.

    `foreign` says that the value came from a framework's span, where a string that is wholly a repr is the
    instrumentation's doing. `by_name` says that it is a call's arguments by name, and so no object itself.
    """
    if value is ABSENT:
        return _UNSEEN
    if type(value) is str and len(value) <= max_bytes and not _may_hold_objects(value):
        return _CLEAN
    try:
        seen = survey(value, max_bytes)
        dicts = seen.dicts[1 if by_name else 0 : MAX_OBJECTS]
        objects = _fingerprints(dicts, max_bytes) if dicts else ()
        if not _may_hold_objects(seen.text):
            return Scan((), objects, not seen.cut)
        scanner = _TextScanner(side, foreign, max_bytes)
        scanner.read_all(seen.texts, 0)
        objects += _fingerprints(scanner.dicts[:MAX_OBJECTS], max_bytes)
        return Scan(tuple(scanner.marks), objects, scanner.complete and not seen.cut)
    except Exception:  # An integer too long to print, or another thread changed the payload.
        return _UNSEEN


def _may_hold_objects(text: str) -> bool:
    # A search for one character is far quicker than one for a word.
    return "{" in text or "=" in text or ("[" in text and "[object " in text) or ("<" in text and " at 0x" in text)


def _fingerprints(dicts: Iterable[dict[str, Any]], max_bytes: int) -> tuple[int, ...]:
    found = []
    room = 4 * max_bytes  # Nested dicts are encoded again at each level.
    for fields in dicts:
        if fields:
            encoded = canonical(fields)
            found.append(crc32(encoded) or 1)
            room -= len(encoded)
            if room < 0:
                break
    return tuple(found)


class _TextScanner:
    def __init__(self, side: Side, foreign: bool, max_bytes: int) -> None:
        self.side = side
        self.foreign = foreign
        self.max_bytes = max_bytes
        self.marks: dict[Mark, None] = {}
        self.dicts: list[dict[str, Any]] = []
        self.complete = True
        self.reader = ReprReader()
        self.suspects = MAX_SUSPECTS
        self.prose: Prose | None = None

    def read_all(self, texts: list[str], wrappings: int) -> None:
        for text in dict.fromkeys(texts):
            if len(text) > 5 and _may_hold_objects(text):
                if wrappings > MAX_WRAPPINGS:
                    self.complete = False
                else:
                    self._read(text.strip(), wrappings)
        if self.reader.tokens < 0:
            self.complete = False

    def _read(self, text: str, wrappings: int) -> None:
        if self._read_as_json(text, wrappings):
            return
        opens_as_repr = _OPENS_AS_REPR.match(text) is not None
        if opens_as_repr and self._read_as_repr(text, wrappings):
            return
        self.prose = None
        if "[object " in text:
            for found in _JAVASCRIPT.finditer(text):
                self._mark_in_prose(text, *found.span(), Mark(self.side, found[1].lower()))
        if self.foreign and opens_as_repr and not text.startswith("<"):
            return  # A repr that was truncated, or that holds one of some class's own making.
        if " at 0x" in text:
            for found in _DEFAULT_REPR.finditer(text):
                self._mark_in_prose(text, *found.span(), self._default_repr(found[0]))
        if "{'" in text or "='" in text or _REPR_HINT.search(text):
            self._find_reprs(text)

    def _read_as_json(self, text: str, wrappings: int) -> bool:
        fenced = _FENCED_JSON.fullmatch(text)
        if not (fenced or text.startswith(("{", "["))):
            return False
        value = parse_json(fenced[1] if fenced else text, self.max_bytes)
        if value is ABSENT:
            return False
        seen = survey(value, self.max_bytes)
        self.dicts += seen.dicts[:MAX_OBJECTS]
        self.complete &= not seen.cut
        if not fenced and _may_hold_objects(seen.text):
            self.read_all(seen.texts, wrappings + 1)
        return True

    def _read_as_repr(self, text: str, wrappings: int) -> bool:
        reader = self.reader
        if reader.read(text, 0) is ABSENT or reader.position < len(text):
            return False
        dicts = reader.dicts[: -MAX_OBJECTS - 1 : -1]
        self.dicts += dicts
        if not self.foreign:
            self._mark_dicts(dicts)
            if " at 0x" in text:
                self.prose = None
                for found in _DEFAULT_REPR.finditer(text):
                    self._mark_in_prose(text, *found.span(), self._default_repr(found[0]))
        self.read_all(reader.texts, wrappings + 1)
        return True

    def _find_reprs(self, text: str) -> None:
        reader = self.reader
        position = 0
        while reader.tokens >= 0 and (found := _REPR_START.search(text, position)):
            reader.read(text, found.start())
            position = max(reader.position, found.end())
            if reader.dicts and self._in_prose(text, found.start(), position):
                self._mark_dicts(reader.dicts[::-1])

    def _default_repr(self, text: str) -> Mark:
        return Mark(self.side, f"repr:{crc32(text.encode()):08x}")

    def _mark_dicts(self, dicts: list[dict[str, Any]]) -> None:
        for fingerprint in _fingerprints(dicts[:MAX_MARKS], self.max_bytes):
            self._mark(Mark(self.side, "dict", fingerprint))

    def _mark_in_prose(self, text: str, start: int, end: int, mark: Mark) -> None:
        if mark not in self.marks and self._in_prose(text, start, end):
            self._mark(mark)

    def _mark(self, mark: Mark) -> None:
        if len(self.marks) < MAX_MARKS:
            self.marks[mark] = None

    def _in_prose(self, text: str, start: int, end: int) -> bool:
        self.suspects -= 1
        if self.suspects < 0:
            self.complete = False
            return False
        if self.prose is None:
            self.prose = Prose(text)
        return self.prose.holds(start, end)
