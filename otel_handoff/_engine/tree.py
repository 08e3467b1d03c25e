"""Turns a run's records into a tree of steps, with everything else hung on the step that it belongs to.

`grow` does that for a whole run. The live tracker does it span by span, with the same `step_at`, `inside` and `hang`.
"""

from bisect import insort
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter

from msgspec import Struct, structs

from otel_handoff._engine.partition import Children, Part
from otel_handoff._engine.records import BY_START, FAILED, Ending, Record, Rules
from otel_handoff._engine.steps import Edges, StepNode
from otel_handoff._names import WORKFLOW_STATE

_BEGUN = attrgetter("begun")


class Tree(Struct):
    """One run's steps."""

    root: StepNode
    rules: Rules
    steps: list[StepNode] = []
    """In order of start; a scope comes before its steps."""
    records: list[Record] = []
    scope_of: dict[str, StepNode] = {}
    """By span id: the step that a span is, or lies in; else the root."""
    containers: list[Record] = []
    """The top-level ones, outermost first."""
    failed_containers: list[StepNode] = []
    handoffs: list[tuple[Record, StepNode]] = []
    """Each with its scope."""
    sightings: dict[str, tuple[int, int, StepNode | None]] | None = None
    """For each sign of garbling: when it was first seen, a tie-breaker, and in which step."""


class Place(Struct, frozen=True):
    """What a span's ancestors say about it."""

    scope: StepNode
    outer: StepNode
    """Where its error would go."""
    batch: str = ""
    edges: Edges = ()
    in_call: bool = False
    """A model call holds it."""


def root_ending(top: Record, *, rooted: bool) -> Ending:
    """How a run itself ended. `rooted` says that its top span begins a run, whatever lies above it."""
    if top.parent_id and not (rooted or top.entry):
        return "open"
    if top.role in ("step", "container", "model") and top.ending in FAILED:
        return "well"  # The error is that span's own, and is counted there.
    return top.ending


def is_step(record: Record) -> bool:
    """A handoff whose contract raised counts too: it stands for its target, which it kept from beginning."""
    return record.role == "step" or (record.role == "handoff" and bool(record.violations) and record.ending in FAILED)


def same_name(one: Record, other: Record) -> bool:
    """Whether two nested spans are one step. A decorated function that calls itself is two."""
    return one.given_name == other.given_name and bool(one.dialect or other.dialect)


def step_at(record: Record, place: Place) -> StepNode | None:
    """The node for a step's span. None if the span is a part of the step around it, and is to be `merge`d."""
    scope = place.scope
    if record.name == scope.state and scope.scope is not None and same_name(record, scope.record):
        return None
    start, batch = record.start, record.batch or place.batch
    return StepNode(
        record, record.name, start, record.end, record.ending, scope, place.outer, batch, place.edges, start
    )


def inside(record: Record, place: Place) -> Place:
    """The place of the children of a span that is no step."""
    if record.role == "model" and not place.in_call:
        # Some frameworks run the tools inside the call that asked for them.
        return structs.replace(place, batch=place.batch or record.span_id, in_call=True)
    if record.role == "turn" and record.batch:
        return structs.replace(place, batch=record.batch)
    if record.role == "container" and record.edges:
        return structs.replace(place, edges=record.edges)
    return place


def hang(record: Record, place: Place) -> None:
    """Gives a model call or a turn to its step."""
    scope = place.scope
    if record.role == "model" and not place.in_call:
        insort(scope.calls, record, key=BY_START)
        if place.outer is not scope:
            insort(place.outer.calls, record, key=BY_START)
    elif record.role == "turn" and (scope.last_turn is None or record.start >= scope.last_turn.start):
        scope.last_turn = record


def enlist(tree: Tree, node: StepNode) -> None:
    """Adds the step that began next."""
    assert node.scope is not None
    node.index = len(tree.steps)
    tree.steps.append(node)
    node.scope.steps.append(node)
    if node.outer is not node.scope and node.outer is not None:
        node.outer.steps.append(node)


