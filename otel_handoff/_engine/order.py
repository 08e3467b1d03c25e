"""The one definition of a step's predecessor, and of the transitions that follow from it.

A predecessor depends only on what happened before the step began. So `Order` gives the same answer whether it is told
of a whole run at once, or of each span as it ends. From the weakest evidence to the strongest:

1. the enclosing step, else `(start)`;
2. the last step of the same scope that had ended well;
3. a sender that the framework names, or an edge of its graph;
4. a handoff that announced the step;
5. a span link;
6. what is written on the span, such as `after=`.

A retry of an attempt that is over then takes that attempt's predecessor, unless its own is declared.
"""

from bisect import bisect_right, insort
from operator import attrgetter

from otel_handoff._engine.attempts import Attempts
from otel_handoff._engine.records import BY_END, BY_START, Record
from otel_handoff._engine.runs import NO_STEP, Transition
from otel_handoff._engine.steps import LOOK_BACK, Announcement, EndedSteps, StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._names import START

MAX_NAMES = 1024
"""Batches, states and announced targets that a run past its limit of spans remembers, of each."""

_TIME = attrgetter("time")


class Order:
    """Places the steps of one run. Tell it of each step's `begin` in order of start, and of each `end` in order too."""

    __slots__ = ("_tree", "_waiting", "attempts")

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._waiting: dict[str, list[Announcement]] = {}
        self.attempts = Attempts()

    def begin(self, node: StepNode) -> None:
        """Settles what depends on who began first. It may be called again when more is known about the step."""
        if node.batch or node.record.dialect:
            _join_batch(node)
        if node.announced is None and (self._waiting or node.record.role == "handoff"):
            node.announced = self._claim(node)
        self.attempts.link(node)

    def place(self, node: StepNode) -> None:
        """Sets the predecessor of a step that has begun."""
        record = node.record
        _place_in_scope(node)
        if (announced := node.announced) is not None:
            sender, handoff = announced.sender, announced.handoff
            if handoff is not None and handoff.after and (sender is None or sender.state != handoff.after):
                node.source, node.source_node, node.basis = handoff.after, None, "declared"
            elif sender is not None and sender is not node:
                _follow(node, sender)
        if record.links:
            self._follow_links(node)
        if record.after and (record.basis == "declared" or node.basis != "declared"):
            self._take_written(node)
        if node.source == START and (opening := _opening(self._tree.root.record)):
            node.source, node.basis = opening, "declared"
        previous = node.previous
        if previous and previous.state == node.state and 0 < previous.end <= node.start and node.basis != "declared":
            node.source, node.source_node, node.basis = previous.source, previous.source_node, previous.basis

    def end(self, node: StepNode) -> None:
        if node.ending == "well":
            scope = node.scope
            assert scope is not None
            if scope.history is None:
                scope.history = EndedSteps()
            scope.history.add(node)
        for target in node.record.hands_to:
            self._announce(target, Announcement(node.end, node))

    def hand_off(self, handoff: Record, scope: StepNode) -> None:
        if handoff.name and handoff.ending == "well":
            self._announce(handoff.name, Announcement(handoff.start, sender_at(scope, handoff.start), handoff))

    def forget(self, scope: StepNode, room: int) -> None:
        """Bounds what a live run remembers once it is past its limit of `room` spans."""
        if scope.history is not None and len(scope.history.nodes) > room:
            scope.history = scope.history.latest(LOOK_BACK)
        del scope.calls[1:-LOOK_BACK]
        for table in (scope.batches, scope.latest, self._waiting):
            if table and len(table) > MAX_NAMES:
                table.clear()
        if len(self.attempts) > room:
            self.attempts = Attempts()

    def _announce(self, target: str, announcement: Announcement) -> None:
        insort(self._waiting.setdefault(folded(target), []), announcement, key=_TIME)

    def _claim(self, node: StepNode) -> Announcement | None:
        """The latest announcement of this state so far. It and the earlier ones are used up."""
        assert node.scope is not None
        if node.record.role == "handoff":
            return Announcement(node.start, sender_at(node.scope, node.start))
        target = folded(node.state)
        waiting = self._waiting.get(target, [])
        if not (count := bisect_right(waiting, node.start, key=_TIME)):
            return None
        latest = waiting[count - 1]
        del waiting[:count]
        if not waiting:
            del self._waiting[target]
        return latest

    def _follow_links(self, node: StepNode) -> None:
        linked = filter(None, map(self._tree.scope_of.get, node.record.links))
        if senders := [sender for sender in linked if sender.scope is not None and sender is not node]:
            _follow(node, max(senders, key=attrgetter("end", "index")))

    def _take_written(self, node: StepNode) -> None:
        record = node.record
        sender = self._tree.scope_of.get(record.after_span_id)
        if sender is not None and sender.state == record.after:
            node.source_node = sender
        elif record.after != node.source:
            node.source_node = None
        node.source, node.basis = record.after, record.basis


