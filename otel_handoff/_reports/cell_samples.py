"""Keeps, in bounded memory, what `explain` needs of the runs that took each transition."""

import heapq
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from otel_handoff._engine.records import EMPTY
from otel_handoff._engine.runs import NO_STEP, Fault, Run, Transition
from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE

MAX_CELLS = 2000
SAMPLE = 1500
"""Failing runs that are kept of each cell, and as many passing ones. All are counted."""
MAX_TRAITS = 300
"""Of one run."""
MAX_ERROR_GROUPS = 50
MAX_MESSAGE = 160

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

Pair = tuple[str, str]
Trait = tuple[str, str]
"""An attribute and its value, or one of the kinds above and a state."""


class Row(NamedTuple):
    """One run, as it stood when it took a transition."""

    rank: int
    """A hash of its id. The lowest are kept, so that the sample does not depend on the order of the input."""
    start: int
    traits: tuple[Trait, ...]


class Sample:
    def __init__(self) -> None:
        self.count = 0
        self.rows: list[Row] = []

    def add(self, run: Run, edge: Transition | Fault) -> None:
        self.count += 1
        rank = -crc32(run.run_id.encode(errors="replace"))
        if len(self.rows) < SAMPLE:
            heapq.heappush(self.rows, Row(rank, run.start, _traits(run, edge)))
        elif rank > self.rows[0].rank:
            heapq.heapreplace(self.rows, Row(rank, run.start, _traits(run, edge)))


class ErrorKind(NamedTuple):
    error_type: str
    origin: str
    message: str
    """With its ids and numbers masked; empty where the traces hold none."""


class CellSample:
    def __init__(self) -> None:
        self.failing, self.passing = Sample(), Sample()
        self.errors: Counter[ErrorKind] = Counter()
        self.examples: dict[ErrorKind, tuple[int, str]] = {}
        """The start and the id of the latest run of each kind."""

    def add_failure(self, run: Run, edge: Transition | Fault) -> None:
        self.failing.add(run, edge)
        message = masked(run.fault.message) if run.fault and run.error_type else ""
        kind = ErrorKind(run.error_type or run.cause or UNKNOWN, run.origin or UNKNOWN, message)
        for known in (kind, kind._replace(message=OTHER), ErrorKind(OTHER, OTHER, "")):
            room = MAX_ERROR_GROUPS * (1 if known is kind else 2)
            if (kind := known) in self.errors or len(self.errors) < room:
                break
        self.errors[kind] += 1
        self.examples[kind] = max(self.examples.get(kind, (0, "")), (run.start, run.run_id))


class CellSamples:
    """Takes runs one by one."""

    def __init__(self) -> None:
        self.cells: dict[Pair, CellSample] = {}
        self.runs = self.unplaced = 0
        """All runs; and those with a failed outcome that names no step."""
        self.reached: Counter[tuple[str | None, str]] = Counter()
        """Runs by each transition that they took, and by each state, which stands as `(None, state)`."""
        self.reached_unplaced: Counter[tuple[str | None, str]] = Counter()

    def add(self, run: Run) -> None:
        failed = (run.last_success or UNKNOWN, run.first_failure or UNKNOWN) if run.result == "failed" else None
        # The last of its kind, so that a run which fails late in a loop has had no more steps than one which passes.
        edges: dict[Pair, Transition | Fault] = {(edge.source, edge.target): edge for edge in run.transitions}
        self._count_places(run, list(edges))
        if failed is not None and run.fault is not None and (run.fault.source, run.fault.target) == failed:
            edges[failed] = run.fault
        if failed is not None and (cell := self._cell(failed, always=True)) is not None:
            cell.add_failure(run, edges.get(failed) or Transition(*failed))
        # No run passes through these pairs, so they are held against the runs that came as far and went on.
        ended = [START, *(step.state for step in run.steps if step.scope == NO_STEP and step.ending == "well")]
        for pair in ((UNKNOWN, UNKNOWN), *((state, WORKFLOW_STATE) for state in ended)):
            edges.setdefault(pair, Transition(*pair))
        broken = {(fault.source, fault.target) for fault in run.faults if fault.resolution == "unresolved"}
        for pair, edge in edges.items():
            if pair != failed and pair not in broken and (cell := self._cell(pair)) is not None:
                cell.passing.add(run, edge)

    def _cell(self, pair: Pair, *, always: bool = False) -> CellSample | None:
        if pair not in self.cells and len(self.cells) < MAX_CELLS * (2 if always else 1):
            self.cells[pair] = CellSample()
        return self.cells.get(pair)

    def _count_places(self, run: Run, pairs: list[Pair]) -> None:
        is_unplaced = any(fault.cause == "outcome" and fault.source == UNKNOWN for fault in run.faults)
        self.runs += 1
        self.unplaced += is_unplaced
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


def _traits(run: Run, edge: Transition | Fault) -> tuple[Trait, ...]:
    return tuple(_shared(*trait) for trait in list(dict.fromkeys(_known_by(run, edge)))[:MAX_TRAITS])


def _known_by(run: Run, edge: Transition | Fault) -> Iterator[Trait]:
    """What was so when the run took the transition. What came later may be the failure's doing."""
    target = run.steps[edge.target_step] if edge.target_step != NO_STEP else None
    source = run.steps[edge.source_step] if edge.source_step != NO_STEP else None
    until = target.end if target else run.end
    for key, values in run.attributes.items():
        if _may_be_a_cause(key):
            yield from ((key, value) for value, since in values.items() if since <= until)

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
    own = {fault.rule for fault in run.faults if fault.resolution == "unresolved"}
    for found in run.findings:
        if found.rule not in own and (target is None or spans.issuperset(found.span_ids)):
            yield FINDING, f"{found.rule} at {found.state}"


def _sizes(kind: str, state: str, size: int) -> Iterator[Trait]:
    return ((kind, f"over {name} at {state}") for name, least in _SIZES.items() if size >= least)
