"""`once`: every rule for whether an action may run, and what became of it.

`OnceCall` moves one action through its stored states. It is `held` by a quarantine or a `draft` on probation, then
`running`, then `done`, `failed` (known not to have happened) or `unknown`. A person makes it `approved` or `rejected`.
`Once` drives a call from blocking or async code, and `KeyLocks` lets one caller at a time work on a key.
"""

import asyncio
import contextvars
import functools
import inspect
import json
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Literal

import sqlalchemy as sa
from opentelemetry import trace

from otel_handoff._guard import guarded
from otel_handoff.shift import _storable
from otel_handoff.shift._announcer import Announcer, spell_span
from otel_handoff.shift._intent import Intent, is_async
from otel_handoff.shift._lease import AttemptEnd, Fenced, Lease, log
from otel_handoff.shift._note import State
from otel_handoff.shift._queries import action_is, find_action, open_quarantine
from otel_handoff.shift._queue import DatabaseThread
from otel_handoff.shift._refusals import (
    DeskUnavailable,
    KeyConflict,
    LeaseLost,
    NeedsApproval,
    OutcomeUnknown,
    Quarantined,
    Rejected,
    ShiftError,
)
from otel_handoff.shift._stored_format import actions

Next = Literal["act", "check", "return"]


class OnceCall:
    """One call of `once`. Its methods block on the database.

    It has the key to itself, so an action that it finds `running` was cut short.
    """

    def __init__(self, lease: Lease, announcer: Announcer, intent: Intent) -> None:
        self.intent = intent
        self.result: Any = None
        self._lease = lease
        self._announcer = announcer
        self._attempt = uuid.uuid4().hex
        self._row: sa.Row[Any] | None = None
        self._quarantine: sa.Row[Any] | None = None
        self._since = 0.0

    def begin(self) -> Next:
        """Records the intent, or raises the reason why the action may not run."""
        state = self._decide(None)
        if state == "unknown" and self.intent.exists:
            return "check"
        return self._follow(state)

    def checked(self, found: Any) -> Next:
        """Goes on from what the `exists` check returned."""
        if _is_unfinished(found):
            _discard(found)
            raise self.unknown() from TypeError("exists= returned an awaitable or a generator, not an answer.")
        try:
            happened = bool(found)
        except guarded() as error:
            raise self.unknown() from error
        result = self._encode(None if found is True else found) if happened else None
        return self._follow(self._decide(AttemptEnd(self.intent.key, "", "done" if happened else "failed", result)))

    def last_look(self) -> None:
        """Raises if the lease was lost since the intent was recorded."""
        try:
            self._lease.check()
        except BaseException:
            self.withdraw()
            raise

    def withdraw(self, state: State = "failed") -> None:
        """Ends an attempt that has no outcome yet: by default, one that is known not to have begun. Does not block."""
        if self._attempt in self._lease.under_way:
            self._lease.remember(AttemptEnd(self.intent.key, self._attempt, state))

    def run(self) -> Any:
        """Calls the action. Its result may still have to be awaited."""
        self.last_look()
        try:
            return self.intent.act()
        except BaseException as error:
            self.raised(error)
            raise

    def returned(self, result: Any, awaited: bool = False) -> None:
        """Records the action as done, unless its result shows that the work is still to come."""
        if not awaited and _is_unfinished(result):
            self._save("failed" if _discard(result) else "unknown", remark="not awaited")
            raise TypeError(
                f"{self.intent.name}() returned a {type(result).__name__}, so its work is not done. "
                "Give once() the async function itself, or take the desk with `async with`."
            )
        try:
            self._save("done", result=self._encode(result))
        except LeaseLost as error:
            raise LeaseLost(
                f"{error} Action {self.intent.key!r} ran, but its outcome stays unknown to the desk.",
                key=self.intent.key,
            ) from None

    def raised(self, error: BaseException) -> None:
        """Records the outcome as unknown, since a server may fail after acting, unless `not_done` lists the error."""
        state: State = "failed" if isinstance(error, self.intent.not_done) else "unknown"
        try:
            self._save(state, remark=type(error).__name__)
        except LeaseLost:
            log.warning("Action %r raised after the lease was lost, so its outcome stays unknown.", self.intent.key)

    def unknown(self) -> OutcomeUnknown:
        """Announces that a person must settle the action, and returns the error to raise."""
        key, subject = self.intent.key, self.intent.subject or None
        self._announcer.finding("blocked_resend", "an action whose outcome is unknown was not repeated")
        self._announcer.escalate("unknown", key, subject, "the action may or may not have happened", self._since)
        message = f"Action {key!r} may or may not have happened. An exists= check or a person must settle it."
        return OutcomeUnknown(message, key=key, subject=subject)

    def _decide(self, found: AttemptEnd | None) -> State:
        try:
            with self._lease.write() as fenced:
                self._row = find_action(fenced.connection, self._lease.desk, self.intent.key)
                return self._advance(fenced, found)
        except BaseException:
            self.withdraw()  # the commit may have gone through all the same
            raise

    def _advance(self, fenced: Fenced, found: AttemptEnd | None) -> State:
        """Moves the action on as far as it may go. A hold is a state to commit, so it is raised only afterwards."""
        intent, row = self.intent, self._row
        state: State | None = row.state if row else None
        # The answer to a quarantine often changes the action, and nobody has relied on the old one.
        if row and state != "held" and (difference := intent.differs_from(row)):
            raise KeyConflict(f"Key {intent.key!r} is in use {difference}.", key=intent.key)

        if row and state in ("done", "rejected"):
            self._take(row.result if state == "done" else "null")
            return state
        if found and found.state == "done":
            self._take(found.result)
            return self._put(fenced, "done", result=found.result, remark=None)
        if state in ("running", "unknown"):
            if found is None:
                return self._put(fenced, "unknown")
            state = "failed"

        for subject in dict.fromkeys((intent.subject, row.subject if row else "")):
            self._quarantine = open_quarantine(fenced.connection, self._lease.desk, subject) if subject else None
            if self._quarantine:
                self._put(fenced, state or "held")
                return "held"
        if state == "draft" or (intent.irreversible and fenced.on_probation and not (row and row.approved)):
            return self._put(fenced, "draft")
        self._lease.under_way.add(self._attempt)
        return self._put(
            fenced, "running", attempt=self._attempt, span=spell_span(trace.get_current_span()), remark=None
        )

    def _put(self, fenced: Fenced, state: State, **values: Any) -> State:
        intent, row, desk = self.intent, self._row, self._lease.desk
        self._since = row.since if row and row.state == state else fenced.now
        values.update(state=state, since=self._since)
        # What a person may be reading, or has approved, stays as it is.
        if row is None or (state in ("draft", "running") and row.state != "draft" and not row.approved):
            values.update(name=intent.name, arguments=intent.arguments, call_digest=intent.call_digest)
            values.update(subject=intent.subject or (row.subject if row else ""))
        if row is None or state == "running":
            values.update(author=self._lease.holder)
        if row is None:
            fenced.connection.execute(sa.insert(actions).values(desk=desk, key=intent.key, approved=False, **values))
        else:
            fenced.connection.execute(sa.update(actions).where(action_is(desk, intent.key)).values(**values))
        return state

    def _follow(self, state: State) -> Next:
        """The caller's next step in this state. A state that holds the action back raises."""
        key, subject = self.intent.key, self.intent.subject or None
        if state == "running":
            return "act"
        if state == "done":
            self._announcer.finding("blocked_resend", "a finished action was not repeated")
            return "return"
        if state == "unknown":
            raise self.unknown()
        if state == "rejected":
            raise Rejected(f"A person has rejected action {key!r}.", key=key, subject=subject)
        if unclear := self._quarantine:
            self._announcer.escalate("quarantined", key, unclear.subject, unclear.reason, unclear.since)
            message = f"The subject of action {key!r} is quarantined until a person resolves it."
            raise Quarantined(message, key=key, subject=unclear.subject)
        self._announcer.escalate("draft", key, subject, "an irreversible action was held on probation", self._since)
        raise NeedsApproval(
            f"Action {key!r} is stored as a draft until a person approves it.", key=key, subject=subject
        )

    def _take(self, stored: str | None) -> None:
        if stored is None:
            log.warning("The result of action %r could not be stored, so once() returns None.", self.intent.key)
        self.result = json.loads(stored or "null")

    def _encode(self, result: Any) -> str | None:
        try:
            return _storable.to_json(result)
        except guarded():  # the action has happened, and must be recorded whatever it returned
            return None

    def _save(self, state: State, result: str | None = None, remark: str | None = None) -> None:
        self._lease.remember(AttemptEnd(self.intent.key, self._attempt, state, result, remark))
        try:
            self._lease.renew()
        except DeskUnavailable as error:
            log.warning("The outcome of action %r will be saved when the database is back. %s", self.intent.key, error)


