"""Follows each error upward through the scopes, to find those that are faults of their own and what became of each."""

from operator import attrgetter

from msgspec import Struct, structs

from otel_handoff._engine.records import FAILED, Ending, Record
from otel_handoff._engine.runs import Resolution
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree


class Error(Struct, eq=False):
    """A failed step, container or root, or a failed model call."""

    node: StepNode
    record: Record
    time: int
    ending: Ending
    is_call: bool = False
    """It happened within `node`, which may have caught it."""
    passed_to: "Error | None" = None
    own: bool = True
    """No inner error passed upward to it."""
    latest_cause: int = 0
    """When the latest of the faults behind it happened."""
    stopped: int = 0
    """When it went no further: the time of the outermost error that it passed up to."""
    resolution: Resolution = "unresolved"
    rule: str = ""
    """A rule that a check found it to break."""


def assign_timeouts(tree: Tree) -> None:
    """Gives a scope's time-out to the inner step that it was waiting for."""
    for scope in (tree.root, *tree.failed_containers, *tree.steps):
        if scope.ending != "timeout" or not scope.steps:
            continue
        last = scope.steps[-1]
        if scope.calls and scope.calls[-1].start >= last.end:
            continue
        # With no result to go by, the scope must have spent longer waiting for the step than it went on after it.
        unanswered = last.ending == "well" and last.record.no_result and scope.end - last.end <= last.end - last.start
        if last.ending == "cancelled" or unanswered:
            last.ending = "timeout"
            last.record = structs.replace(last.record, error_type=scope.record.error_type)
            last.end = min(last.end, scope.end)


def own_errors(tree: Tree) -> list[Error]:
    """The errors that began where they stand, each with its resolution."""
    inner: dict[StepNode, list[Error]] = {}
    errors: list[Error] = []
    of_node: dict[StepNode, Error] = {}
    around = {call.span_id: container for container in tree.failed_containers for call in container.calls}
    for call in _failed(tree.root, tree.root.calls):
        errors.append(call)
        inner.setdefault(around.get(call.record.span_id, tree.root), []).append(call)
    # Inner ones first, so that each scope finds what may have passed up to it.
    for node in (*reversed(tree.steps), *tree.failed_containers, tree.root):
        below = inner.get(node, [])
        if node.index >= 0:
            calls = _failed(node, node.calls) or _failed(node, [node.caught] if node.caught and not below else [])
            errors += calls
            below += calls
        if node.ending in FAILED:
            error = of_node[node] = Error(node, node.record, node.end, node.ending, latest_cause=node.end)
            errors.append(error)
            _pass_upward(error, below)
            if node.outer is not None:
                inner.setdefault(node.outer, []).append(error)
    if not errors:
        return errors

    work = _Work(tree)
    for error in reversed(errors):  # Outer ones first.
        above = error.passed_to.resolution if error.passed_to is not None else "unresolved"
        error.stopped = error.time if error.passed_to is None else error.passed_to.stopped
        if error.node.healed or above == "healed":
            error.resolution = "healed"
        elif above == "absorbed" or _is_absorbed(error, of_node, work):
            error.resolution = "absorbed"
    return [error for error in errors if error.own]


def _failed(node: StepNode, records: list[Record]) -> list[Error]:
    return [Error(node, r, r.end, r.ending, is_call=True, latest_cause=r.end) for r in records if r.ending in FAILED]


def _pass_upward(error: Error, below: list[Error]) -> None:
    if not below:
        return
    node = error.node
    last_begun = max([step.start for step in node.steps] + [call.start for call in node.calls], default=0)
    candidates = [e for e in below if not (last_begun >= e.time > e.record.start if e.is_call else e.node.healed)]
    passed = [e for e in candidates if repeats(error.record, e.record)]
    if candidates and not passed:
        last = max(candidates, key=attrgetter("time"))
        if not any(step.ending == "well" and step.begun >= last.time and step is not last.node for step in node.steps):
            passed = [last]
    for inner in passed:
        inner.passed_to = error
    if passed:
        error.own, error.latest_cause = False, max(inner.latest_cause for inner in passed)


def repeats(outer: Record, inner: Record) -> bool:
    """Whether a span's error is, or holds, another's."""
    if inner.error_digests and inner.error_digests[0] in outer.error_digests:
        return True
    return bool(inner.error_text) and inner.error_text[:120] in outer.error_text


def well_until(tree: Tree, *, with_root: bool) -> dict[StepNode, int]:
    """For each scope: the latest end of it and those around it, of the ones that ended well."""
    root = tree.root
    until = {root: root.end if with_root and root.ending == "well" else -1}
    for node in tree.steps:
        assert node.scope is not None
        until[node] = max(until[node.scope], node.end if node.ending == "well" else -1)
    return until


class _Work:
    """What went on in each scope, by which an error is seen to have been caught."""

    def __init__(self, tree: Tree) -> None:
        self._latest: dict[StepNode, tuple[int, int]] = {}
        self.good_call: dict[StepNode, int] = {}
        self.well_until = well_until(tree, with_root=tree.root.record.role == "run")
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
        """Whether the scope began anything after the error."""
        time, index = self._latest.get(scope, (-1, -1))
        if error.is_call:
            return time >= error.time and time > error.record.start
        return (time, index) > (error.time, error.node.index)  # The index settles a tie on a coarse clock.


def _is_absorbed(error: Error, of_node: dict[StepNode, Error], work: _Work) -> bool:
    node = error.node
    if node.excused:
        return True
    if error.is_call:
        if error.record.error_without_status:
            return work.good_call.get(node, -1) >= error.time
        return (node.ending == "well" and (node.index >= 0 or not error.passed_to)) or work.follows(error, node)
    if node.outer is None or node.scope is None:
        return False
    if work.well_until[node.scope] >= error.time:
        return True
    if not work.follows(error, node.outer):
        return False
    if node.outer in of_node:
        return of_node[node.outer].latest_cause > error.latest_cause
    return node.outer.ending != "open"
