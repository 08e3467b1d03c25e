"""All work on traces happens on one thread, so that the event loop stays free to answer probes and to refuse."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TypeVar

from otel_handoff._errors import UnreadableInput
from otel_handoff._live import losses
from otel_handoff._server import limits
from otel_handoff._server.receiver import Full, Receiver, Request
from otel_handoff._server.restore import restore
from otel_handoff._server.wire import TooLarge

_T = TypeVar("_T")

_LONGEST_TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.02
_TURN_SECONDS = 0.1
_RESTORE_PATIENCE_SECONDS = 2


class Worker:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.draining = False
        self._thread = ThreadPoolExecutor(1, "otel-handoff")
        self._restored = asyncio.Event()
        self._waiting_bytes = self._waiting_requests = 0

    async def call(self, work: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def ready(self) -> bool:
        """A small directory is read back sooner than a sender would retry."""
        if not self._restored.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._restored.wait(), _RESTORE_PATIENCE_SECONDS)
        return self._restored.is_set()

    @contextlib.contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """A request's place in the queue. Tell the function of its bytes as they come. Both may raise Full."""
        taken = 0

        def grow(size: int) -> None:
            nonlocal taken
            if self._waiting_bytes + size > limits.MAX_WAITING_BYTES:
                raise Full("The receiver is busy.")
            self._waiting_bytes += size
            taken += size

        if self._waiting_requests >= limits.MAX_WAITING_REQUESTS:
            raise Full("The receiver is busy.")
        self._waiting_requests += 1
        try:
            yield grow
        finally:
            self._waiting_requests -= 1
            self._waiting_bytes -= taken

    async def export(self, request: Request) -> int:
        """As `Receiver.take`."""
        if not await self.ready():
            raise Full("The receiver is reading its stored traces.")
        if self.draining:
            raise Full("The receiver is shutting down.")
        try:
            return await self.call(lambda: self.receiver.take(request, monotonic()))
        except UnreadableInput as error:
            self.refuse(f"{error}.")
            raise
        except TooLarge as error:
            self.refuse(str(error))
            raise

    def refuse(self, why: str) -> None:
        """The sender will not try again. How many spans it had is not known, so the request counts as one."""
        self.receiver.counting.lose("rejected_spans", f"A request was refused: {why.partition(':')[0].rstrip('.')}.")

    async def run(self, directory: Path | None) -> None:
        if directory is not None:
            await self._restore(directory)
        self._restored.set()
        pause = min(_LONGEST_TICK_SECONDS, max(_SHORTEST_TICK_SECONDS, self.receiver.options.grace / 4))
        while True:
            # The time is taken before the queue: a span that waits in it is not late.
            if not await self._guarded(partial(self.receiver.tick, monotonic(), _TURN_SECONDS)):
                await asyncio.sleep(pause)

    async def drain(self) -> None:
        await self._guarded(self.receiver.drain)
        self._thread.shutdown()

    async def _restore(self, directory: Path) -> None:
        blocks = restore(self.receiver, directory)
        while await self._guarded(lambda: next(blocks, False) is None):
            pass

    async def _guarded(self, work: Callable[[], object]) -> object:
        try:
            return await self.call(work)
        except Exception as error:
            losses.failed("closing traces", error, self.receiver.counting.own)
            return None
