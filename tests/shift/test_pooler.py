"""A desk behind the real PgBouncer. Stopped by a signal, it also plays a server that has gone silent."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from otel_handoff.shift import Desk, DeskUnavailable, LeaseHeld, NeedsApproval, _database
from tests.shift.helpers import states, wait_for

pytestmark = pytest.mark.postgres


@pytest.fixture
def pooler(server, postgres_url):
    with server.pooler() as running:
        yield running


@pytest.fixture
def url(pooler):
    return pooler[1]


@pytest.fixture
def silence(pooler, monkeypatch):
    monkeypatch.setattr(_database, "TIMEOUT_SECONDS", 2)

    @contextmanager
    def silence():
        pooler[0].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            pooler[0].send_signal(signal.SIGCONT)

    return silence


def test_four_desks_share_two_server_connections(url, outbox):
    def work(name):
        desk = Desk(name, url)
        for holder in ("day", "night"):
            with desk.take_over(holder, probation=60) as shift:
                for number in range(8):  # psycopg would prepare a statement at its sixth use
                    shift.once(str(number), outbox.send, f"{name}-{number}")
                    shift.fact("count", str(number), replace=True)
                with pytest.raises(LeaseHeld), desk.take_over("other"):
                    pass
        with desk.take_over("next") as shift:
            with pytest.raises(NeedsApproval):
                shift.once("draft", outbox.send, name)
            desk.approve("draft")
            shift.once("draft", outbox.send, name)
        return set(states(desk).values())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, "abcd")) == [{"done"}] * 4
    assert len(outbox.sent) == len(set(outbox.sent)) == 36


def test_calls_that_queue_behind_a_silent_server_share_one_time_out(silence, url, outbox, monkeypatch):
    tries = []
    begin = _database.Database._open
    monkeypatch.setattr(_database.Database, "_open", lambda *args: tries.append(1) or begin(*args))

    async def main():
        async with Desk("calendar", url).take_over("day", lease=300) as shift:
            with silence():
                tries.clear()
                calls = [shift.once(key, outbox.send) for key in "abcde"]
                errors = await asyncio.gather(*calls, shift.current_note(), return_exceptions=True)
            assert {type(error) for error in errors} == {DeskUnavailable}
            assert all("did not answer for 2 s" in str(error) for error in errors)
            assert (len(tries), outbox.sent) == (1, [])
            return await shift.once("a", outbox.send)

    assert asyncio.run(main()) == {"id": 1}


def test_the_renewal_gives_up_on_a_silent_server_and_tries_again(silence, url, caplog):
    desk = Desk("calendar", url)
    with desk.take_over("day", lease=12):
        first = desk.status().lease_until
        with silence():
            wait_for(lambda: "could not be renewed" in caplog.text)
        wait_for(lambda: desk.status().lease_until > first)
    assert desk.status().note.clean
