"""What a desk tells its callers. All of it is read-only."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from otel_handoff.shift._note import Note

State = Literal["held", "draft", "approved", "running", "unknown", "failed", "done", "rejected"]
Handover = Literal["first", "clean", "error", "lapsed", "open"]
ItemKind = Literal["draft", "unknown", "quarantined"]

PENDING: dict[State, str] = {
    "unknown": "may or may not have happened",
    "running": "is under way",
    "draft": "waits for approval",
    "held": "was held back by a quarantine",
    "approved": "is approved, and has not run yet",
    "failed": "did not happen, and may be tried again",
}
"""The states of an action that is not over, in words."""


@dataclass(frozen=True)
class Entry:
    """A fact or a commitment."""

    subject: str
    text: str
    evidence: str
    author: str
    written: datetime


@dataclass(frozen=True)
class Preference:
    """Something learned, which may be wrong. One with no subject bears on everything."""

    subject: str | None
    text: str
    confidence: float
    observed: int
    evidence: str
    author: str
    written: datetime


@dataclass(frozen=True)
class Quarantine:
    subject: str
    reason: str
    author: str
    since: datetime
    answer: str | None
    """None until a person resolves it."""
    decided_by: str | None


@dataclass(frozen=True)
class Action:
    key: str
    state: State
    name: str
    """The function's."""
    subject: str | None
    arguments: dict[str, Any]
    author: str
    since: datetime
    remark: str | None
    """The type of the exception that it raised, or a person's reason."""
    decided_by: str | None


@dataclass(frozen=True)
class Escalation:
    """Something has begun to wait for a person."""

    desk: str
    kind: ItemKind
    key: str | None
    """None when a subject is quarantined and no action has met it yet."""
    subject: str | None
    reason: str


@dataclass(frozen=True)
class Status:
    """A desk as it is now."""

    desk: str
    now: datetime
    """By the database's clock, like every other time here."""
    holder: str | None
    token: int
    lease_until: datetime | None
    probation_until: datetime | None
    note: "Note"
