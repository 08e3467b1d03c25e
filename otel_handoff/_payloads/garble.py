"""Finds stringified objects in text."""

import re
from typing import Any, Final
from zlib import crc32

from otel_handoff._engine.records import GarbleSign, Side
from otel_handoff._payloads.fingerprints import MAX_OBJECTS, fingerprints, may_hold_objects
from otel_handoff._payloads.json_text import parse_json
from otel_handoff._payloads.prose import Prose
from otel_handoff._payloads.reprs import ReprReader
from otel_handoff._payloads.values import ABSENT, survey

MAX_MARKS: Final = 32
MAX_SUSPECTS: Final = 128
"""Places in one payload that are examined for the prose around them."""
MAX_TEXTS: Final = 2000
"""Strings of one payload that are read closely, because a quick search could not clear them."""
MAX_WRAPPINGS: Final = 4
"""JSON or a repr inside a string, inside JSON, and so on."""

_JAVASCRIPT = re.compile(r"\[object (Object|Promise)\]")
_DEFAULT_REPR = re.compile(
    r"<(?:(?>\w|\.(?:<locals>)?){1,200}+ object|built-in method \w{1,80}+ of [\w.]{1,200}+ object"
    r"|(?:function|(?:coroutine|generator|async_generator) object) (?>\w|\.|<\w{1,9}+>){1,200}+"
    r") at 0x[0-9a-fA-F]{4,16}+>"
)
_REPR_HINT = re.compile(r"""\(\w{1,64}+=|\{(?:-?\d{1,20}+: |"[^"'\n]{0,64}+')""")
_REPR_START = re.compile(
    r"""\{(?:\s{0,9}'|-?\d{1,20}+: |"[^"'\n]{0,64}+')"""
    r"|(?<![A-Za-z0-9_])(?:[A-Z]\w{0,63}+|namespace)(?:\[[\w, ]{1,64}\])?\(\w{1,64}+="
    r"|(?<![A-Za-z0-9_?&;/-])[A-Za-z_]\w{0,63}+=(?=[-'\"\d\[{(<A-Z]|[a-z_.]{1,40}+\()"
)
_OPENS_AS_REPR = re.compile(r"""[\[({]{0,9}+(?:<|[\w.]{1,200}+\(|\w{1,64}+=)|[\[({]{1,9}+['"\d]""")
_MORE_REPRS = re.compile(rf"[,\s]{{0,9}}+(?:{_OPENS_AS_REPR.pattern})")
_FIELD = re.compile(r"\w{1,64}+=")
_MORE_FIELDS = re.compile(r"[^\n=]{0,200}+=")
_FENCED_JSON = re.compile(r"```(?:json)?\s*+([\[{].*)```", re.DOTALL)


class TextScanner:
    """Reads one payload's strings, and collects the signs of garbling and the dicts that they spell out."""

    def __init__(self, side: Side, foreign: bool, max_bytes: int) -> None:
        self.side = side
        self.foreign = foreign
        self.max_bytes = max_bytes
        self.marks: dict[GarbleSign, None] = {}
        self.dicts: list[dict[str, Any]] = []
        self.complete = True
        self.reader = ReprReader()
        self.suspects = MAX_SUSPECTS
        self.texts = MAX_TEXTS
        self.prose: Prose | None = None
        """Of the text in hand, once it has a suspect."""

    def read_all(self, texts: list[str], wrappings: int) -> None:
        for text in dict.fromkeys(texts):
            if len(text) > 5 and may_hold_objects(text):
                self.texts -= 1
                if wrappings > MAX_WRAPPINGS or self.texts < 0:
                    self.complete = False
                else:
                    self._read(text, wrappings)
        if self.reader.tokens < 0:
            self.complete = False

    def _read(self, text: str, wrappings: int) -> None:
        self.prose = None
        whole = text.strip()
        if self._read_as_json(whole, wrappings) or self._read_as_repr(whole, wrappings):
            return
        if "[object " in text:
            for found in _JAVASCRIPT.finditer(text):
                self._mark_in_prose(text, *found.span(), GarbleSign(self.side, found[1].lower()))
        self._find_default_reprs(text)
        if "{'" in text or "='" in text or _REPR_HINT.search(text):
            self._find_reprs(text)

    def _read_as_repr(self, text: str, wrappings: int) -> bool:
        if not _OPENS_AS_REPR.match(text):
            return False
        reader = self.reader
        read = reader.read(text, 0) is not ABSENT
        if read and reader.position == len(text):
            self._take_whole_repr(text, wrappings)
            return True
        if not self.foreign:
            return False
        # It may be truncated, or hold a repr of some class's own making. Or it is prose that only begins with one.
        if not read:
            return reader.tokens < 0 or bool(reader.texts) or text[0].isalpha()
        more = _MORE_FIELDS if _FIELD.match(text) else _MORE_REPRS
        return more.match(text, reader.position) is not None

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
        if not fenced and may_hold_objects(seen.text):
            self.read_all(seen.texts, wrappings + 1)
        return True

    def _take_whole_repr(self, text: str, wrappings: int) -> None:
        dicts = self.reader.dicts[: -MAX_OBJECTS - 1 : -1]
        if self.foreign:
            self.dicts += dicts
        else:  # The app made this text. If it counted as an object too, every `return str(result)` would be a fault.
            self._mark_dicts(dicts)
            self._find_default_reprs(text)
        self.read_all(self.reader.texts, wrappings + 1)

    def _find_default_reprs(self, text: str) -> None:
        if " at 0x" in text:
            for found in _DEFAULT_REPR.finditer(text):
                self._mark_in_prose(text, *found.span(), GarbleSign(self.side, f"repr:{crc32(found[0].encode()):08x}"))

    def _find_reprs(self, text: str) -> None:
        reader = self.reader
        position = 0
        while reader.tokens >= 0 and (found := _REPR_START.search(text, position)):
            reader.read(text, found.start())
            position = max(reader.position, found.end())
            if reader.dicts and self._in_prose(text, found.start(), position):
                self._mark_dicts(reader.dicts[::-1])

    def _mark_dicts(self, dicts: list[dict[str, Any]]) -> None:
        for fingerprint in fingerprints(dicts[:MAX_MARKS], self.max_bytes):
            self._mark(GarbleSign(self.side, "dict", fingerprint))

    def _mark_in_prose(self, text: str, start: int, end: int, mark: GarbleSign) -> None:
        if mark not in self.marks and self._in_prose(text, start, end):
            self._mark(mark)

    def _mark(self, mark: GarbleSign) -> None:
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
