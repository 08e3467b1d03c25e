"""Checks what callers hand in, and turns it into what the database stores."""

import json
import math
import os
import unicodedata
from typing import Any

import msgspec

from otel_handoff._errors import UserError

MAX_NAME_LENGTH = 256
MAX_TEXT_LENGTH = 10_000
MAX_JSON_BYTES = 1_000_000
MAX_SECONDS = 366 * 86_400


def name(what: str, value: object) -> str:
    """A desk, holder, key or subject. It is compared, so it is refused rather than repaired."""
    if not isinstance(value, str):
        raise TypeError(f"The {what} must be a string, not {type(value).__name__}.")
    if not value.strip() or len(value) > MAX_NAME_LENGTH:
        raise UserError(f"The {what} must have 1 to {MAX_NAME_LENGTH} characters.")
    if _repaired(value) != value:
        raise UserError(f"The {what} holds a NUL or half a surrogate pair.")
    return str.__str__(value)


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"The {what} must be a string, not {type(value).__name__}.")
    if len(value) > MAX_TEXT_LENGTH:
        raise UserError(f"The {what} is longer than {MAX_TEXT_LENGTH:,} characters.")
    return _repaired(value)


def topic(subject: str) -> str:
    """A subject as it is compared, so that `Lunch ` does not slip past a quarantine of `lunch`."""
    return " ".join(unicodedata.normalize("NFKC", subject).casefold().split())


def number(what: str, value: object, low: float, high: float = MAX_SECONDS) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{what} must be a number, not {type(value).__name__}.")
    if math.isnan(value) or not low <= value <= high:
        raise UserError(f"{what} must be between {low:,} and {high:,}.")
    return float(value)


def to_json(value: object) -> str:
    """Equal values give equal text in every process. Raises TypeError for what has no such form, or is too large."""
    try:
        plain = msgspec.to_builtins(value, str_keys=True, order="deterministic", enc_hook=_plain)
        encoded = json.dumps(plain, sort_keys=True)
    except RecursionError:
        raise TypeError("it is nested too deeply") from None
    except ValueError as error:
        raise TypeError(f"encoding it raised {type(error).__name__}") from None
    if len(encoded) > MAX_JSON_BYTES:
        raise TypeError(f"it is larger than {MAX_JSON_BYTES:,} bytes as JSON")
    return encoded


def _plain(value: Any) -> Any:
    if hasattr(type(value), "model_dump"):  # pydantic; its JSON mode would leave sets in any order
        return value.model_dump()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return str.__str__(value)
    if type(value).__module__.startswith("pydantic") and hasattr(value, "unicode_string"):  # its URL types
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _repaired(value: str) -> str:
    return value.encode(errors="replace").decode().replace("\0", "?")
