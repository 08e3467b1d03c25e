import dataclasses
import functools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pydantic
import pytest

from otel_handoff.shift import KeyConflict, NotFound, OutcomeUnknown, ShiftError
from tests.shift.helpers import DEADLINE_SECONDS, states


@dataclasses.dataclass
class Invite:
    day: date
    guests: set[str]


class Room(pydantic.BaseModel):
    name: str
    plan: pydantic.HttpUrl


@pytest.fixture
def shift(desk):
    with desk.take_over("day") as shift:
        yield shift


@pytest.fixture
def timed_out(shift, outbox):
    with pytest.raises(TimeoutError):
        shift.once("k", outbox.timing_out(), "ana")
    return shift


def test_a_finished_key_returns_its_result_without_acting(desk, outbox):
    for holder in ("day", "night"):
        with desk.take_over(holder) as shift:
            assert shift.once("k", outbox.send, "ana") == {"id": 1}
            assert shift.once("k", outbox.send, to="ana") == {"id": 1}
            assert shift.once("k", functools.partial(outbox.send, "ana")) == {"id": 1}
    assert outbox.sent == ["ana"]


def test_a_parameter_may_be_renamed(shift, outbox):
    shift.once("k", lambda to: outbox.send(to), "ana")
    assert shift.once("k", lambda renamed: outbox.send(renamed), "ana") == {"id": 1}


def test_the_intent_is_stored_before_the_action(shift, desk):
    assert shift.once("k", lambda: states(desk)) == {"k": "running"}


def test_the_same_key_with_other_arguments_is_an_error(shift, outbox):
    shift.once("k", outbox.send, "ana")
    for action in (functools.partial(outbox.send, "bo"), outbox.send):
        with pytest.raises(KeyConflict):
            shift.once("k", action)
    assert outbox.sent == ["ana"]


def test_rich_arguments_and_results_are_stored_as_json(shift):
    def book(invite, room):
        return invite

    room = Room(name="attic", plan="https://example.com/attic")
    invite = Invite(date(2026, 3, 5), {"bo", "ana"})
    assert shift.once("k", book, invite, room) is invite
    assert shift.once("k", book, invite, room) == {"day": "2026-03-05", "guests": ["ana", "bo"]}
    with pytest.raises(KeyConflict):
        shift.once("k", book, Invite(date(2026, 3, 6), {"bo", "ana"}), room)


def circular():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize("make", [object, circular, lambda: "x" * 1_000_001])
def test_values_with_no_json_form(shift, desk, outbox, make, caplog):
    value = make()
    with pytest.raises(TypeError, match="cannot be stored and compared"):
        shift.once("argument", outbox.send, value)
    assert shift.once("result", lambda: value) is value
    assert shift.once("result", lambda: outbox.send()) is None
    assert "could not be stored" in caplog.text
    assert (states(desk), outbox.sent) == ({"result": "done"}, [])


def test_mistakes_in_the_call_record_nothing(shift, desk, outbox):
    def generator():
        yield outbox.send()

    for attempt, message in (
        (lambda: shift.once("k", {"id": 1}), "not the result of calling it"),
        (lambda: shift.once("k", outbox.send, too="ana"), "cannot call send"),
        (lambda: shift.once("k", generator), "generator"),
        (lambda: shift.once(7, outbox.send), "key must be a string"),
        (lambda: shift.once("k", outbox.send, exists=False), "exists= takes a function"),
        (lambda: shift.once("k", outbox.send, exists=outbox.send_async), "async exists="),
        (lambda: shift.once("k", outbox.send, not_done=ValueError()), "exception type"),
    ):
        with pytest.raises(TypeError, match=message):
            attempt()
    assert (states(desk), outbox.sent) == ({}, [])


def test_an_action_that_raised_is_unknown(timed_out, outbox, heard):
    for _ in range(2):
        with pytest.raises(OutcomeUnknown) as raised:
            timed_out.once("k", outbox.send, "ana")
    assert outbox.sent == ["ana"]
    assert [(each.desk, each.kind, each.key) for each in heard] == [("calendar", "unknown", "k")]
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, ShiftError) and copy.key == "k"


