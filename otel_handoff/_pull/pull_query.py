"""What a backend's module is asked for, where it reports what it could not get, and the ways of paging."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from otel_handoff._errors import UserError
from otel_handoff._pull.backend_client import BadAnswer, PullStopped

MAX_FAILURES_IN_A_ROW = 10
MAX_PAGE = 100_000
MAX_NAMES_SHOWN = 10

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_T = TypeVar("_T")


@dataclass
class Query:
    """The traces that have a span which began in `since <= time < until`. Times are nanoseconds since the epoch."""

    since: int
    until: int
    name: str = ""
    """The one service or project to pull; empty for all."""
    is_stored: Callable[[str], bool] = lambda _: False
    """Whether the folder already has this trace, whole."""

    seen: set[str] = field(default_factory=set)
    """Ids of the traces that were found in the range."""
    missed: list[str] = field(default_factory=list)
    """What the backend has and did not give, each as a phrase."""
    partial: set[str] = field(default_factory=set)
    """Ids of the traces that the backend gave only in part."""
    cut: int = 0
    """Attribute values that the backend has shortened."""
    _failures: int = 0

    def wanted(self, trace_ids: Iterable[str]) -> list[str]:
        """Those that are still to be fetched. No id is wanted twice."""
        new = [trace_id for trace_id in dict.fromkeys(trace_ids) if trace_id not in self.seen]
        self.seen.update(new)
        return [trace_id for trace_id in new if not self.is_stored(trace_id)]

    def chosen(self, names: Iterable[str], noun: str) -> list[str]:
        """The services or projects to pull, out of those that the backend has."""
        known = sorted(names)
        if self.name and self.name not in known:
            shown = ", ".join(known[:MAX_NAMES_SHOWN]) + ", ..." * (len(known) > MAX_NAMES_SHOWN)
            raise UserError(f"The backend has no {noun} {self.name!r}. It has: {shown or 'none'}.")
        return [self.name] if self.name else known

    @contextlib.contextmanager
    def getting(self, what: str) -> Iterator[None]:
        """A bad answer within this block loses `what`, and the pull goes on, unless too many come in a row."""
        try:
            yield
        except BadAnswer as error:
            self.miss(f"{what}: {error}")
        else:
            self._failures = 0

    def miss(self, what: str) -> None:
        self.missed.append(what)
        self._failures += 1
        if self._failures >= MAX_FAILURES_IN_A_ROW:
            raise PullStopped(f"{self._failures} requests in a row have failed.")

    def halved(
        self, search: Callable[[int, int, int], tuple[_T, int]], page: int, tick: int, widest: int = 2**63
    ) -> Iterator[_T]:
        """All results of a search that has no cursor. `search(start, end, limit)` gives a result and its size.

        A window that comes back full is halved, down to one `tick` of the backend's clock. There the limit is raised.
        """
        since, until = self.since // tick * tick, -(-self.until // tick) * tick
        windows = [(start, min(start + widest, until), page) for start in reversed(range(since, until, widest))]
        while windows:
            start, end, limit = windows.pop()
            found, size = search(start, end, limit)
            yield found
            # A server that keeps to a limit of its own answers a raised one with as many traces as before.
            is_capped = limit > page and size == limit // 10
            if size >= limit and end - start > tick:
                middle = start + (end - start) // tick // 2 * tick
                windows += [(middle, end, limit), (start, middle, limit)]
            elif is_capped or size >= MAX_PAGE:
                self.miss(f"any traces beyond the {size:,} that it gives for the instant {iso(start)}")
            elif size >= limit:
                windows.append((start, end, limit * 10))


def paged(page: Callable[[str | None], tuple[list[_T], str | None]]) -> Iterator[_T]:
    """The items of all pages. `page(cursor)` gives one page's items, which may be none, and the next cursor."""
    cursors: set[str] = set()
    cursor = None
    while True:
        items, cursor = page(cursor)
        yield from items
        if not cursor:
            return
        if cursor in cursors:
            raise BadAnswer("its pages go round in a circle")
        cursors.add(cursor)


def batches(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch


def iso(time: int) -> str:
    """As RFC 3339, to the microsecond."""
    return (_EPOCH + timedelta(microseconds=time // 1000)).isoformat().replace("+00:00", "Z")


def traces_named(trace_ids: list[str]) -> str:
    return f"trace {trace_ids[0]}" + (f" and {len(trace_ids) - 1:,} more" if trace_ids[1:] else "")
