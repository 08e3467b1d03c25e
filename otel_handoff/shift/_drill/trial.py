"""Runs the two agents as real processes, and kills the first."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from otel_handoff._errors import UserError
from otel_handoff.shift._drill import agents
from otel_handoff.shift._drill.week import Calendar, Invite, Score, score

KILL_AT_INVITE = 4


class Trial(NamedTuple):
    invites: list[Invite]
    score: Score
    killed_at: str
    approved: int
    waiting: list[str]


def run_trial(protocol: bool, kill_at: int = KILL_AT_INVITE) -> Trial:
    with tempfile.TemporaryDirectory(prefix="otel-handoff-drill-") as name:
        folder = Path(name)
        killed_at = _work(folder, "day", protocol, kill_at)[-1][1]
        approved = sum(event == "drafted" for event, _ in _work(folder, "night", protocol, None))
        unclear = agents.open_desk(folder).status().note.quarantined if protocol else ()
        invites = Calendar(folder).invites()
        return Trial(invites, score(invites), killed_at, approved, [each.subject for each in unclear])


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
