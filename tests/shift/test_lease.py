import threading
import time

import pytest

from otel_handoff.shift import Desk, LeaseHeld, LeaseLost, OutcomeUnknown
from tests.shift.helpers import end_lease, states, wait_for


def test_one_holder_at_a_time_whatever_its_name(desk, url):
    with desk.take_over("day") as day:
        for name in ("day", "night"):
            with pytest.raises(LeaseHeld, match="'day' holds desk 'calendar'"), desk.take_over(name):
                pass
        with Desk("billing", url).take_over("night") as other:
            assert other.token == 1
    with desk.take_over("night") as night:
        assert (day.token, night.token) == (1, 2)


def test_the_lease_is_renewed_in_the_background(desk):
    with desk.take_over("day", lease=4):
        first = desk.status().lease_until
        wait_for(lambda: desk.status().lease_until > first)


def test_wait_outlasts_the_holder(desk):
    day = desk.take_over("day")
    day.__enter__()
    leaving = threading.Timer(0.1, day.__exit__, (None, None, None))
    leaving.start()
    with desk.take_over("night", wait=60) as night:
        assert night.note.handover == "clean"
    leaving.join()


def test_the_hosts_clock_does_not_matter(desk, monkeypatch):
    with desk.take_over("day") as day:
        tomorrow = time.time() + 86_400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        with pytest.raises(LeaseHeld), desk.take_over("night"):
            pass
        day.fact("clock", "is wrong")


@pytest.mark.parametrize(
    "attempt",
    [
        lambda shift, outbox: shift.fact("a", "b"),
        lambda shift, outbox: shift.commitment("a", "b"),
        lambda shift, outbox: shift.prefer("b", confidence=1),
        lambda shift, outbox: shift.forget("kept"),
        lambda shift, outbox: shift.quarantine("a", "b"),
        lambda shift, outbox: shift.once("k", outbox.send),
    ],
)
def test_every_write_is_fenced(desk, url, outbox, attempt):
    with desk.take_over("day") as day:
        day.fact("kept", "yes")
        end_lease(url)
        with desk.take_over("night"):
            before = desk.status().note
            with pytest.raises(LeaseLost):
                attempt(day, outbox)
            assert (desk.status().note, outbox.sent) == (before, [])


def test_a_late_holder_does_not_release_its_successors_lease(desk, url):
    day = desk.take_over("day")
    day.__enter__()
    end_lease(url)
    with desk.take_over("night"):
        day.__exit__(None, None, None)
        assert desk.status().holder == "night"


def test_a_shift_is_over_after_its_block(desk, outbox):
    takeover = desk.take_over("day")
    with takeover as shift:
        pass
    with pytest.raises(LeaseLost):
        shift.once("k", outbox.send)
    with pytest.raises(RuntimeError, match="only once"), takeover:
        pass


def test_losing_the_lease_during_an_action_leaves_it_unknown(desk, url, outbox):
    outbox.then.append(lambda: end_lease(url))
    with desk.take_over("day") as day, pytest.raises(LeaseLost, match="'k' ran"):
        day.once("k", outbox.send)
    assert states(desk) == {"k": "unknown"}
    with desk.take_over("night") as night, pytest.raises(OutcomeUnknown):
        night.once("k", outbox.send)
    assert outbox.sent == ["ana"]


@pytest.mark.parametrize(
    ("error", "handover"),
    [(RuntimeError(), "error"), (KeyboardInterrupt(), "error"), (SystemExit(3), "error"), (SystemExit(0), "clean")],
)
def test_the_note_says_how_the_predecessor_left(desk, error, handover):
    with pytest.raises(type(error)), desk.take_over("day"):
        raise error
    with desk.take_over("night") as night:
        assert (night.note.written_by, night.note.handover, night.note.clean) == ("day", handover, handover == "clean")


@pytest.mark.parametrize(
    "times", [{"lease": 0}, {"lease": float("nan")}, {"lease": "30"}, {"probation": -1}, {"probation": float("inf")}]
)
def test_bad_times_are_named(sqlite_url, times):
    with pytest.raises((TypeError, ValueError), match=next(iter(times))):
        Desk("calendar", sqlite_url).take_over("day", **times)
