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

    def path(self) -> "list[Error]":
        """It and the errors that it passed up to, the outermost last."""
        path = [self]
        while (outer := path[-1].passed_to) is not None:
            path.append(outer)
        return path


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
    root = tree.root
    errors = _failed(root, root.calls) if root.calls else []
    inner: dict[StepNode, list[Error]] = {root: []}
    of_node: dict[StepNode, Error] = {}
    around = {call.span_id: container for container in tree.failed_containers for call in container.calls}
    for call in errors:
        inner.setdefault(around.get(call.record.span_id, root), []).append(call)
    # Inner ones first, so that each scope finds what may have passed up to it.
    for node in (*reversed(tree.steps), *tree.failed_containers, root):
        if node.index >= 0 and (node.calls or node.caught):
            calls = _failed(node, node.calls)
            if node.caught and not (calls or node in inner):
                calls = _failed(node, [node.caught])
            if calls:
                errors += calls
                inner.setdefault(node, []).extend(calls)
        if node.ending in FAILED:
            error = of_node[node] = Error(node, node.record, node.end, node.ending, latest_cause=node.end)
            errors.append(error)
            if below := inner.get(node):
                _pass_upward(error, below)
            if node.outer is not None:
                inner.setdefault(node.outer, []).append(error)
    if not errors:
        return errors

    work = {scope: _work_in(scope, tree) for scope in inner}
    until = well_until(tree, with_root=root.record.role == "run")
    for error in reversed(errors):  # Outer ones first.
        above = error.passed_to.resolution if error.passed_to is not None else "unresolved"
        error.stopped = error.time if error.passed_to is None else error.passed_to.stopped
        if error.node.healed or above == "healed":
            error.resolution = "healed"
        elif above == "absorbed" or _is_absorbed(error, of_node, work, until):
            error.resolution = "absorbed"
    return [error for error in errors if error.own]


def _failed(node: StepNode, records: list[Record]) -> list[Error]:
    return [Error(node, r, r.end, r.ending, is_call=True, latest_cause=r.end) for r in records if r.ending in FAILED]


def _pass_upward(error: Error, below: list[Error]) -> None:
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
        around = until[node.scope]
        until[node] = node.end if node.ending == "well" and node.end > around else around
    return until


class _Work(Struct, gc=False):
    """What went on in a scope, by which an error is seen to have been caught."""

    time: int
    index: int
    """The start of its last step or model call, and that one's place among the run's steps."""
    good_call: int
    """The start of its last model call that ended well."""

    def follows(self, error: Error) -> bool:
        """Whether the scope began anything after the error."""
        if error.is_call:
            return self.time >= error.time and self.time > error.record.start
        return (self.time, self.index) > (error.time, error.node.index)  # The index settles a tie on a coarse clock.


def _work_in(scope: StepNode, tree: Tree) -> _Work:
    last, good_call = (-1, -1), -1
    for call in scope.calls if scope.index >= 0 or scope is tree.root else ():
        last, good_call = (call.start, len(tree.steps)), call.start if call.ending == "well" else good_call
    for node in scope.steps:
        if (node.begun, node.index) > last:
            last = node.begun, node.index
    return _Work(*last, good_call)


def _is_absorbed(
    error: Error, of_node: dict[StepNode, Error], work: dict[StepNode, _Work], until: dict[StepNode, int]
) -> bool:
    node = error.node
    if node.excused:
        return True
    if error.is_call:
        if error.record.error_without_status:
            return work[node].good_call >= error.time
        return (node.ending == "well" and (node.index >= 0 or not error.passed_to)) or work[node].follows(error)
    if node.outer is None or node.scope is None:
        return False
    if until[node.scope] >= error.time:
        return True
    if not work[node.outer].follows(error):
        return False
    if node.outer in of_node:
        return of_node[node.outer].latest_cause > error.latest_cause
    return node.outer.ending != "open"
