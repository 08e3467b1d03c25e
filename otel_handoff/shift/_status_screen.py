"""A desk as a person reads it: what waits for them first, with the command that decides it."""

import shlex
from collections.abc import Iterator
from datetime import datetime

from rich.console import Console

from otel_handoff._reports.plain import plain
from otel_handoff.shift._note import PENDING, Status, sections, spell_arguments, unlisted

_LEFT = {"clean": "handed over cleanly", "error": "stopped on an error", "lapsed": "vanished without handing over"}


def print_status(console: Console, status: Status, about: tuple[str, ...]) -> None:
    def say(text: str = "", style: str | None = None) -> None:
        console.print(plain(text), style=style, soft_wrap=True)

    note = status.note
    say(f"Desk {status.desk}" + (f", about {', '.join(about)}" if about else ""), "bold")
    if status.lease_until:
        say(f"Held by {status.holder} (token {status.token}), with {_gap(status, status.lease_until)} of lease left.")
    else:
        say(f"Free. {note.written_by} {_LEFT.get(note.handover, note.handover)}.")
    if status.probation_until:
        say(f"On probation for another {_gap(status, status.probation_until)}.")

    say()
    waiting = sorted(_waiting(status))
    say(f"Waiting for a person: {len(waiting) or 'nothing'}", "bold yellow" if waiting else "bold")
    for since, title, detail, decide in waiting:
        say(f"  {title}, for {_gap(status, since)}", "bold")
        say(f"    {detail}")
        say(f"    otel-handoff shift {decide}", "cyan")

    others = [action for action in note.pending if action.state not in ("draft", "unknown")]
    lists = sections(note)
    lists["pending"] = [f"{a.key}: {a.name}({spell_arguments(a)}) {PENDING[a.state]}" for a in others]
    if note.older_failed:
        lists["pending"].append(unlisted("failed", note.older_failed))
    for name, title in {
        "pending": "Other pending actions",
        "facts": "Facts",
        "commitments": "Commitments",
        "preferences": "Preferences",
        "resolved": "Answered",
        "finished": "Latest finished actions",
    }.items():
        if lists[name]:
            say()
            say(title, "bold")
            for line in lists[name]:
                say(f"  {line}")


def _waiting(status: Status) -> Iterator[tuple[datetime, str, str, str]]:
    def target(item: str) -> str:
        return shlex.join([status.desk, item])

    for unclear in status.note.quarantined:
        decide = f"resolve {target(unclear.subject)} --answer TEXT"
        yield unclear.since, f"{unclear.subject}: quarantined by {unclear.author}", unclear.reason, decide
    for action in status.note.pending:
        # In full, since this is what a person approves.
        call = f"{action.name}({spell_arguments(action)})" + (f" on {action.subject}" if action.subject else "")
        if action.state == "draft":
            yield action.since, f"{action.key}: drafted by {action.author}", call, f"approve {target(action.key)}"
        elif action.state == "unknown":
            how = f"raised {action.remark}" if action.remark else "was cut short"
            decide = f"resolve {target(action.key)} --done  # or --not-done"
            yield action.since, f"{action.key}: outcome unknown", f"{call} {how}", decide


def _gap(status: Status, moment: datetime) -> str:
    seconds = abs((moment - status.now).total_seconds())
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
