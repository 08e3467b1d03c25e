"""The config's rules for a state: `next`, `requires` and `max_attempts`."""

from collections.abc import Iterator

from otel_handoff._checks.check import Check
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.steps import StepNode


def approval_detail(required: str) -> str:
    return f"ran before {required} had ended well"


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree, run, states = evidence.tree, evidence.run, evidence.tree.rules.states
    top = tree.root.record
    # An approval may lie in an earlier turn, or in the calling process.
    sees_approvals = evidence.whole or not (run.session or run.resumed or top.after or (top.entry and top.parent_id))
    refused = {step for outcome, step in evidence.outcomes if outcome.result == "failed"}
    first_success: dict[str, int] = {}
    for node in tree.steps:
        if node.ending == "well" and node not in refused:
            first_success[node.state] = min(node.end, first_success.get(node.state, node.end))
    numbers: dict[StepNode | None, int] = {}

    for node in tree.steps:
        sender = states.get(node.source)
        certain = node.basis != "ambiguous" and node.attempt_kind != "retry"
        if sender is not None and sender.next is not None and certain and node.state not in sender.next:
            yield Problem("unexpected_transition", node, f"{node.source} -> {node.state} is not in `next`", "bad_input")

        own = states.get(node.state)
        if own is None:
            continue
        if sees_approvals and node.ending != "paused":
            for required in own.requires:
                if first_success.get(required, node.start + 1) > node.start:
                    yield Problem("missing_approval", node, approval_detail(required), "bad_input")
        if own.max_attempts is not None:
            retries = node.previous is not None and node.previous.state == node.state
            before = numbers.get(node.previous, 0) if retries else 0
            numbers[node] = max(before + 1, node.record.attempt.number if node.record.attempt else 0)
            if before <= own.max_attempts < numbers[node]:
                yield Problem("max_attempts", node, f"took more than {own.max_attempts} attempts")


CHECK = Check(
    rules=("unexpected_transition", "missing_approval", "max_attempts"),
    run=lambda evidence: of_run(evidence) if evidence.tree.rules.states else (),
)
