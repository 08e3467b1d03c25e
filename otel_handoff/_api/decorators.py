"""`@agent` and `@tool`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

from otel_handoff._api.definition import Definition, Kind, define, name_of
from otel_handoff._api.wrappers import decorate, is_decorated
from otel_handoff._engine.records import OnViolation

F = TypeVar("F", bound=Callable[..., Any])


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(
    name: str | None = None,
    *,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
    side_effect: bool = False,
) -> Callable[[F], F]: ...
def agent(
    name: Any = None,
    *,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
    side_effect: bool = False,
) -> Any:
    """Make each call of a function a step of an agent. With no SDK set up, it only calls the function.

    Args:
        name: The state. The default is the function's name.
        accepts: A type or JSON Schema for its one argument, or for its arguments by name. The default is its hints.
        returns: A type or JSON Schema for its result. The default is its hint.
        on_violation: `fault` fails the run, `warn` gives only a finding, and `raise` raises `ContractError`.
        after: Its predecessor, where the order of the steps would mislead.
        side_effect: It changes the outside world, so a repeat is a finding.
    """
    return decorator(
        "agent", name, accepts=accepts, returns=returns, on_violation=on_violation, after=after, side_effect=side_effect
    )


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    *,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
    side_effect: bool = False,
) -> Callable[[F], F]: ...
def tool(
    name: Any = None,
    *,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
    side_effect: bool = False,
) -> Any:
    """Make each call of a function a step of a tool. It takes the arguments that `agent` does."""
    return decorator(
        "tool", name, accepts=accepts, returns=returns, on_violation=on_violation, after=after, side_effect=side_effect
    )


def decorator(kind: Kind, name: Any, **options: Any) -> Any:
    if is_decorated(name):
        return decorator(kind, None, **options)(name)
    return partial(decorate, partial(_define, kind, name, options))


def _define(kind: Kind, name: Any, options: dict[str, Any], func: Any) -> Definition:
    return define(kind, name or name_of(func), func, **options)