def test_an_error_listed_in_not_done_may_be_retried(shift, desk, outbox):
    errors = [ConnectionRefusedError]

    def send():
        if errors:
            raise errors.pop()
        return outbox.send()

    with pytest.raises(ConnectionRefusedError):
        shift.once("k", send, not_done=ConnectionRefusedError)
    assert states(desk) == {"k": "failed"}
    assert shift.once("k", send) == {"id": 1}


@pytest.mark.parametrize(
    ("exists", "result", "sent"),
    [
        (lambda: True, None, 1),
        (lambda to: {"found": to}, {"found": "ana"}, 1),
        (lambda: False, {"id": 2}, 2),
        (lambda: None, {"id": 2}, 2),
    ],
)
def test_a_check_settles_an_unknown_outcome(timed_out, outbox, heard, exists, result, sent):
    assert timed_out.once("k", outbox.send, "ana", exists=exists) == result
    assert timed_out.once("k", outbox.send, "ana") == result
    assert (len(outbox.sent), heard) == (sent, [])


def test_a_check_that_gives_no_answer_settles_nothing(timed_out, outbox):
    for exists in (lambda: 1 / 0, lambda: outbox.send_async()):
        with pytest.raises(OutcomeUnknown) as raised:
            timed_out.once("k", outbox.send, "ana", exists=exists)
        assert raised.value.__cause__
    assert outbox.sent == ["ana"]


@pytest.mark.parametrize(
    ("decision", "result"), [({"happened": True, "result": 81}, 81), ({"happened": False}, {"id": 2})]
)
def test_a_person_settles_an_unknown_outcome(timed_out, desk, outbox, decision, result):
    for wrong in (desk.approve, desk.reject, desk.resolve):
        with pytest.raises(NotFound, match="happened"):
            wrong("k")
    desk.resolve("k", **decision)
    assert timed_out.once("k", outbox.send, "ana") == result


def test_a_person_who_answers_during_a_check_wins(timed_out, desk, outbox):
    assert timed_out.once("k", outbox.send, "ana", exists=lambda: desk.resolve("k", happened=True, result=81)) == 81
    assert outbox.sent == ["ana"]


def test_a_check_that_finds_the_action_is_never_overruled(timed_out, desk, outbox):
    timed_out.once("k", outbox.send, "ana", exists=lambda: desk.resolve("k", happened=False) or True)
    assert outbox.sent == ["ana"]


def test_a_running_action_cannot_be_settled(shift, desk):
    def action():
        with pytest.raises(NotFound, match="under way"):
            desk.resolve("k", happened=False)

    shift.once("k", action)


def test_threads_with_one_key_share_one_action(shift, outbox):
    together = threading.Barrier(8, timeout=DEADLINE_SECONDS)

    def call(_):
        together.wait()
        return shift.once("k", outbox.send, exists=lambda: False)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == [{"id": 1}] * 8
    assert outbox.sent == ["ana"]


def test_actions_with_different_keys_run_side_by_side(shift):
    together = threading.Barrier(4, timeout=DEADLINE_SECONDS)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda key: shift.once(key, lambda: together.wait()), "abcd")) == [0, 1, 2, 3]


def test_an_action_may_call_once_but_not_with_its_own_key(shift, outbox):
    assert shift.once("outer", lambda: shift.once("inner", outbox.send)) == {"id": 1}
    with pytest.raises(RuntimeError, match="wait for itself"):
        shift.once("k", lambda: shift.once("k", outbox.send))


def test_work_that_is_not_over_is_never_recorded_as_done(shift, desk, outbox):
    with pytest.raises(TypeError, match="async with"):
        shift.once("coroutine", lambda: outbox.send_async())
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match="not done"):
        shift.once("future", lambda: pool.submit(int))
    shift.once("forgotten", outbox.send_async).close()
    assert (states(desk), outbox.sent) == ({"coroutine": "failed", "future": "unknown"}, [])
