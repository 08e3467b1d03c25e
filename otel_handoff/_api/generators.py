"""Runs a generator as one step. Its span is current only while its body runs, never while its consumer does."""

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from opentelemetry.context import attach, detach, get_current

from otel_handoff._api.execution import Execution


def relay(generator: Generator[Any, Any, Any], execution: Execution) -> Generator[Any, Any, Any]:
    context = execution.context
    sent: Any = None
    thrown: BaseException | None = None
    while True:
        token = attach(context)
        try:
            try:
                item = generator.send(sent) if thrown is None else generator.throw(thrown)
            finally:
                context = get_current()  # The body may be inside a span of its own.
                detach(token)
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


def relay_async(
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
        token = attach(context)
        try:
            item = await step(sent, thrown)
        except BaseException as error:
            if error is thrown or not isinstance(error, GeneratorExit):
                detach(token)
            execution.end(error)
            raise
        context = get_current()
        detach(token)
        return item

    return step if execution is None else resume


def _leave_to_wrapper(generator: object) -> None:
    pass
