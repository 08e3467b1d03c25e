"""Prints the drill's two trials side by side."""

from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_handoff._reports.plain import counted
from otel_handoff.shift._drill.trial import Trial
from otel_handoff.shift._drill.week import faults

_COLUMNS = ("Without the protocol", "With it")
_ROWS = {
    "duplicates": "Duplicate invites",
    "broken_preferences": "Broken preferences",
    "unclear": "Acts on unclear items",
    "missing": "Meetings never booked",
}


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
    for field, title in _ROWS.items():
        counts = (getattr(trial.score, field) for trial in (without, protected))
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
