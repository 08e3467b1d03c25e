"""A desk's spans and its `on_escalation` callback. Spans never name keys, subjects, note text, arguments or results."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from opentelemetry import trace

from otel_handoff import _names as names
from otel_handoff._guard import guarded
from otel_handoff._live.losses import count_finding, reporting
from otel_handoff._live.open_runs import open_span_of
from otel_handoff.shift._lease import log
from otel_handoff.shift._note import Escalation, ItemKind, Note

MAX_REMEMBERED = 10_000
CALLBACK_WAIT_SECONDS = 10

_FINDINGS: dict[ItemKind, tuple[str, str]] = {
    "draft": ("probation_hold", "an irreversible action waits for approval"),
    "unknown": ("escalation", "an action's outcome is unknown"),
    "quarantined": ("escalation", "a subject is quarantined"),
}


class Announcer:
    """Reports one shift's takeover, and what it holds back. Never raises: acting once must not depend on telemetry."""

    def __init__(self, desk: str, tracer: trace.Tracer, callback: Callable[[Escalation], object] | None) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._desk = desk
        self._tracer = tracer
        self._callback = callback
        self._announced: set[tuple[object, ...]] = set()
        self._running: set[Future[None]] = set()

    def takeover(self, note: Note, holder: str, token: int, predecessor_spans: list[str]) -> str | None:
        """Returns the span, for the successor to link to."""
        with reporting("recording a takeover"):
            attributes: dict[str, str | int] = {
                names.KIND: "handoff",
                names.FROM: note.written_by or names.START,
                names.TO: holder,
                names.DESK: self._desk,
                names.HANDOVER: note.handover,
                names.SHIFT_TOKEN: token,
            }
            links = [_link(span) for span in dict.fromkeys(predecessor_spans)]
            span = self._tracer.start_span(names.TAKEOVER_SPAN, attributes=attributes, links=links)
            span.end()
            return spell_span(span)
        return None

    def finding(self, rule: str, detail: str) -> None:
        with reporting("recording a desk's finding"):
            span = self._tracer.start_span(names.SHIFT_FINDING_SPAN, attributes={names.DESK: self._desk})
            if open_span_of(span) is None:  # dropped by the sampler, or no processor will count it
                count_finding(names.UNKNOWN, self._desk, rule)
            span.add_event(names.FINDING_EVENT, {names.RULE: rule, names.TO: self._desk, names.DETAIL: detail})
            span.end()

    def escalate(self, kind: ItemKind, key: str | None, subject: str | None, reason: str, since: float) -> None:
        """Announces an item once per shift: a retry loop is quiet, and a kill cannot swallow the news."""
        item = (kind, key, subject, since)
        if item in self._announced:
            return
        if len(self._announced) >= MAX_REMEMBERED:
            self._announced.clear()
        self._announced.add(item)
        self.finding(*_FINDINGS[kind])
        if self._callback is None:
            return
        try:
            result = self._callback(Escalation(self._desk, kind, key, subject, reason))
            if inspect.isawaitable(result):
                self._schedule(result)
        except guarded():
            self._log_failure()

    async def drain(self) -> None:
        """Waits a while for async callbacks that still run."""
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


def spell_span(span: trace.Span) -> str | None:
    """A span as the database stores it."""
    context = span.get_span_context()
    return f"{context.trace_id:032x}-{context.span_id:016x}" if context.is_valid else None


def _link(span: str) -> trace.Link:
    trace_id, span_id = span.split("-")
    return trace.Link(trace.SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=True))