def grow(part: Part, rules: Rules) -> Tree:
    if (top := part.tops[0]).role == "note":
        top = next((record for record in part.tops if record.role != "note"), top)
    root = StepNode(top, WORKFLOW_STATE, top.start, top.end, root_ending(top, rooted=part.rooted))
    tree = Tree(root, rules)
    children, nodes = part.children, []
    pending = [*zip(reversed(part.tops), repeat(Place(root, root)))]
    while pending:
        record, place = pending.pop()
        tree.records.append(record)
        if record.role == "other":
            pass
        elif is_step(record):
            if (node := step_at(record, place)) is None:
                merge(place.scope, record)
            elif not (record.kind == "tool" and record.dialect and _wraps_attempts(record, children)):
                nodes.append(node)
                place = Place(node, node)
        elif record.role == "handoff":
            tree.handoffs.append((record, place.scope))
        else:
            hang(record, place)
            place = inside(record, place)
            if record.role == "container" and place.scope is root:
                place = _add_container(tree, record, place)
        tree.scope_of[record.span_id] = place.scope
        if below := children.get(record.span_id):
            pending += zip(reversed(below), repeat(place))

    for node in nodes:  # Scopes come first here. Another host's clock may put a step before its scope.
        if node.scope is not None and node.start < node.scope.begun:
            node.begun = node.scope.begun
    for node in sorted(nodes, key=_BEGUN):
        node.begun = node.start
        enlist(tree, node)
        if node.last_turn is not None:
            end_with_last_turn(node)
    return tree


def _add_container(tree: Tree, record: Record, place: Place) -> Place:
    tree.containers.append(record)
    root = tree.root
    if place.outer is not root or record.ending not in FAILED:
        return place
    failed = StepNode(record, WORKFLOW_STATE, record.start, record.end, record.ending, root, root, begun=record.start)
    tree.failed_containers.append(failed)
    return structs.replace(place, outer=failed)


def _wraps_attempts(tool: Record, children: Children) -> bool:
    """Whether a framework's tool span holds several calls of the decorated tool, which are then the steps."""
    inner: Sequence[Record] = children.get(tool.span_id, ())
    return len(inner) > 1 and sum(r.role == "step" and not r.dialect and same_name(r, tool) for r in inner) > 1


def merge(node: StepNode, inner: Record) -> None:
    """Folds a directly nested span of the same name into its step."""
    outer = node.record
    merged = structs.replace(
        outer,
        kind=inner.kind if outer.kind == "step" else outer.kind,
        attempt=inner.attempt or outer.attempt,
        side_effect=inner.side_effect or outer.side_effect,
        digest=(outer.digest or inner.digest) if inner.dialect else (inner.digest or outer.digest),
        has_input=inner.has_input or outer.has_input,
        has_output=inner.has_output or outer.has_output,
        checked=inner.checked or outer.checked,
        violations=tuple(dict.fromkeys(outer.violations + inner.violations)),
        marks=outer.marks + inner.marks,
        signs=tuple(dict.fromkeys(outer.signs + inner.signs)),
        hands_to=outer.hands_to + inner.hands_to,
        input=inner.input if outer.input is None else outer.input,
        output=inner.output if outer.output is None else outer.output,
        tokens=outer.tokens or inner.tokens,
        message=inner.message or outer.message,
        input_size=inner.input_size or outer.input_size,
        output_size=inner.output_size or outer.output_size,
    )
    if inner.after and inner.basis == "declared" and inner.after != node.state and not outer.after:
        merged.after, merged.after_span_id, merged.basis = inner.after, inner.after_span_id, inner.basis
    if inner.ending in FAILED and node.ending == "well" and outer.kind != "tool":
        node.caught = inner
    elif inner.ending in FAILED and (node.ending in FAILED or node.ending == "well"):
        # A tool's wrapper may turn the error into text for the model; the call failed all the same.
        node.ending = "timeout" if "timeout" in (inner.ending, node.ending) else "error"
        merged.error_type = inner.error_type or outer.error_type
        merged.error_text = outer.error_text or inner.error_text
        merged.error_digests = outer.error_digests + inner.error_digests
    elif inner.ending == "paused":
        node.ending = "paused"
    node.record = merged


def end_with_last_turn(node: StepNode) -> None:
    """A step whose last turn failed has failed, even if its own span shows nothing."""
    turn = node.last_turn
    if turn is not None and turn.ending in FAILED and node.ending in ("well", "open") and node.caught is None:
        node.ending, node.end = turn.ending, max(node.end, turn.end)
        record = node.record = structs.replace(node.record, error_type=turn.error_type, error_text=turn.error_text)
        record.error_digests, record.message = turn.error_digests, turn.message


def release(tree: Tree) -> None:
    """Cuts the cycles between scopes and their steps, so that a judged run is freed with no garbage collection."""
    for node in (tree.root, *tree.failed_containers, *tree.steps):
        if node.steps:
            node.steps.clear()
            node.history = node.batches = node.latest = node.loop_watch = None
