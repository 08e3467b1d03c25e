"""Tells the telemetry and the user's callback what a desk has held back."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from otel_handoff._guard import guarded
from otel_handoff.shift._lease import log
from otel_handoff.shift._records import Escalation, ItemKind
from otel_handoff.shift._telemetry import Telemetry

MAX_REMEMBERED = 10_000
CALLBACK_WAIT_SECONDS = 10

_FINDINGS: dict[ItemKind, tuple[str, str]] = {
    "draft": ("probation_hold", "an irreversible action waits for approval"),
    "unknown": ("escalation", "an action's outcome is unknown"),
    "quarantined": ("escalation", "a subject is quarantined"),
}


class Escalations:
    """Each item is announced once per shift: a retry loop is quiet, and a kill cannot swallow the news."""

    def __init__(self, desk: str, telemetry: Telemetry, callback: Callable[[Escalation], object] | None) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._desk = desk
        self._telemetry = telemetry
        self._callback = callback
        self._announced: set[tuple[object, ...]] = set()
        self._running: set[Future[None]] = set()

    def blocked_resend(self, detail: str) -> None:
        self._telemetry.finding("blocked_resend", detail)

    def escalate(self, kind: ItemKind, key: str | None, subject: str | None, reason: str, since: float) -> None:
        item = (kind, key, subject, since)
        if item in self._announced:
            return
        if len(self._announced) >= MAX_REMEMBERED:
            self._announced.clear()
        self._announced.add(item)
        self._telemetry.finding(*_FINDINGS[kind])
        if self._callback is None:
            return
        try:
            result = self._callback(Escalation(self._desk, kind, key, subject, reason))
            if inspect.isawaitable(result):
                self._schedule(result)
        except guarded():
            self._log_failure()

    async def drain(self) -> None:
        if running := self._running.copy():
            await asyncio.wait(map(asyncio.wrap_future, running), timeout=CALLBACK_WAIT_SECONDS)

    def _schedule(self, result: Awaitable[object]) -> None:
        try:
            loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:
            loop = self.loop
        if loop is None or not loop.is_running():
            asyncio.run(self._await(result))
        else:
            future = asyncio.run_coroutine_threadsafe(self._await(result), loop)
            self._running.add(future)
            future.add_done_callback(self._running.discard)

    async def _await(self, result: Awaitable[object]) -> None:
        try:
            await result
        except guarded():
            self._log_failure()

    def _log_failure(self) -> None:
        log.exception("The on_escalation callback of desk %r failed. The item still waits on the desk.", self._desk)
