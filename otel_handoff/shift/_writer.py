"""The holder's changes to the note. Each method checks its arguments at once, and returns the write to be done."""

from collections.abc import Callable

import sqlalchemy as sa

from otel_handoff._errors import UserError
from otel_handoff.shift import _values
from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._lease import Lease
from otel_handoff.shift._reading import open_quarantine, quarantine_is
from otel_handoff.shift._schema import entries, quarantines

MAX_ENTRIES = 10_000

Job = Callable[[], None]


class Writer:
    def __init__(self, lease: Lease, escalations: Escalations) -> None:
        self._lease = lease
        self._escalations = escalations

    def statement(self, kind: str, subject: str, text: str, evidence: str, replace: bool) -> Job:
        return self._entry(kind, _values.name("subject", subject), text, evidence, replace)

    def preference(self, text: str, confidence: float, observed: int, subject: str | None, evidence: str) -> Job:
        return self._entry(
            "preference",
            "" if subject is None else _values.name("subject", subject),
            text,
            evidence,
            False,
            confidence=_values.number("confidence", confidence, 0, 1),
            observed=int(_values.number("observed", observed, 0, 10**15)),
        )

    def forget(self, subject: str | None, text: str | None) -> Job:
        if subject is None and text is None:
            raise TypeError("forget() needs a subject, a text or both.")
        delete = sa.delete(entries).where(entries.c.desk == self._lease.desk)
        if subject is not None:
            delete = delete.where(entries.c.topic == _values.topic(_values.name("subject", subject)))
        if text is not None:
            delete = delete.where(entries.c.text == _values.text("text", text))

        def write() -> None:
            with self._lease.write() as fenced:
                fenced.connection.execute(delete)

        return write

    def quarantine(self, subject: str, reason: str) -> Job:
        subject, reason, desk = _values.name("subject", subject), _values.text("reason", reason), self._lease.desk

        def write() -> None:
            with self._lease.write() as (connection, now, _):
                if earlier := open_quarantine(connection, desk, subject):
                    now = earlier.since  # asking again must not hide how long the question has waited
                connection.execute(sa.delete(quarantines).where(quarantine_is(desk, subject)))
                connection.execute(
                    sa.insert(quarantines).values(
                        desk=desk,
                        topic=_values.topic(subject),
                        subject=subject,
                        reason=reason,
                        author=self._lease.holder,
                        since=now,
                    )
                )
            self._escalations.escalate("quarantined", None, subject, reason, now)

        return write

    def _entry(self, kind: str, subject: str, text: str, evidence: str, replace: bool, **weight: float) -> Job:
        text, evidence, desk = _values.text("text", text), _values.text("evidence", evidence), self._lease.desk
        topic = _values.topic(subject)
        earlier = sa.delete(entries).where(entries.c.desk == desk, entries.c.topic == topic, entries.c.kind == kind)
        entry = {"desk": desk, "kind": kind, "topic": topic, "subject": subject, "text": text, "evidence": evidence}

        def write() -> None:
            with self._lease.write() as (connection, now, _):
                connection.execute(earlier if replace else earlier.where(entries.c.text == text))
                if (
                    connection.execute(sa.select(sa.func.count()).where(entries.c.desk == desk)).scalar_one()
                    >= MAX_ENTRIES
                ):
                    raise UserError(f"The note of desk {desk!r} is full at {MAX_ENTRIES:,} entries. forget() some.")
                connection.execute(sa.insert(entries).values(**entry, **weight, author=self._lease.holder, written=now))

        return write