def _is_unfinished(value: object) -> bool:
    lazy = inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value)
    return lazy or isinstance(value, Future)


def _discard(value: object) -> bool:
    """Closes a coroutine that has not started, and says whether it was one."""
    if inspect.iscoroutine(value) and inspect.getcoroutinestate(value) == inspect.CORO_CREATED:
        value.close()
        return True
    return False


_inside: ContextVar[tuple["KeyLock", ...]] = ContextVar("otel_handoff_shift_turns", default=())


class KeyLock:
    """One caller's hold on a key. Others wait for `over`."""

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


class KeyLocks:
    """The keys that this shift's threads and tasks are working on."""

    def __init__(self) -> None:
        self._current: dict[str, KeyLock] = {}

    def take(self, key: str) -> KeyLock:
        mine = KeyLock(key)
        while (other := self._current.setdefault(key, mine)) is not mine:
            if other in _inside.get() or other.thread == mine.thread:
                raise _deadlock(key)
            other.over.result()
        return mine

    async def take_async(self, key: str) -> KeyLock:
        mine = KeyLock(key)
        while (other := self._current.setdefault(key, mine)) is not mine:
            if other in _inside.get():
                raise _deadlock(key)
            await asyncio.wrap_future(other.over)
        return mine

    def give_back(self, lock: KeyLock) -> None:
        del self._current[lock.key]
        lock.over.set_result(None)


