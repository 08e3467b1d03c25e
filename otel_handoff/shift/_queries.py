"""Queries that change nothing."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from otel_handoff.shift._database import Database
from otel_handoff.shift._note import (
    PENDING,
    PENDING_IN_NOTE,
    Action,
    Entry,
    ItemKind,
    Note,
    Preference,
    Quarantine,
    State,
    Status,
)
from otel_handoff.shift._refusals import NotFound
from otel_handoff.shift._storable import topic
from otel_handoff.shift._stored_format import actions, desks, entries, quarantines

FINISHED_IN_NOTE = 50


def desk_names(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(desks.c.name)))


def no_such_desk(connection: sa.Connection, name: str) -> NotFound:
    known = ", ".join(map(repr, desk_names(connection))) or "none"
    return NotFound(f"There is no desk {name!r}. The desks in this database: {known}.")


def is_held(desk: sa.Row[Any], now: float) -> bool:
    return bool(desk.ending is None and desk.expires > now)


def action_is(desk: str, key: str) -> sa.ColumnElement[bool]:
    return (actions.c.desk == desk) & (actions.c.key == key)


def find_action(connection: sa.Connection, desk: str, key: str) -> sa.Row[Any] | None:
    return connection.execute(sa.select(actions).where(action_is(desk, key))).first()


def quarantine_is(desk: str, subject: str) -> sa.ColumnElement[bool]:
    return (quarantines.c.desk == desk) & (quarantines.c.topic == topic(subject))


def open_quarantine(connection: sa.Connection, desk: str, subject: str) -> sa.Row[Any] | None:
    query = sa.select(quarantines).where(quarantine_is(desk, subject), quarantines.c.answer.is_(None))
    return connection.execute(query).first()


def read_note(connection: sa.Connection, desk: sa.Row[Any], now: float) -> Note:
    written = connection.execute(sa.select(entries).where(entries.c.desk == desk.name).order_by(entries.c.id)).all()
    flagged = sa.select(quarantines).where(quarantines.c.desk == desk.name).order_by(quarantines.c.since)
    questions = [
        Quarantine(q.subject, q.reason, q.author, _time(q.since), q.answer, q.decided_by)
        for q in connection.execute(flagged)
    ]
    ours = sa.select(*(column for column in actions.c if column.name != "result")).where(actions.c.desk == desk.name)

    def latest(state: State, limit: int) -> list[sa.Row[Any]]:
        """A query per state lets the index find the latest, however many there are."""
        query = ours.where(actions.c.state == state).order_by(actions.c.since.desc()).limit(limit)
        return list(connection.execute(query))

    # A failed action waits for nobody, so nothing else would ever take it out of the note.
    # The rest are read in one query, or an action that moves on meanwhile would be listed twice.
    waiting = ours.where(actions.c.state.in_(PENDING.keys() - {"failed"}))
    pending = [*connection.execute(waiting), *latest("failed", PENDING_IN_NOTE)]
    failed = sa.select(sa.func.count()).where(actions.c.desk == desk.name, actions.c.state == "failed")
    over = latest("done", FINISHED_IN_NOTE) + latest("rejected", FINISHED_IN_NOTE)
    for rows in (pending, over):
        rows.sort(key=lambda row: (row.since, row.key))
    held = is_held(desk, now)
    return Note(
        desk=desk.name,
        written_by=desk.holder,
        handover="open" if held else desk.ending or "lapsed",
        facts=tuple(_entry(row) for row in written if row.kind == "fact"),
        commitments=tuple(_entry(row) for row in written if row.kind == "commitment"),
        preferences=tuple(_preference(row) for row in written if row.kind == "preference"),
        pending=tuple(_action(row, held) for row in pending),
        finished=tuple(_action(row, held) for row in over[-FINISHED_IN_NOTE:]),
        quarantined=tuple(q for q in questions if q.answer is None),
        resolved=tuple(q for q in questions if q.answer is not None),
        older_failed=max(0, connection.execute(failed).scalar_one() - PENDING_IN_NOTE),
    )


def read_status(database: Database, name: str) -> Status:
    with database.transaction(write=False) as connection:
        desk, now = _desk(connection, name), database.now(connection)
        held = is_held(desk, now)
        return Status(
            desk=name,
            now=_time(now),
            holder=desk.holder if held else None,
            token=desk.token,
            lease_until=_time(desk.expires) if held else None,
            probation_until=_time(desk.probation_until) if desk.probation_until > now else None,
            note=read_note(connection, desk, now),
        )


def read_statuses(database: Database) -> list[Status]:
    with database.transaction(write=False) as connection:
        names = desk_names(connection)
    return [read_status(database, name) for name in names]


def read_waiting(database: Database, name: str) -> dict[ItemKind, tuple[int, float]]:
    """For each kind of item: how many wait for a person, and for how many seconds the oldest has."""
    with database.transaction(write=False) as connection:
        desk, now = _desk(connection, name), database.now(connection)
        of_actions = sa.select(sa.func.count(), sa.func.min(actions.c.since)).where(actions.c.desk == name)
        unknown = ["unknown"] if is_held(desk, now) else ["unknown", "running"]
        queries: dict[ItemKind, Any] = {
            "draft": of_actions.where(actions.c.state == "draft"),
            "unknown": of_actions.where(actions.c.state.in_(unknown)),
            "quarantined": sa.select(sa.func.count(), sa.func.min(quarantines.c.since)).where(
                quarantines.c.desk == name, quarantines.c.answer.is_(None)
            ),
        }
        rows = {kind: connection.execute(query).one() for kind, query in queries.items()}
    return {kind: (count, max(0.0, now - oldest) if count else 0.0) for kind, (count, oldest) in rows.items()}


def _desk(connection: sa.Connection, name: str) -> sa.Row[Any]:
    desk = connection.execute(sa.select(desks).where(desks.c.name == name)).first()
    if desk is None:
        raise no_such_desk(connection, name)
    return desk


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _entry(row: sa.Row[Any]) -> Entry:
    return Entry(row.subject, row.text, row.evidence, row.author, _time(row.written))


def _preference(row: sa.Row[Any]) -> Preference:
    return Preference(
        row.subject or None, row.text, row.confidence, row.observed, row.evidence, row.author, _time(row.written)
    )


def _action(row: sa.Row[Any], held: bool) -> Action:
    return Action(
        key=row.key,
        state="unknown" if row.state == "running" and not held else row.state,
        name=row.name,
        subject=row.subject or None,
        arguments=json.loads(row.arguments),
        author=row.author,
        since=_time(row.since),
        remark=row.remark,
        decided_by=row.decided_by,
    )
