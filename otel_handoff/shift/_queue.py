"""Keeps a shift's database work off the event loop, in the order in which it was asked for."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from otel_handoff.shift._database import queued

T = TypeVar("T")


class Write:
    """A write that has already been sent on its way. Await it to know that it is stored."""

    def __init__(self, future: Future[None], claim: Callable[[], object]) -> None:
        self._future = future
        self._claim = claim

    def __await__(self) -> Generator[Any, None, None]:
        try:
            yield from asyncio.shield(asyncio.wrap_future(self._future)).__await__()
        except Exception:
            self._claim()
            raise


class DatabaseThread:
    """A shift's one database thread. It keeps the errors of writes that nobody has awaited."""

    def __init__(self) -> None:
        # Its thread starts on first use, and ends when the garbage collector takes the shift.
        self._executor = ThreadPoolExecutor(1, "otel-handoff-shift")
        self._unheard: dict[object, Exception] = {}

    def start(self, work: Callable[..., T], *args: Any) -> Future[T]:
        asked = time.monotonic()

        def run() -> T:
            queued.since = asked
            return work(*args)

        return self._executor.submit(contextvars.copy_context().run, run)

    async def do(self, work: Callable[..., T], *args: Any) -> T:
        """Awaits the work. A cancellation waits for it to end, so that the caller can always undo it."""
        future = asyncio.wrap_future(self.start(work, *args))
        cancelled: asyncio.CancelledError | None = None
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            future.exception()  # marks it as seen
            raise cancelled
        return future.result()

    def write(self, work: Callable[[], None]) -> Write:
        ticket = object()

        def attempt() -> None:
            try:
                work()
            except Exception as error:
                self._unheard[ticket] = error
                raise

        return Write(self.start(attempt), lambda: self._unheard.pop(ticket, None))

    def raise_unheard(self) -> None:
        """Raises the first failure of a write that nobody awaited: an action must not pass a lost quarantine."""
        errors, self._unheard = self._unheard, {}
        for error in errors.values():
            raise error
