"""What an address asks for: `since`, `until`, `workflow` and `service`, spelt as on the command line."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from otel_handoff._reports.run_filters import Filters, moment_of

PARAMETERS = ("since", "until", "workflow", "service")

_LOST_PLUS = re.compile(r"(?<=\d:\d\d) (?=\d\d:?\d\d$)")
"""A time zone's `+` that was typed into an address, where it means a space."""


class PageQuery(NamedTuple):
    """As it was written, so that an age counts from the time of each answer."""

    since: str = ""
    until: str = ""
    workflows: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """The names of other parameters."""

    @classmethod
    def of(cls, parameters: Iterable[tuple[str, str]]) -> "PageQuery":
        """Raises ValueError. A parameter with no value is as good as absent."""
        given: dict[str, list[str]] = {name: [] for name in PARAMETERS}
        for name, value in parameters:
            given.setdefault(name, []).extend([value] if value.strip() else [])
        for name in ("since", "until"):
            if len(given[name]) > 1:
                raise ValueError(f"Give {name} once.")
        since, until = (_LOST_PLUS.sub("+", "".join(given[name]).strip()) for name in ("since", "until"))
        unknown = tuple(name for name in given if name not in PARAMETERS)
        query = cls(since, until, tuple(given["workflow"]), tuple(given["service"]), unknown)
        filters = query.filters()
        if filters.since is not None and filters.until is not None and filters.since >= filters.until:
            raise ValueError("since must be before until.")
        return query

    def filters(self) -> Filters:
        since = moment_of(self.since) if self.since else None
        until = moment_of(self.until, end_of_day=True) if self.until else None
        return Filters(workflows=self.workflows, services=self.services, since=since, until=until)

    def complaint(self) -> str:
        """Empty if every parameter is known."""
        names = ", ".join(repr(name[:40]) for name in self.unknown[:5])
        return names and f"Unknown in the address: {names}. It takes {', '.join(PARAMETERS)}."