def place_all(tree: Tree) -> Order:
    """Places the steps of a whole run."""
    order = Order(tree)
    for node in tree.steps:
        if node.batch or node.record.dialect:
            _join_batch(node)
    for node in sorted(tree.steps, key=BY_END):
        order.end(node)
    for handoff, scope in tree.handoffs:
        order.hand_off(handoff, scope)
    for node in tree.steps:
        order.begin(node)
        order.place(node)
    return order


def sender_at(scope: StepNode, time: int) -> StepNode | None:
    """Who makes a handoff or a remote call in this scope: the step itself, or in glue code the last to end well."""
    return scope if scope.scope is not None else scope.last_inside(time)


def sender_of(handoff: Record, scope: StepNode) -> str:
    sender = sender_at(scope, handoff.start)
    return handoff.after or (sender.state if sender else START)


def transitions_of(node: StepNode, *, failed_by_itself: bool = False) -> tuple[Transition, ...]:
    """The transition into a step, and the one back from its last inner step if it went on after that."""
    sender = node.source_node
    entry = Transition(node.source, node.state, sender.index if sender else NO_STEP, node.index)
    if node.history is not None and (node.ending == "well" or failed_by_itself):
        inner = node.history.last_by(node.end)
        if inner is not None:
            return entry, Transition(inner.state, node.state, inner.index, node.index)
    return (entry,)


def folded(name: str) -> str:
    """A name as it may stand in a handoff tool's name."""
    return name.casefold().replace(" ", "_").replace("-", "_")


def _follow(node: StepNode, sender: StepNode) -> None:
    node.source, node.source_node, node.basis = sender.state, sender, "declared"


def _opening(top: Record) -> str:
    """The state from which the run carries on, if it says so."""
    if top.role not in ("run", "container"):
        return ""
    return top.hands_to[0] if top.hands_to else top.after


def _join_batch(node: StepNode) -> None:
    scope = node.scope
    assert scope is not None
    if not node.batch and scope.scope is not None:
        node.batch = _request_for(node, scope)
    if node.batch:
        scope.batches = scope.batches or {}
        first = scope.batches.setdefault(node.batch, node)
        if node.start < first.start:
            first = scope.batches[node.batch] = node
        node.begun = first.start


def _request_for(node: StepNode, scope: StepNode) -> str:
    """The batch of the model call that asked for this tool; empty if the app's code called it."""
    tool, agent = node.record, scope.record
    if not (tool.requests or (tool.kind == "tool" and agent.kind == "agent" and tool.dialect and agent.dialect)):
        return ""
    count = bisect_right(scope.calls, node.start, key=BY_START)
    last_call = None
    for call in scope.calls[count - LOOK_BACK if count > LOOK_BACK else 0 : count]:
        if call.end <= node.start and (last_call is None or call.end >= last_call.end):
            last_call = call
    if last_call is None:
        return "call " if tool.requests else ""
    return f"call {last_call.span_id}" if tool.requests or last_call.requests is not False else ""


def _place_in_scope(node: StepNode) -> None:
    scope = node.scope
    assert scope is not None
    history, count = scope.history, 0
    if history is not None:
        count = history.ended_by(node.begun)
        first = scope.batches.get(node.batch, node) if scope.batches else node
        while count and history.nodes[count - 1].index >= first.index:  # Coarse clocks give steps of no length.
            count -= 1
    if history is None or not count:
        node.source, node.source_node = (START, None) if scope.scope is None else (scope.state, scope)
        node.basis = "order"
    elif (node.record.senders or node.edges) and (sender := _named_sender(node, history, count)):
        _follow(node, sender)
    else:
        last = node.source_node = history.nodes[count - 1]
        node.source, node.basis = last.state, "ambiguous" if history.rivalled[count - 1] else "order"


def _named_sender(node: StepNode, history: EndedSteps, count: int) -> StepNode | None:
    """Of the first `count` steps, the one that the framework names, else one that an edge of its graph leads from."""
    sender = history.named(count, node.record.senders) if node.record.senders else None
    if sender is None and node.edges:
        return history.named(count, {a for a, b in node.edges if b == node.state}, current=True)
    return sender
