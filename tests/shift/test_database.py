import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest

from otel_handoff.shift import (
    Desk,
    DeskUnavailable,
    KeyConflict,
    LeaseLost,
    NeedsApproval,
    NotFound,
    OutcomeUnknown,
    Quarantined,
    Rejected,
    _database,
)
from tests.shift.helpers import SAMPLE_NAMES, load_sample, sql, states
from tests.shift.postgres import free_port


def test_a_version_1_database_still_works(sqlite_url, outbox):
    """The sample is what the first release wrote. It is never regenerated."""

    def send(renamed):
        outbox.send(renamed)

    load_sample(sqlite_url)
    desk = Desk("calendar", sqlite_url)
    with desk.take_over("later", probation=60) as shift:
        note = shift.note
        assert (shift.token, note.written_by, note.handover) == (3, "night", "lapsed")
        assert [each.text for each in (*note.facts, *note.commitments, *note.preferences)] == [
            "14:00 is booked",
            "send the figures by Friday",
            "no mornings",
        ]
        assert [each.answer for each in note.resolved] == ["Sam Lee"]
        assert shift.once("done", outbox.send, to="ana") == {"id": 81}
        assert shift.once("done", send, "ana") == {"id": 81}
        for key, error in {
            "unknown": OutcomeUnknown,
            "running": OutcomeUnknown,
            "held": Quarantined,
            "draft": NeedsApproval,
            "failed": NeedsApproval,
            "rejected": Rejected,
        }.items():
            with pytest.raises(error):
                shift.once(key, outbox.named(SAMPLE_NAMES.get(key, "send")), "ana")
        with pytest.raises(KeyConflict):
            shift.once("approved", outbox.send, "bo")
        with pytest.raises(KeyConflict):
            shift.once("approved", outbox.named("delete_account"), "ana")
        shift.once("approved", outbox.send, "ana")
    assert outbox.sent == ["ana"]


def test_a_newer_schema_stops_everything(desk, url, outbox):
    with desk.take_over("day") as shift:
        sql(url, "UPDATE handoff_shift_schema SET version = 2")
        later = Desk("calendar", url)
        for attempt in (lambda: shift.once("k", outbox.send), later.status, later.take_over("night").__enter__):
            with pytest.raises(DeskUnavailable, match=r"schema version 2.*Upgrade"):
                attempt()
    assert outbox.sent == []


def test_only_a_takeover_creates_anything(sqlite_url, tmp_path):
    desk = Desk("calendar", sqlite_url)
    with pytest.raises(DeskUnavailable):
        desk.status()
    assert list(tmp_path.iterdir()) == []
    sql(sqlite_url, "CREATE TABLE theirs (id INTEGER)")
    with pytest.raises(NotFound, match="holds no desk"):
        desk.approve("k")


def test_a_relative_path_is_fixed_when_the_desk_is_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    desk = Desk("calendar", "sqlite:///my desk#1.db")
    monkeypatch.chdir(tmp_path.parent)
    with desk.take_over("day"):
        assert (tmp_path / "my desk#1.db").exists()


def test_a_deleted_file_stops_the_holder_and_is_not_made_anew(sqlite_url, tmp_path, outbox):
    desk = Desk("calendar", sqlite_url)
    with desk.take_over("day") as day:
        (tmp_path / "desk.db").unlink()
        with pytest.raises(DeskUnavailable):
            day.once("k", outbox.send)
        with pytest.raises(DeskUnavailable), desk.take_over("night"):
            pass
        with Desk("calendar", sqlite_url).take_over("day") as other, pytest.raises(LeaseLost):
            assert other.token == day.token
            day.once("k", outbox.send)
    assert outbox.sent == []


def test_a_locked_file_is_refused_in_time(sqlite_url, tmp_path, outbox, monkeypatch):
    monkeypatch.setattr(_database, "TIMEOUT_SECONDS", 0.05)
    with Desk("calendar", sqlite_url).take_over("day") as day, closing(sqlite3.connect(tmp_path / "desk.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(DeskUnavailable, match="locked"):
            day.once("k", outbox.send)
    assert outbox.sent == []


def test_an_outcome_is_saved_when_the_file_is_back(sqlite_url, tmp_path, outbox):
    def send_and_lose_the_file():
        (tmp_path / "desk.db").rename(tmp_path / "away")
        return outbox.send()

    desk = Desk("calendar", sqlite_url)
    with desk.take_over("day") as day:
        assert day.once("k", send_and_lose_the_file) == {"id": 1}
        (tmp_path / "away").rename(tmp_path / "desk.db")
    assert (states(desk), desk.status().note.clean) == ({"k": "done"}, True)


@pytest.mark.postgres
def test_nothing_acts_while_the_server_is_down(server, postgres_url, outbox):
    outbox.then.append(server.stop)
    with Desk("calendar", postgres_url).take_over("day", lease=300) as day:
        try:
            assert day.once("k", outbox.send) == {"id": 1}
            with pytest.raises(DeskUnavailable):
                day.once("other", outbox.send)
        finally:
            server.start()
        assert day.once("k", outbox.send) == {"id": 1}
    assert outbox.sent == ["ana"]


def everything_said_about(url):
    said = ""
    with pytest.raises((DeskUnavailable, ValueError)) as raised:
        desk = Desk("calendar", url)
        said += repr(desk)
        desk.status()
    return said + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgres://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql+asyncpg://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/db",
        "postgresql:/me:hunter2@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_is_never_printed(form):
    assert "hunter2" not in everything_said_about(form.format(port=free_port()))


@pytest.mark.postgres
def test_a_wrong_password_is_reported_but_not_printed(server):
    said = everything_said_about(server.url(password="hunter2"))
    assert "authentication failed" in said and "hunter2" not in said


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:"])
def test_a_database_in_memory_is_refused(url):
    with pytest.raises(ValueError, match="give SQLite a file"):
        Desk("calendar", url)


def test_a_missing_library_names_its_install_command(monkeypatch):
    code = "import sys; sys.modules['sqlalchemy'] = None; import otel_handoff.shift"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parent)
    assert done.stderr.endswith('pip install ".[shift]"\n')
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DeskUnavailable, match=r"pip install \"\.\[postgres\]\""):
        Desk("calendar", "postgresql://127.0.0.1/db")
