"""Hands work from one agent instance to the next without redoing or inventing any.

A `Desk` is one job's rows in SQLite or PostgreSQL. `take_over` wins its lease (`_lease`) and gives a `Shift`, which
writes the note and acts through `once`. Every write checks the lease in its own transaction, so a holder that has lost
the desk changes nothing. `once` (`_once`) stores its intent before it acts and the outcome afterwards, so a kill in
between leaves the action `unknown`: an `exists` check or a person settles it, and it is never blindly repeated.
"""

try:
    import sqlalchemy as _sqlalchemy  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        'otel_handoff.shift needs SQLAlchemy. In your clone of otel-handoff, run: pip install ".[shift]"',
        name="sqlalchemy",
    ) from None

from otel_handoff.shift._desk import Desk
from otel_handoff.shift._note import Action, Entry, Escalation, Note, Preference, Quarantine, Status
from otel_handoff.shift._refusals import (
    DeskUnavailable,
    KeyConflict,
    LeaseHeld,
    LeaseLost,
    NeedsApproval,
    NotFound,
    OutcomeUnknown,
    Quarantined,
    Rejected,
    ShiftError,
)
from otel_handoff.shift._shift import AsyncShift, Shift

__all__ = [
    "Action",
    "AsyncShift",
    "Desk",
    "DeskUnavailable",
    "Entry",
    "Escalation",
    "KeyConflict",
    "LeaseHeld",
    "LeaseLost",
    "NeedsApproval",
    "NotFound",
    "Note",
    "OutcomeUnknown",
    "Preference",
    "Quarantine",
    "Quarantined",
    "Rejected",
    "Shift",
    "ShiftError",
    "Status",
]
