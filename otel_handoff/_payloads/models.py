"""Reads the fields of dataclasses, pydantic models and their kin, without importing their libraries."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

_MAX_FIELDS = 32
_MAX_FIELD_LENGTH = 200


def _field_names(kind: Any) -> tuple[str, ...] | None:
    """The fields that a class declares, or None if it is no model."""
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(kind))
    if (fields := pydantic_fields(kind)) is not None:
        return tuple(fields)
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    names = getattr(kind, "_fields" if issubclass(kind, tuple) else "__struct_fields__", None)
    return names if isinstance(names, tuple) else None


field_names: Callable[[Any], tuple[str, ...] | None] = lru_cache(maxsize=1024)(_field_names)


def pydantic_fields(kind: type) -> dict[str, Any] | None:
    if hasattr(kind, "__pydantic_validator__"):
        fields = getattr(kind, "model_fields", None)
    else:
        fields = getattr(kind, "__fields__", None)  # pydantic 1
    return fields if isinstance(fields, dict) else None


def is_root_model(kind: type) -> bool:
    return getattr(kind, "__pydantic_root_model__", False) is True


def fields_of(value: Any) -> dict[str, Any] | None:
    """A model's values by field name, to read only; None for any other value. No property or `__getattr__` runs."""
    kind: type = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    names = field_names(kind)
    if names is None:
        return None
    if issubclass(kind, tuple):
        return dict(zip(names, tuple.__iter__(value), strict=False))
    stored = _stored(value, "__dict__") or {}
    extra = (
        _stored(value, "__pydantic_extra__") if type(kind) is not type and hasattr(kind, "__pydantic_extra__") else None
    )
    if not extra and tuple(stored) == names:
        return stored
    fields = {}
    for name in names:
        if name in stored:
            fields[name] = stored[name]
        elif type(getattr(kind, name, None)) is _SLOT and (item := _stored(value, name, _UNSET)) is not _UNSET:
            fields[name] = item
    return fields | (extra or {})


def identity_of(receiver: Any) -> list[str]:
    """What tells a method's object from others of its class: its text fields and its ids, but no counter or log."""
    if issubclass(type(receiver), type):
        return [receiver.__qualname__]
    fields = fields_of(receiver) or _stored(receiver, "__dict__") or {}
    found = []
    for name, value in list(islice(fields.items(), _MAX_FIELDS)):
        kind = type(value)
        if kind is str:
            found.append(value[:_MAX_FIELD_LENGTH])
        elif kind.__module__ == "uuid" or (kind is int and name.rpartition("_")[2] == "id"):
            found.append(str(value))
    return found


def is_printable(kind: type) -> bool:
    """Whether the class says how it reads as text, as a path, a URL or a lazy translation does."""
    return kind.__str__ is not object.__str__  # type: ignore[comparison-overlap]


def _stored(value: Any, name: str, default: Any = None) -> Any:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return default


_UNSET = object()
_SLOT = type(slice.start)
