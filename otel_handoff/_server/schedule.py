"""Decides when an open trace closes. Time is an argument."""

from collections import Counter
from time import perf_counter

from otel_handoff._engine.records import Record
from otel_handoff._live import losses
from otel_handoff._server.options import Options
from otel_handoff._server.service_counters import ServiceCounters
from otel_handoff._server.trace_closer import Closer
from otel_handoff._server.trace_groups import Group, below, tops_of
from otel_handoff._server.trace_memory import Memory

STALE_SECONDS = 5
"""To make room, a trace with no root may be closed once it has been quiet for this long, and for the grace period."""

LOOP_LOOK_SECONDS = 60
_LOOP_LOOK_GROWTH = 1.5
_ROOM_TO_MAKE = 0.25
_NO_ROOT = "A trace was closed without its root, which did not come within limits.max_run_seconds."
_NO_ROOM = "Traces were closed without their roots, to make room. Raise --open-memory or limits.max_open_runs."


class Schedule:
    """Looks at each open group when it is due, and closes it or sets the time of the next look."""

    def __init__(self, options: Options, memory: Memory, closer: Closer, counters: ServiceCounters) -> None:
        self.refused = False
        """A request was turned away since room was last looked for."""
        self.restoring_until = 0
        """While the directory is read back: the time of its last write, in nanoseconds. Else zero."""
        self._options = options
        self._limits = options.config.limits
        self._memory = memory
        self._closer = closer
        self._counters = counters
        self._due: list[Group] = []
        loops = options.config.loops
        self._loop_rounds = min(loops.repeats, loops.limit or loops.repeats)

    def tick(self, now: float, seconds: float) -> bool:
        """Attends to the groups that are due, for about so many seconds. True if some are left."""
        deadline = perf_counter() + seconds
        if not self._due:
            # The directory may hold a part of a trace that began before the restart, which has then been counted.
            held_until = 0 if self._is_half_full() else self.restoring_until
            if self.refused:
                self._make_room(now)
            due = (group for group in self._memory.open if group.due <= now and group.start >= held_until)
            # A session's earlier turns go first, so that its later ones find their approvals.
            self._due = sorted(due, key=lambda group: -group.start)
        while self._due and perf_counter() < deadline:
            group = self._due.pop()
            if group in self._memory.open:
                try:
                    self._attend(group, now)
                except Exception as error:
                    losses.failed("looking at an open trace", error, self._counters.own)
                    self.close(group)
        return bool(self._due)

    def close_all(self) -> None:
        for group in sorted(self._memory.open, key=lambda group: group.start):
            self.close(group)

    def close(self, group: Group, loss: tuple[str, str] | None = None) -> None:
        try:
            self._closer.close(group)
        except Exception as error:
            losses.failed("judging a trace", error, self._counters.own)
            self._closer.read.skipped += 1
            group.release(list(group.fresh))
        if loss and group.shown:
            self._counters.lose(*loss)
        self._memory.close(group, self._closer.size_shown(group))

    def _attend(self, group: Group, now: float) -> None:
        """A whole trace closes once it is quiet. One with no root waits for it, up to `max_run_seconds`."""
        grace, longest = self._options.grace, self._limits.max_run_seconds
        is_quiet = now >= group.last + grace
        group.due = now + grace if is_quiet else group.last + grace
        if group.rooted or not (group.fresh or group.stand_in):
            if is_quiet or now >= group.opened + max(longest, grace):
                self.close(group)
        elif group.stand_in is not None:
            self._harvest(group, now)
        elif now < group.opened + max(longest, grace):
            self._wait_for_root(group, now, is_quiet)
        elif group.last - group.opened > longest / 2 and (tops := tops_of(group.unpack())):
            # It is still busy, so its root is a connection or a worker's loop, and may last for days.
            top = tops[0]
            age = int(longest * 1e9) + 1
            group.stand_in = Record(top.trace_id, top.parent_id, "", top.start, top.start + age, ending="open")
            group.stand_in.service, group.stand_in.version, group.looked = top.service, top.version, 0
            self._harvest(group, now)
        else:
            self.close(group, ("span_never_ended", _NO_ROOT))

    def _wait_for_root(self, group: Group, now: float, is_quiet: bool) -> None:
        expiry = group.opened + self._limits.max_run_seconds
        group.due = min(group.due, expiry)
        if not is_quiet:
            self._watch(group, now)
            return
        records = group.unpack()
        tops = [top for top in tops_of(records) if not group.roots[top.trace_id]]
        if None not in group.roots.values() and tops and all(top.role == "run" for top in tops):
            self.close(group)  # A declared run is whole, whatever lies above it.
        elif all(record.role == "note" and record.outcomes and record.dialect for record in records):
            self.close(group)  # An evaluation is logged after its span has ended, so that span is not coming.
        elif not any(record.ending == "open" for record in records) and _are_entries(tops):
            group.due = group.last + self._options.caller_grace
            if now >= group.due:
                self.close(group)
            elif group.matters:
                self._closer.preview(group)
        else:
            group.due = expiry
            self._closer.end_preview(group)
            self._look_for_loops(group, records, now)

    def _watch(self, group: Group, now: float) -> None:
        has_grown = len(group.records) >= _LOOP_LOOK_GROWTH * group.looked
        if group.matters and (has_grown or now >= group.looked_at + LOOP_LOOK_SECONDS):
            self._look_for_loops(group, group.unpack(), now)

    def _look_for_loops(self, group: Group, records: list[Record], now: float) -> None:
        group.looked, group.looked_at = len(group.records), now
        visits = Counter(record.name for record in records if record.role == "step")
        if max(visits.values(), default=0) >= self._loop_rounds:
            self._closer.look_for_loops(group, records)

    def _harvest(self, group: Group, now: float) -> None:
        """Under a root that goes on, closes the top-level steps that were already here at the last look."""
        assert group.stand_in is not None
        if now >= group.last + max(self._limits.max_run_seconds, self._options.grace):
            self.close(group, ("span_never_ended", _NO_ROOT) if group.fresh else None)
            return
        is_quiet = now >= group.last + self._options.grace
        ripe = set(list(group.records)[: None if is_quiet else group.looked])
        records = group.unpack()
        tops = (r.span_id for r in records if r.parent_id == group.stand_in.span_id and r.span_id in ripe)
        wait = group.fresh.keys() - below(records, tops)
        if len(wait) < len(group.fresh):
            self._closer.close(group, wait)
        if waiting := [record for record in records if record.span_id in wait]:
            self._look_for_loops(group, waiting, now)
        if len(group.records) - len(group.fresh) > self._limits.max_run_spans // 4:
            self._closer.settle(group)
            group.shed(most_ids=self._limits.max_run_spans)
        group.looked = len(group.records)
        group.due = group.last + self._limits.max_run_seconds if is_quiet else now + self._options.grace
        self._memory.hold(group, now)

    def _is_half_full(self) -> bool:
        memory = self._memory
        return 2 * memory.open_bytes >= self._options.open_bytes or 2 * memory.open_runs >= self._options.open_runs

    def _make_room(self, now: float) -> None:
        """Traces with a root close by themselves. Those without one would keep everyone out for an hour."""
        self.refused = False
        memory, options = self._memory, self._options
        since = now - max(options.grace, STALE_SECONDS)
        stale = [group for group in memory.open if group.last <= since and not (group.rooted or group.is_stored)]
        most_bytes, most_runs = options.open_bytes, options.open_runs
        if sum(g.size for g in stale) < most_bytes / 2 and sum(g.matters for g in stale) < most_runs / 2:
            return
        for group in sorted(stale, key=lambda group: group.last):
            if max(memory.open_bytes / most_bytes, memory.open_runs / most_runs) <= 1 - _ROOM_TO_MAKE:
                break
            self.close(group, ("open_runs", _NO_ROOM))


def _are_entries(tops: list[Record]) -> bool:
    """Whether all that is missing lies with a caller, who may not be sending its spans here at all."""
    firsts = {top.trace_id: top for top in reversed(tops)}
    return all(top.entry for top in firsts.values())
