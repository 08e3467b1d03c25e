"""Most payloads are small, plain JSON with ordinary text. One pass settles those, at half the cost of a scan."""

from typing import Any, Final
from zlib import crc32

from otel_handoff._guard import guarded
from otel_handoff._payloads.objects import MAX_OBJECTS, may_hold_objects, pack
from otel_handoff._payloads.values import ATOMS, MAX_DEPTH, VALUE_BYTES

_MAX_VALUES: Final = min(MAX_OBJECTS, 2 * MAX_DEPTH)
_MAX_TEXT: Final = 32_768


def glance(value: Any, max_bytes: int, by_name: bool) -> tuple[int, ...] | None:
    """The objects that `scan` would find, if it would find no mark and miss nothing; otherwise None."""
    if type(value) is str:
        return None if len(value) > max_bytes or may_hold_objects(value) else ()
    texts: list[str] = [*value] if by_name else []
    values = [*value.values()] if by_name else [value]
    dicts = []
    try:
        for item in values:
            if (kind := type(item)) is str:
                if len(item) > _MAX_TEXT:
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
        if len(text) + VALUE_BYTES * len(values) > max_bytes or len(text) > _MAX_TEXT or may_hold_objects(text):
            return None
        objects: tuple[int, ...] = ()
        for fields in dicts:
            objects += (crc32(pack(fields)) or 1,)
        return objects
    except guarded():  # A key that is not text, a lone surrogate, a huge integer, or another thread changed it.
        return None
