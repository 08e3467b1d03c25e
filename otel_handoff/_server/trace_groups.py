"""What the receiver holds of one trace, or of several that are one run."""

import itertools
from collections.abc import Container, Iterable

from msgspec import Struct, field, structs

from otel_handoff._analysis.stages import RECORDS
from otel_handoff._engine.records import Record
from otel_handoff._pipeline.left_out import NOTHING, LeftOut
from otel_handoff._server.held_spans import Held
from otel_handoff._server.intake import Arrival

# About what Python spends beside the packed bytes.
_GROUP_BYTES = 1500
_SPAN_BYTES = 200
_ID_BYTES = 100

_MAX_UNENDED = 100


class Group(Struct, eq=False):
    """The spans of one trace, or of several that are one run, and when they are due to be judged.

    Records are kept packed: that is small, its size is known, and judging gets copies that it may change.
    """

    roots: dict[str, bool | None]
    """For each trace, whether its root has come; None while only a link speaks of it."""
    serial: int = field(default_factory=itertools.count().__next__)
    size: int = _GROUP_BYTES
    records: dict[str, bytes] = {}
    fresh: dict[str, Held | None] = {}
    """Spans that no close has taken in yet, in order of arrival."""
    gone: set[int] = set()
    """Hashed ids of spans that came, and whose records are not kept."""
    start: int = 0
    horizon: int = 0
    """The end of all that has been judged."""
    cutoff: int = 0
    """Spans that began before this belong to a part of the trace that is no longer kept."""
    unended: tuple[str, ...] = ()
    """Spans that were sent while still open, and may come again."""
    needed: set[str] | None = None
    """Past the limit of spans: the parents of those that are kept."""
    stand_in: Record | None = None
    """For a root that has outlived `max_run_seconds` and is still to come."""
    matters: bool = False
    """It holds more than plain HTTP or database spans."""
    is_stored: bool = False
    """It was opened by spans from the directory alone. It then takes no room from senders, and is never due."""
    left_out: LeftOut = NOTHING
    """What was in no run at its last close."""
    shown: tuple[str, ...] = ()
    """The ids of its runs on the page."""
    loops: tuple[str, ...] = ()
    """The states of loops that were counted before the close."""
    opened: float = 0
    last: float = 0
    """When its latest span came. This, `opened`, `due` and `looked_at` are on the receiver's clock."""
    due: float = 0
    looked_at: float = 0
    looked: int = 0
    """How many records it had when the schedule last searched it for loops or finished steps."""

    @property
    def rooted(self) -> bool:
        return all(self.roots.values())

    def knows(self, arrival: Arrival) -> bool:
        if arrival.span_id in self.records:
            return arrival.is_unended or arrival.span_id not in self.unended
        return hash(arrival.span_id) in self.gone

    def keep(self, trace_id: str, arrival: Arrival) -> None:
        span_id, held = arrival.span_id, arrival.held
        if span_id in self.unended:
            self.unended = tuple(other for other in self.unended if other != span_id)
            self.release([span_id])
            self.size -= len(self.records.pop(span_id, b"")) + _SPAN_BYTES
        self.records[span_id] = arrival.packed
        self.fresh[span_id] = held
        self.size += len(arrival.packed) + _SPAN_BYTES + (held.size if held else 0)
        self.matters |= arrival.matters
        if arrival.start < self.start or not self.start:
            self.start = arrival.start
        if arrival.is_unended and len(self.unended) < _MAX_UNENDED:
            self.unended += (span_id,)
        if arrival.is_root:
            self.roots[trace_id] = True

    def take_as_stored(self, span_id: str) -> bool:
        """Notes that an earlier process has counted a span and sent it on. False if that changes nothing."""
        was_fresh = span_id in self.fresh
        self.release([span_id])
        return was_fresh

    def expect(self, trace_id: str) -> None:
        self.roots[trace_id] = None
        self.size += 2 * _ID_BYTES

    def note_gone(self, hashes: Iterable[int]) -> None:
        before = len(self.gone)
        self.gone.update(hashes)
        self.size += (len(self.gone) - before) * _ID_BYTES

    def release(self, span_ids: Iterable[str]) -> dict[str, Held]:
        """Marks spans as taken in, and gives those that wait to be stored or forwarded."""
        released = {span_id: held for span_id in span_ids if (held := self.fresh.pop(span_id, None))}
        self.size -= sum(held.size for held in released.values())
        if not self.fresh:
            self.fresh = {}  # An emptied dict keeps its table.
        return released

    def shed(self, most_ids: int) -> None:
        """Lets go of the records that a close has taken in."""
        if len(self.gone) > most_ids:
            self.size -= len(self.gone) * _ID_BYTES
            self.gone = set()
        old = [span_id for span_id in self.records if span_id not in self.fresh]
        self.size -= sum(len(self.records.pop(span_id)) + _SPAN_BYTES for span_id in old)
        self.note_gone(map(hash, old))
        self.needed, self.looked = None, 0

    def absorb(self, other: "Group") -> None:
        self.roots |= other.roots
        self.records |= other.records
        self.fresh |= other.fresh
        self.gone |= other.gone
        self.size += other.size - _GROUP_BYTES + 2 * _ID_BYTES
        self.unended += other.unended
        self.loops += other.loops
        self.matters |= other.matters
        self.left_out += other.left_out
        self.horizon = max(self.horizon, other.horizon)
        self.start = min(self.start or other.start, other.start or self.start)
        self.stand_in = self.stand_in or other.stand_in

    def unpack(self, without: Container[str] = ()) -> list[Record]:
        """New copies of the records, and of the root's stand-in while that is needed."""
        records = [RECORDS.unpack_one(data) for span_id, data in self.records.items() if span_id not in without]
        root = self.stand_in
        if root is not None and (root.span_id not in self.records or root.span_id in without):
            records.append(structs.replace(root))
        return records


def tops_of(records: list[Record]) -> list[Record]:
    """Those whose parent is missing, the earliest first."""
    known = {record.span_id for record in records}
    tops = (record for record in records if record.parent_id and record.parent_id not in known)
    return sorted(tops, key=lambda record: (record.role == "note", record.start))


def below(records: list[Record], tops: Iterable[str]) -> set[str]:
    """The ids of these spans and of all under them."""
    children: dict[str, list[str]] = {}
    for record in records:
        children.setdefault(record.parent_id, []).append(record.span_id)
    found: set[str] = set()
    pending = list(tops)
    while pending:
        found.add(span_id := pending.pop())
        pending += children.pop(span_id, ())
    return found
