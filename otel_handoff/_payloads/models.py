"""Looks into the app's objects without running their code: no property, `__getattr__`, `__iter__` or `__class__`.

It reads the fields of dataclasses, pydantic models and their kin, and imports none of their libraries.
"""

import gc
import sys
import weakref
from abc import ABCMeta
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Any

_MAX_FIELDS = 32
_MAX_FIELD_LENGTH = 200


def declared(kind: type, name: str) -> Any:
    """A class attribute as it is stored, so that no descriptor or metaclass runs. None if there is none."""
    for base in kind.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return None


def is_standard(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in sys.stdlib_module_names


def is_a(kind: type, wanted: type) -> bool | None:
    """Whether values of `kind` are instances of `wanted`. None where only the app's own code could tell."""
    if type.__subclasscheck__(wanted, kind):
        return True
    rule = declared(type(wanted), "__instancecheck__")
    if rule is type.__dict__["__instancecheck__"]:
        return False
    has_hook = any("__subclasshook__" in vars(base) and not is_standard(base) for base in wanted.__mro__)
    return issubclass(kind, wanted) if rule is ABCMeta.__instancecheck__ and not has_hook else None


def is_proxy(kind: type) -> bool:
    """Whether its values stand for others, as lazy objects, mocks with a spec and SQL expressions do."""
    return (
        declared(kind, "__class__") is not object.__dict__["__class__"]
        or (type(declared(kind, "__getattribute__")) is FunctionType and field_names(kind) is None)
        or kind in weakref.ProxyTypes
        or any(str(base.__module__).startswith(_LAZY_MODULES) for base in kind.__mro__)
    )


def stored_dict(value: Any) -> dict[Any, Any] | None:
    """The dict that a mapping is or shows, to read with `dict`'s own methods. None if its own code gives its items."""
    if type(value) is MappingProxyType:
        (value,) = gc.get_referents(value)
    kind = type(value)
    if kind is not dict and (
        not issubclass(kind, dict) or any(type(declared(kind, name)) is FunctionType for name in _READERS)
    ):
        return None
    return value  # type: ignore[no-any-return]


def _field_names(kind: Any) -> tuple[str, ...] | None:
    """The fields that a class declares, or None if it is no model."""
    if type(declared(kind, "__dataclass_fields__")) is dict:
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(kind))
    if (fields := pydantic_fields(kind)) is not None:
        return tuple(fields)
    if issubclass(type(attributes := declared(kind, "__attrs_attrs__")), tuple):
        return tuple(field.name for field in attributes)
    names = declared(kind, "_fields" if issubclass(kind, tuple) else "__struct_fields__")
    if type(names) is GetSetDescriptorType:  # msgspec keeps them on the metaclass.
        names = kind.__struct_fields__
    return names if type(names) is tuple else None


field_names: Callable[[Any], tuple[str, ...] | None] = lru_cache(maxsize=1024)(_field_names)


def pydantic_fields(kind: type) -> dict[str, Any] | None:
    if declared(kind, "__pydantic_validator__") is not None:
        fields = getattr(kind, "model_fields", None)
    else:
        fields = declared(kind, "__fields__")  # pydantic 1
    return fields if type(fields) is dict else None


def is_root_model(kind: type) -> bool:
    return declared(kind, "__pydantic_root_model__") is True


def fields_of(value: Any) -> dict[str, Any] | None:
    """A model's values by field name, to read only; None for any other value."""
    kind: type = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    names = field_names(kind)
    if names is None:
        return None
    if issubclass(kind, tuple):
        return dict(zip(names, tuple.__iter__(value), strict=False))
    stored = _stored(value, "__dict__") or {}
    extra = None if type(kind) is type else _stored(value, "__pydantic_extra__")
    if not extra and tuple(stored) == names:
        return stored
    found = ((name, stored[name] if name in stored else _stored(value, name, _UNSET)) for name in names)
    return {name: item for name, item in found if item is not _UNSET} | (extra or {})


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
    return declared(kind, "__str__") is not object.__str__


def _stored(value: Any, name: str, default: Any = None) -> Any:
    """What is in a slot, or the object's `__dict__`."""
    slot = _slot(type(value), name)  # type: ignore[arg-type]
    try:
        return default if slot is None else slot.__get__(value)
    except AttributeError:
        return default


@lru_cache(maxsize=4096)
def _slot(kind: type, name: str) -> Any:
    slot = declared(kind, name)
    is_dict = name == "__dict__" and type(slot) is GetSetDescriptorType and not is_proxy(kind)
    return slot if is_dict or type(slot) is MemberDescriptorType else None


_UNSET = object()
_LAZY_MODULES = ("sqlalchemy.sql.", "django.utils.functional")
_READERS = ("__getitem__", "get", "values")
