"""Compiles type hints into shapes. A hint that it cannot read gives a shape that leaves its value unchecked."""

import collections.abc
import enum
import inspect
import sys
import types
import typing
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any, Final, ForwardRef, Literal, TypeVar, get_args, get_origin

from otel_handoff._guard import guarded
from otel_handoff._payloads import shapes
from otel_handoff._payloads.contracts import Checked, Contract
from otel_handoff._payloads.models import declared, field_names, is_root_model, is_standard, pydantic_fields
from otel_handoff._payloads.shapes import ANYTHING, UNSUPPORTED, Field, Shape
from otel_handoff._payloads.values import ABSENT, MAX_BYTES, MAX_DEPTH

_WRAPPERS: Final = frozenset({"Annotated", "Required", "NotRequired", "ReadOnly", "Final", "ClassVar"})
MAX_HINT_PARTS: Final = 20_000
"""Of the hints of one function or contract, with those of the models that they name."""
_ITERABLE_MODULES: Final = ("builtins", "collections", "collections.abc")


class TypeContract(Contract):
    """A type hint as a contract."""

    def __init__(self, hint: Any, namespace: Mapping[str, Any] | None = None) -> None:
        self.hint = hint
        self.shape = Scope(namespace or {}).compile(hint)
        if is_typed_dict(kind := get_origin(hint) or hint):
            self.keys = kind.__required_keys__ | kind.__optional_keys__

    def check(self, value: Any, max_bytes: int = MAX_BYTES, *, optional: Collection[str] = ()) -> Checked:
        return self.shape.judge(value, max_bytes, optional)


