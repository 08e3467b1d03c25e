"""Turns a run's records into a tree of steps, with everything else hung on the step that it belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct, structs

from otel_handoff._engine.partition import Children, Part
from otel_handoff._engine.records import FAILED, Basis, Ending, Record
from otel_handoff._engine.runs import NO_STEP
from otel_handoff._names import START, WORKFLOW_STATE

Edges = tuple[tuple[str, str], ...]


class StepNode(Struct, eq=False):
    """A step. The run's root, and a top-level container that failed, are nodes in the state `(workflow)`."""

    record: Record
    state: str
    start: int
    end: int
    ending: Ending
    scope: StepNode | None = None
    """The enclosing step, or the root."""
    outer: StepNode | None = None
    """Where an error would go next: the scope, or a failed container in between."""
    batch: str = ""
    edges: Edges = ()
    index: int = NO_STEP
    steps: list[StepNode] = []
    calls: list[Record] = []
    """Its own model calls."""
    last_turn: Record | None = None
    caught: Record | None = None
    """A nested span of the same name whose error this step caught."""
    tokens: int = 0

    begun: int = 0
    """Its start, or that of the earliest step that it is parallel with."""
    source: str = START
    source_node: StepNode | None = None
    basis: Basis = "order"
    handed: Record | None = None
    """The handoff that announced it."""

    previous: StepNode | None = None
    """The attempt before this one."""
    attempt_kind: Literal["", "retry", "fallback"] = ""
    healed: bool = False
    excused: bool = False
    """A passed outcome names it."""


class Tree(Struct):
    root: StepNode
    steps: list[StepNode] = []
    """In order of start; a scope comes before its steps."""
    failed_containers: list[StepNode] = []
    containers: list[Record] = []
    """The top-level ones, outermost first."""
    handoffs: list[tuple[Record, StepNode]] = []
    """Each with its scope."""
    records: list[Record] = []
    scope_of: dict[str, StepNode] = {}
    """By span id: the step that a span is, or lies in; else the root."""


def same_name(one: Record, other: Record) -> bool:
    """Whether two nested spans are one step. A decorated function that calls itself is two."""
    return (one.alias or one.name) == (other.alias or other.name) and bool(one.dialect or other.dialect)


def grow(part: Part) -> Tree:
    top = next((record for record in part.tops if record.role != "note"), part.tops[0])
    root = StepNode(top, WORKFLOW_STATE, top.start, top.end, _root_ending(top, part.rooted))
    tree = Tree(root)
    children, records, scope_of = part.children, tree.records, tree.scope_of

    # Each entry: a record, its scope, where its errors go, its batch and graph, and whether a model call holds it.
    pending: list[tuple[Record, StepNode, StepNode, str, Edges, bool]] = [
        (record, root, root, "", (), False) for record in reversed(part.tops)
    ]
    while pending:
        record, scope, outer, batch, edges, in_call = pending.pop()
        records.append(record)
        role = record.role
        if role == "handoff" and record.violations and record.ending in FAILED:
            role = "step"  # Its contract raised: the target was stopped at the door.
        if role == "step":
            if scope is not root and record.name == scope.state and same_name(record, scope.record):
                _merge(scope, record)
            elif not (record.kind == "tool" and record.dialect and _wraps_attempts(record, children)):
                node = StepNode(record, record.name, record.start, record.end, record.ending, scope, outer)
                node.batch, node.edges, node.tokens = record.batch or batch, edges, record.tokens
                tree.steps.append(node)
                scope = outer = node
                batch, edges, in_call = "", (), False
        elif role == "model":
            if not in_call:
                scope.calls.append(record)
                batch = batch or record.span_id  # Some frameworks run the tools inside the call that asked for them.
            in_call = True
        elif role == "turn":
            batch = record.batch or batch
            if scope.last_turn is None or record.start >= scope.last_turn.start:
                scope.last_turn = record
        elif role == "handoff":
            tree.handoffs.append((record, scope))
        elif role == "container":
            edges = record.edges or edges
            if scope is root:
                tree.containers.append(record)
                if outer is root and record.ending in FAILED:
                    outer = StepNode(record, WORKFLOW_STATE, record.start, record.end, record.ending, root, root)
                    outer.begun = record.start
                    tree.failed_containers.append(outer)
        scope_of[record.span_id] = scope
        if below := children.get(record.span_id):
            pending += [(child, scope, outer, batch, edges, in_call) for child in reversed(below)]

    _put_in_order(tree)
    return tree


def _root_ending(top: Record, rooted: bool) -> Ending:
    if top.parent_id and not (rooted or top.entry):
        return "open"
    if top.role in ("step", "container", "model") and top.ending in FAILED:
        return "well"  # The error is that span's own, and is counted there.
    return top.ending


def _wraps_attempts(tool: Record, children: Children) -> bool:
    """Whether a framework's tool span holds several calls of the decorated tool, which are then the steps."""
    inner: Sequence[Record] = children.get(tool.span_id, ())
    return len(inner) > 1 and sum(r.role == "step" and not r.dialect and same_name(r, tool) for r in inner) > 1


def _merge(node: StepNode, inner: Record) -> None:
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
        hands_to=outer.hands_to + inner.hands_to,
        input=inner.input if outer.input is None else outer.input,
        output=inner.output if outer.output is None else outer.output,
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
    node.tokens = node.tokens or inner.tokens


def _put_in_order(tree: Tree) -> None:
    for node in tree.steps:  # Scopes come first here. Another host's clock may put a step before its scope.
        scope = node.scope
        node.begun = node.start if scope is None or node.start >= scope.begun else scope.begun
    tree.steps.sort(key=attrgetter("begun"))
    for index, node in enumerate(tree.steps):
        node.index = index
        node.begun = node.start
        assert node.scope is not None
        node.scope.steps.append(node)
        turn = node.last_turn
        if turn is not None and turn.ending in FAILED and node.ending in ("well", "open") and node.caught is None:
            node.ending, node.end = turn.ending, max(node.end, turn.end)
            node.record = structs.replace(
                node.record, error_type=turn.error_type, error_text=turn.error_text, error_digests=turn.error_digests
            )
        if len(node.calls) > 1:
            node.calls.sort(key=attrgetter("start"))
