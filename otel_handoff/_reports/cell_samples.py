"""Keeps, in bounded memory, what `explain` needs of the runs that took each transition."""

import heapq
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar
from zlib import crc32

from msgspec import Struct, field

from otel_handoff._engine.records import EMPTY
from otel_handoff._engine.runs import NO_STEP, Fault, Run, Transition
from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.cells import Pair, known_cause
from otel_handoff._reports.run_filters import own_attributes
from otel_handoff._reports.zoom import Lens, View

MAX_CELLS = 2000
SAMPLE = 1500
"""Failing runs that are kept of each cell, and as many passing ones. All are counted."""
MAX_TRAITS = 300
"""Of one run."""
MAX_ERROR_GROUPS = 50
MAX_MESSAGE = 160

LABELLED = "label"
"""In place of an error type, for a failure that only a label shows."""

EARLIER_STEP, FINDING, EMPTY_RESULT, LARGE_INPUT, LARGE_OUTPUT = (
    "earlier step",
    "finding",
    "empty result",
    "input size",
    "output size",
)
_SIZES = {"4 kB": 4096, "16 kB": 16_384, "64 kB": 65_536}

# These follow from a failure or name a step, and so would stand out in every cell.
_NO_CAUSE = re.compile(
    r"""^(?:handoff|otel|exception|graph|langgraph|openinference|traceloop\.(?:span|entity)|checkpoint)[._]
    | (?:^|[._]) (?:errors?|status|result|outcome|success|failed|response|usage|token_count|duration|latency) (?:$|[._])
    | finish_reason | mime_type | (?:tool|agent|operation)[._](?:name|id|type|description|call)""",
    re.VERBOSE | re.IGNORECASE,
)
_MASKS = (
    (re.compile(r"[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64})+"), "<email>"),
    (re.compile(r"(?<![\w-])-?\d+(?:[.,:]\d+)*(?![\w-])"), "<n>"),
    (re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]+"), "<id>"),
)

Edge = Transition | Fault
E = TypeVar("E", Transition, Fault)
Trait = tuple[str, str]
"""An attribute and its value, or one of the kinds above and a state."""


class SampledRun(NamedTuple):
    """One run, as it stood when it took a transition."""

    rank: int
    """A hash of its id. The lowest are kept, so that the sample does not depend on the order of the input."""
    start: int
    traits: tuple[Trait, ...]
    caught: bool = False
    """It had a fault there, and went on."""


class Sample(Struct):
    """Runs of one kind in one cell: all of them counted, and at most `SAMPLE` kept."""

    count: int = 0
    rows: list[SampledRun] = []

    def add(self, run: "_Traits", edge: Edge, caught: bool = False) -> None:
        self.count += 1
        if len(self.rows) < SAMPLE:
            heapq.heappush(self.rows, SampledRun(run.rank, run.start, run.at(edge), caught))
        elif run.rank > self.rows[0].rank:
            heapq.heapreplace(self.rows, SampledRun(run.rank, run.start, run.at(edge), caught))


class ErrorGroup(NamedTuple):
    error_type: str
    origin: str
    message: str
    """With its ids and numbers masked; empty where the traces hold none."""


class Broken(Sample):
    """The runs that broke in a cell, with their errors."""

    errors: Counter[ErrorGroup] = field(default_factory=Counter)
    examples: dict[ErrorGroup, tuple[int, str]] = {}
    """The start and the id of the latest run of each group."""

    def count_error(self, run: Run, group: ErrorGroup) -> None:
        for known in (group, group._replace(message=OTHER), ErrorGroup(OTHER, OTHER, "")):
            room = MAX_ERROR_GROUPS * (1 if known is group else 2)
            if (group := known) in self.errors or len(self.errors) < room:
                break
        self.errors[group] += 1
        self.examples[group] = max(self.examples.get(group, (0, "")), (run.start, run.run_id))


class CellSample(Struct):
    """The runs that took one transition, by how they fared there."""

    failing: Broken = field(default_factory=Broken)
    passing: Sample = field(default_factory=Sample)
    caught: Broken = field(default_factory=Broken)
    """Those of the passing runs that had a fault here."""

    def faultless(self) -> Sample:
        """The other passing runs."""
        return Sample(self.passing.count - self.caught.count, [row for row in self.passing.rows if not row.caught])


