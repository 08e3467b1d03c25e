"""Hands work from one agent instance to the next without redoing or inventing any."""

try:
    import sqlalchemy as _sqlalchemy  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        'otel_handoff.shift needs SQLAlchemy. In your clone of otel-handoff, run: pip install ".[shift]"',
        name="sqlalchemy",
    ) from None

from otel_handoff.shift._desk import Desk
from otel_handoff.shift._errors import (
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
from otel_handoff.shift._note import Note
from otel_handoff.shift._records import Action, Entry, Escalation, Preference, Quarantine, Status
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
