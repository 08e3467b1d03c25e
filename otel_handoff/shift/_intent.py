"""What a call of `once` asks for, and whether a stored action is the same one."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from otel_handoff.shift import _storable


class Identity(NamedTuple):
    """A key belongs to one `title`. An approval also belongs to the `module` and `uses`, which an edit may change."""

    title: str
    """`send`, `Mailer.send`, or for a framework's tool, `send_email.invoke`."""
    module: str
    """Empty for a script, which another process may import under any name."""
    uses: list[str]
    """For a lambda or an inner function, whose name says little: the names in its code, and the functions it holds."""

    def is_written_like(self, other: "Identity") -> bool:
        return self.uses == other.uses and (self.module == other.module or not (self.module and other.module))


def identify(action: Callable[..., Any]) -> Identity:
    function = inspect.unwrap(getattr(action, "__func__", action))
    module = str(getattr(function, "__module__", None) or "")
    uses: set[str] = set()
    if inspect.isfunction(function) and "<" in function.__qualname__ and not inspect.ismethod(action):
        code = function.__code__
        held = [*(function.__defaults__ or ()), *(function.__globals__.get(name) for name in code.co_names)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                held.append(cell.cell_contents)
        uses = {*code.co_names, *(_title(each) for each in held if _is_function(each) or _tool_name(each))}
    return Identity(_title(action), "" if module in ("__main__", "__mp_main__") else module, sorted(uses))


def plain_name(action: object) -> str:
    return getattr(action, "__name__", type(action).__name__)


def shown_name(action: object) -> str:
    """The name that a person reads before they approve. All of a framework's tools share a method such as `invoke`."""
    return _title(action) if _tool_name(getattr(action, "__self__", action)) else plain_name(action)


def _title(action: object) -> str:
    if tool := _tool_name(action):
        return tool
    owner = getattr(action, "__self__", None)
    if owner is None or inspect.ismodule(owner):
        return str(getattr(action, "__qualname__", plain_name(action))).rpartition("<locals>.")[2]
    kind = owner if isinstance(owner, type) else type(owner)
    return f"{_tool_name(owner) or kind.__name__}.{plain_name(action)}"


def _is_function(value: object) -> bool:
    return inspect.isfunction(value) or inspect.ismethod(value) or inspect.isbuiltin(value)


def _tool_name(value: object) -> str:
    """Frameworks give a tool a name and a description. A name alone may be an instance's, which a successor lacks."""
    name, description = (inspect.getattr_static(value, field, None) for field in ("name", "description"))
    return name if isinstance(name, str) and isinstance(description, str) else ""


ErrorTypes = type[BaseException] | tuple[type[BaseException], ...]


class Intent:
    """The arguments of one `once`, checked and ready to store. A mistake is refused here, with nothing recorded."""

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
        self.key = _storable.name("key", key)
        self.subject = "" if subject is None else _storable.name("subject", subject)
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

        self.name = _storable.text("function's name", shown_name(action))
        self._plain_name = plain_name(action)
        self._identity = identify(action)
        self.act = functools.partial(action, *args, **kwargs)
        self.exists = None if exists is None else _bind_check(exists, args, kwargs)
        named = _by_name(action, args, kwargs)
        try:
            self.arguments = _storable.to_json(named)
            self._digest = hashlib.sha256(_storable.to_json([args, kwargs]).encode()).hexdigest()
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
