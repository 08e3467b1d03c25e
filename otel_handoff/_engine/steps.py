"""A step as the engine works on it, and the history of the steps inside it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Container
from typing import Any, Literal

from msgspec import Struct

from otel_handoff._engine.records import Basis, Ending, Record
from otel_handoff._engine.runs import NO_STEP
from otel_handoff._names import START
from otel_handoff._structs import plain_writes

LOOK_BACK = 32
"""How many earlier steps or model calls are searched for one, so that the cost of a step is bounded."""

Edges = tuple[tuple[str, str], ...]


@plain_writes
class StepNode(Struct, eq=False):
    """A step. The run's root, and a top-level container that failed, are nodes in the state `(workflow)`."""

    record: Record
    state: str
    start: int
    end: int
    ending: Ending
    scope: StepNode | None = None
    """The enclosing step, or the root. Only the root has none."""
    outer: StepNode | None = None
    """Where an error would go next: the scope, or a failed container in between."""
    batch: str = ""
    """Steps of one scope that share it are parallel."""
    edges: Edges = ()
    """The graph of the container around it."""
    begun: int = 0
    """Its start, or that of the earliest step that it is parallel with."""
    index: int = NO_STEP
    """Its place among the run's steps."""

    # What lies inside it
    steps: list[StepNode] = []
    calls: list[Record] = []
    """Its own model calls, in order of start."""
    history: EndedSteps | None = None
    batches: dict[str, StepNode] | None = None
    """The earliest inner step of each batch."""
    latest: dict[tuple[str, str], StepNode] | None = None
    """The inner step of each state and task that began last."""
    loop_watch: Any = None
    """The `loop` check's place in `history`."""
    last_turn: Record | None = None
    caught: Record | None = None
    """A nested span of the same name whose error this step caught."""

    # What came before it
    source: str = START
    """Its predecessor's state."""
    source_node: StepNode | None = None
    basis: Basis = "order"
    announced: Announcement | None = None
    previous: StepNode | None = None
    """The attempt before this one."""
    attempt_kind: Literal["", "retry", "fallback"] = ""
    linked: object = False
    """The attempt identity under which `previous` was worked out; False until then."""

    healed: bool = False
    """A later attempt ended well."""
    excused: bool = False
    """A passed outcome names it."""

    def last_inside(self, time: int) -> StepNode | None:
        """The last step directly inside it that had ended well by then."""
        return None if self.history is None else self.history.last_by(time)


class Announcement(Struct):
    """A handoff, or a step's word on its successor, that waits for its target to begin."""

    time: int
    sender: StepNode | None
    handoff: Record | None = None


class EndedSteps:
    """The steps of one scope that ended well, in order of their end. Each question costs O(log n)."""

    __slots__ = ("_begun", "_end", "_ends", "_latest_begun", "_rival_end", "_state", "count", "nodes", "rivalled")

    def __init__(self, forgotten: int = 0) -> None:
        self.nodes: list[StepNode] = []
        self.rivalled: list[bool] = []
        """For each step: whether, up to there, one in another state was also followed by no other."""
        self.count = forgotten
        """Of all that were ever added, the forgotten ones too."""
        self._ends: list[int] = []
        self._latest_begun: list[int] = []
        self._state = ""
        self._end = self._begun = self._rival_end = -(2**63)

    def add(self, node: StepNode) -> None:
        if node.state != self._state:
            self._state, self._rival_end = node.state, self._end
        if node.end > self._end:
            self._end = node.end
        if node.begun > self._begun:
            self._begun = node.begun
        self.nodes.append(node)
        self.rivalled.append(self._rival_end > self._begun)
        self._ends.append(self._end)
        self._latest_begun.append(self._begun)
        self.count += 1

    def ended_by(self, time: int) -> int:
        """How many had ended by then."""
        return bisect_right(self._ends, time)

    def last_by(self, time: int) -> StepNode | None:
        count = bisect_right(self._ends, time)
        return self.nodes[count - 1] if count else None

    def named(self, count: int, states: Container[str], *, current: bool = False) -> StepNode | None:
        """The latest of the first `count` in one of `states`; if `current`, only one that no other has followed."""
        for position in range(count - 1, max(count - 1 - LOOK_BACK, -1), -1):
            if current and position < count - 1 and self._ends[position] <= self._latest_begun[count - 1]:
                break
            if self.nodes[position].state in states:
                return self.nodes[position]
        return None

    def latest(self, count: int) -> EndedSteps:
        """A history that has forgotten the older steps of a very long scope."""
        kept = self.nodes[-count:]
        shorter = EndedSteps(self.count - len(kept))
        for node in kept:
            shorter.add(node)
        return shorter
