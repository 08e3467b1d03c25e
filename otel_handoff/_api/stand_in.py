"""What a decorator returns for a callable that is not a plain function: a cache, a partial, an object with `__call__`.

A function in its place would lose its methods and freeze its attributes. The stand-in traces calls, and passes
everything else on to the original.
"""

import functools
import pkgutil
from collections.abc import Callable
from types import MethodType
from typing import Any

from otel_handoff._guard import ignoring

Tracer = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Given a callable, returns a function that calls it as a step."""

_NOT_PASSED_ON = frozenset(
    f"__{name}__"
    for name in (
        *("new", "init", "del", "class", "init_subclass", "subclasshook", "class_getitem", "getattr", "getattribute"),
        *("call", "get", "reduce", "reduce_ex", "copy", "deepcopy", "annotate", "annotate_func"),
    )
)


class _StandIn:
    __slots__ = ("__weakref__", "_parts")

    def __getattribute__(self, name: str) -> Any:
        original, call, _ = _parts(self)
        if name == "__call__":
            return call
        if name in ("__get__", "__reduce_ex__", "__copy__", "__deepcopy__"):
            return object.__getattribute__(self, name)
        # `inspect.signature` follows `__wrapped__`, and would otherwise read our own `__call__`.
        return getattr(original, name, original) if name == "__wrapped__" else getattr(original, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _parts(self)[1](*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By its name if it has taken the original's, as a decorated cache has; else by value."""
        original, _, tracer = _parts(self)
        with ignoring():
            if pkgutil.resolve_name(f"{original.__module__}:{original.__qualname__}") is self:
                return original.__qualname__
        return stand_in, (original, tracer)


def stand_in(original: Any, tracer: Tracer, call: Callable[..., Any] | None = None) -> Any:
    made: Any = object.__new__(_class_for(type(original)))  # type: ignore[arg-type]
    call = call or functools.wraps(original.__call__)(tracer(original))
    object.__setattr__(made, "_parts", (original, call, tracer))
    return made


def _parts(stand_in: _StandIn) -> tuple[Any, Callable[..., Any], Tracer]:
    return object.__getattribute__(stand_in, "_parts")  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _class_for(kind: type) -> type:
    """Python looks special methods up on the class, so each kind gets one with just the methods that it has."""
    members: dict[str, Any] = {"__slots__": ()}
    for base in reversed(kind.__mro__):
        for name, member in vars(base).items():
            if name == "__get__":
                members[name] = _bind
            elif name.startswith("__") and name.endswith("__") and name not in _NOT_PASSED_ON:
                if callable(member):
                    members[name] = _passed_on(name)
                elif member is None and name in members:  # Such as `__hash__`, switched off.
                    members[name] = None
    return type(kind.__name__, (_StandIn,), members)


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: _StandIn, /, *args: Any, **kwargs: Any) -> Any:
        original = _parts(self)[0]
        if name in ("__eq__", "__ne__") and issubclass(type(args[0]), _StandIn):
            args = (_parts(args[0])[0],)
        result = getattr(type(original), name)(original, *args, **kwargs)
        return self if result is original else result

    return method


def _bind(self: Any, instance: object, owner: type | None = None) -> Any:
    original, _, tracer = _parts(self)
    bound = type(original).__get__(original, instance, owner)
    if bound is original:
        return self
    if type(bound) is MethodType and bound.__func__ is original:
        return MethodType(self, bound.__self__)
    if not callable(bound):
        return bound
    if instance is None:
        return stand_in(bound, tracer)
    return stand_in(bound, tracer, MethodType(tracer(lambda _, /, *args, **kwargs: bound(*args, **kwargs)), instance))
