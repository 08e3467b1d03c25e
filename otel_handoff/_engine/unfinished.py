"""Tells a run that is paused, cancelled or incomplete from one that finished."""

from otel_handoff._engine.error_paths import Error, well_until
from otel_handoff._engine.records import Record
from otel_handoff._engine.runs import Result
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree


def unfinished(tree: Tree, errors: list[Error]) -> tuple[Result, str] | None:
    """The result and its reason, if the run did not finish."""
    stopped = [
        (record, tree.scope_of[record.span_id])
        for record in tree.records
        if record.ending in ("paused", "cancelled") and (record.role != "other" or record is tree.root.record)
    ]
    if stopped and (found := _stop_among(stopped, tree, errors)):
        return found
    return ("incomplete", "The run's root span never ended, or is missing.") if tree.root.ending == "open" else None


def _stop_among(stopped: list[tuple[Record, StepNode]], tree: Tree, errors: list[Error]) -> tuple[Result, str] | None:
    """The pause that was never resumed, else the cancellation that nothing explains."""
    last_success = {node.state: node.begun for node in tree.steps if node.ending == "well"}
    until = well_until(tree, with_root=False)
    first_error = min((error.time for error in errors), default=None)
    # A declared run that cancels the loser of a race, or gives up on a step and goes on, is not itself cancelled.
    declared_well = tree.root.record.role == "run" and tree.root.ending == "well"
    carried_on = max((node.end for node in tree.root.steps if declared_well and node.ending == "well"), default=0)

    for record, scope in reversed(stopped):  # Inner spans first.
        if record.ending == "paused" and not _was_resumed(record, scope, tree, last_success):
            return "paused", f"The run is paused{_place(scope)}."
    for record, scope in reversed(stopped):
        explained = first_error is not None and first_error <= record.end
        if record.ending == "cancelled" and not (explained or until[scope] >= record.end or record.start < carried_on):
            return "cancelled", f"The run was cancelled{_place(scope)}, with no fault to explain it."
    return None


def _place(scope: StepNode) -> str:
    return f" in {scope.state}" if scope.scope is not None else ""


def _was_resumed(record: Record, scope: StepNode, tree: Tree, last_success: dict[str, int]) -> bool:
    if scope is tree.root:
        return max(last_success.values(), default=-1) >= record.end
    return last_success.get(scope.state, -1) >= record.end and scope.begun < record.end
