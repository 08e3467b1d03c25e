"""Gives each step its predecessor."""

from bisect import bisect_right
from collections.abc import Container
from operator import attrgetter

from otel_handoff._engine.records import Basis, Record
from otel_handoff._engine.tree import StepNode, Tree
from otel_handoff._names import START

LOOK_BACK = 32
"""How many earlier steps are searched for a named predecessor, so that the cost of a step is bounded."""


class History:
    """The steps of one scope that ended well, in order of their end. Each question costs O(log n)."""

    __slots__ = ("_differs", "_ends", "_latest_begun", "nodes")

    def __init__(self) -> None:
        self.nodes: list[StepNode] = []
        self._ends: list[int] = []
        self._latest_begun: list[int] = []
        self._differs: list[int] = []  # For each step, the nearest one before it that is in another state.

    def add(self, node: StepNode) -> None:
        nodes = self.nodes
        if nodes:
            self._ends.append(node.end if node.end > self._ends[-1] else self._ends[-1])
            self._latest_begun.append(node.begun if node.begun > self._latest_begun[-1] else self._latest_begun[-1])
            self._differs.append(self._differs[-1] if nodes[-1].state == node.state else len(nodes) - 1)
        else:
            self._ends.append(node.end)
            self._latest_begun.append(node.begun)
            self._differs.append(-1)
        nodes.append(node)

    def ended_by(self, time: int) -> int:
        """How many had ended by then."""
        return bisect_right(self._ends, time)

    def last_by(self, time: int) -> StepNode | None:
        count = self.ended_by(time)
        return self.nodes[count - 1] if count else None

    def named(self, count: int, states: Container[str], *, current: bool = False) -> StepNode | None:
        """The latest of the first `count` in one of `states`; if `current`, only one that no other has followed."""
        for position in range(count - 1, max(count - 1 - LOOK_BACK, -1), -1):
            if current and position < count - 1 and self._ends[position] <= self._latest_begun[count - 1]:
                break
            if self.nodes[position].state in states:
                return self.nodes[position]
        return None

    def place(self, node: StepNode, count: int) -> None:
        """Sets a step's predecessor from the first `count` steps here, else from its scope."""
        if not count:
            scope = node.scope
            if scope is not None and scope.scope is not None:
                node.source, node.source_node = scope.state, scope
            return
        sender = self.named(count, node.record.senders) if node.record.senders else None
        if sender is None and node.edges:
            sender = self.named(count, {a for a, b in node.edges if b == node.state}, current=True)
        if sender is not None:
            follow(node, sender)
            return
        last = self.nodes[count - 1]
        node.source, node.source_node = last.state, last
        rival = self._differs[count - 1]
        if rival >= 0 and self._ends[rival] > self._latest_begun[count - 1]:
            node.basis = "ambiguous"

    def forget_all_but(self, count: int) -> None:
        """Drops the older steps of a very long scope."""
        kept = self.nodes[-count:]
        for column in (self.nodes, self._ends, self._latest_begun, self._differs):
            column.clear()
        for node in kept:
            node.source_node = None  # Else the chain of predecessors would keep them all alive.
            self.add(node)


def follow(node: StepNode, sender: StepNode, basis: Basis = "declared") -> None:
    node.source, node.source_node, node.basis = sender.state, sender, basis


def folded(name: str) -> str:
    """A name as it may stand in a handoff tool's name."""
    return name.casefold().replace(" ", "_").replace("-", "_")


def requested_together(tool: Record, scope: Record, last_call: Record | None) -> bool:
    """Whether a model call of the scope asked for this tool, and not the app's code."""
    if tool.requests:
        return True
    if last_call is None or tool.kind != "tool" or not tool.dialect or not scope.dialect:
        return False
    return scope.kind == "agent" and last_call.requests is not False


