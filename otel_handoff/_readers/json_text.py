"""JSON as exporters really write it: with NaN, raw control characters, broken UTF-8 and halves of surrogate pairs."""

import json
import re
from typing import Any

import msgspec

from otel_handoff._readers.limits import TOO_DEEP

LENIENT = json.JSONDecoder(strict=False)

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
            return LENIENT.decode(mended(data).removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
