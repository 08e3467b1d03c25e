"""JSON as exporters and logs really hold it.

`loads` reads one value that may have NaN, raw control characters, broken UTF-8 or halves of surrogate pairs. `pieces`
finds the objects in text that is not one value: several on a line, among other output, or beside damage.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from otel_handoff._readers.read_limits import TOO_DEEP

Piece = tuple[int, Literal["value", "damage", "text"], Any]
"""A line's number from zero, and the value that begins there or the reason why none does."""

CUT_OFF = "cut off or damaged JSON"

_FILLER = re.compile(r"[\s,\[\]\ufeff\x1e]*")  # the brackets of a top-level array, so that its elements are read
_OPENING = re.compile(r'\{\s*(?:"|$)')
_REMARK = re.compile(r'(?:```|# |// )[^\n"]*$', re.MULTILINE)  # with no quote, it is not the tail of a cut line
_LAST_COMMA = re.compile(r",\s*[}\]]")
_GLUED = re.compile(r'\{"(?:resourceSpans|schemaVersion)"|\{\r?$', re.MULTILINE)
"""The start of a document in mid-line: after a log's prefix, or after a line that a kill cut short."""

_LENIENT = json.JSONDecoder(strict=False)

# Escaped backslashes and whole pairs are matched first, so that only a lone half is left for the group.
_LONE_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.ASCII | re.IGNORECASE)


def mended(data: bytes) -> str:
    """The text, with U+FFFD for all that no terminal or file could take."""
    text = data.decode(errors="replace")
    if "\\ud" in text or "\\uD" in text:
        return _LONE_SURROGATE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)
    return text


def loads(data: bytes) -> Any:
    """One JSON value. Raises ValueError."""
    try:
        try:
            return msgspec.json.decode(data)
        except (ValueError, msgspec.DecodeError):
            return _LENIENT.decode(mended(data).removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def pieces(text: str) -> Iterator[Piece]:
    """Each object in the text, and each stretch of damage or of other text between them."""
    at = line = counted = open_arrays = 0
    # An error costs time in proportion to where it lies, so endless damage would take the square of its length.
    effort = 2**24 + 16 * len(text)
    while True:
        filler = _FILLER.match(text, at)
        assert filler  # it matches nothing, too
        open_arrays += filler[0].count("[") - filler[0].count("]")
        at = filler.end()
        upto = at if at < len(text) else len(text.rstrip())
        line += text.count("\n", counted, upto)
        counted = upto
        if at == len(text):
            if open_arrays > 0:
                yield line, "damage", CUT_OFF
            return
        if not _OPENING.match(text, at):
            if not _REMARK.match(text, at):
                yield line, "text", "not JSON"
            at = _resume(text, at, indented=False)
            open_arrays = 0
            continue
        try:
            value, at = _LENIENT.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            yield line, "damage", TOO_DEEP if isinstance(error, RecursionError) else _fault(text, at, error)
            effort -= error.pos if isinstance(error, json.JSONDecodeError) else 2**18 + at
            if effort < 0:
                return
            at = _resume(text, at, indented=text[at + 1 : at + 2] in "\r\n")
            open_arrays = 0
        else:
            yield line, "value", value


def _fault(text: str, at: int, error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        comma = text.rfind(",", at, error.pos + 1)  # Python versions place the error on the comma or after it
        if (match := _LAST_COMMA.match(text, max(comma, at))) and match.end() > error.pos:
            return "JSON allows no comma before a closing bracket"
    return CUT_OFF


def _resume(text: str, at: int, indented: bool) -> int:
    """Where to go on after the document, or the line of text, that begins at `at`."""
    if indented:
        before = text[max(at - 80, 0) : at].rpartition("\n")[2]
        depth = len(before) - len(before.lstrip())
        sibling = re.compile(rf"\n[ \t]{{0,{depth}}}(?=\{{)").search(text, at)
        return sibling.end() if sibling else len(text)
    end = text.find("\n", at)
    end = len(text) if end < 0 else end
    glued = _GLUED.search(text, at + 1, end)
    if glued and (glued[0].endswith('"') or (text[at] != "{" and text.startswith('\n    "name"', end))):
        return glued.start()
    return end
