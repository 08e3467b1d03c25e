"""Most payloads are small, plain JSON with ordinary text. One pass settles those, at half the cost of a scan."""

from typing import Any, Final
from zlib import crc32

from otel_handoff._payloads.objects import MAX_OBJECTS, may_hold_objects
from otel_handoff._payloads.values import ATOMS, MAX_DEPTH, VALUE_BYTES, encode_sorted

_MAX_VALUES: Final = min(MAX_OBJECTS, 2 * MAX_DEPTH)
_MAX_TEXT: Final = 32_768


def glance(value: Any, max_bytes: int, by_name: bool) -> tuple[int, ...] | None:
    """The objects that `scan` would find, if it would find no mark and miss nothing; otherwise None."""
    if type(value) is str:
        return None if len(value) > max_bytes or may_hold_objects(value) else ()
    texts: list[str] = []
    dicts = []
    values = [*value.values()] if by_name else [value]
    try:
        for item in values:
            if type(item) is str:
                texts.append(item)
            elif type(item) is dict:
                if len(values) + len(item) > _MAX_VALUES:
                    return None
                if item:
                    dicts.append(item)
                    texts += item
                    values += item.values()
            elif type(item) is list:
                if len(values) + len(item) > _MAX_VALUES:
                    return None
                values += item
            elif type(item) not in ATOMS:
                return None
        if by_name:
            texts += value
        size = sum(map(len, texts)) + VALUE_BYTES * len(values)
        if size > max_bytes or size > _MAX_TEXT or may_hold_objects("".join(texts)):
            return None
        return tuple(map(crc32, map(encode_sorted, dicts))) if dicts else ()
    except Exception:  # A key that is not text, a lone surrogate, or another thread changed the payload.
        return None
