"""Tells parallel branches apart by their task or thread, which a trace does not show.

In the task or thread that opened its scope, a step's predecessor follows from the order of the spans. In any other,
only the steps of that branch count, and those of the branches that it started.
"""

import sys
import threading
from contextvars import ContextVar
from typing import Any, NamedTuple

from msgspec import Struct

from otel_handoff._engine.records import Basis, Record
from otel_handoff._live.open_runs import OpenSpan

_MAX_JOINED = 32
_MAX_FORKS = 8
_MAX_NESTING = 16


class Predecessor(NamedTuple):
    state: str
    span_id: str
    basis: Basis = "order"
    start: int = 0
    end: int = 0


class _Trail(Struct, eq=False):
    """Where a branch stands. A task inherits the trail of the one that starts it."""

    scope: OpenSpan
    branch: object
    last: Predecessor
    origin: "_Trail | None"
    """The trail from which the branch began."""
    joined: list[Predecessor] = []
    """Steps that have ended well in branches that began from here."""
    handed_to: str = ""


_trail: ContextVar[_Trail | None] = ContextVar("handoff-trail", default=None)


def current_branch() -> object:
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and (loop := asyncio._get_running_loop()) is not None:
        return asyncio.current_task(loop) or loop
    return threading.current_thread()


class SideBranch:
    """One step's place in a branch other than its scope's."""

    __slots__ = ("_branch", "_fork", "_origin", "scope")

    def __init__(self, scope: OpenSpan, branch: object, record: Record) -> None:
        """Writes the step's predecessor on its record, if the branch tells more than the order would."""
        self.scope, self._branch, self._fork = scope, branch, None
        trail = _trail.get()
        if trail is not None and trail.scope is not scope:
            trail = None
        source = None
        if trail is not None and trail.branch is branch:
            self._origin = trail.origin
        else:
            self._origin, self._fork = trail, _fork_of(branch)
            source = scope.forks.get(self._fork) if scope.forks else None
        if source is None and trail is not None and scope.last_foreign_end <= trail.last.end:
            source = _latest(trail)
        handed = trail is not None and trail.handed_to == record.name
        if trail is not None and record.role == "handoff":
            trail.handed_to = record.name
        if source is not None and not record.after:
            record.after, record.after_span_id = source.state, source.span_id
            record.basis = "declared" if handed else source.basis

    def ended(self, record: Record, predecessor: Predecessor) -> None:
        scope = self.scope
        if self._fork is not None and predecessor.basis != "declared":
            forks = scope.forks = scope.forks or {}
            forks.setdefault(self._fork, predecessor)
            if len(forks) > _MAX_FORKS:
                del forks[next(iter(forks))]
        if record.ending != "well":
            last = predecessor._replace(end=record.end)
        else:
            last = Predecessor(record.name, record.span_id, "order", record.start, record.end)
            above, depth = self._origin, 0
            while above is not None:
                above.joined.append(last)
                del above.joined[:-_MAX_JOINED]
                depth += 1
                if depth == _MAX_NESTING:
                    above.origin = None  # Tasks that each start the next would keep one another alive.
                above = above.origin
        if current_branch() is self._branch:  # The garbage collector closes a generator in any task.
            _trail.set(_Trail(scope, self._branch, last, self._origin))


def _latest(trail: _Trail) -> Predecessor:
    if not trail.joined:
        return trail.last
    steps = trail.joined.copy()
    last, last_start = steps[-1], max(step.start for step in steps)
    rivals = any(step.state != last.state and step.end > last_start for step in steps)
    return last._replace(basis="ambiguous") if rivals else last


def _fork_of(branch: Any) -> object:
    """What the tasks of one `gather`, `wait` or task group share: the callback that awaits them.

    They are parallel even where one is over before the next has begun.
    """
    for callback, _ in getattr(branch, "_callbacks", None) or ():
        if (getattr(callback, "__module__", None) or "").startswith("asyncio."):
            return callback
    return None
