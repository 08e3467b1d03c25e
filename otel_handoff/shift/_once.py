"""Drives a call through its steps, from blocking code and from async code."""

import asyncio
import contextvars
import functools
import inspect
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from otel_handoff._guard import guarded
from otel_handoff.shift._call import Call, Next
from otel_handoff.shift._errors import ShiftError
from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._intent import Intent, is_async
from otel_handoff.shift._lease import Lease
from otel_handoff.shift._records import State
from otel_handoff.shift._turns import Turn, Turns
from otel_handoff.shift._worker import Worker


class Once:
    def __init__(self, lease: Lease, escalations: Escalations, worker: Worker) -> None:
        self._lease = lease
        self._escalations = escalations
        self._worker = worker
        self._turns = Turns()

    def run(self, intent: Intent) -> Any:
        self._lease.check_open()
        call = Call(self._lease, self._escalations, intent)
        turn = self._turns.take(intent.key)
        try:
            with turn.entered():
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
            self._end(call, turn)

    async def run_async(self, intent: Intent) -> Any:
        self._lease.check_open()
        self._escalations.loop = asyncio.get_running_loop()
        call = Call(self._lease, self._escalations, intent)
        turn = await self._turns.take_async(intent.key)
        thread: Future[Any] | None = None
        try:
            with turn.entered():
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
                self._end(call, turn)
            elif thread.cancel():
                self._end(call, turn, "failed")
            elif thread.done():
                self._worker.start(self._finish_late, call, turn, thread)
            else:
                # A thread cannot be stopped. Until it ends, nobody may ask whether its action has happened.
                thread.add_done_callback(functools.partial(self._finish_late, call, turn))

    async def _may_act(self, call: Call) -> bool:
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

    def _begin(self, call: Call) -> Next:
        self._worker.raise_unheard()
        return call.begin()

    async def _finish(self, call: Call, result: Any) -> Any:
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

    def _finish_late(self, call: Call, turn: Turn, thread: Future[Any]) -> None:
        """Saves the outcome of an action whose caller was cancelled. It needs no loop, which may be closed by now."""
        try:
            if thread.exception() is None:
                with suppress(ShiftError, TypeError):  # the caller has gone, and the desk shows what became of it
                    call.returned(thread.result())
        finally:
            self._end(call, turn)

    def _end(self, call: Call, turn: Turn, state: State = "unknown") -> None:
        call.withdraw(state)
        self._turns.give_back(turn)


def _in_thread(call: Call) -> Future[Any]:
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
