"""A shift: how it begins and ends, and what the holder of a desk can do meanwhile."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from types import TracebackType
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from otel_handoff._errors import UserError
from otel_handoff.shift import _storable
from otel_handoff.shift._announcer import Announcer
from otel_handoff.shift._intent import ErrorTypes, Intent, is_async
from otel_handoff.shift._lease import Lease
from otel_handoff.shift._note import Handover, Note
from otel_handoff.shift._once import Once
from otel_handoff.shift._queries import open_quarantine, quarantine_is, read_status
from otel_handoff.shift._queue import DatabaseThread
from otel_handoff.shift._refusals import DeskUnavailable, LeaseHeld, LeaseLost
from otel_handoff.shift._stored_format import entries, quarantines

MAX_ENTRIES = 10_000
_POLL_SECONDS = 0.25

Written = TypeVar("Written")
Job = Callable[[], None]


class _Holder(ABC, Generic[Written]):
    """The note's methods. Each checks its arguments at once, and hands `_write` the job to be done."""

    def __init__(self, lease: Lease, note: Note, announcer: Announcer, worker: DatabaseThread) -> None:
        self._lease = lease
        self._note = note
        self._worker = worker
        self._announcer = announcer
        self._once = Once(lease, announcer, worker)

    @property
    def note(self) -> Note:
        """What was inherited, frozen at the handover."""
        return self._note

    @property
    def token(self) -> int:
        """The fencing token, which grows with every takeover. Pass it to services that can refuse an older one."""
        return self._lease.token

    def fact(self, subject: str, text: str, *, evidence: str = "", replace: bool = False) -> Written:
        """Notes something that can be verified. With `replace`, it supersedes the subject's earlier facts."""
        return self._entry("fact", _storable.name("subject", subject), text, evidence, replace)

    def commitment(self, subject: str, text: str, *, evidence: str = "", replace: bool = False) -> Written:
        """Notes something that was promised, and that a successor must honour."""
        return self._entry("commitment", _storable.name("subject", subject), text, evidence, replace)

    def prefer(
        self, text: str, *, confidence: float, observed: int = 1, subject: str | None = None, evidence: str = ""
    ) -> Written:
        """Notes something learned. Noting the same text again updates its confidence and evidence."""
        subject = "" if subject is None else _storable.name("subject", subject)
        confidence = _storable.number("confidence", confidence, 0, 1)
        observed = int(_storable.number("observed", observed, 0, 10**15))
        return self._entry("preference", subject, text, evidence, False, confidence=confidence, observed=observed)

    def forget(self, subject: str | None = None, text: str | None = None) -> Written:
        """Drops the facts, commitments and preferences with this subject and text. It lifts no quarantine."""
        if subject is None and text is None:
            raise TypeError("forget() needs a subject, a text or both.")
        delete = sa.delete(entries).where(entries.c.desk == self._lease.desk)
        if subject is not None:
            delete = delete.where(entries.c.topic == _storable.topic(_storable.name("subject", subject)))
        if text is not None:
            delete = delete.where(entries.c.text == _storable.text("text", text))

        def write() -> None:
            with self._lease.write() as fenced:
                fenced.connection.execute(delete)

        return self._write(write)

    def quarantine(self, subject: str, reason: str) -> Written:
        """Stops every action on the subject, this shift's too, until a person resolves it."""
        subject, reason, desk = _storable.name("subject", subject), _storable.text("reason", reason), self._lease.desk
        row = {"desk": desk, "topic": _storable.topic(subject), "subject": subject, "reason": reason}

        def write() -> None:
            with self._lease.write() as (connection, now, _):
                if earlier := open_quarantine(connection, desk, subject):
                    now = earlier.since  # asking again must not hide how long the question has waited
                connection.execute(sa.delete(quarantines).where(quarantine_is(desk, subject)))
                connection.execute(sa.insert(quarantines).values(**row, author=self._lease.holder, since=now))
            self._announcer.escalate("quarantined", None, subject, reason, now)

        return self._write(write)

    def _entry(self, kind: str, subject: str, text: str, evidence: str, replace: bool, **weight: float) -> Written:
        text, evidence, desk = _storable.text("text", text), _storable.text("evidence", evidence), self._lease.desk
        topic = _storable.topic(subject)
        earlier = sa.delete(entries).where(entries.c.desk == desk, entries.c.topic == topic, entries.c.kind == kind)
        row = {"desk": desk, "kind": kind, "topic": topic, "subject": subject, "text": text, "evidence": evidence}
        count = sa.select(sa.func.count()).where(entries.c.desk == desk)

        def write() -> None:
            with self._lease.write() as (connection, now, _):
                connection.execute(earlier if replace else earlier.where(entries.c.text == text))
                if connection.execute(count).scalar_one() >= MAX_ENTRIES:
                    raise UserError(f"The note of desk {desk!r} is full at {MAX_ENTRIES:,} entries. forget() some.")
                connection.execute(sa.insert(entries).values(**row, **weight, author=self._lease.holder, written=now))

        return self._write(write)

    @abstractmethod
    def _write(self, job: Job) -> Written: ...

    def _read(self) -> Note:
        return read_status(self._lease.database, self._lease.desk).note


