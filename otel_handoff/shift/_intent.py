"""What a call of `once` asks for. A caller's mistake is refused here, before anything is recorded."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from otel_handoff.shift import _values
from otel_handoff.shift._identity import Identity, identify, plain_name, shown_name

ErrorTypes = type[BaseException] | tuple[type[BaseException], ...]


class Intent:
    def __init__(
        self,
        key: str,
        action: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        subject: str | None,
        irreversible: bool,
        exists: Callable[..., Any] | None,
        not_done: ErrorTypes,
    ) -> None:
        self.key = _values.name("key", key)
        self.subject = "" if subject is None else _values.name("subject", subject)
        self.irreversible = irreversible
        self.not_done = not_done if isinstance(not_done, tuple) else (not_done,)
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in self.not_done):
            raise TypeError("not_done= takes an exception type, or a tuple of them.")
        if not callable(action):
            raise TypeError("once() takes the function and its arguments, not the result of calling it.")
        while isinstance(action, functools.partial):
            args, kwargs = (*action.args, *args), {**action.keywords, **kwargs}
            action = action.func
        if inspect.isgeneratorfunction(action) or inspect.isasyncgenfunction(action):
            raise TypeError("A generator does its work after it returns, so once() cannot tell when it is done.")

        self.name = _values.text("function's name", shown_name(action))
        self._plain_name = plain_name(action)
        self._identity = identify(action)
        self.act = functools.partial(action, *args, **kwargs)
        self.exists = None if exists is None else _bind_check(exists, args, kwargs)
        named = _by_name(action, args, kwargs)
        try:
            self.arguments = _values.to_json(named)
            self._digest = hashlib.sha256(_values.to_json([args, kwargs]).encode()).hexdigest()
        except TypeError as error:
            raise TypeError(
                f"The arguments of {self.name}() cannot be stored and compared: {error}. "
                "Pass plain data, and keep clients and connections in a closure or a bound method."
            ) from None
        self.call_digest = f"{self._digest} {json.dumps(self._identity)}"

    def differs_from(self, stored: sa.Row[Any]) -> str:
        """How the action that has this key is another one, in words; empty if it is this one."""
        digest, _, described = stored.call_digest.partition(" ")
        # The first release stored no more of a function than its plain name.
        identity = Identity(*json.loads(described)) if described else None
        if not (identity.title == self._identity.title if identity else stored.name == self._plain_name):
            return f"by {identity.title if identity else stored.name}(), so {self._identity.title}() needs another"
        if stored.arguments != self.arguments and digest != self._digest:
            return "with other arguments"
        put_to_a_person = stored.state == "draft" or (stored.approved and stored.state != "done")
        if identity and put_to_a_person and not identity.is_written_like(self._identity):
            return f"by another function called {identity.title}, and an approval covers only that one"
        return ""


def is_async(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _by_name(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Raises TypeError if the arguments do not fit."""
    # A decorator may supply arguments of its own, so only the outermost signature can refuse a call.
    for follow_wrapped in (True, False):
        try:
            return dict(inspect.signature(function, follow_wrapped=follow_wrapped).bind(*args, **kwargs).arguments)
        except ValueError:  # a built-in with no signature
            break
        except TypeError as error:
            if not follow_wrapped:
                raise TypeError(f"once() cannot call {plain_name(function)}(): {error}.") from None
    return {"args": args, "kwargs": kwargs}


def _bind_check(exists: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    """A check gets the action's arguments only if it cannot be called without."""
    if not callable(exists):
        raise TypeError("exists= takes a function, not the result of calling it.")
    try:
        inspect.signature(exists).bind()
    except (TypeError, ValueError):
        _by_name(exists, args, kwargs)
        return functools.partial(exists, *args, **kwargs)
    return exists