class Scope:
    """Where a hint was written: the names that it can see, and what its type variables stand for."""

    def __init__(
        self,
        namespace: Mapping[str, Any],
        variables: dict[Any, Shape] | None = None,
        known: dict[Any, Shape] | None = None,
        depth: int = 0,
        parts: Iterator[int] | None = None,
    ) -> None:
        self.namespace = namespace
        self.variables = variables or {}
        self.known = {} if known is None else known
        self.depth = depth
        self.parts = parts or count()

    def compile(self, hint: Any) -> Shape:
        self.depth += 1
        try:
            return self._compile(hint) if self.depth <= MAX_DEPTH and next(self.parts) < MAX_HINT_PARTS else UNSUPPORTED
        except guarded():  # Most often a name that is imported only for the type checker.
            return UNSUPPORTED
        finally:
            self.depth -= 1

    def resolve(self, hint: Any) -> Any:
        """Evaluates a hint that is written as text, as `typing.get_type_hints` does, but one hint at a time."""
        namespace = self.namespace
        if isinstance(hint, ForwardRef):
            namespace = {**namespace, **_module_names(hint.__forward_module__)}
            hint = hint.__forward_arg__
        return eval(hint, {}, namespace) if isinstance(hint, str) else hint

    def _compile(self, hint: Any) -> Shape:
        if hint is Any or hint is object:
            return ANYTHING
        if hint is None:
            return shapes.Instance(type(None))
        if isinstance(hint, str | ForwardRef):
            text = hint if isinstance(hint, str) else hint.__forward_arg__
            key = (text, id(self.namespace), *self.variables.values())
            return self._recursive(key, text, self, lambda: self.resolve(hint))
        if isinstance(hint, TypeVar):
            return self._variable(hint)
        if isinstance(hint, typing.NewType):
            return self.compile(hint.__supertype__)
        if _special_name(hint) == "LiteralString":
            return shapes.Instance(str)
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if _special_name(origin) in _WRAPPERS or _is_orm_column(origin):
            return self.compile(arguments[0])
        if origin is typing.Union or origin is types.UnionType:
            options = [self.compile(argument) for argument in arguments]
            return ANYTHING if ANYTHING in options else shapes.Either(options)
        if origin is Literal or _special_name(origin) == "Literal":
            return shapes.Choice("one of the Literal's values", arguments)
        if type(origin).__name__ == "TypeAliasType":
            scope = self._inside(origin, origin.__type_params__, arguments)
            return self._recursive(
                (origin, *scope.variables.values()), origin.__name__, scope, lambda: origin.__value__
            )
        return self._class(origin, arguments) if isinstance(origin, type) else UNSUPPORTED

    def _recursive(self, key: Any, name: str, scope: "Scope", target: Any) -> Shape:
        if key not in self.known:
            later = self.known[key] = shapes.Later(name)
            shape = scope.compile(target())
            self.known[key] = later.shape = UNSUPPORTED if shape is later else shape
        return self.known[key]

    def _variable(self, variable: TypeVar) -> Shape:
        if variable in self.variables:
            return self.variables[variable]
        if variable.__constraints__:
            return shapes.Either([self.compile(option) for option in variable.__constraints__])
        return ANYTHING if variable.__bound__ is None else self.compile(variable.__bound__)

    def _inside(self, owner: Any, parameters: Any, arguments: tuple[Any, ...]) -> "Scope":
        names = {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
        namespace = {**_module_names(owner.__module__), **names, owner.__name__: owner}
        variables = dict(zip(parameters, map(self.compile, arguments), strict=False))
        return Scope(namespace, variables, self.known, self.depth, self.parts)

    def _class(self, kind: type, arguments: tuple[Any, ...]) -> Shape:
        if issubclass(kind, enum.Enum):
            return shapes.Choice(kind.__name__, [member.value for member in kind], kind)
        if is_root_model(kind):
            return shapes.Instance(kind)
        if is_typed_dict(kind) or field_names(kind) is not None:
            scope = self._inside(kind, getattr(kind, "__parameters__", ()), arguments)
            key = (kind, *scope.variables.values())
            if key not in self.known:
                self.known[key] = shapes.Fields(kind, lambda: scope._fields(kind), mapping=is_typed_dict(kind))
            return self.known[key]
        if getattr(kind, "_is_protocol", False) or kind.__module__ == "typing":
            return UNSUPPORTED
        if not is_standard(kind):
            return shapes.Instance(kind, may_wrap=bool(arguments) or declared(kind, "__get__") is not None)
        if not arguments or kind.__module__ not in _ITERABLE_MODULES or not issubclass(kind, collections.abc.Iterable):
            return shapes.Instance(kind)
        parts = [self.compile(argument) for argument in arguments]
        if kind is tuple and arguments[-1] is not ...:
            unpacked = any(getattr(argument, "__unpacked__", False) for argument in arguments) or UNSUPPORTED in parts
            return shapes.Instance(tuple) if unpacked else shapes.Positions(parts)
        if issubclass(kind, Mapping):
            return shapes.Pairs(kind, parts[0], parts[1] if len(parts) > 1 else ANYTHING)
        return shapes.Instance(kind) if parts[0] is ANYTHING else shapes.Items(kind, parts[0])

    def _fields(self, kind: Any) -> list[Field]:
        if is_typed_dict(kind):
            return [self._key(kind, name, hint) for name, hint in annotations_of(kind).items()]
        if not hasattr(kind, "__dataclass_fields__") and (fields := pydantic_fields(kind)) is not None:
            return [self._pydantic_field(kind, name, field) for name, field in fields.items()]
        defaults = _defaults(kind)
        result = []
        for name in field_names(kind) or ():
            owner = next((base for base in kind.__mro__ if name in annotations_of(base)), kind)
            scope = self if owner is kind else self._inside(owner, (), ())
            shape = scope.compile(annotations_of(owner).get(name, Any))
            result.append(Field(name, shape, name not in defaults, defaults.get(name, ABSENT)))
        return result

    def _key(self, kind: Any, name: str, hint: Any) -> Field:
        required = name in kind.__required_keys__
        if isinstance(hint, ForwardRef):  # The class itself could not see these in a hint that is text.
            text = hint.__forward_arg__
            required = "NotRequired[" not in text and (required or "Required[" in text)
        return Field(name, self.compile(hint), required)

    def _pydantic_field(self, kind: Any, name: str, field: Any) -> Field:
        required = field.is_required() if hasattr(field, "is_required") else field.required is True
        alias = getattr(field, "validation_alias", None) or field.alias
        markers = {type(item).__name__ for item in getattr(field, "metadata", ())}
        # These replace the field's type with their own rule, which only running them could check.
        shape = UNSUPPORTED if markers & {"SkipValidation", "PlainValidator"} else self.compile(field.annotation)
        validators = getattr(getattr(kind, "__pydantic_decorators__", None), "field_validators", {}).values()
        converted = bool(markers & {"AfterValidator", "WrapValidator"}) or any(
            validator.info.mode != "before" and {name, "*"} & set(validator.info.fields) for validator in validators
        )
        return Field(name, shape, required, field.default, alias if isinstance(alias, str) else "", converted)


def is_typed_dict(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, dict) and hasattr(kind, "__required_keys__")


def annotations_of(kind: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)
    annotations = vars(kind).get("__annotations__")
    return annotations if isinstance(annotations, dict) else {}


def _defaults(kind: Any) -> dict[str, Any]:
    """By the name of each field that may be left out."""
    parameters = inspect.signature(kind).parameters
    return {
        name: parameters[name].default if name in parameters else ABSENT
        for name in field_names(kind) or ()
        if name not in parameters or parameters[name].default is not inspect.Parameter.empty
    }


def _is_orm_column(hint: Any) -> bool:
    """SQLAlchemy's `Mapped[T]`, whose value on an instance is a `T`."""
    return isinstance(hint, type) and hint.__name__ == "Mapped" and hint.__module__.startswith("sqlalchemy.")


def _special_name(hint: Any) -> str:
    """By name, so that the forms from typing_extensions count too."""
    if getattr(hint, "__module__", "") not in ("typing", "typing_extensions"):
        return ""
    return getattr(hint, "__name__", "")


def _module_names(name: str | None) -> dict[str, Any]:
    return getattr(sys.modules.get(name or ""), "__dict__", {})
