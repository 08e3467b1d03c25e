import asyncio
import threading
from contextlib import closing

import pytest

from otel_handoff.shift import Desk, LeaseHeld, LeaseLost, NeedsApproval, OutcomeUnknown, Quarantined
from tests.shift.helpers import DEADLINE_SECONDS, connect, end_lease, states


def on_shift(desk, work, **options):
    async def main():
        async with desk.take_over("night", **options) as shift:
            return await work(shift)

    return asyncio.run(main())


def test_every_kind_of_action_is_awaited_and_replayed(desk, outbox):
    class Sender:
        async def __call__(self):
            return outbox.send()

    actions = [outbox.send_async, outbox.send, lambda: outbox.send_async(), Sender()]

    async def work(shift):
        return [await shift.once(str(number), action) for number, action in enumerate(actions)]

    assert on_shift(desk, work) == on_shift(desk, work) == [{"id": number} for number in (1, 2, 3, 4)]
    assert len(outbox.sent) == 4


def test_a_result_that_awaits_to_itself_is_awaited_once(desk):
    class Client:
        awaits = 0

        def __await__(self):
            self.awaits += 1
            yield
            return self

    assert on_shift(desk, lambda shift: shift.once("k", Client)).awaits == 1
    assert states(desk) == {"k": "done"}


def test_a_blocking_shift_takes_async_actions(desk, outbox):
    with desk.take_over("day") as shift:
        for _ in range(2):
            assert asyncio.run(shift.once("k", outbox.send_async, "ana")) == {"id": 1}


def test_writes_happen_in_order_whether_awaited_or_not(desk, outbox):
    async def work(shift):
        await shift.fact("a", "awaited")
        shift.quarantine("lunch", "unclear")
        with pytest.raises(Quarantined):
            await shift.once("k", outbox.send_async, subject="lunch")
        shift.fact("b", "not awaited")
        assert len((await shift.current_note()).facts) == 2
        shift.fact("c", "last")

    on_shift(desk, work)
    assert [fact.subject for fact in desk.status().note.facts] == ["a", "b", "c"]


def test_a_failed_write_is_raised_once_even_if_nobody_awaits_it(desk, url):
    async def awaited(shift):
        end_lease(url)
        with pytest.raises(LeaseLost):
            await shift.fact("a", "b")

    async def not_awaited(shift):
        end_lease(url)
        shift.fact("a", "b")

    on_shift(desk, awaited)
    with pytest.raises(LeaseLost):
        on_shift(desk, not_awaited)


def test_tasks_with_one_key_share_one_action(desk, outbox):
    async def slow():
        await asyncio.sleep(0.02)
        return outbox.send()

    async def work(shift):
        tasks = [asyncio.create_task(shift.once("k", slow, exists=lambda: False)) for _ in range(8)]
        await asyncio.sleep(0)
        tasks.pop().cancel()
        return await asyncio.gather(*tasks)

    assert on_shift(desk, work) == [{"id": 1}] * 7


def test_the_loop_runs_while_the_database_is_locked(desk, url, outbox):
    async def work(shift):
        with closing(connect(url)) as other:
            other.execute("UPDATE handoff_shift_desks SET holder = holder")
            call = asyncio.create_task(shift.once("k", outbox.send_async))
            shift.fact("a", "b")
            await asyncio.sleep(0.05)
            assert outbox.sent == []
        return await call

    assert on_shift(desk, work) == {"id": 1}


def test_a_time_out_leaves_the_outcome_unknown(desk, outbox):
    async def work(shift):
        async def hang():
            outbox.send()
            limit.reschedule(0)
            await asyncio.Event().wait()

        async def exists():
            return {"id": 1}

        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await shift.once("k", hang)
        with pytest.raises(OutcomeUnknown):
            await shift.once("k", hang)
        return await shift.once("k", hang, exists=exists)

    assert (on_shift(desk, work), outbox.sent) == ({"id": 1}, ["ana"])


def test_a_call_cancelled_while_it_records_its_intent_is_not_unknown(desk, url, outbox):
    async def work(shift):
        with closing(connect(url)) as other:
            other.execute("UPDATE handoff_shift_desks SET holder = holder")
            call = asyncio.create_task(shift.once("k", outbox.send_async))
            await asyncio.sleep(0.05)
            call.cancel()
        await asyncio.wait([call])
        assert call.cancelled() and outbox.sent == []
        return await shift.once("k", outbox.send_async)

    assert on_shift(desk, work) == {"id": 1}


def test_a_thread_that_outlives_its_caller_keeps_the_key(desk, outbox):
    started, go_on = threading.Event(), threading.Event()

    def slow():
        started.set()
        go_on.wait(DEADLINE_SECONDS)
        return outbox.send()

    async def work(shift):
        first = asyncio.create_task(shift.once("k", slow))
        await asyncio.to_thread(started.wait, DEADLINE_SECONDS)
        first.cancel()
        await asyncio.wait([first])
        retry = asyncio.create_task(shift.once("k", slow, exists=lambda: bool(outbox.sent)))
        await asyncio.sleep(0.05)
        go_on.set()
        return await retry

    assert (on_shift(desk, work), outbox.sent) == ({"id": 1}, ["ana"])


def test_an_action_that_calls_once_with_its_own_key_does_not_hang(desk, outbox):
    async def work(shift):
        await shift.once("k", lambda: shift.once("k", outbox.send))

    with pytest.raises(RuntimeError, match="wait for itself"):
        on_shift(desk, work)


def test_a_cancelled_takeover_leaves_the_desk_free(used_desk):
    async def main():
        async def hold():
            async with used_desk.take_over("night"):
                await asyncio.Event().wait()

        task = asyncio.create_task(hold())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        async with used_desk.take_over("next"):
            with pytest.raises(LeaseHeld):
                await used_desk.take_over("third").__aenter__()

    asyncio.run(main())


def test_an_async_callback_is_awaited(used_desk, url, outbox):
    heard = []

    async def notify(escalation):
        await asyncio.sleep(0.02)
        heard.append(escalation.kind)

    async def work(shift):
        with pytest.raises(NeedsApproval):
            await shift.once("k", outbox.send_async)

    on_shift(Desk("calendar", url, on_escalation=notify), work, probation=60)
    assert (heard, states(used_desk)) == (["draft"], {"k": "draft"})
