"""Traces are kept and judged on one thread, so that the event loop stays free to answer probes and to refuse.

Reading a request is more than half of the work and needs no state. Under load, other processes do it.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TypeVar

from otel_handoff._analysis.workers import Workers
from otel_handoff._engine.counts import refusal_count
from otel_handoff._live import losses
from otel_handoff._server import limits
from otel_handoff._server.intake import BATCHES, Request, read_elsewhere
from otel_handoff._server.receiver import Receiver
from otel_handoff._server.refusals import TRY_AGAIN, Refusal
from otel_handoff._server.restore import restore
from otel_handoff._server.signals import DECODERS

_T = TypeVar("_T")

BUSY_BYTES = 2**20
"""Sent within one second, this much starts the reading processes."""
SMALL_REQUEST_BYTES = 4096
"""Read sooner here than it is handed to another process."""

_USUAL_INFLATION = 8
_LONGEST_TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.02
_TURN_SECONDS = 0.02
_RESTORE_PATIENCE_SECONDS = 2


class Worker:
    """The event loop's way to the receiver: a bounded queue of requests, and the clock that closes traces."""

    def __init__(self, receiver: Receiver, directory: Path | None) -> None:
        self.receiver = receiver
        self.most_bytes = receiver.options.request_bytes
        self._stored = restore(receiver, directory) if directory else iter(())
        self.draining = False
        self._thread = ThreadPoolExecutor(1, "otel-handoff")
        self._readers = Workers(receiver.settings)
        self._being_read: dict[object, float] = {}
        """When each request came, the oldest first."""
        self._second = self._bytes_this_second = 0
        self._restored = asyncio.Event()
        self._waiting_bytes = self._waiting_requests = 0

    async def call(self, work: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def restored(self) -> None:
        """Gives a small directory the time to be read back, so that the first page is whole."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._restored.wait(), _RESTORE_PATIENCE_SECONDS)

    @contextlib.contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """A request's place in the queue. Tell the function of its bytes as they come. Both may raise Refusal."""
        taken = 0

        def grow(size: int) -> None:
            nonlocal taken
            if self._waiting_bytes + size > max(limits.MAX_WAITING_BYTES, 2 * self.most_bytes):
                raise Refusal("busy", "The receiver is busy.")
            self._waiting_bytes += size
            taken += size

        if self._waiting_requests >= limits.MAX_WAITING_REQUESTS:
            raise Refusal("busy", "The receiver is busy.")
        self._waiting_requests += 1
        try:
            yield grow
        finally:
            self._waiting_requests -= 1
            self._waiting_bytes -= taken

    async def export(self, request: Request) -> int:
        """As `Receiver.take`."""
        if self.draining:
            raise Refusal("shutting_down", "The receiver is shutting down.")
        if request.signal != "traces":
            kept = "all but evaluations are" if request.signal == "logs" else "they are"
            losses.warn_once(f"An app sends {request.signal} here, where {kept} dropped.")
        if request.signal not in DECODERS:
            return 0
        size = len(request.body) * (_USUAL_INFLATION if request.compressed else 1)
        self._start_readers_if_busy(size)
        if size >= SMALL_REQUEST_BYTES and (batch := await self._read_elsewhere(request)):
            return await self.call(lambda: self.receiver.accept(BATCHES.decode(batch), monotonic()))
        return await self.call(lambda: self.receiver.take(request, monotonic()))

    async def _read_elsewhere(self, request: Request) -> bytes | None:
        """None if no other process can."""
        self.receiver.check_room(request.signal)
        self._being_read[ticket := object()] = monotonic()
        try:
            reading = self._readers.submit(read_elsewhere, (self.receiver.plan, request))
            answer = await asyncio.wrap_future(reading) if reading else None
        finally:
            del self._being_read[ticket]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _start_readers_if_busy(self, size: int) -> None:
        second = int(monotonic())
        self._bytes_this_second = size + (self._bytes_this_second if second == self._second else 0)
        self._second = second
        if self._bytes_this_second >= BUSY_BYTES:
            self._readers.start(most=limits.MAX_READERS)

    def count(self, refusal: Refusal) -> None:
        """Counts an export request that was turned away, and says why once."""
        counters = self.receiver.counters
        counters.own.add([refusal_count(refusal.reason)])
        said = f"A request was refused: {refusal.message.partition(': ')[0]}"  # The rest may quote the request.
        if refusal.reason in ("too_large", "unreadable"):
            counters.lose("rejected_spans", said)  # How many spans it had is not known, so it counts as one.
        else:
            losses.warn_once(said + (" The sender was told to retry." if refusal.answer == TRY_AGAIN else ""))

    async def run(self) -> None:
        await asyncio.gather(self._restore(), self._close_what_is_due())

    async def _close_what_is_due(self) -> None:
        pause = min(_LONGEST_TICK_SECONDS, max(_SHORTEST_TICK_SECONDS, self.receiver.options.grace / 4))
        while True:
            next_look = monotonic() + pause  # Time spent on closing counts, or a busy receiver would fall behind.
            while await self._guarded(partial(self.receiver.tick, self._now(), _TURN_SECONDS)):
                pass
            await asyncio.sleep(next_look - monotonic())

    def _now(self) -> float:
        """A span that waits here is not late, so the clock stands at the oldest request that is not yet queued."""
        return next(iter(self._being_read.values()), monotonic())

    async def drain(self) -> None:
        await self._guarded(self.receiver.drain)
        self._thread.shutdown()
        self._readers.close()

    async def _restore(self) -> None:
        while await self._guarded(lambda: next(self._stored, False) is None):
            pass
        self._restored.set()

    async def _guarded(self, work: Callable[[], object]) -> object:
        with losses.reporting("closing traces", self.receiver.counters.own):
            return await self.call(work)
        return None
