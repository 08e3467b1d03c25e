"""What a live run keeps past its limit of spans: only what can change the verdict, and counts of the rest."""

from collections import Counter
from collections.abc import Iterable

from otel_handoff._engine.records import Ending, Record
from otel_handoff._engine.runs import Transition
from otel_handoff._names import OTHER

_MAX_PAIRS = 1024


class Overflow:
    """Made when a tracker's `records` first hold `room`. It lets them grow to twice that."""

    def __init__(self, records: dict[str, Record], room: int) -> None:
        self.dropped = 0
        self.troubled: set[str] = set()
        """The scopes whose last kept step did not end well. The next one that does shows that they went on."""
        self._records = records
        self._room = room
        self._needed = {kept.parent_id for kept in records.values()}
        self._pairs: Counter[tuple[str, str]] = Counter()

    def squeeze_in(self, record: Record, matters: bool) -> bool:
        """Keeps a record that matters, or lies above one that was kept."""
        is_needed = record.span_id in self._needed or not record.parent_id or record.role == "run"
        if not (is_needed or (matters and len(self._records) < 2 * self._room)):
            self.dropped += 1
            return False
        self._needed.discard(record.span_id)
        self._needed.add(record.parent_id)
        self._records[record.span_id] = record
        return True

    def note_ending(self, scope_id: str, ending: Ending) -> None:
        (self.troubled.discard if ending == "well" else self.troubled.add)(scope_id)

    def count(self, transitions: Iterable[Transition]) -> None:
        for transition in transitions:
            pair = transition.source, transition.target
            self._pairs[pair if pair in self._pairs or len(self._pairs) < _MAX_PAIRS else (OTHER, OTHER)] += 1

    def transitions(self) -> list[Transition]:
        """Those of the steps that were not kept."""
        return [Transition(*pair, count=count) for pair, count in self._pairs.items()]
