"""Where each trace is: open, closed but whole, or only remembered by its spans' ids. All three are bounded."""

from array import array
from collections import OrderedDict
from collections.abc import Callable

from otel_handoff._server import limits
from otel_handoff._server.trace_groups import Group

_REMEMBERED_TRACE_BYTES = 250
_SHARE_LEFT = 0.99
"""Of the room for closed groups, once some have had to go. Dozens in a row go faster than one at each close."""


class Memory:
    """Finds a trace's group, and lets the oldest closed ones go. It calls `forgetting` with each of those."""

    def __init__(self, forgetting: Callable[[Group], None]) -> None:
        self.open: dict[Group, None] = {}
        """The oldest first."""
        self.open_bytes = 0
        self.open_runs = 0
        """Open groups that hold more than plain HTTP or database spans."""
        self._forgetting = forgetting
        self._groups: dict[str, Group] = {}
        self._charged: dict[Group, tuple[int, bool]] = {}
        self._recent: OrderedDict[Group, int] = OrderedDict()
        self._recent_bytes = 0
        self._remembered: OrderedDict[str, tuple[bytes, int]] = OrderedDict()
        """By trace id: its group's end and hashed span ids, and its share of their size."""
        self._remembered_bytes = 0

    def find(self, trace_id: str) -> Group | None:
        return self._groups.get(trace_id)

    def remembers(self, trace_id: str) -> bool:
        return trace_id in self._remembered

    def recall(self, trace_id: str) -> Group:
        """A new group, which knows the spans that came before. It is nowhere until `hold` is called."""
        group = Group({trace_id: None})
        if (found := self._remembered.get(trace_id)) is not None:
            group.horizon, *hashes = array("q", found[0])
            group.cutoff, group.roots[trace_id] = group.horizon, True
            group.note_gone(hashes)
        return group

    def hold(self, group: Group, now: float) -> None:
        """Opens a group if it is not open, and takes note of its size."""
        if group not in self.open:
            self._recent_bytes -= self._recent.pop(group, 0)
            self.open[group] = None
            self._groups.update(dict.fromkeys(group.roots, group))
            group.opened = group.last = group.looked_at = now
        old_size, mattered = self._charged.get(group, (0, False))
        size, matters = self._charged[group] = (0, False) if group.is_stored else (group.size, group.matters)
        self.open_bytes += size - old_size
        self.open_runs += matters - mattered

    def tie(self, group: Group, trace_id: str) -> Group | None:
        """Makes a trace part of an open group. Gives the group that it was in, which is no more."""
        other = self._groups.get(trace_id)
        if other is group:
            return None
        if other is None:
            group.expect(trace_id)
            self._groups[trace_id] = group
            return None
        if other in self.open:
            group.opened, group.due = min(group.opened, other.opened), min(group.due, other.due)
            group.is_stored &= other.is_stored
        self._take_out(other)
        group.absorb(other)
        self._groups.update(dict.fromkeys(other.roots, group))
        return other

    def close(self, group: Group, extra_bytes: int) -> None:
        self._take_out(group)
        size = self._recent[group] = group.size + extra_bytes
        self._recent_bytes += size
        if self._recent_bytes > limits.MAX_RECENT_BYTES:
            while self._recent_bytes > limits.MAX_RECENT_BYTES * _SHARE_LEFT:
                self._forget(next(iter(self._recent)))

    def _take_out(self, group: Group) -> None:
        self.open.pop(group, None)
        size, mattered = self._charged.pop(group, (0, False))
        self.open_bytes -= size
        self.open_runs -= mattered
        self._recent_bytes -= self._recent.pop(group, 0)

    def _forget(self, group: Group) -> None:
        self._take_out(group)
        self._forgetting(group)
        packed = array("q", [group.horizon, *group.gone, *map(hash, group.records)]).tobytes()
        share = len(packed) // len(group.roots) + _REMEMBERED_TRACE_BYTES
        for trace_id, rooted in group.roots.items():
            del self._groups[trace_id]
            if rooted is not None:
                self._drop(trace_id)
                self._remembered[trace_id] = packed, share
                self._remembered_bytes += share
        while self._remembered_bytes > limits.MAX_REMEMBERED_BYTES:
            self._drop(next(iter(self._remembered)))

    def _drop(self, trace_id: str) -> None:
        self._remembered_bytes -= self._remembered.pop(trace_id, (b"", 0))[1]