class Shift(_Holder[None]):
    """The hold on a desk that `with desk.take_over(...)` gives. Threads may share it."""

    def once(
        self,
        key: str,
        action: Callable[..., Any],
        /,
        *args: Any,
        subject: str | None = None,
        irreversible: bool = True,
        exists: Callable[..., Any] | None = None,
        not_done: ErrorTypes = (),
        **kwargs: Any,
    ) -> Any:
        """Calls `action(*args, **kwargs)`, unless any shift on this desk has done so under this key.

        A finished key returns its stored result, as JSON data. If an earlier call was cut short or raised, `exists()`
        says whether it took effect. `not_done` lists the exceptions that prove that it did not. For an async action,
        await what this returns.
        """
        intent = Intent(key, action, args, kwargs, subject, irreversible, exists, not_done)
        if is_async(action):
            return self._once.run_async(intent)
        if is_async(exists):
            raise TypeError("An async exists= check needs an async action, or a desk taken with `async with`.")
        return self._once.run(intent)

    def current_note(self) -> Note:
        """The note as it is now, with this shift's entries and people's answers."""
        return self._read()

    def _write(self, job: Job) -> None:
        job()


class AsyncShift(_Holder[Awaitable[None]]):
    """The hold on a desk that `async with desk.take_over(...)` gives.

    A write to the note starts at once, and is done before any later action. Await it to know that it is stored.
    """

    def once(
        self,
        key: str,
        action: Callable[..., Any],
        /,
        *args: Any,
        subject: str | None = None,
        irreversible: bool = True,
        exists: Callable[..., Any] | None = None,
        not_done: ErrorTypes = (),
        **kwargs: Any,
    ) -> Coroutine[Any, Any, Any]:
        """As `Shift.once`, but always awaited. A function that is not async runs in a thread."""
        return self._once.run_async(Intent(key, action, args, kwargs, subject, irreversible, exists, not_done))

    async def current_note(self) -> Note:
        """The note as it is now, with this shift's entries and people's answers."""
        return await asyncio.wrap_future(self._worker.start(self._read))

    def _write(self, job: Job) -> Awaitable[None]:
        return self._worker.write(job)


class Takeover:
    """What `take_over` returns: wins the lease on entry to a `with` or `async with` block, and releases it on exit."""

    def __init__(self, new_lease: Callable[[], Lease], probation: float, wait: float, announcer: Announcer) -> None:
        self._new_lease = new_lease
        self._probation = probation
        self._wait = wait
        self._announcer = announcer
        self._worker = DatabaseThread()
        self._lease: Lease | None = None

    def __enter__(self) -> Shift:
        deadline = self._deadline()
        try:
            while (won := self._attempt(deadline)) is None:
                time.sleep(_POLL_SECONDS)
        except BaseException:
            self._release("error")
            raise
        return Shift(*won, self._announcer, self._worker)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._release(_ending(error))

    async def __aenter__(self) -> AsyncShift:
        deadline = self._deadline()
        self._announcer.loop = asyncio.get_running_loop()
        try:
            while (won := await self._worker.do(self._attempt, deadline)) is None:
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:
            await self._worker.do(self._release, "error")
            raise
        return AsyncShift(*won, self._announcer, self._worker)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._worker.do(self._release_after_writes, error)
        finally:
            await self._announcer.drain()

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
        if span := self._announcer.takeover(note, lease.holder, lease.token, predecessor_spans):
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
