"""Finds the errors that are faults of their own, and what became of each."""

from operator import attrgetter

from msgspec import Struct, structs

from otel_handoff._engine.records import FAILED, Ending, Record
from otel_handoff._engine.runs import Resolution
from otel_handoff._engine.tree import StepNode, Tree


class Error(Struct, eq=False):
    """A failed step, container or root, or a step's failed model call."""

    node: StepNode
    record: Record
    time: int
    ending: Ending
    is_call: bool = False
    passed_to: "Error | None" = None
    own: bool = True
    """No inner error passed upward to it."""
    origin: int = 0
    """When the latest of the faults behind it happened."""
    resolution: Resolution = "unresolved"


def assign_timeouts(tree: Tree) -> None:
    """Gives a scope's time-out to the inner step that it was waiting for."""
    for scope in (tree.root, *tree.failed_containers, *tree.steps):
        if scope.ending != "timeout":
            continue
        holder = scope if scope.index >= 0 else tree.root
        last = next((node for node in reversed(holder.steps) if scope in (node.outer, tree.root)), None)
        if last is None or any(call.start >= last.end for call in holder.calls):
            continue
        # With no result to go by, the scope must have spent longer waiting for the step than it went on after it.
        unanswered = last.ending == "well" and last.record.no_result and scope.end - last.end <= last.end - last.start
        if last.ending == "cancelled" or unanswered:
            last.ending = "timeout"
            last.record = structs.replace(last.record, error_type=scope.record.error_type)
            last.end = min(last.end, scope.end)


def own_errors(tree: Tree) -> list[Error]:
    """The errors that began where they stand, each with its resolution."""
    # Inner ones first, so that each scope finds what may have passed up to it.
    nodes = [*reversed(tree.steps), *tree.failed_containers, tree.root]
    inner: dict[StepNode, list[Error]] = {}
    errors: list[Error] = []
    of_node: dict[StepNode, Error] = {}
    for node in nodes:
        below = inner.get(node, [])
        if node.index >= 0:
            failed = [call for call in node.calls if call.ending in FAILED]
            if node.caught is not None and not failed and not below:
                failed = [node.caught]
            calls = [Error(node, call, call.end, call.ending, is_call=True, origin=call.end) for call in failed]
            errors += calls
            below += calls
        if node.ending in FAILED:
            error = of_node[node] = Error(node, node.record, node.end, node.ending, origin=node.end)
            errors.append(error)
            _pass_upward(error, below, tree)
            if node.outer is not None:
                inner.setdefault(node.outer, []).append(error)
    if not errors:
        return errors

    work = _Work(tree)
    for error in reversed(errors):  # Outer ones first.
        above = error.passed_to.resolution if error.passed_to is not None else "unresolved"
        if error.node.healed or above == "healed":
            error.resolution = "healed"
        elif above == "absorbed" or _is_absorbed(error, of_node, work, tree.root):
            error.resolution = "absorbed"
    return [error for error in errors if error.own]


def _pass_upward(error: Error, below: list[Error], tree: Tree) -> None:
    if not below:
        return
    node = error.node
    steps = node.steps if node.index >= 0 else [step for step in tree.root.steps if node in (step.outer, tree.root)]
    last_begun = max([step.start for step in steps] + [call.start for call in node.calls], default=0)
    candidates = [e for e in below if not (last_begun >= e.time > e.record.start if e.is_call else e.node.healed)]
    passed = [e for e in candidates if repeats(error.record, e.record)]
    if candidates and not passed:
        last = max(candidates, key=attrgetter("time"))
        if not any(step.ending == "well" and step.begun >= last.time and step is not last.node for step in steps):
            passed = [last]
    for inner in passed:
        inner.passed_to = error
    if passed:
        error.own, error.origin = False, max(inner.origin for inner in passed)


def repeats(outer: Record, inner: Record) -> bool:
    if inner.error_digests and inner.error_digests[0] in outer.error_digests:
        return True
    return bool(inner.error_text) and inner.error_text[:120] in outer.error_text


class _Work:
    """When each scope last began something."""

    def __init__(self, tree: Tree) -> None:
        self._latest: dict[StepNode, tuple[int, int]] = {}
        self.good_call: dict[StepNode, int] = {}
        for node in (tree.root, *tree.steps):
            for call in node.calls:
                self._note(node, call.start, len(tree.steps))
                if call.ending == "well":
                    self.good_call[node] = call.start
            if node.scope is not None and node.outer is not None:
                self._note(node.scope, node.begun, node.index)
                self._note(node.outer, node.begun, node.index)

    def _note(self, scope: StepNode, time: int, index: int) -> None:
        self._latest[scope] = max(self._latest.get(scope, (time, index)), (time, index))

    def follows(self, error: Error, scope: StepNode) -> bool:
        time, index = self._latest.get(scope, (-1, -1))
        if error.is_call:
            return time >= error.time and time > error.record.start
        return (time, index) > (error.time, error.node.index)  # The index settles a tie on a coarse clock.


def _is_absorbed(error: Error, of_node: dict[StepNode, Error], work: _Work, root: StepNode) -> bool:
    node = error.node
    if node.excused:
        return True
    if error.is_call:
        if error.record.error_without_status:
            return work.good_call.get(node, -1) >= error.time
        return node.ending == "well" or work.follows(error, node)
    if node.outer is None:
        return False

    enclosing = node.scope
    while enclosing is not None:
        if (
            enclosing.ending == "well"
            and enclosing.end >= error.time
            and (enclosing is not root or root.record.role == "run")
        ):
            return True
        enclosing = enclosing.scope

    if not work.follows(error, node.outer):
        return False
    if node.outer in of_node:
        return of_node[node.outer].origin > error.origin
    return node.outer.ending != "open"
