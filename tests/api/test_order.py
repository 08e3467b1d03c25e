"""Predecessors: declared, by order, and in parallel branches."""

import asyncio
import contextvars
import threading

import pytest

import otel_handoff as oh
from tests.live.rig import rules, verdict


def do(name, **options):
    with oh.step(name, **options):
        pass


async def work(name, until=None, then=None):
    with oh.step(name):
        if until:
            await until.wait()
    if then:
        then.set()


def test_order_and_declared(rig):
    with oh.run(after="last_turn"):
        do("a")
        do("b")
        do("c", after="a")
        oh.record_handoff("d")
        do("d")

    rig.agreed()
    expected = [("last_turn", "declared"), ("a", "order"), ("a", "declared"), ("c", "declared")]
    assert [rig.predecessor(state) for state in "abcd"] == expected


def test_a_handoff_from_inside_a_step(rig):
    with oh.run():
        with oh.step("triage"):
            oh.record_handoff("billing", {"order": 1}, accepts={"type": "object", "required": ["customer"]})
        do("log")
        do("billing")

    run = rig.only_run()
    assert (verdict(run), rules(run)) == (("failed", "triage", "billing", "bad_input"), ["contract"])
    assert rig.predecessor("billing") == ("triage", "declared")


@pytest.mark.parametrize("in_request", [False, True])
def test_interleaved_tasks_keep_their_own_chains(rig, in_request):
    async def main():
        a1, b1, a2 = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def left():
            await work("a1", then=a1)
            await b1.wait()
            await work("a2", then=a2)

        async def right():
            await a1.wait()
            await work("b1", then=b1)
            await a2.wait()
            with rig.tracer.start_as_current_span("the app's own span"):
                await work("b2")

        with rig.tracer.start_as_current_span("POST /") if in_request else oh.run():
            do("plan")
            await asyncio.gather(left(), right())

    asyncio.run(main())
    rig.agreed()
    assert [rig.predecessor(state)[0] for state in ("a1", "a2", "b1", "b2")] == ["plan", "a1", "plan", "b1"]


def test_tasks_of_one_group_are_parallel_even_if_they_never_overlap(rig):
    async def main():
        with oh.run():
            do("plan")
            async with asyncio.TaskGroup() as group:
                for name in "abc":
                    group.create_task(work(name))

    asyncio.run(main())
    rig.agreed()
    assert {rig.predecessor(state) for state in "abc"} == {("plan", "order")}


@pytest.mark.parametrize("in_branch", [False, True])
def test_steps_awaited_one_by_one_in_other_tasks_and_threads_form_a_chain(rig, in_branch):
    async def chain():
        do("a")
        await asyncio.wait_for(work("b"), 60)
        await asyncio.to_thread(do, "c")
        await asyncio.create_task(work("d"))
        do("e")

    async def main():
        with oh.run():
            await (asyncio.create_task(chain()) if in_branch else chain())

    asyncio.run(main())
    rig.agreed()
    assert [rig.predecessor(state) for state in "bcde"] == [(state, "order") for state in "abcd"]


@pytest.mark.parametrize("in_request", [False, True])
def test_a_join_is_ambiguous(rig, in_request):
    async def main():
        go = asyncio.Event()
        with rig.tracer.start_as_current_span("POST /") if in_request else oh.run():
            do("plan")
            await asyncio.gather(work("slow", until=go), work("quick", then=go))
            do("join")

    asyncio.run(main())
    rig.agreed()
    assert rig.predecessor("join") == ("slow", "ambiguous")


def test_threads_keep_their_own_chains(rig):
    barrier = threading.Barrier(2, timeout=60)

    def branch(name):
        with oh.step(f"{name}1"):
            barrier.wait()
        barrier.wait()
        do(f"{name}2")

    with oh.run():
        threads = [threading.Thread(target=contextvars.copy_context().run, args=(branch, name)) for name in "ab"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    rig.agreed()
    assert [rig.predecessor(state) for state in ("a2", "b2")] == [("a1", "order"), ("b1", "order")]


def test_a_timeout_belongs_to_the_step_that_was_waited_for(rig):
    async def main():
        with oh.run():
            do("plan")
            await asyncio.wait_for(work("search", until=asyncio.Event()), 0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert verdict(rig.only_run()) == ("failed", "plan", "search", "timeout")


@pytest.mark.parametrize("own", [True, False])
def test_a_cancellation_is_no_fault(rig, own):
    async def job():
        with oh.step("wait") if own else rig.agent_span("wait"):
            await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(job())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert rig.only_run().result == "cancelled"


def test_a_clean_up_during_a_cancellation_is_not_itself_cancelled(rig):
    try:
        raise asyncio.CancelledError
    except asyncio.CancelledError:
        with rig.agent_span("clean_up"):
            pass
    assert rig.only_run().result == "ok"


class NeedsApproval(Exception):
    pass


class NeedsManager(NeedsApproval):
    pass


class Goto(Exception):
    pass


class GotoBilling(Goto):
    pass


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    ("error", "result"),
    [
        (NeedsApproval(), "paused"),
        (NeedsManager(), "paused"),
        (ExceptionGroup("tasks", [NeedsManager()]), "paused"),
        (GotoBilling(), "ok"),
        (ValueError(), "failed"),
    ],
)
def test_the_config_names_an_apps_own_control_flow(make_rig, own, error, result):
    rig = make_rig({"control_flow": {"pause": ["NeedsApproval"], "jump": [f"{__name__}.Goto"]}})
    span = oh.step if own else rig.agent_span
    with pytest.raises(type(error)), rig.tracer.start_as_current_span("main"), span("outer"), span("inner"):
        raise error
    assert rig.only_run().result == result


def test_the_config_renames_and_ignores_states(make_rig):
    rig = make_rig({"states": {"kb/search": {"match": ["retrieve*"]}, "log": {"ignore": True}}})
    with oh.run():
        do("retrieve_docs")
        with oh.step("log"):
            do("reply")
        oh.record_outcome("grounded", False, state="retrieve_docs")

    assert rig.predecessor("reply") == ("kb/search", "order")
    assert verdict(rig.only_run()) == ("failed", "(start)", "kb/search", "outcome")


def test_the_next_item_of_a_fan_out_is_no_retry(rig):
    @oh.tool
    async def fetch(url):
        if url == "bad":
            raise ValueError("not a URL")

    async def main():
        with oh.run():
            with oh.step("plan"):
                pass
            await asyncio.gather(fetch("bad"), fetch("good"))

    with pytest.raises(ValueError):
        asyncio.run(main())
    run = rig.only_run()
    assert (run.last_success, run.first_failure) == ("plan", "fetch")


def test_each_branch_that_opens_a_run_follows_the_start(rig):
    async def branch(state, error=None):
        with oh.step(state):
            if error:
                raise error

    async def main():
        with oh.run():
            await asyncio.gather(branch("fetch"), branch("store", ValueError()))

    with pytest.raises(ValueError):
        asyncio.run(main())
    run = rig.only_run()
    assert (run.last_success, run.first_failure) == ("(start)", "store")
