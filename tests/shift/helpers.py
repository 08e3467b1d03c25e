import sqlite3
import time
from contextlib import closing
from pathlib import Path

DEADLINE_SECONDS = 60


class Outbox:
    """The outside world."""

    def __init__(self):
        self.sent = []
        self.then = []
        """What happens during the next sends, once each has gone out."""

    def send(self, to="ana"):
        self.sent.append(to)
        if self.then:
            self.then.pop(0)()
        return {"id": len(self.sent)}

    def timing_out(self):
        """`send`, whose next call raises after it has acted."""

        def time_out():
            raise TimeoutError

        self.then.append(time_out)
        return self.send

    def named(self, name):
        def send(to="ana"):
            return self.send(to)

        send.__name__ = name
        return send

    async def send_async(self, to="ana"):
        return self.send(to)


def connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"), timeout=DEADLINE_SECONDS)
    import psycopg

    return psycopg.connect(url)


def sql(url, *statements):
    with closing(connect(url)) as connection:
        for statement in statements:
            connection.execute(statement)
        connection.commit()


SAMPLE_NAMES = {"unknown": "fail", "failed": "fail", "running": "<lambda>"}
"""The sample's functions that are not called `send`."""


def load_sample(sqlite_url):
    """A desk with an action in every state, each under the state's name as its key."""
    with closing(connect(sqlite_url)) as connection:
        connection.executescript((Path(__file__).parent / "data" / "version-1.sql").read_text())
    end_lease(sqlite_url)


END_LEASE = "UPDATE handoff_shift_desks SET expires = 0"


def end_lease(url):
    """As if the lease's time had passed with no renewal."""
    sql(url, END_LEASE)


def states(desk):
    note = desk.status().note
    return {action.key: action.state for action in (*note.pending, *note.finished)}


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
