"""Ids, times, enums and attribute values, in every spelling that exporters use. Bad ones raise ValueError."""

import binascii
import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from otel_handoff._readers.read_limits import MAX_NESTING, TOO_DEEP
from otel_handoff._span import SpanKind, Status

KINDS: tuple[SpanKind, ...] = ("internal", "internal", "server", "client", "producer", "consumer")
STATUSES: tuple[Status, ...] = ("unset", "ok", "error")
"""Both in the order of OTLP's numbers."""

REMOTE_PARENT = 0x200
REMOTE_KNOWN = 0x100
"""Bits of an OTLP span's flags."""

RANDOM = 0x02
SAMPLED_OR_RANDOM = 0x03
"""Many exporters write no trace flags, so a clear `sampled` bit says something only beside `random`."""

_KIND_OF: dict[object, SpanKind] = {key: kind for n, kind in enumerate(KINDS) for key in (n, str(n), kind)}
_STATUS_OF: dict[object, Status] = {key: status for n, status in enumerate(STATUSES) for key in (n, str(n), status)}
_STATUS_OF |= {"unspecified": "unset", "unknown": "unset", "running": "unset", "success": "ok"}
_HEX = re.compile("[0-9a-f]+")
_BASE64 = re.compile(r"[\w+/-]+={0,2}", re.ASCII)
_NUMBER = re.compile(r"-?\d{1,40}(\.\d*)?([eE]\+?\d{1,2})?", re.ASCII)
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)", re.ASCII)
_SNAKE = re.compile("_([a-z])")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_TIME = 2**63


def trace_id(value: object) -> str:
    return _identifier(value, 32)


def span_id(value: object) -> str:
    return _identifier(value, 16)


def _identifier(value: object, digits: int) -> str:
    """Lower-case hex of full width; empty for none or zero. An id that is no number stays as it was written."""
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value % 16**digits:0{digits}x}" if value else ""
    if not isinstance(value, str):
        # A float has already lost the low digits that tell spans apart.
        raise ValueError("an id is neither text nor a whole number")
    text = value.strip()
    bare = text.lower().removeprefix("0x")
    if digits < len(unsigned := text.removeprefix("-")) <= digits * 5 // 4 and unsigned.isdecimal():
        return _identifier(int(text), digits)
    if _HEX.fullmatch(bare):
        return bare.zfill(digits) if bare.strip("0") else ""
    if len(text) == {32: 24, 16: 12}[digits] and text.endswith("=") and _BASE64.fullmatch(text):
        raw = binascii.a2b_base64(text.replace("-", "+").replace("_", "/"))
        return _identifier(int.from_bytes(raw), digits)
    return text


def kind(value: object) -> SpanKind:
    """From `2`, `SPAN_KIND_SERVER`, `SpanKind.SERVER` or `Server`. Kinds of other vocabularies are internal."""
    return _KIND_OF.get(_last_word(value), "internal")


def status(value: object) -> Status:
    """From `2`, `STATUS_CODE_ERROR`, `StatusCode.ERROR` or `Error`. An unknown word might hide a failure."""
    found = _STATUS_OF.get(_last_word(value))
    if found is None and isinstance(value, str) and value.strip():
        raise ValueError("a status is none of unset, ok and error")
    return found or "unset"


def _last_word(value: object) -> object:
    if isinstance(value, str):
        return value.strip().lower().rpartition("_")[2].rpartition(".")[2]
    return value if isinstance(value, int | float) else None


def nanoseconds(value: object, unit: int | None = 1) -> int:
    """A time from ISO 8601 (UTC unless it says otherwise), or from a number of `unit` nanoseconds since the epoch.

    With no unit, the number's size tells it: seconds, milliseconds, microseconds or nanoseconds.
    """
    if value is None or value == "":
        return 0
    if isinstance(value, int | float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        number = value if isinstance(value, int) else Decimal(str(value))
        if number != number or not 0 <= number < _END_OF_TIME:
            raise ValueError("a time is out of range")
        if unit is None:
            unit = 10**9 if number < 10**11 else 10**6 if number < 10**14 else 10**3 if number < 10**17 else 1
        time = int(number * unit)
    elif isinstance(value, str):
        time = _from_iso(value.strip())
    else:
        raise ValueError("a time is neither text nor a number")
    if not 0 <= time < _END_OF_TIME:
        raise ValueError("a time is out of range")
    return time


def later(start: int, duration: float, unit: int) -> int:
    """The end of a span that lasted `duration` units. A clock that was set back makes that negative."""
    return nanoseconds(start + nanoseconds(max(duration, 0), unit))


def _from_iso(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise ValueError("a time is neither a number nor in ISO 8601 form") from None
    seconds = (moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    fraction = _FRACTION.search(text)  # datetime keeps only microseconds
    return seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def as_text(value: object) -> str:
    """Text as it is, anything else as JSON: how instrumentations write payloads."""
    return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def parsed(value: object) -> Any:
    """What a text says as JSON. Any other text or value stays as it is."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (ValueError, msgspec.DecodeError, RecursionError):
        return value


def as_mapping(value: object) -> dict[str, Any]:
    """A JSON object, which some exports hold as text. Anything else is empty."""
    return found if isinstance(found := parsed(value), dict) else {}


def without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    """Exports from tables write null, or NaN, for a field that a row does not have."""
    return {key: value for key, value in row.items() if value is not None and value == value}


def camel_case(key: str) -> str:
    return _SNAKE.sub(lambda match: match[1].upper(), key) if "_" in key else key


def within_nesting(attributes: dict[str, Any]) -> dict[str, Any]:
    """The same attributes, if no value is nested too deeply."""
    level: list[Any] = [attributes]
    for _ in range(MAX_NESTING + 1):
        values = (value for parent in level for value in (parent.values() if isinstance(parent, dict) else parent))
        level = [value for value in values if isinstance(value, dict | list)]
        if not level:
            return attributes
    raise ValueError(TOO_DEEP)