class CellSamples:
    """Takes runs one by one. Their cells are those of a `view`, and with `only` no other cell is kept."""

    def __init__(self, view: View | None = None, *, only: Pair | None = None, messages: bool = True) -> None:
        self.cells: dict[Pair, CellSample] = {}
        self.runs = self.unplaced = 0
        """All runs; and those with a failed outcome that names no step."""
        self.reached: Counter[tuple[str | None, str]] = Counter()
        """Runs by each transition that they took, and by each state, which stands as `(None, state)`."""
        self.reached_unplaced: Counter[tuple[str | None, str]] = Counter()
        self._view, self._only, self._messages = view, only, messages

    def add(self, run: Run) -> None:
        lens = Lens(self._view, run) if self._view else None

        def by_cell(edges: Iterable[E]) -> dict[Pair, E]:
            """The last of each kind, so that a run which fails late in a loop has had no more steps than the others."""
            seen = ((lens.edge(edge) if lens else (edge.source, edge.target), edge) for edge in edges)
            return {pair: edge for pair, edge in seen if pair}

        self._count_places(run)
        traits = _Traits(run)
        edges: dict[Pair, Edge] = dict(by_cell(run.transitions))
        own = run.last_success or UNKNOWN, run.first_failure or UNKNOWN
        failed = (lens.verdict(*own) if lens else own) if run.result == "failed" else None
        if failed and (cell := self._cell(failed, always=True)):
            is_own = run.fault is not None and (run.fault.source, run.fault.target) == own
            cell.failing.add(traits, (is_own and run.fault) or edges.get(failed) or Transition(*own))
            message = self._message(run.fault if run.error_type else None)
            group = ErrorGroup(run.error_type or known_cause(run) or LABELLED, run.origin or UNKNOWN, message)
            cell.failing.count_error(run, group)

        # No run passes through these pairs, so they are held against the runs that came as far and went on.
        ended = [START, *(step.state for step in run.steps if step.scope == NO_STEP and step.ending == "well")]
        stand_ins = by_cell([Transition(UNKNOWN, UNKNOWN), *(Transition(state, WORKFLOW_STATE) for state in ended)])
        caught = by_cell(fault for fault in run.faults if fault.resolution != "unresolved")
        broken = by_cell(fault for fault in run.faults if fault.resolution == "unresolved")
        for pair, edge in {**stand_ins, **edges, **caught}.items():
            if pair != failed and pair not in broken and (cell := self._cell(pair, always=pair in caught)):
                cell.passing.add(traits, edge, pair in caught)
                if fault := caught.get(pair):
                    cell.caught.add(traits, fault)
                    group = ErrorGroup(fault.error_type or fault.cause, fault.origin, self._message(fault))
                    cell.caught.count_error(run, group)

    def _message(self, fault: Fault | None) -> str:
        return masked(fault.message) if fault and self._messages else ""

    def _cell(self, pair: Pair, *, always: bool = False) -> CellSample | None:
        has_room = len(self.cells) < MAX_CELLS * (2 if always else 1)
        if pair not in self.cells and has_room and self._only in (None, pair):
            self.cells[pair] = CellSample()
        return self.cells.get(pair)

    def _count_places(self, run: Run) -> None:
        is_unplaced = any(fault.cause == "outcome" and fault.source == UNKNOWN for fault in run.faults)
        self.runs += 1
        self.unplaced += is_unplaced
        pairs = ((edge.source, edge.target) for edge in run.transitions)
        for place in {*pairs, *((None, step.state) for step in run.steps)}:
            if place[1] != WORKFLOW_STATE and (place in self.reached or len(self.reached) < 4 * MAX_CELLS):
                self.reached[place] += 1
                self.reached_unplaced[place] += is_unplaced


def masked(message: str) -> str:
    text = " ".join(message[: 2 * MAX_MESSAGE].split())
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text[:MAX_MESSAGE]


@lru_cache(maxsize=4096)
def _may_be_a_cause(key: str) -> bool:
    return _NO_CAUSE.search(key) is None


@lru_cache(maxsize=65_536)
def _shared(key: str, value: str) -> Trait:
    return sys.intern(key), sys.intern(value)


class _Traits:
    """What one run had, at any of its transitions."""

    def __init__(self, run: Run) -> None:
        self.rank = -crc32(run.run_id.encode(errors="replace"))
        self.start = run.start
        self._run = run

    @cached_property
    def _attributes(self) -> list[tuple[int, Trait]]:
        """Each with the time from which the run had it."""
        run = self._run
        found = [
            (since, _shared(key, value))
            for key, values in run.attributes.items()
            if _may_be_a_cause(key)
            for value, since in values.items()
        ]
        # A workflow that is named after its service, or by another attribute, would only say the same twice.
        told = {value for _, (_, value) in found}
        for key, value in own_attributes(run).items():
            if value and value not in told and key not in run.attributes:
                found.append((run.start, _shared(key, value)))
                told.add(value)
        return found

    def at(self, edge: Edge) -> tuple[Trait, ...]:
        """What was so when the run took the transition. What came later may be the failure's doing."""
        run = self._run
        until = run.steps[edge.target_step].end if edge.target_step != NO_STEP else run.end
        attributes = [trait for since, trait in self._attributes if since <= until]
        course = [_shared(*trait) for trait in dict.fromkeys(_course(run, edge))]
        return tuple([*attributes, *course][:MAX_TRAITS])


def _course(run: Run, edge: Edge) -> Iterator[Trait]:
    """What had happened in the run before the transition."""
    target = run.steps[edge.target_step] if edge.target_step != NO_STEP else None
    source = run.steps[edge.source_step] if edge.source_step != NO_STEP else None
    taken = run.end if target is None else target.start
    if target is not None and source is not None and source.scope == edge.target_step:
        taken = source.end
    if target is not None:
        yield from _sizes(LARGE_INPUT, target.state, target.input_size)
    earlier = [step for step in run.steps if step.end <= taken and step is not target and step.ending == "well"]
    for step in earlier:
        if edge.source != UNKNOWN and edge.target != WORKFLOW_STATE:  # Else the states are suspects, or all there are.
            yield EARLIER_STEP, step.state
        if step.output_size == EMPTY:
            yield EMPTY_RESULT, step.state
        yield from _sizes(LARGE_OUTPUT, step.state, step.output_size)
    spans = {step.span_id for step in (*earlier, target) if step is not None}
    own = {fault.rule for fault in run.faults if fault.resolution == "unresolved" or fault is edge}
    own.add("swallowed_error" if isinstance(edge, Fault) else "")
    for found in run.findings:
        if found.rule not in own and (target is None or spans.issuperset(found.span_ids)):
            yield FINDING, f"{found.rule} at {found.state}"


def _sizes(kind: str, state: str, size: int) -> Iterator[Trait]:
    return ((kind, f"over {name} at {state}") for name, least in _SIZES.items() if size >= least)
