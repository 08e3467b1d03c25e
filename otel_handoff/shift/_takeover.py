"""The start and end of a shift, as a context manager for blocking and for async code."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType

from otel_handoff.shift._errors import DeskUnavailable, LeaseHeld, LeaseLost
from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._lease import Lease
from otel_handoff.shift._note import Note
from otel_handoff.shift._records import Handover
from otel_handoff.shift._shift import AsyncShift, Shift
from otel_handoff.shift._telemetry import Telemetry
from otel_handoff.shift._worker import Worker

_POLL_SECONDS = 0.25


class Takeover:
    def __init__(
        self, new_lease: Callable[[], Lease], probation: float, wait: float, telemetry: Telemetry, news: Escalations
    ) -> None:
        self._new_lease = new_lease
        self._probation = probation
        self._wait = wait
        self._telemetry = telemetry
        self._escalations = news
        self._worker = Worker()
        self._lease: Lease | None = None

    def __enter__(self) -> Shift:
        deadline = self._deadline()
        try:
            while (won := self._attempt(deadline)) is None:
                time.sleep(_POLL_SECONDS)
        except BaseException:
            self._release("error")
            raise
        return Shift(*won, self._escalations, self._worker)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._release(_ending(error))

    async def __aenter__(self) -> AsyncShift:
        deadline = self._deadline()
        self._escalations.loop = asyncio.get_running_loop()
        try:
            while (won := await self._worker.do(self._attempt, deadline)) is None:
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            await self._worker.do(self._release, "error")
            raise
        return AsyncShift(*won, self._escalations, self._worker)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._worker.do(self._release_after_writes, error)
        finally:
            await self._escalations.drain()

    def _deadline(self) -> float:
        if self._lease:
            raise RuntimeError("A takeover can be entered only once. Call take_over() again.")
        return time.monotonic() + self._wait

    def _attempt(self, deadline: float) -> tuple[Lease, Note] | None:
        lease = self._new_lease()
        try:
            note, predecessor_spans = lease.acquire(self._probation)
        except LeaseHeld:
            if time.monotonic() >= deadline:
                raise
            return None
        self._lease = lease
        if span := self._telemetry.takeover(note, lease.holder, lease.token, predecessor_spans):
            with suppress(DeskUnavailable, LeaseLost):  # it costs only a link; the next write reports the cause
                lease.publish(span)
        return lease, note

    def _release_after_writes(self, error: BaseException | None) -> None:
        try:
            if error is None:
                self._worker.raise_unheard()
        except Exception as failed_write:
            error = failed_write
            raise
        finally:
            self._release(_ending(error))

    def _release(self, ending: Handover) -> None:
        if self._lease:
            self._lease.release(ending)


def _ending(error: BaseException | None) -> Handover:
    return "clean" if error is None or (isinstance(error, SystemExit) and not error.code) else "error"
