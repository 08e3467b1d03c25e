"""Fingerprints, by which one object is known in a payload, in JSON text and in a repr, in any process."""

from typing import Any, Final
from zlib import crc32

import msgspec

from otel_handoff._payloads.values import canonical

MAX_OBJECTS: Final = 128
"""Fingerprints of one payload's own dicts, and as many again of those in its text. The shallowest are kept."""

pack = msgspec.msgpack.Encoder(order="sorted").encode
"""Twice as quick as JSON, which has to escape its text."""


def fingerprints(dicts: list[dict[str, Any]], max_bytes: int) -> tuple[int, ...]:
    """They have no key, so they must never be exported."""
    found = []
    room = 4 * max_bytes  # Nested dicts are encoded again at each level.
    for fields in dicts:
        if fields:
            try:
                encoded = pack(fields)
            except (OverflowError, UnicodeEncodeError):  # A huge integer, or a lone surrogate.
                encoded = canonical(fields)
            found.append(crc32(encoded) or 1)
            room -= len(encoded)
            if room < 0:
                break
    return tuple(found)


def may_hold_objects(text: str) -> bool:
    # A search for one character is far quicker than one for a word.
    return (
        "{" in text
        or ("=" in text and ("(" in text or "='" in text or '="' in text))
        or ("[" in text and "[object " in text)
        or ("<" in text and " at 0x" in text)
    )
