"""Wraps a function so that each call is a step. A wrapper is of its function's kind: plain, coroutine or generator.

A generator's span is current only while its body runs, never while its consumer does.
"""

import functools
import inspect
import sys
import types
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from opentelemetry.context import attach, get_current

from otel_handoff._api.definition import Definition, bad_argument, name_of
from otel_handoff._api.execution import Execution, begin
from otel_handoff._api.stand_in import stand_in
from otel_handoff._api.switching import pin_variables, restore
from otel_handoff._live.losses import reporting

Function = Callable[..., Any]
_HOLDS_A_FUNCTION = ("__get__", "__wrapped__", "func", "fn", "on_invoke_tool")


def is_decorated(argument: object) -> bool:
    """Whether a decorator's first argument is the thing under it, such as a framework's tool, and not a name."""
    return not isinstance(argument, str) and (
        callable(argument) or any(hasattr(argument, n) for n in _HOLDS_A_FUNCTION)
    )


def decorate(define: Callable[[Any], Definition], target: Any) -> Any:
    """`target` with its calls traced and all else as it was. Where that cannot be, `target` itself, with a warning."""
    kind = type(target)
    with reporting("decorating a function"):
        if kind is staticmethod or kind is classmethod:
            return kind(decorate(define, target.__func__))
        if kind is property and target.fget is not None:
            return target.getter(decorate(define, target.fget))
        if kind is functools.cached_property and target.attrname is None:
            return kind(decorate(define, target.func))
        if kind is types.FunctionType:
            return functools.wraps(target)(_Wrapping(define, target)(target))
        if callable(target) and not issubclass(kind, type | staticmethod):
            return stand_in(target, _Wrapping(define, target))
        bad_argument(f"{name_of(target)} is not a function, so it is not traced; put the decorator next to a `def`")
    return target


class _Wrapping:
    """Makes the wrappers of one decorated callable, and holds its definition for them."""

    def __init__(self, define: Callable[[Any], Definition], target: Any) -> None:
        self._define, self._target = define, target
        self.definition = define(target)

    def __getstate__(self) -> dict[str, Any]:
        """Compiled contracts cannot be pickled. They are compiled again at the first call."""
        return {"_define": self._define, "_target": self._target}

    @functools.cached_property
    def definition(self) -> Definition:
        return self._define(self._target)

    def __call__(self, func: Function) -> Function:
        target = self._target
        body: Any = target if inspect.isroutine(target) or isinstance(target, functools.partial) else target.__call__
        if inspect.iscoroutinefunction(body):
            return _wrap_coroutine(func, self)
        if inspect.isasyncgenfunction(body):
            return _wrap_async_generator(func, self)
        if not inspect.isgeneratorfunction(body):
            # A plain decorator over an `async def` may hand the coroutine on, or run it.
            return _wrap_function(func, self, inspect.iscoroutinefunction(inspect.unwrap(target)))
        while isinstance(body, functools.partial):
            body = body.func
        wrapper = _wrap_generator(func, self)
        return types.coroutine(wrapper) if body.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE else wrapper


def _enter(definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Execution | None:
    execution = begin(definition)
    if execution is not None:
        checks: Any = definition.checks
        execution.admit(checks.arguments(args, kwargs), args[0] if checks.receiver and args else None)
    return execution


def _leave(execution: Execution, result: Any) -> None:
    try:
        execution.check_output(result)
    except BaseException as error:
        execution.end(error)
        raise
    execution.end()


def _abort(execution: Execution, token: Any, error: BaseException) -> None:
    """Ends a step that raised. One that the garbage collector closes is in some other context, which must stay."""
    pin_variables()
    if not isinstance(error, GeneratorExit) or get_current() is execution.context:
        restore(token)
    execution.end(error)


def _wrap_function(func: Function, wrapping: _Wrapping, hides_coroutine: bool) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        execution = _enter(wrapping.definition, args, kwargs)
        if execution is None:
            return func(*args, **kwargs)
        token = attach(execution.context)
        try:
            result = func(*args, **kwargs)
        except BaseException as error:
            _abort(execution, token, error)
            raise
        restore(token)
        if hides_coroutine and type(result) is types.CoroutineType:
            return _carry_on(execution, result)
        _leave(execution, result)
        return result

    return wrapper


async def _await_step(execution: Execution, start: Callable[[], Awaitable[Any]]) -> Any:
    token = attach(execution.context)
    try:
        result = await start()
    except BaseException as error:
        _abort(execution, token, error)
        raise
    restore(token)
    _leave(execution, result)
    return result


def _carry_on(execution: Execution, coroutine: Any) -> Any:
    """A coroutine that ends the step. One that is cancelled before it begins runs no code, but is collected."""

    def dropped() -> None:
        coroutine.close()
        execution.end(GeneratorExit())

    async def finish() -> Any:
        if_dropped.detach()
        return await _await_step(execution, lambda: coroutine)

    finishing: Any = finish()
    finishing.__qualname__ = coroutine.__qualname__
    if_dropped = weakref.finalize(finishing, dropped)
    return finishing


def _wrap_coroutine(func: Function, wrapping: _Wrapping) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        execution = _enter(wrapping.definition, args, kwargs)
        if execution is None:
            return await func(*args, **kwargs)
        return await _await_step(execution, lambda: func(*args, **kwargs))

    return wrapper


def _wrap_generator(func: Function, wrapping: _Wrapping) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = func(*args, **kwargs)
        execution = _enter(wrapping.definition, args, kwargs)
        return (yield from (generator if execution is None else _relay(generator, execution)))

    return wrapper


def _relay(generator: Generator[Any, Any, Any], execution: Execution) -> Generator[Any, Any, Any]:
    context = execution.context
    sent: Any = None
    thrown: BaseException | None = None
    while True:
        try:
            pin_variables()
            token = attach(context)
            try:
                item = generator.send(sent) if thrown is None else generator.throw(thrown)
            finally:
                context = get_current()  # The body may be inside a span of its own.
                restore(token)
        except StopIteration as stop:
            execution.end()
            return stop.value
        except BaseException as error:
            execution.end(error)
            raise
        try:
            sent, thrown = (yield item), None
        except BaseException as error:
            sent, thrown = None, error


def _wrap_async_generator(func: Function, wrapping: _Wrapping) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = func(*args, **kwargs)
        resume = _relay_async(generator, _enter(wrapping.definition, args, kwargs))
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


def _relay_async(
    generator: AsyncGenerator[Any, Any], execution: Execution | None
) -> Callable[[Any, BaseException | None], Awaitable[Any]]:
    """A function that resumes the generator with a value or an exception, and gives its next item."""
    context = execution.context if execution is not None else None
    started = False

    def step(sent: Any, thrown: BaseException | None) -> Awaitable[Any]:
        nonlocal started
        if started:
            return generator.asend(sent) if thrown is None else generator.athrow(thrown)
        # The wrapper closes this generator. If the event loop knew of it, it would close it at the same time.
        started, hooks = True, sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, _leave_to_wrapper)
        try:
            return generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)

    async def resume(sent: Any, thrown: BaseException | None) -> Any:
        nonlocal context
        assert execution is not None and context is not None
        pin_variables()
        token = attach(context)
        try:
            item = await step(sent, thrown)
        except BaseException as error:
            pin_variables()
            if error is thrown or not isinstance(error, GeneratorExit):
                restore(token)
            execution.end(error)
            raise
        context = get_current()
        restore(token)
        return item

    return step if execution is None else resume


def _leave_to_wrapper(generator: object) -> None:
    pass
