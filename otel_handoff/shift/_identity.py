"""Which function an action is, in terms that are the same in the next process and after the next deploy."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple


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
