"""What the formats share in reading a row."""

import re
from typing import Any, TypeVar

import msgspec

from otel_handoff import _names
from otel_handoff._readers import fields
from otel_handoff._span import Status

_T = TypeVar("_T")

Id = str | int | None
Time = str | int | float | None

_TYPED = frozenset({_names.ATTEMPT_NUMBER, _names.COUNTED, _names.RUN_RESUMED, _names.SIDE_EFFECT})
_COUNTS_AND_LISTS = re.compile(r"\.token_count\.|[._](?:tokens|edges|nodes|triggers|marks|digests|ids)$")
"""By name, since a payload may be the JSON text of a number or a list, and must stay text."""


def parse(row: object, shape: type[_T]) -> _T:
    """The row as `shape`. A null counts as a field that is not there, at the top and in the lists of rows below it."""
    try:
        return msgspec.convert(row, shape, strict=False)
    except msgspec.ValidationError:
        return msgspec.convert(_without_nulls(row), shape, strict=False)


def _without_nulls(value: object) -> object:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_nulls(item) if isinstance(item, list) or key in ("status", "error") else item
        for key, item in fields.without_nulls(value).items()
    }


def retyped(attributes: dict[str, Any]) -> dict[str, Any]:
    """Turns back into numbers, booleans and arrays those that the rules read and that a backend stored as text."""
    for key, value in attributes.items():
        if isinstance(value, str) and (key in _TYPED or _COUNTS_AND_LISTS.search(key)):
            attributes[key] = fields.parsed(value.lower() if value in ("True", "False") else value)
    return fields.within_nesting(attributes)


def take_scope(tags: dict[str, Any]) -> str:
    """Removes the tag that stands for the instrumentation scope where a format has no such field, and gives it."""
    older = tags.pop("otel.library.name", "")
    return fields.as_text(tags.pop("otel.scope.name", older) or "")


def take_status(tags: dict[str, Any], failed: bool) -> tuple[Status, str]:
    """The same for the status. `failed` is what the format's own error tag says."""
    code = fields.status(tags.pop("otel.status_code", None))
    return "error" if failed else code, fields.as_text(tags.pop("otel.status_description", "") or "")
