"""A desk: one job, which one agent instance after another holds, and about which a person decides."""

import difflib
import functools
import getpass
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from opentelemetry.trace import TracerProvider, get_tracer

from otel_handoff import _names
from otel_handoff._errors import UserError
from otel_handoff.shift import _gauges, _storable
from otel_handoff.shift._announcer import Announcer
from otel_handoff.shift._database import Database
from otel_handoff.shift._lease import MIN_LEASE_SECONDS, Lease, abandon_running
from otel_handoff.shift._note import PENDING, Escalation, State, Status
from otel_handoff.shift._queries import (
    action_is,
    find_action,
    is_held,
    no_such_desk,
    open_quarantine,
    quarantine_is,
    read_status,
)
from otel_handoff.shift._refusals import NotFound
from otel_handoff.shift._shift import Takeover
from otel_handoff.shift._stored_format import actions, desks, quarantines

_STATES = {**PENDING, "done": "is done", "rejected": "was rejected"}


class Desk:
    """A named desk in a SQLite or PostgreSQL database. It connects on first use; the first takeover creates it.

    `on_escalation` hears of every item that begins to wait for a person.
    `tracer_provider` defaults to the global one.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        on_escalation: Callable[[Escalation], object] | None = None,
        tracer_provider: TracerProvider | None = None,
    ) -> None:
        if on_escalation is not None and not callable(on_escalation):
            raise TypeError("on_escalation= takes a function.")
        self.name = _storable.name("desk's name", name)
        self._database = Database(url)
        self._on_escalation = on_escalation
        self._tracer = get_tracer(_names.SCOPE, tracer_provider=tracer_provider)
        _gauges.watch(self._database, self.name)

    def __repr__(self) -> str:
        return f"Desk({self.name!r}, url={str(self._database)!r})"

    def take_over(self, holder: str, *, lease: float = 30, probation: float = 0, wait: float = 0) -> Takeover:
        """Holds the desk for the length of a `with` or `async with` block. Times are in seconds.

        If this process dies, the desk is free after `lease`. If the desk has had a holder before, irreversible
        actions need approval for `probation`. If it has one now, `LeaseHeld` is raised after `wait`.
        """
        holder = _storable.name("holder's name", holder)
        lease = _storable.number("lease", lease, MIN_LEASE_SECONDS)
        return Takeover(
            functools.partial(Lease, self._database, self.name, holder, lease),
            _storable.number("probation", probation, 0),
            _storable.number("wait", wait, 0, float("inf")),
            Announcer(self.name, self._tracer, self._on_escalation),
        )

    def status(self) -> Status:
        """Who holds the desk, and its note as it is now."""
        return read_status(self._database, self.name)

    def approve(self, key: str, *, by: str | None = None) -> None:
        """Lets a held action run, just as it was stored, the next time a holder calls `once` for it."""
        self._move(key, by, "approved", ("draft", "held", "approved"), "approved", approved=True)

    def reject(self, key: str, reason: str = "", *, by: str | None = None) -> None:
        """Stops an action that has not happened from ever running under its key."""
        waiting: tuple[State, ...] = ("draft", "held", "approved", "failed", "rejected")
        self._move(key, by, "rejected", waiting, "rejected", approved=False, remark=_storable.text("reason", reason))

    def resolve(
        self, item: str, answer: str = "", *, happened: bool | None = None, result: object = None, by: str | None = None
    ) -> None:
        """Lifts the quarantine of a subject; or, given `happened`, settles the action with that key."""
        if happened is not None and not isinstance(happened, bool):
            raise TypeError("happened= takes True or False.")
        if result is not None and not happened:
            raise TypeError("result= goes with happened=True.")
        answer = _storable.text("answer", answer)
        if happened is None:
            self._lift_quarantine(_storable.name("subject", item), answer, _person(by))
            return
        try:
            stored = _storable.to_json(result) if happened else None
        except TypeError as error:
            raise UserError(f"The result cannot be stored: {error}.") from None
        state: State = "done" if happened else "failed"
        self._move(item, by, "resolved", ("unknown",), state, result=stored, remark=answer or None)

    def end_probation(self) -> None:
        """Ends the window early, which no takeover can. Drafts that exist still need their decision."""
        with self._deciding() as (connection, _):
            connection.execute(sa.update(desks).where(desks.c.name == self.name).values(probation_until=0))

    @contextmanager
    def _deciding(self) -> Iterator[tuple[sa.Connection, float]]:
        """A transaction for a person's decision, and its time. It needs no lease, but takes the desk's lock."""
        with self._database.transaction() as connection:
            desk, now = self._database.lock_desk(connection, self.name)
            if desk is None:
                raise no_such_desk(connection, self.name)
            if desk.ending is None and not is_held(desk, now):
                # Written down, so that a clock that is set back cannot revive the holder.
                connection.execute(sa.update(desks).where(desks.c.name == self.name).values(ending="lapsed"))
                abandon_running(connection, self.name)
            yield connection, now

    def _move(self, key: str, by: str | None, verb: str, origins: tuple[State, ...], to: State, **values: Any) -> None:
        """Puts an action into the state `to`, if it is in one of the states `origins`."""
        key, by = _storable.name("key", key), _person(by)
        with self._deciding() as (connection, now):
            action = find_action(connection, self.name, key)
            if action is None:
                waiting = sa.select(actions.c.key).where(actions.c.desk == self.name, actions.c.state.in_(origins))
                hint = _nearest(connection, key, waiting)
                raise NotFound(f"Desk {self.name!r} has no action {key!r}.{hint}", key=key)
            if action.state not in origins:
                raise NotFound(f"Action {key!r} {_STATES[action.state]}, so it cannot be {verb}.", key=key)
            moved = sa.update(actions).values(state=to, since=now, decided_by=by, **values)
            connection.execute(moved.where(action_is(self.name, key)))

    def _lift_quarantine(self, subject: str, answer: str, by: str) -> None:
        with self._deciding() as (connection, _):
            if open_quarantine(connection, self.name, subject) is None:
                action = find_action(connection, self.name, subject)
                if action and action.state == "unknown":
                    raise NotFound(f"{subject!r} is an action, not a subject. Say whether it happened.", key=subject)
                waiting = sa.select(quarantines.c.subject).filter_by(desk=self.name, answer=None)
                hint = _nearest(connection, subject, waiting)
                raise NotFound(f"Desk {self.name!r} has no quarantined subject {subject!r}.{hint}", subject=subject)
            resolved = sa.update(quarantines).values(answer=answer, decided_by=by)
            connection.execute(resolved.where(quarantine_is(self.name, subject)))


def _nearest(connection: sa.Connection, name: str, candidates: sa.Select[Any]) -> str:
    matches = difflib.get_close_matches(name, connection.scalars(candidates.limit(1000)).all(), 1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def _person(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else _storable.name("person's name", by)
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
