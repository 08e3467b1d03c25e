"""Lets one thread or task at a time work on a key."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar

_inside: ContextVar[tuple["Turn", ...]] = ContextVar("otel_handoff_shift_turns", default=())


class Turn:
    def __init__(self, key: str) -> None:
        self.key = key
        self.thread = threading.get_ident()
        self.over: Future[None] = Future()
        self.over.set_running_or_notify_cancel()  # so that a waiter's cancellation does not end it

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _inside.set((*_inside.get(), self))
        try:
            yield
        finally:
            _inside.reset(token)


class Turns:
    def __init__(self) -> None:
        self._current: dict[str, Turn] = {}

    def take(self, key: str) -> Turn:
        mine = Turn(key)
        while (other := self._current.setdefault(key, mine)) is not mine:
            if other in _inside.get() or other.thread == mine.thread:
                raise _deadlock(key)
            other.over.result()
        return mine

    async def take_async(self, key: str) -> Turn:
        mine = Turn(key)
        while (other := self._current.setdefault(key, mine)) is not mine:
            if other in _inside.get():
                raise _deadlock(key)
            await asyncio.wrap_future(other.over)
        return mine

    def give_back(self, turn: Turn) -> None:
        del self._current[turn.key]
        turn.over.set_result(None)


def _deadlock(key: str) -> RuntimeError:
    return RuntimeError(f"once({key!r}) would wait for itself: a call with that key is under way here.")
