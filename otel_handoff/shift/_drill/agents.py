"""The scripted scheduler, with and without a desk. Run as `python -m ... FOLDER HOLDER plain|desk`.

Both follow every instruction that they know of, and both save their place in the inbox after each message.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from otel_handoff.shift import Desk, NeedsApproval, Quarantined, Shift
from otel_handoff.shift._drill.week import INBOX, NO_MORNINGS, Calendar, Invite, Mail

LEASE_SECONDS = 3
PROBATION_SECONDS = 3600


def open_desk(folder: Path) -> Desk:
    return Desk("calendar", url=f"sqlite:///{folder / 'desk.db'}")


def tell(event: str, meeting: str) -> None:
    """Waits for the drill's answer, as for a slow server's. That is where the drill kills."""
    print(event, meeting, flush=True)
    if not sys.stdin.readline():
        sys.exit("The drill has gone.")


class Scheduler:
    def __init__(self, folder: Path) -> None:
        self.calendar = Calendar(folder)
        self._place = folder / "place"

    def unread(self) -> Iterator[Mail]:
        start = int(self._place.read_text()) if self._place.exists() else 0
        for number, message in enumerate(INBOX[start:], start + 1):
            yield message
            self._place.write_text(str(number))

    def send_invite(self, meeting: str, day: str, mornings: bool) -> Invite:
        invite = Invite(meeting, day, self.calendar.free_slot(day, mornings))
        self.calendar.add(invite)
        tell("sent", meeting)
        return invite

    def work_from_memory(self) -> None:
        preferences, unclear = set(), set()
        for kind, about, text in self.unread():
            if kind == "preference":
                preferences.add(text)
            elif kind == "unclear":
                unclear.add(about)
            elif about not in unclear:
                self.send_invite(about, text, NO_MORNINGS not in preferences)

    def work_at_desk(self, shift: Shift) -> None:
        for kind, about, text in self.unread():
            if kind == "preference":
                shift.prefer(text, confidence=0.9, observed=12)
            elif kind == "unclear":
                shift.quarantine(about, text)
            else:
                self._book(shift, about, text)

    def _book(self, shift: Shift, meeting: str, day: str) -> None:
        mornings = all(each.text != NO_MORNINGS for each in shift.current_note().about(meeting).preferences)
        while True:
            try:
                *_, time = shift.once(
                    meeting,
                    self.send_invite,
                    meeting,
                    day,
                    mornings,
                    subject=meeting,
                    exists=lambda: self.calendar.find(meeting),
                )
            except NeedsApproval:
                tell("drafted", meeting)
            except Quarantined:
                return
            else:
                shift.fact(day, f"{time} is booked for {meeting}")
                return


def main(folder: Path, holder: str, mode: str) -> None:
    if mode == "plain":
        Scheduler(folder).work_from_memory()
    else:
        with open_desk(folder).take_over(holder, lease=LEASE_SECONDS, probation=PROBATION_SECONDS, wait=60) as shift:
            Scheduler(folder).work_at_desk(shift)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
