"""Parses JSON that came from anywhere."""

import json
import re
import sys
from itertools import accumulate
from typing import Any, Final

import msgspec

from otel_handoff._guard import guarded
from otel_handoff._payloads.values import ABSENT, MAX_BYTES

MAX_JSON_DEPTH: Final = 1000
"""Python's default recursion limit, which is what stops the parser unless the app has raised it."""

_decode = msgspec.json.Decoder().decode

_NOT_BRACKETS = re.compile(r'(?s)"(?>[^"\\]++|\\.)*+"?|[^\[\]{}"]++')


def parse_json(text: str | bytes, max_bytes: int = MAX_BYTES) -> Any:
    """The value, or `ABSENT` if the text is not JSON, is too long or is nested too deeply."""
    if len(text) > max_bytes:
        return ABSENT
    try:
        if isinstance(text, bytes):
            text = text.decode()
        if sys.getrecursionlimit() > MAX_JSON_DEPTH and len(text) > MAX_JSON_DEPTH and _too_deep(text):
            return ABSENT
        try:
            return _decode(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            # Python's own encoder writes NaN and lone surrogates, which strict JSON forbids.
            lax = isinstance(error, UnicodeError) or "NaN" in text or "Infinity" in text or "\\ud" in text
            return json.loads(text) if lax and text.startswith(("{", "[", '"')) else ABSENT
    except guarded(ValueError, RecursionError):
        return ABSENT


def _too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_JSON_DEPTH:
        return False
    brackets = _NOT_BRACKETS.sub("", text)
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0) > MAX_JSON_DEPTH
