"""A shift that ends while one of its actions runs keeps the desk until that action has ended."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_handoff.shift import LeaseHeld, LeaseLost
from tests.shift.helpers import DEADLINE_SECONDS, states, wait_for


class Slow:
    def __init__(self, outbox):
        self.outbox, self.begun, self.go_on = outbox, threading.Event(), threading.Event()

    def send(self):
        self.begun.set()
        self.go_on.wait(DEADLINE_SECONDS)
        return self.outbox.send()


@pytest.fixture
def slow(outbox):
    slow = Slow(outbox)
    yield slow
    slow.go_on.set()


def assert_held(desk):
    with pytest.raises(LeaseHeld), desk.take_over("night"):
        pass


def assert_handed_over(desk, action):
    with desk.take_over("night", wait=DEADLINE_SECONDS) as night:
        assert (night.note.handover, states(desk)) == ("error", {"k": "done"})
        assert night.once("k", action, exists=lambda: False) == {"id": 1}


def test_a_cancelled_shift_renews_its_lease_until_the_thread_ends_even_with_no_loop(desk, slow):
    async def day():
        async with desk.take_over("day", lease=6) as shift:
            await shift.once("k", slow.send)

    async def main():
        task = asyncio.create_task(day())
        await asyncio.to_thread(slow.begun.wait, DEADLINE_SECONDS)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0)

    loop = asyncio.new_event_loop()
    loop.run_until_complete(main())
    loop.close()
    first = desk.status().lease_until
    wait_for(lambda: desk.status().lease_until > first)
    assert_held(desk)
    slow.go_on.set()
    assert_handed_over(desk, slow.send)


def test_a_thread_that_outlives_a_plain_block_keeps_the_desk_but_begins_nothing(desk, slow, outbox):
    with ThreadPoolExecutor(1) as pool:
        with desk.take_over("day") as shift:
            sending = pool.submit(shift.once, "k", slow.send)
            slow.begun.wait(DEADLINE_SECONDS)
        assert_held(desk)
        for late in (lambda: shift.once("other", outbox.send), lambda: shift.fact("a", "b")):
            with pytest.raises(LeaseLost):
                late()
        slow.go_on.set()
        assert sending.result() == {"id": 1}
    assert desk.status().holder is None
    assert_handed_over(desk, slow.send)


@pytest.mark.parametrize(("cancel", "state"), [(False, "done"), (True, "unknown")])
def test_a_task_that_outlives_the_block_keeps_the_desk(desk, cancel, state):
    async def main():
        begun, go_on = asyncio.Event(), asyncio.Event()

        async def send():
            begun.set()
            await go_on.wait()

        async with desk.take_over("day") as shift:
            task = asyncio.create_task(shift.once("k", send))
            await begun.wait()
        assert_held(desk)
        task.cancel() if cancel else go_on.set()
        await asyncio.wait([task])

    asyncio.run(main())
    assert (desk.status().holder, states(desk)) == (None, {"k": state})


def test_an_action_that_still_waits_for_a_thread_is_called_off(desk, slow, outbox):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        busy = asyncio.create_task(asyncio.to_thread(slow.go_on.wait, DEADLINE_SECONDS))
        async with desk.take_over("day") as shift:
            task = asyncio.create_task(shift.once("k", outbox.send))
            while not (await shift.current_note()).pending:
                pass
            task.cancel()
            await asyncio.wait([task])
        slow.go_on.set()
        await busy

    asyncio.run(main())
    assert (desk.status().holder, states(desk), outbox.sent) == (None, {"k": "failed"}, [])
