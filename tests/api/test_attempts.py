import asyncio
import json
from contextlib import nullcontext, suppress

import pytest
import stamina
import tenacity

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import rules, verdict


def flaky(name, *errors, side_effect=True):
    """A tool that raises each of the errors in turn, and then works."""
    pending = list(errors)

    @oh.tool(name, side_effect=side_effect)
    def call(to="ana@example.com"):
        if pending:
            raise pending.pop(0)

    return call


def plain_loop(call):
    for _ in range(5):
        with suppress(OSError):
            return call()
    return None


def tenacity_decorator(call):
    return tenacity.retry(stop=tenacity.stop_after_attempt(5))(call)()


def tenacity_loop(call):
    for attempt in tenacity.Retrying(stop=tenacity.stop_after_attempt(5)):
        with attempt:
            call()


NO_WAIT = {"on": OSError, "wait_initial": 0, "wait_max": 0, "wait_jitter": 0}


def stamina_decorator(call):
    return stamina.retry(**NO_WAIT)(call)()


def stamina_async_loop(call):
    async def main():
        async for attempt in stamina.retry_context(**NO_WAIT):
            with attempt:
                call()

    asyncio.run(main())


@pytest.mark.parametrize("around", [True, False])
@pytest.mark.parametrize(
    "retry", [plain_loop, tenacity_decorator, tenacity_loop, stamina_decorator, stamina_async_loop]
)
def test_attempts_number_and_link_themselves(rig, retry, around):
    send = flaky("send", OSError(), OSError())

    def once():
        with nullcontext() if around else oh.attempt("invite-7", idempotency_key="k7"):
            send()

    with oh.run("w"), oh.attempt("invite-7", idempotency_key="k7") if around else nullcontext():
        with oh.attempt("confirmation"), oh.step("confirm"):
            pass
        retry(once)

    tries = rig.steps("send")
    assert [tags[names.ATTEMPT_NUMBER] for tags in tries] == [1, 2, 3]
    assert [tags.get(names.RETRY_OF) for tags in tries] == [None, *(tags[names.ATTEMPT_ID] for tags in tries[:2])]
    assert {(t[names.OPERATION_ID], t[names.IDEMPOTENCY_KEY], t[names.FROM]) for t in tries} == {
        ("invite-7", "k7", "confirm")
    }
    run = rig.only_run()
    assert (verdict(run), rules(run)) == (("recovered", "confirm", "send", "error"), [])
    assert rig.counter(names.RETRIES) == {("w", "send", "retry", "failed"): 1, ("w", "send", "retry", "ok"): 1}


def test_the_steps_of_one_attempt_share_its_identity(rig):
    look, send = flaky("look", side_effect=False), flaky("send", OSError())
    with oh.run(), oh.attempt("op", idempotency_key="k", attempt_id="first"):
        plain_loop(lambda: (look(), send()))

    for state in ("look", "send"):
        assert [(t[names.ATTEMPT_NUMBER], t.get(names.RETRY_OF)) for t in rig.steps(state)] == [(1, None), (2, "first")]
    assert (rig.only_run().result, rules(rig.runs[0])) == ("recovered", [])


def test_a_frameworks_spans_take_the_attempt(rig):
    errors = [OSError()]

    def call():
        with oh.attempt("op"), rig.agent_span("planner"), rig.tool_span("search"):
            if errors:
                raise errors.pop()

    with oh.run():
        plain_loop(call)

    assert [tags[names.ATTEMPT_NUMBER] for tags in rig.steps("planner")] == [1, 2]
    assert not any(names.OPERATION_ID in tags for tags in rig.steps("search"))
    assert (rig.only_run().result, rules(rig.runs[0])) == ("recovered", [])


