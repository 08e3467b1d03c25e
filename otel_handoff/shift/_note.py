"""What a desk tells its callers, all of it read-only: the handover note, its parts, and its prompt text."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from otel_handoff.shift._storable import topic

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
    """A subject that is unclear. No action on it runs until a person has answered."""

    subject: str
    reason: str
    author: str
    since: datetime
    answer: str | None
    """None until a person resolves it."""
    decided_by: str | None


@dataclass(frozen=True)
class Action:
    """What `once` was asked to do under a key, and how far it got."""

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


PENDING_IN_NOTE = 20
"""How many pending actions of one state the prompt text lists."""

_SHOWN_ARGUMENTS = 200

_HANDOVERS: dict[Handover, str] = {
    "first": "This is the first shift, so nothing was inherited.",
    "clean": "{} handed over cleanly.",
    "error": "{} stopped on an error or in the middle of an action, so the handover was not clean.",
    "lapsed": "{} vanished without handing over, so the handover was not clean.",
    "open": "{} holds the desk.",
}
_TITLES = {
    "quarantined": "Unclear. Do not act on these or guess; a person will answer",
    "resolved": "Answered by a person",
    "facts": "Facts",
    "commitments": "Commitments",
    "pending": "Pending actions",
    "finished": "Latest finished actions. Do not repeat them",
    "preferences": "Preferences. These were learned, and may be wrong",
}


@dataclass(frozen=True)
class Note:
    """What a desk knew at one moment. `str()` gives it as prompt text."""

    desk: str
    written_by: str | None = None
    """The last holder; None on a fresh desk."""
    handover: Handover = "first"
    facts: tuple[Entry, ...] = ()
    commitments: tuple[Entry, ...] = ()
    preferences: tuple[Preference, ...] = ()
    pending: tuple[Action, ...] = ()
    finished: tuple[Action, ...] = ()
    """The latest actions that were done or rejected."""
    quarantined: tuple[Quarantine, ...] = ()
    resolved: tuple[Quarantine, ...] = ()
    older_failed: int = 0
    """How many of the desk's failed actions `pending` leaves out. It has the latest ones."""

    @property
    def clean(self) -> bool:
        return self.handover in ("first", "clean")

    def about(self, subject: str, *more: str) -> "Note":
        """What is filed under these subjects or mentions one, and the preferences that hold for everything."""
        topics = [topic(each) for each in (subject, *more)]
        mention = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, topics))})(?!\w)")

        def bears(*texts: str | None) -> bool:
            return any(text and mention.search(topic(text)) for text in texts)

        return replace(
            self,
            facts=tuple(e for e in self.facts if bears(e.subject, e.text)),
            commitments=tuple(e for e in self.commitments if bears(e.subject, e.text)),
            preferences=tuple(p for p in self.preferences if p.subject is None or bears(p.subject, p.text)),
            pending=tuple(a for a in self.pending if bears(a.subject, a.key)),
            finished=tuple(a for a in self.finished if bears(a.subject, a.key)),
            quarantined=tuple(q for q in self.quarantined if bears(q.subject, q.reason)),
            resolved=tuple(q for q in self.resolved if bears(q.subject, q.reason, q.answer)),
        )

    def __str__(self) -> str:
        blocks = [_line(f"Note of desk {self.desk}. {_HANDOVERS[self.handover].format(self.written_by)}")]
        for name, lines in sections(self).items():
            if lines:
                blocks.append("\n".join([f"{_TITLES[name]}:", *(f"- {_line(line)}" for line in lines)]))
        return "\n\n".join(blocks)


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
    note: Note


def sections(note: Note) -> dict[str, list[str]]:
    """The note in words, by field."""
    return {
        "quarantined": [f"{q.subject}: {q.reason}" for q in note.quarantined],
        "resolved": [f"{q.subject} ({q.reason}): {q.answer or 'resolved'}" for q in note.resolved],
        "facts": [_entry(e) for e in note.facts],
        "commitments": [_entry(e) for e in note.commitments],
        "pending": _pending(note),
        "finished": [_finished(a) for a in note.finished],
        "preferences": [_preference(p) for p in note.preferences],
    }


def _pending(note: Note) -> list[str]:
    """The latest actions of each state, and then how many more there are."""
    counts: Counter[State] = Counter()
    lines = []
    for action in reversed(note.pending):
        counts[action.state] += 1
        if counts[action.state] <= PENDING_IN_NOTE:
            lines.append(f"{_call(action)} {PENDING[action.state]}")
    more = {state: count - PENDING_IN_NOTE for state, count in counts.items()}
    more["failed"] = note.older_failed
    return lines[::-1] + [unlisted(state, count) for state, count in more.items() if count > 0]


def unlisted(state: State, count: int) -> str:
    return f"and {count:,} older on this desk, each of which {PENDING[state]}"


def _line(text: str) -> str:
    """An entry stays on its line, so that it cannot pass for a section of its own."""
    return " ".join(text.split())


def _entry(entry: Entry) -> str:
    return f"{entry.subject}: {entry.text}" + (f" (evidence: {entry.evidence})" if entry.evidence else "")


def _preference(preference: Preference) -> str:
    subject = f"{preference.subject}: " if preference.subject else ""
    times = "once" if preference.observed == 1 else f"{preference.observed} times"
    evidence = f"; evidence: {preference.evidence}" if preference.evidence else ""
    return f"{subject}{preference.text} (confidence {preference.confidence:g}, observed {times}{evidence})"


def _finished(action: Action) -> str:
    if action.state == "done":
        return f"{_call(action)} is done"
    return f"{_call(action)} was rejected" + (f": {action.remark}" if action.remark else "")


def _call(action: Action) -> str:
    arguments = spell_arguments(action)
    if len(arguments) > _SHOWN_ARGUMENTS:
        arguments = arguments[:_SHOWN_ARGUMENTS] + "..."
    return f"{action.key}: {action.name}({arguments})" + (f" on {action.subject}" if action.subject else "")


def spell_arguments(action: Action) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in action.arguments.items())
