"""What the holder of a desk can do."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar

from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._intent import ErrorTypes, Intent, is_async
from otel_handoff.shift._lease import Lease
from otel_handoff.shift._note import Note
from otel_handoff.shift._once import Once
from otel_handoff.shift._reading import read_status
from otel_handoff.shift._worker import Worker
from otel_handoff.shift._writer import Job, Writer

Written = TypeVar("Written")


class _Holder(ABC, Generic[Written]):
    def __init__(self, lease: Lease, note: Note, escalations: Escalations, worker: Worker) -> None:
        self._lease = lease
        self._note = note
        self._worker = worker
        self._writer = Writer(lease, escalations)
        self._once = Once(lease, escalations, worker)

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
        return self._write(self._writer.statement("fact", subject, text, evidence, replace))

    def commitment(self, subject: str, text: str, *, evidence: str = "", replace: bool = False) -> Written:
        """Notes something that was promised, and that a successor must honour."""
        return self._write(self._writer.statement("commitment", subject, text, evidence, replace))

    def prefer(
        self, text: str, *, confidence: float, observed: int = 1, subject: str | None = None, evidence: str = ""
    ) -> Written:
        """Notes something learned. Noting the same text again updates its confidence and evidence."""
        return self._write(self._writer.preference(text, confidence, observed, subject, evidence))

    def forget(self, subject: str | None = None, text: str | None = None) -> Written:
        """Drops the facts, commitments and preferences with this subject and text. It lifts no quarantine."""
        return self._write(self._writer.forget(subject, text))

    def quarantine(self, subject: str, reason: str) -> Written:
        """Stops every action on the subject, this shift's too, until a person resolves it."""
        return self._write(self._writer.quarantine(subject, reason))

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
