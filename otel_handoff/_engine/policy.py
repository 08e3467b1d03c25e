"""Findings on the config's rules for a state: `next`, `requires` and `max_attempts`."""

from otel_handoff._engine.records import Finding, Rules
from otel_handoff._engine.tree import StepNode, Tree


def approval_detail(required: str) -> str:
    return f"ran before {required} had ended well"


def check_policy(tree: Tree, rules: Rules, refused: set[int], *, check_approvals: bool) -> list[Finding]:
    """`refused` holds the indexes of the steps with a failed outcome, which approve nothing."""
    findings = []
    first_success: dict[str, int] = {}
    for node in tree.steps:
        if node.ending == "well" and node.index not in refused:
            first_success[node.state] = min(node.end, first_success.get(node.state, node.end))
    numbers: dict[int, int] = {}

    def report(rule: str, node: StepNode, detail: str) -> None:
        findings.append(Finding(rule, node.state, None, detail, (node.record.span_id,)))

    for node in tree.steps:
        sender = rules.states.get(node.source)
        certain = node.basis != "ambiguous" and node.attempt_kind != "retry"
        if sender is not None and sender.next is not None and certain and node.state not in sender.next:
            report("unexpected_transition", node, f"{node.source} -> {node.state} is not in `next`")

        own = rules.states.get(node.state)
        if own is None:
            continue
        if check_approvals and node.ending != "paused":
            for required in own.requires:
                if first_success.get(required, node.start + 1) > node.start:
                    report("missing_approval", node, approval_detail(required))
        if own.max_attempts is not None:
            retries = node.previous is not None and node.previous.state == node.state
            before = numbers.get(node.previous.index, 0) if node.previous is not None and retries else 0
            declared = node.record.attempt.number if node.record.attempt else 0
            numbers[node.index] = max(before + 1, declared)
            if before <= own.max_attempts < numbers[node.index]:
                report("max_attempts", node, f"took more than {own.max_attempts} attempts")
    return findings
