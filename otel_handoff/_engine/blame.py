"""Whose a bad payload is: which spans hold a step's payloads, which contracts hold for it, and who garbled first."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from otel_handoff._engine.records import BY_END, BY_START, GarbleSign, Record, Side, Violation
from otel_handoff._engine.runs import Cause
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree

CAUSE_OF: dict[Side, Cause] = {"input": "bad_input", "output": "bad_output"}
MAX_OBJECTS = 50_000
"""Fingerprints that one run remembers, and as many signs of garbling."""


def payload_of(node: StepNode, side: Side) -> Record:
    """The record that holds one side of a step's payload: its own, else a model call's."""
    record = node.record
    if not node.calls or (record.has_input if side == "input" else record.has_output):
        return record
    return node.calls[0 if side == "input" else -1]


def _holders(node: StepNode) -> list[tuple[Side, Record]]:
    own: list[tuple[Side, Record]] = [("input", payload_of(node, "input")), ("output", payload_of(node, "output"))]
    if node.announced is not None and node.announced.handoff is not None:
        own.append(("input", node.announced.handoff))
    return own


def holds_for(violation: Violation, state: str, source: str) -> bool:
    """Whether a broken contract is this state's, when it follows `source`."""
    return violation.state in ("", state) and violation.sender in ("", source)


def violations_of(node: StepNode) -> Iterable[Violation]:
    """The broken contracts of a step that has been placed."""
    found = {}
    for side, record in _holders(node):
        for violation in record.violations:
            if violation.side == side and holds_for(violation, node.state, node.source):
                found[side, violation.path, violation.detail] = violation
    return found.values()


def pass_around(record: Record, objects: set[int]) -> None:
    """Adds a span's objects to those of its run, and drops the reprs in its output of any other object."""
    if len(objects) > MAX_OBJECTS:
        objects.clear()
    objects.update(record.objects)
    if record.marks:
        record.marks = _confirmed(record.marks, objects)


def confirm_marks(records: list[Record]) -> None:
    """`pass_around` for spans that no live process has seen."""
    if [mark for record in records if record.marks for mark in record.marks if mark.object]:
        objects: set[int] = set()
        for record in sorted(records, key=BY_END):
            pass_around(record, objects)


def _confirmed(marks: Iterable[GarbleSign], objects: set[int]) -> tuple[GarbleSign, ...]:
    kept = (mark for mark in marks if not mark.object or mark.side == "input" or mark.object in objects)
    # One byte of the fingerprint tells most objects apart, and says nothing of their content.
    keys = ((mark.side, f"{mark.key}:{mark.object & 0xFF:02x}" if mark.object else mark.key) for mark in kept)
    return tuple(GarbleSign(*key) for key in dict.fromkeys(keys))


def _sightings(node: StepNode) -> Iterator[tuple[GarbleSign, int, int]]:
    """The garbling in a step's payloads, each with its time and a tie-breaker."""
    for side, record in _holders(node):
        for mark in record.marks:
            # At equal times an output is seen first in the inner step, an input in the outer one.
            if mark.side == side == "output":
                yield mark, node.end, -node.index - 1
            elif mark.side == side and not mark.key.startswith("dict"):  # Prompts embed objects on purpose.
                yield mark, node.start, node.index


def has_garbling(node: StepNode) -> bool:
    return any(_sightings(node))


def note_garbling(node: StepNode, tree: Tree) -> None:
    """Remembers where each sign of garbling was seen first. What the run itself was given is nobody's fault."""
    for mark, time, rank in _sightings(node):
        if tree.sightings is None or len(tree.sightings) > MAX_OBJECTS:
            given = _confirmed(run_input(tree, node).marks, set())
            tree.sightings = {each.key: (-1, 0, None) for each in given if each.side == "input"}
        known = tree.sightings.get(mark.key)
        if known is None or (time, rank) < known[:2]:
            tree.sightings[mark.key] = time, rank, node


def garbled_first(node: StepNode, tree: Tree) -> list[GarbleSign]:
    """For each side of a step's payload, a sign that no earlier payload showed. The input comes first."""
    if not tree.sightings:
        return []
    found: dict[Side, GarbleSign] = {}
    for mark, _, _ in _sightings(node):
        _, rank, first = tree.sightings.get(mark.key, (0, 0, None))
        if first is node and (rank < 0) == (mark.side == "output"):
            found.setdefault(mark.side, mark)
    return sorted(found.values(), key=attrgetter("side"))


def run_input(tree: Tree, node: StepNode) -> Record:
    """The record that holds what the run itself was given. `node` stands in if the tree has no step yet."""
    for record in (tree.root.record, *tree.containers[:2]):
        if record.has_input and record.role != "step":
            return record
    return payload_of(min(tree.steps, key=BY_START, default=node), "input")