def place_steps(tree: Tree) -> dict[int, History]:
    """Sets every step's predecessor. Returns each scope's history, by the scope's index."""
    histories = {scope.index: _place_in(scope) for scope in (tree.root, *tree.steps) if scope.steps}
    opening = _opening(tree)
    announced = _Announcements(tree, histories)
    for node in tree.steps:
        record = node.record
        if announced.waiting:
            announced.claim(node)
        if record.links:
            linked = [tree.scope_of[span_id] for span_id in record.links if span_id in tree.scope_of]
            if senders := [sender for sender in linked if sender.scope is not None and sender is not node]:
                follow(node, max(senders, key=attrgetter("end", "index")))
        if record.after and (record.basis == "declared" or node.basis != "declared"):
            _settle(node, tree)
        if opening and node.source == START:
            node.source, node.basis = opening, "declared"
    return histories


def _opening(tree: Tree) -> str:
    """The state from which the run carries on, if it says so."""
    top = tree.root.record
    if top.role not in ("run", "container"):
        return ""
    return top.hands_to[0] if top.hands_to else top.after


def _place_in(scope: StepNode) -> History:
    steps = scope.steps
    if scope.calls and scope.scope is not None:
        _batch_by_model_call(scope)
    batches: dict[str, StepNode] = {}
    for node in steps:
        if node.batch:
            node.begun = batches.setdefault(node.batch, node).start

    history = History()
    for node in sorted((node for node in steps if node.ending == "well"), key=attrgetter("end")):
        history.add(node)
    ended = history.nodes
    for node in steps:
        first = batches[node.batch] if node.batch else node
        count = history.ended_by(node.begun)
        while count and ended[count - 1].index >= first.index:  # Coarse clocks give steps of no length.
            count -= 1
        history.place(node, count)
    return history


def _batch_by_model_call(scope: StepNode) -> None:
    calls = sorted(scope.calls, key=attrgetter("end"))
    ends = [call.end for call in calls]
    for node in scope.steps:
        count = bisect_right(ends, node.start)
        if not node.batch and requested_together(node.record, scope.record, calls[count - 1] if count else None):
            node.batch = f"call {count}"


def _settle(node: StepNode, tree: Tree) -> None:
    """Takes the predecessor that was written on the span."""
    record = node.record
    if record.after != node.source or record.after_span_id:
        sender = tree.scope_of.get(record.after_span_id)
        if sender is not None and sender.state == record.after:
            node.source_node = sender
        elif record.after != node.source:
            node.source_node = None
    node.source, node.basis = record.after, record.basis


class _Announcements:
    """Handoffs that wait for their target. Steps must claim them in order of start."""

    def __init__(self, tree: Tree, histories: dict[int, History]) -> None:
        self.waiting: list[tuple[int, str, StepNode | None, Record | None]] = []
        for handoff, scope in tree.handoffs:
            if handoff.name and handoff.ending == "well":
                self.waiting.append((handoff.start, handoff.name, sender_of(handoff, scope, histories), handoff))
        for node in tree.steps:
            if node.record.hands_to:
                self.waiting += [(node.end, target, node, None) for target in node.record.hands_to]
        self.waiting.sort(key=lambda entry: entry[0])
        self._position = 0
        self._due: dict[str, tuple[StepNode | None, Record | None]] = {}

    def claim(self, node: StepNode) -> None:
        while self._position < len(self.waiting) and self.waiting[self._position][0] <= node.start:
            _, target, sender, handoff = self.waiting[self._position]
            self._due[folded(target)] = (sender, handoff)
            self._position += 1
        if (due := self._due.pop(folded(node.state), None)) is not None:
            accept(node, *due)


def accept(node: StepNode, sender: StepNode | None, handoff: Record | None) -> None:
    """Makes a step the target of a handoff."""
    node.handed = handoff
    if handoff is not None and handoff.after and (sender is None or sender.state != handoff.after):
        node.source, node.source_node, node.basis = handoff.after, None, "declared"
    elif sender is not None and sender is not node:
        follow(node, sender)


def sender_of(handoff: Record, scope: StepNode, histories: dict[int, History]) -> StepNode | None:
    """The step that holds a handoff, else the last one that ended well before it."""
    if scope.scope is not None:
        return scope
    history = histories.get(scope.index)
    return history.last_by(handoff.start) if history else None
