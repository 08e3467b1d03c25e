"""Which runs a report is about, as the reading commands and the live page spell it."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase

from otel_handoff._engine.runs import Run
from otel_handoff._names import SESSION_ID, WORKFLOW

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AGE = re.compile(
    r"-?(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)(?: ago)?"
)


def named(name: str | None, patterns: Iterable[str]) -> bool:
    """Whether `name` is one of `patterns`, taken literally or as globs."""
    return name is not None and any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def own_attributes(run: Run) -> dict[str, str | None]:
    """Those that are known even where no span has them."""
    return {
        "service.name": run.service,
        "service.version": run.version,
        WORKFLOW: run.workflow,
        SESSION_ID: run.session,
    }


def values_of(run: Run, key: str) -> list[str]:
    """An attribute's values in a run that was read with that key."""
    values = [own_attributes(run).get(key), *sorted(run.attributes.get(key, ()))]
    return [value for value in dict.fromkeys(values) if value]


def moment_of(text: str, *, end_of_day: bool = False) -> int:
    """An age, a date or an ISO 8601 time, in nanoseconds since the epoch. With no zone it is local time.

    Raises ValueError.
    """
    try:
        if age := _AGE.fullmatch(text.lower()):
            return time.time_ns() - int(float(age[1]) * _SECONDS[age[2][0]] * 1e9)
        return round(_datetime(text, end_of_day).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is no time: write an age (30m, 2h, 7d), 2026-03-01 or 2026-03-01T14:30Z") from None


def _datetime(text: str, end_of_day: bool) -> datetime:
    days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
    try:
        day = date.fromisoformat(text) if days_ago is None else date.today() - timedelta(days_ago)
    except ValueError:
        return datetime.now() if text.lower() == "now" else datetime.fromisoformat(text.upper())
    return datetime.combine(day + timedelta(end_of_day), datetime.min.time())


@dataclass(frozen=True)
class Filters:
    """A run is kept if it passes all that are given. Names may be globs, and times are those of a run's start."""

    workflows: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None
    where: tuple[tuple[str, str], ...] = ()
    """Keys and values. A run must have each key, with any of the values that are given for it."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for key, _ in self.where))

    def given(self) -> list[str]:
        """The options in use."""
        values = {
            "--workflow": self.workflows,
            "--service": self.services,
            "--since": self.since,
            "--until": self.until,
            "--where": self.where,
        }
        return [option for option, value in values.items() if value not in (None, ())]

    def keep(self, run: Run) -> bool:
        return (
            self.keep_names(run.workflow, run.service)
            and self.keep_time(run.start)
            and all(self._has(run, key) for key in self.keys)
        )

    def _has(self, run: Run, key: str) -> bool:
        wanted = [value for name, value in self.where if name == key]
        wanted += [value.lower() for value in wanted if value.lower() in ("true", "false")]
        return any(named(value, wanted) for value in values_of(run, key))

    def keep_names(self, workflow: str, service: str) -> bool:
        return (not self.workflows or named(workflow, self.workflows)) and (
            not self.services or named(service, self.services)
        )

    def keep_time(self, start: int) -> bool:
        return self.overlaps(start, start)

    def overlaps(self, first: int, last: int) -> bool:
        """Whether any time from `first` to `last` lies in the range."""
        return (self.since is None or last >= self.since) and (self.until is None or first < self.until)
