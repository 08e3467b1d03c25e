"""Reads Python reprs back into their JSON view. `ast` cannot: it fails on `<...>`, and on text that goes on."""

import datetime
import re
from typing import Any, Final

from otel_handoff._guard import guarded
from otel_handoff._payloads.values import ABSENT, MAX_DEPTH, Opaque, canonical, key_text

MAX_TOKENS: Final = 10_000
"""Of all the reprs in one payload."""

_TOKEN = re.compile(
    r"""\s{0,200}+(?:
        (?P<text>b?(?:'(?>[^'\\\n]++|\\.)*+'|"(?>[^"\\\n]++|\\.)*+"))
      | (?P<number>-?\d{1,100}+(?:\.\d{1,100}+)?(?:e[-+]\d{1,3})?)
      | (?P<enum><[\w.|]{1,200}+:\ )
      | (?P<angle><(?>[^<>\n]{1,300}+|<[^<>\n]{0,300}+>){1,8}+>)
      | (?P<call>[A-Za-z_](?>\w|\.(?=[\w<])|<locals>){0,200}+(?:\[[\w\[\], .]{1,100}\](?=\())?\()
      | (?P<name>[A-Za-z_]\w{0,200}+(?>\.\w{1,200}+){0,8}+|\.\.\.)
      | (?P<open>[\[{(])
    )""",
    re.VERBOSE,
)
_FIELD = re.compile(r"\s{0,200}+([^\W\d]\w{0,63}+)=")
_PUNCTUATION = re.compile(r"\s{0,200}+([,:\]})>])")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_NAMES = {"None": None, "True": True, "False": False, "nan": float("nan"), "inf": float("inf")}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


class _NoRepr(Exception):
    pass


class ReprReader:
    """Reads the reprs of one payload. `position` only moves forward, even on failure, so the time is linear."""

    def __init__(self) -> None:
        self.tokens = MAX_TOKENS
        self.text = ""
        self.position = 0
        self.dicts: list[dict[str, Any]] = []
        """The dicts and models that the last read completed, the innermost first."""
        self.texts: list[str] = []

    def read(self, text: str, start: int) -> Any:
        """The value whose repr begins at `start`, or `ABSENT`."""
        self.text, self.position, self.dicts, self.texts = text, start, [], []
        try:
            return self._bare_fields() if _FIELD.match(text, start) else self._value(0)
        except _NoRepr:
            return ABSENT

    def _bare_fields(self) -> dict[str, Any]:
        """`a=1 b='x'`, as `str()` gives for a pydantic model."""
        fields = {}
        while field := _FIELD.match(self.text, self.position):
            self.position = field.end()
            fields[field[1]] = self._value(1)
            if not self.text.startswith(" ", self.position):
                break
        # People write `x=5` and `query='tea'` on purpose.
        if len(fields) > 1 and self.texts:
            self.dicts.append(fields)
        return fields

    def _value(self, depth: int) -> Any:
        self.tokens -= 1
        token = _TOKEN.match(self.text, self.position)
        if token is None or self.tokens < 0 or depth > MAX_DEPTH:
            raise _NoRepr
        self.position = token.end()
        kind = token.lastgroup or ""
        word = token[kind]
        if kind == "text":
            return Opaque() if word[0] == "b" else self._string(word[1:-1])
        if kind == "number":
            return float(word) if "." in word or "e" in word else int(word)
        if kind == "name":
            if depth == 0:
                raise _NoRepr
            return _NAMES[word] if word in _NAMES else Opaque()
        if kind == "enum":
            value = self._value(depth + 1)
            self._expect(">")
            return value
        if kind == "angle":
            return Opaque()
        if kind == "call":
            return self._call(word[:-1], depth + 1)
        return self._container(word, depth + 1)

    def _string(self, body: str) -> str:
        text = _ESCAPE.sub(_unescape, body) if "\\" in body else body
        self.texts.append(text)
        return text

    def _container(self, opener: str, depth: int) -> Any:
        items, pairs = [], {}
        closer = _CLOSERS[opener]
        while not self._take(closer):
            item = self._value(depth)
            if opener == "{" and self._take(":"):
                pairs[key_text(item)] = self._value(depth)
            else:
                items.append(item)
            if not self._take(","):
                self._expect(closer)
                break
        if opener != "{":
            return items
        if items:
            return sorted(items, key=canonical)
        self.dicts.append(pairs)
        return pairs

    def _call(self, name: str, depth: int) -> Any:
        items, fields = [], {}
        while not self._take(")"):
            if field := _FIELD.match(self.text, self.position):
                self.position = field.end()
                fields[field[1]] = self._value(depth)
            else:
                items.append(self._value(depth))
            if not self._take(","):
                self._expect(")")
                break
        if fields and not items:
            self.dicts.append(fields)
            return fields
        return _constructed(name, items, fields)

    def _take(self, punctuation: str) -> bool:
        found = _PUNCTUATION.match(self.text, self.position)
        if found is None or found[1] != punctuation:
            return False
        self.position = found.end()
        return True

    def _expect(self, punctuation: str) -> None:
        if not self._take(punctuation):
            raise _NoRepr


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)


def _constructed(name: str, items: list[Any], fields: dict[str, Any]) -> Any:
    """What `survey` gives for the standard library's values."""
    try:
        if name in ("datetime.datetime", "datetime.date", "datetime.time"):
            return getattr(datetime, name.partition(".")[2])(*items).isoformat() + ("+00:00" if fields else "")
        if name == "Decimal":
            return float(items[0])
        if name in ("set", "frozenset", "deque"):
            return items[0] if items else []
        if name.endswith(("UUID", "Path", "Address", "OrderedDict", "defaultdict", "Counter")) or name[:3] == "np.":
            return items[-1]
    except guarded(TypeError, ValueError, IndexError, OverflowError):
        pass
    return Opaque()