def _deadlock(key: str) -> RuntimeError:
    return RuntimeError(f"once({key!r}) would wait for itself: a call with that key is under way here.")


class Once:
    """Runs a shift's calls: take the key, record the intent, ask `exists` if need be, act, record the outcome."""

    def __init__(self, lease: Lease, announcer: Announcer, worker: DatabaseThread) -> None:
        self._lease = lease
        self._announcer = announcer
        self._worker = worker
        self._locks = KeyLocks()

    def run(self, intent: Intent) -> Any:
        self._lease.check_open()
        call = OnceCall(self._lease, self._announcer, intent)
        lock = self._locks.take(intent.key)
        try:
            with lock.entered():
                step = call.begin()
                if step == "check" and intent.exists:
                    try:
                        found = intent.exists()
                    except guarded() as error:
                        raise call.unknown() from error
                    step = call.checked(found)
                if step == "return":
                    return call.result
                result = call.run()
                call.returned(result)
                return result
        finally:
            self._end(call, lock)

    async def run_async(self, intent: Intent) -> Any:
        self._lease.check_open()
        self._announcer.loop = asyncio.get_running_loop()
        call = OnceCall(self._lease, self._announcer, intent)
        lock = await self._locks.take_async(intent.key)
        thread: Future[Any] | None = None
        try:
            with lock.entered():
                if not await self._may_act(call):
                    return call.result
                if is_async(intent.act):
                    call.last_look()
                    result = _await(intent)
                else:
                    thread = _in_thread(call)
                    result = await asyncio.wrap_future(thread)
                    thread = None
                return await self._finish(call, result)
        finally:
            if thread is None:
                self._end(call, lock)
            elif thread.cancel():
                self._end(call, lock, "failed")
            elif thread.done():
                self._worker.start(self._finish_late, call, lock, thread)
            else:
                # A thread cannot be stopped. Until it ends, nobody may ask whether its action has happened.
                thread.add_done_callback(functools.partial(self._finish_late, call, lock))

    async def _may_act(self, call: OnceCall) -> bool:
        exists = call.intent.exists
        try:
            step = await self._worker.do(self._begin, call)
            if step == "check" and exists:
                try:
                    found = exists() if is_async(exists) else await asyncio.to_thread(exists)
                    if inspect.isawaitable(found):
                        found = await found
                except guarded() as error:
                    raise await self._worker.do(call.unknown) from error
                step = await self._worker.do(call.checked, found)
        except asyncio.CancelledError:
            call.withdraw()
            raise
        return step == "act"

    def _begin(self, call: OnceCall) -> Next:
        self._worker.raise_unheard()
        return call.begin()

    async def _finish(self, call: OnceCall, result: Any) -> Any:
        awaited = None
        try:
            # Some clients answer an await with themselves.
            while inspect.isawaitable(result) and result is not awaited:
                awaited = result
                result = await result
        except GeneratorExit:  # the loop has gone, so nothing more can be awaited
            raise
        except BaseException as error:
            await self._worker.do(call.raised, error)
            raise
        await self._worker.do(call.returned, result, result is awaited)
        return result

    def _finish_late(self, call: OnceCall, lock: KeyLock, thread: Future[Any]) -> None:
        """Saves the outcome of an action whose caller was cancelled. It needs no loop, which may be closed by now."""
        try:
            if thread.exception() is None:
                with suppress(ShiftError, TypeError):  # the caller has gone, and the desk shows what became of it
                    call.returned(thread.result())
        finally:
            self._end(call, lock)

    def _end(self, call: OnceCall, lock: KeyLock, state: State = "unknown") -> None:
        call.withdraw(state)
        self._locks.give_back(lock)


def _in_thread(call: OnceCall) -> Future[Any]:
    """Runs a blocking action in the loop's executor. Unlike the loop's own future, this one says when it has ended."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call.run())
            except BaseException as error:
                future.set_exception(error)

    asyncio.get_running_loop().run_in_executor(None, contextvars.copy_context().run, run)
    return future


async def _await(intent: Intent) -> Any:
    return await intent.act()
