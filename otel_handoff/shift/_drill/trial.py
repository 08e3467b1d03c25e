"""Runs the two agents as real processes, kills the first, and prints the trials side by side."""

import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_handoff._errors import UserError
from otel_handoff._reports.plain import counted
from otel_handoff.shift._drill import agents
from otel_handoff.shift._drill.week import Calendar, Invite, faults, score

KILL_AT_INVITE = 4


class Trial(NamedTuple):
    invites: list[Invite]
    killed_at: str
    approved: int
    waiting: list[str]


def run_trial(protocol: bool) -> Trial:
    with tempfile.TemporaryDirectory(prefix="otel-handoff-drill-") as name:
        folder = Path(name)
        killed_at = _work(folder, "day", protocol, KILL_AT_INVITE)[-1][1]
        approved = sum(event == "drafted" for event, _ in _work(folder, "night", protocol, None))
        unclear = agents.open_desk(folder).status().note.quarantined if protocol else ()
        return Trial(Calendar(folder).invites(), killed_at, approved, [each.subject for each in unclear])


def _work(folder: Path, holder: str, protocol: bool, kill_at: int | None) -> list[tuple[str, str]]:
    """Answers one agent until it ends or is killed, and plays the person who approves its drafts."""
    command = [sys.executable, "-m", agents.__name__, str(folder), holder, "desk" if protocol else "plain"]
    events: list[tuple[str, str]] = []
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as agent:
        assert agent.stdin and agent.stdout and agent.stderr
        try:
            for line in agent.stdout:
                event, _, meeting = line.strip().partition(" ")
                events.append((event, meeting))
                if len(events) == kill_at:
                    return events
                if event == "drafted":
                    agents.open_desk(folder).approve(meeting, by="the drill")
                print(file=agent.stdin, flush=True)
            if agent.wait():
                cause = agent.stderr.read().strip().rpartition("\n")[2]
                raise UserError(f"The drill's {holder} agent stopped by itself: {cause}")
        finally:
            agent.kill()
    return events


_COLUMNS = ("Without the protocol", "With it")


def print_trials(console: Console, without: Trial, protected: Trial) -> None:
    console.print("Shift change drill", style="bold")
    console.print(
        "The agents are scripted: no model runs. The processes and the kill are real. The day agent is told "
        f"'no mornings' and that lunch is unclear. It is killed with SIGKILL just after it sends '{without.killed_at}'"
        ", and the night agent carries on from its saved place in the inbox."
    )
    calendars = Table(*_COLUMNS, box=box.SIMPLE_HEAD)
    for lines in zip_longest(_calendar(without), _calendar(protected)):
        calendars.add_row(*lines)
    console.print(calendars)

    scores = Table("Counted from the calendar", box=box.SIMPLE_HEAD)
    for column in _COLUMNS:
        scores.add_column(column, justify="right")
    for title in score([]):
        counts = (score(trial.invites)[title] for trial in (without, protected))
        scores.add_row(title, *(Text(str(count), "red" if count else "green") for count in counts))
    console.print(scores)
    console.print(
        f"The price: a person, played by the drill, approved {counted(protected.approved, 'draft')} during probation. "
        f"Still waiting for an answer: {', '.join(protected.waiting) or 'nothing'}."
    )


def _calendar(trial: Trial) -> list[Text]:
    return [
        Text.assemble(
            f"{invite.day} {invite.time} {invite.meeting}", (f" ({', '.join(found)})" if found else "", "red")
        )
        for invite, found in faults(trial.invites)
    ]
