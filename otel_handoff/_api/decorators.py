"""`@agent` and `@tool`."""

import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from opentelemetry.context import attach, detach

from otel_handoff._api.definition import Definition, Kind, bad_argument, define
from otel_handoff._api.execution import Execution, begin
from otel_handoff._api.generators import relay, relay_async
from otel_handoff._engine.records import OnViolation
from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed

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
    if callable(name) or isinstance(name, classmethod):
        return decorator(kind, None, **options)(name)
    return functools.partial(decorate, lambda func: define(kind, name or name_of(func), func, **options))


def decorate(definition_of: Callable[[Any], Definition], func: Any) -> Any:
    if isinstance(func, staticmethod | classmethod):
        return type(func)(decorate(definition_of, func.__func__))
    if isinstance(func, type) or not callable(func):
        bad_argument(f"{name_of(func)} is not a function, so it is not traced; put the decorator next to a `def`")
        return func
    try:
        body = func if inspect.isroutine(func) or isinstance(func, functools.partial) else func.__call__
        wrap = next((wrap for fits, wrap in _WRAPPERS if fits(body)), _wrap_function)
        return functools.wraps(func)(wrap(func, definition_of(func)))
    except guarded() as error:
        failed("decorating a function", error)
        return func


def name_of(func: Any) -> str:
    while isinstance(func, functools.partial):
        func = func.func
    return getattr(func, "__name__", type(func).__name__)


def _enter(definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Execution | None:
    """Raises ContractError, before the function has run, if its input is bad and the contract says so."""
    execution = begin(definition)
    if execution is not None:
        checks: Any = definition.checks
        receiver = args[0] if checks.receiver and args else None
        if (error := execution.check_input(checks.arguments(args, kwargs), receiver)) is not None:
            execution.end(error)
            raise error
    return execution


def _leave(execution: Execution, result: Any) -> None:
    error = execution.check_output(result)
    execution.end(error)
    if error is not None:
        raise error


def _wrap_function(func: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    # A plain decorator over an `async def` may hand the coroutine on, or run it.
    hides_coroutine = inspect.iscoroutinefunction(inspect.unwrap(func))

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        execution = _enter(definition, args, kwargs)
        if execution is None:
            return func(*args, **kwargs)
        token = attach(execution.context)
        try:
            result = func(*args, **kwargs)
        except BaseException as error:
            detach(token)
            execution.end(error)
            raise
        detach(token)
        if hides_coroutine and inspect.iscoroutine(result):
            return _carry_on(execution, result)
        _leave(execution, result)
        return result

    return wrapper


def _carry_on(execution: Execution, coroutine: Any) -> Any:
    """A coroutine that ends the step. One that is cancelled before it begins runs no code, but is collected."""

    def dropped() -> None:
        coroutine.close()
        execution.end(GeneratorExit())

    async def finish() -> Any:
        if_dropped.detach()
        token = attach(execution.context)
        try:
            result = await coroutine
        except BaseException as error:
            _abort(execution, token, error)
            raise
        detach(token)
        _leave(execution, result)
        return result

    finishing: Any = finish()
    finishing.__qualname__ = coroutine.__qualname__
    if_dropped = weakref.finalize(finishing, dropped)
    return finishing


def _abort(execution: Execution, token: Any, error: BaseException) -> None:
    if not isinstance(error, GeneratorExit):  # The collector closes a coroutine in some other context.
        detach(token)
    execution.end(error)


def _wrap_coroutine(func: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        execution = _enter(definition, args, kwargs)
        if execution is None:
            return await func(*args, **kwargs)
        token = attach(execution.context)
        try:
            result = await func(*args, **kwargs)
        except BaseException as error:
            _abort(execution, token, error)
            raise
        detach(token)
        _leave(execution, result)
        return result

    return wrapper


def _wrap_generator(func: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = func(*args, **kwargs)
        execution = _enter(definition, args, kwargs)
        return (yield from (generator if execution is None else relay(generator, execution)))

    return wrapper


def _wrap_async_generator(func: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = func(*args, **kwargs)
        resume = relay_async(generator, _enter(definition, args, kwargs))
        sent, thrown = None, None
        while True:
            try:
                item = await resume(sent, thrown)
            except StopAsyncIteration:
                return
            try:
                sent, thrown = (yield item), None
            except BaseException as error:
                sent, thrown = None, error

    return wrapper


_WRAPPERS: tuple[tuple[Callable[[Any], bool], Callable[..., Any]], ...] = (
    (inspect.iscoroutinefunction, _wrap_coroutine),
    (inspect.isgeneratorfunction, _wrap_generator),
    (inspect.isasyncgenfunction, _wrap_async_generator),
)
