"""What a person decides. It needs no lease, but takes the desk's lock like every other change."""

import difflib
import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from otel_handoff._errors import UserError
from otel_handoff.shift import _values
from otel_handoff.shift._database import Database
from otel_handoff.shift._errors import NotFound
from otel_handoff.shift._lease import abandon_running
from otel_handoff.shift._reading import action_is, find_action, is_held, no_such_desk, open_quarantine, quarantine_is
from otel_handoff.shift._records import PENDING, State
from otel_handoff.shift._schema import actions, desks, quarantines

_STATES = {**PENDING, "done": "is done", "rejected": "was rejected"}


class Decision:
    def __init__(self, connection: sa.Connection, desk: str, now: float, by: str) -> None:
        self._connection = connection
        self._desk = desk
        self._now = now
        self._by = by

    def approve(self, key: str) -> None:
        self._move(key, "approved", ("draft", "held", "approved"), "approved", approved=True)

    def reject(self, key: str, reason: str) -> None:
        waiting: tuple[State, ...] = ("draft", "held", "approved", "failed", "rejected")
        self._move(key, "rejected", waiting, "rejected", approved=False, remark=_values.text("reason", reason))

    def settle(self, key: str, happened: bool, result: object, remark: str) -> None:
        try:
            stored = _values.to_json(result) if happened else None
        except TypeError as error:
            raise UserError(f"The result cannot be stored: {error}.") from None
        state: State = "done" if happened else "failed"
        self._move(key, "resolved", ("unknown",), state, result=stored, remark=_values.text("answer", remark) or None)

    def answer(self, subject: str, answer: str) -> None:
        if open_quarantine(self._connection, self._desk, _values.name("subject", subject)) is None:
            action = find_action(self._connection, self._desk, subject)
            if action and action.state == "unknown":
                raise NotFound(f"{subject!r} is an action, not a subject. Say whether it happened.", key=subject)
            waiting = sa.select(quarantines.c.subject).where(
                quarantines.c.desk == self._desk, quarantines.c.answer.is_(None)
            )
            message = f"Desk {self._desk!r} has no quarantined subject {subject!r}.{self._nearest(subject, waiting)}"
            raise NotFound(message, subject=subject)
        resolved = sa.update(quarantines).values(answer=_values.text("answer", answer), decided_by=self._by)
        self._connection.execute(resolved.where(quarantine_is(self._desk, subject)))

    def end_probation(self) -> None:
        self._connection.execute(sa.update(desks).where(desks.c.name == self._desk).values(probation_until=0))

    def _move(self, key: str, verb: str, origins: tuple[State, ...], state: State, **values: Any) -> None:
        action = find_action(self._connection, self._desk, _values.name("key", key))
        if action is None:
            waiting = sa.select(actions.c.key).where(actions.c.desk == self._desk, actions.c.state.in_(origins))
            raise NotFound(f"Desk {self._desk!r} has no action {key!r}.{self._nearest(key, waiting)}", key=key)
        if action.state not in origins:
            raise NotFound(f"Action {key!r} {_STATES[action.state]}, so it cannot be {verb}.", key=key)
        moved = sa.update(actions).values(state=state, since=self._now, decided_by=self._by, **values)
        self._connection.execute(moved.where(action_is(self._desk, key)))

    def _nearest(self, name: str, candidates: sa.Select[Any]) -> str:
        matches = difflib.get_close_matches(name, self._connection.scalars(candidates.limit(1000)).all(), 1)
        return f" Did you mean {matches[0]!r}?" if matches else ""


@contextmanager
def deciding(database: Database, name: str, by: str | None) -> Iterator[Decision]:
    by = _user() if by is None else _values.name("person's name", by)
    with database.transaction() as connection:
        desk, now = database.lock_desk(connection, name)
        if desk is None:
            raise no_such_desk(connection, name)
        if desk.ending is None and not is_held(desk, now):
            # Written down, so that a clock that is set back cannot revive the holder.
            connection.execute(sa.update(desks).where(desks.c.name == name).values(ending="lapsed"))
            abandon_running(connection, name)
        yield Decision(connection, name, now, by)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