def test_a_block_with_no_step_describes_the_step_around_it(rig):
    @oh.tool(side_effect=True)
    def charge(errors):
        def post():
            with oh.attempt("charge-1", idempotency_key="k"):
                if errors:
                    raise errors.pop()

        plain_loop(post)

    with oh.run():
        charge([OSError()])
        charge([])

    assert [(t[names.ATTEMPT_NUMBER], t[names.IDEMPOTENCY_KEY]) for t in rig.steps("charge")] == [(2, "k"), (3, "k")]
    assert rules(rig.only_run()) == []


def test_a_fallback_heals(rig):
    with oh.run("w"):
        with suppress(OSError), oh.attempt("primary"):
            flaky("big_model", OSError(), side_effect=False)()
        with oh.attempt("backup", fallback_of="primary"):
            flaky("small_model", side_effect=False)()

    assert [fault.resolution for fault in rig.only_run().faults] == ["healed"]
    assert rig.counter(names.RETRIES) == {("w", "small_model", "fallback", "ok"): 1}


@pytest.mark.parametrize("declared", [{"fallback_of": "nothing"}, {"retry_of": "nothing"}])
def test_an_attempt_that_follows_nothing(rig, declared):
    with oh.run(), oh.attempt("op", **declared):
        flaky("call")()
    assert rules(rig.only_run()) == ["invalid_attempt"]


def test_numbers_start_again_in_each_run(rig):
    for _ in range(2):
        with oh.run(), oh.attempt("op"):
            flaky("send")()
    assert [tags[names.ATTEMPT_NUMBER] for tags in rig.steps("send")] == [1, 1]


def test_too_many_attempts(make_rig):
    rig = make_rig({"states": {"send": {"max_attempts": 2}}})
    with oh.run(), oh.attempt("op", idempotency_key="k"):
        plain_loop(flaky("send", OSError(), OSError()))
    assert rules(rig.only_run()) == ["max_attempts"]


@pytest.mark.parametrize(("key", "found"), [(None, ["duplicate_effect"]), ("k", [])])
def test_a_retried_task_sends_again(rig, key, found):
    send, errors = flaky("send"), [OSError()]

    @oh.agent
    def task():
        send()
        if errors:
            raise errors.pop()

    with oh.run(), oh.attempt("task-1", idempotency_key=key):
        plain_loop(task)

    run = rig.only_run()
    assert rules(run) == found
    sent = tuple(step.span_id for step in run.steps if step.state == "send")
    assert [finding.span_ids for finding in run.findings] == [sent] * len(found)


def test_two_different_emails_are_no_duplicate(rig):
    send = flaky("send")
    with oh.run():
        send("ana@example.com")
        send("ben@example.com")
    assert rules(rig.only_run()) == []


@pytest.mark.parametrize(
    ("error", "keys", "found"),
    [
        (TimeoutError, ("k1", "k2"), ["possible_duplicate"]),
        (TimeoutError, ("k1", "k1"), []),
        (OSError, (None, None), ["unkeyed_retry"]),
    ],
)
def test_keys_are_compared(rig, error, keys, found):
    charge = flaky("charge", error())
    with oh.run():
        for key in keys:
            with suppress(OSError), oh.attempt("order-1", idempotency_key=key):
                charge()
    assert rules(rig.only_run()) == found


@pytest.mark.parametrize("decorated", [True, False], ids=["decorated", "a framework's"])
@pytest.mark.parametrize(("keys", "found"), [(["key-1", "key-1"], []), (["key-1", "key-2"], ["duplicate_effect"])])
def test_an_argument_can_be_the_key(make_rig, decorated, keys, found):
    rig = make_rig({"states": {"send": {"side_effect": True}}})

    def traced(**arguments):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "send",
            "gen_ai.tool.call.arguments": json.dumps(arguments),
        }
        rig.tracer.start_span("execute_tool send", attributes=attributes).end()

    send = oh.tool("send")(lambda to, idempotency_key: None) if decorated else traced
    with oh.run():
        for key in keys:
            send(to="ana@example.com", idempotency_key=key)
    assert rules(rig.only_run()) == found
    assert [tags[names.IDEMPOTENCY_KEY][:7] for tags in rig.steps("send")] == ["digest:"] * 2
