"""The right to write to a desk: how it is won, kept, checked and given up."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from otel_handoff.shift._database import Database, asked_at
from otel_handoff.shift._note import Handover, Note, State
from otel_handoff.shift._queries import action_is, is_held, read_note
from otel_handoff.shift._refusals import DeskUnavailable, LeaseHeld, LeaseLost
from otel_handoff.shift._stored_format import actions, desks

MIN_LEASE_SECONDS = 0.1
MAX_LINKS = 16

log = logging.getLogger("otel_handoff.shift")


class Fenced(NamedTuple):
    """A transaction in which the lease is known to be ours."""

    connection: sa.Connection
    now: float
    on_probation: bool


@dataclass(frozen=True)
class AttemptEnd:
    """How one attempt at an action ended. It is kept in memory until it is saved."""

    key: str
    attempt: str
    state: State
    result: str | None = None
    remark: str | None = None


class Lease:
    """One holder's claim on a desk, which a thread renews. It is valid while the desk's row has its token and id."""

    def __init__(self, database: Database, desk: str, holder: str, seconds: float) -> None:
        self.database = database
        self.desk = desk
        self.holder = holder
        self.token = 0
        self.under_way: set[str] = set()
        """The attempts that have begun and have no outcome yet. The desk is not given up while there is one."""
        self._ending: Handover | None = None
        self._seconds = seconds
        self._id = uuid.uuid4().hex
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._over = False
        self._wake = threading.Event()
        self._good_until = 0.0
        self._unsaved: list[AttemptEnd] = []
        self._renewer = threading.Thread(target=self._keep, name="otel-handoff-lease", daemon=True)

    def acquire(self, probation: float) -> tuple[Note, list[str]]:
        """Wins the desk, or raises `LeaseHeld`. Returns the inherited note, and the predecessor's spans to link to."""
        self.database.prepare()
        with self.database.transaction(stall=self._seconds) as connection:
            before, now = self.database.lock_desk(connection, self.desk)
            if before is None:
                self.database.lock_schema(connection)
                before, now = self.database.lock_desk(connection, self.desk)
            if before is None:
                note, spans = Note(self.desk), []
                self.token = 1
                claim: Any = sa.insert(desks).values(name=self.desk, probation_until=0)
            elif is_held(before, now):
                raise LeaseHeld(
                    f"{before.holder!r} holds desk {self.desk!r}. "
                    f"Unless it is renewed, its lease ends in {before.expires - now:.1f} s."
                )
            else:
                left = sa.select(actions.c.span).where(actions.c.desk == self.desk, actions.c.state == "running")
                spans = [span for span in (before.span, *connection.scalars(left.limit(MAX_LINKS - 1))) if span]
                abandon_running(connection, self.desk)
                note = read_note(connection, before, now)
                self.token = before.token + 1
                until = max(before.probation_until, now + probation if probation else 0)
                claim = sa.update(desks).where(desks.c.name == self.desk).values(probation_until=until)
            # The lease starts now, so that reading a long note does not use it up.
            good_until = _elapsed() + self._seconds
            expires = self.database.now(connection) + self._seconds
            connection.execute(
                claim.values(
                    token=self.token, shift_id=self._id, holder=self.holder, expires=expires, ending=None, span=None
                )
            )
        self._good_until = good_until
        self._renewer.start()
        return note, spans

    @contextmanager
    def write(self) -> Iterator[Fenced]:
        """A transaction for the holder's writes. It checks the lease, so the check and the write commit together."""
        self.check_open()
        with self._fenced() as fenced:
            if self._ending:  # the block ended during the wait for the lock
                raise self._lost()
            yield fenced

    @contextmanager
    def _fenced(self) -> Iterator[Fenced]:
        """Renews the lease and saves the remembered outcomes. After the block and its last action, frees the desk."""
        asked = asked_at()
        with self._lock:
            self._check_held()
            ending = None if self.under_way else self._ending
            with self.database.transaction(stall=self._seconds, asked=asked) as connection:
                good_until = _elapsed() + self._seconds
                desk, now = self.database.lock_desk(connection, self.desk)
                if desk is None or (desk.token, desk.shift_id) != (self.token, self._id) or not is_held(desk, now):
                    self._stop()
                    raise self._lost()
                outcomes = self._unsaved[:]
                for outcome in outcomes:
                    connection.execute(
                        sa.update(actions)
                        .where(action_is(self.desk, outcome.key))
                        .where(actions.c.attempt == outcome.attempt, actions.c.state == "running")
                        .values(state=outcome.state, result=outcome.result, remark=outcome.remark, since=now)
                    )
                if ending and abandon_running(connection, self.desk):
                    ending = "error"
                renewed = sa.update(desks).values(expires=now + self._seconds, ending=ending)
                connection.execute(renewed.where(desks.c.name == self.desk))
                yield Fenced(connection, now, desk.probation_until > now)
            del self._unsaved[: len(outcomes)]
            self._good_until = good_until
            if ending:
                self._stop()

    def renew(self) -> None:
        self._check_held()  # before the lock, which a forked child may have inherited shut
        with self._fenced():
            pass

    def check(self) -> None:
        """The last look before an action: the process may have been frozen since it recorded the intent."""
        self.check_open()
        if _elapsed() >= self._good_until:
            self.renew()

    def remember(self, outcome: AttemptEnd) -> None:
        """Ends an attempt without blocking. The next write that reaches the database saves its outcome."""
        self._unsaved.append(outcome)
        self.under_way.discard(outcome.attempt)
        if self._ending:
            self._wake.set()

    def publish(self, span: str) -> None:
        """Leaves the takeover's span for the successor to link to."""
        with self.write() as fenced:
            fenced.connection.execute(sa.update(desks).where(desks.c.name == self.desk).values(span=span))

    def release(self, ending: Handover) -> None:
        """Ends the shift. If an action still runs, the lease is kept until the write that saves its outcome.

        Never raises: all that was written is safe, and a lease that cannot be given up runs out.
        """
        if self._pid != os.getpid():
            return
        self._ending = "error" if self.under_way else ending
        try:
            self.renew()
        except (LeaseLost, DeskUnavailable) as error:
            log.warning("Desk %r was not handed over cleanly. %s", self.desk, error)
        finally:
            if not self.under_way and not self._unsaved:
                self._stop()
        if self._over:
            self._renewer.join(self._seconds)
        elif self.under_way:
            log.warning("Desk %r stays held until the actions that are under way have ended.", self.desk)

    def _stop(self) -> None:
        self._over = True
        self._wake.set()

    def _keep(self) -> None:
        """Renews the lease until it is over, and sooner after a failure."""
        reachable = True
        while not self._over:
            self._wake.wait(self._seconds / 3 if reachable else min(self._seconds / 10, 1))
            self._wake.clear()
            try:
                self.renew()
                reachable = True
            except LeaseLost:
                return
            except DeskUnavailable as error:
                if reachable:
                    log.warning("The lease on desk %r could not be renewed. %s", self.desk, error)
                reachable = False
                if self._ending and _elapsed() >= self._good_until:
                    return

    def check_open(self) -> None:
        """Raises unless the shift may begin something new."""
        self._check_held()
        if self._ending:
            raise self._lost()

    def _check_held(self) -> None:
        if self._pid != os.getpid():
            raise LeaseLost(f"The lease on desk {self.desk!r} belongs to the process that this one was forked from.")
        if self._over:
            raise self._lost()

    def _lost(self) -> LeaseLost:
        return LeaseLost(f"{self.holder!r} no longer holds desk {self.desk!r}, so it can neither write nor act.")


def abandon_running(connection: sa.Connection, desk: str) -> int:
    """Once their holder has gone, nobody knows what became of the actions that it had begun."""
    running = sa.update(actions).where(actions.c.desk == desk, actions.c.state == "running")
    return connection.execute(running.values(state="unknown")).rowcount


def _elapsed() -> float:
    """A clock for durations. Linux's monotonic clock stands still while the machine is suspended."""
    boot_clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_clock is None else time.clock_gettime(boot_clock)
