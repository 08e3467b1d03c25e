"""Links retries and fallbacks to what they follow, and marks what they heal."""

from otel_handoff._engine.error_paths import repeats
from otel_handoff._engine.records import FAILED, Finding
from otel_handoff._engine.tree import StepNode, Tree


def link_attempts(tree: Tree, faulty: set[int]) -> list[Finding]:
    """`faulty` holds the indexes of the steps with a silent fault. Returns the `invalid_attempt` findings."""
    declared = [node for node in tree.steps if _is_declared(node)]
    findings = _link_declared(declared, faulty) if declared else []
    _infer(tree)
    for node in tree.steps:
        previous = node.previous
        if previous is not None and previous.state == node.state and node.basis != "declared":
            node.source, node.source_node, node.basis = previous.source, previous.source_node, previous.basis
    return findings


def _is_declared(node: StepNode) -> bool:
    attempt = node.record.attempt
    return attempt is not None and bool(
        attempt.operation_id or attempt.attempt_id or attempt.retry_of or attempt.fallback_of
    )


def _infer(tree: Tree) -> None:
    """A step retries the previous step of its state and scope if that had failed. A success is never retried."""
    if not any(node.ending in FAILED for node in tree.steps):
        return
    latest: dict[tuple[int, str, str], StepNode] = {}
    retries = []
    raised = _raised_by_scopes(tree)
    for node in tree.steps:
        assert node.scope is not None
        record = node.record
        key = (node.scope.index, node.state, record.task)
        previous, latest[key] = latest.get(key), node
        if previous is None or previous.ending not in FAILED or previous.end > node.start:
            continue
        if _is_declared(node) or _is_declared(previous):
            continue
        if node.batch and node.batch == previous.batch and not record.task:
            continue
        if record.side_effect and not (record.digest and record.digest == previous.record.digest):
            continue
        if previous in raised and record.digest and previous.record.digest not in ("", record.digest):
            continue  # It is another item of a fan-out, which began after the first had failed.
        node.previous, node.attempt_kind = previous, "retry"
        retries.append(node)
    for node in reversed(retries):
        assert node.previous is not None
        node.previous.healed = node.ending == "well" or node.healed


def _raised_by_scopes(tree: Tree) -> set[StepNode]:
    """In each scope that failed, the last step whose error it repeats."""
    last = {
        node.scope: node
        for node in tree.steps
        if node.ending in FAILED and node.scope and node.scope.ending in FAILED
        if repeats(node.scope.record, node.record)
    }
    return set(last.values())


class _Try:
    """One attempt. It may hold several steps."""

    def __init__(self, first: StepNode) -> None:
        assert first.record.attempt is not None
        self.identity = first.record.attempt
        self.nodes = [first]
        self.follows: list[_Try] = []
        self.healed = False


def _link_declared(nodes: list[StepNode], faulty: set[int]) -> list[Finding]:
    findings = []
    tries: list[_Try] = []
    by_id: dict[tuple[str, str], _Try] = {}
    anywhere: dict[str, _Try] = {}
    operations: dict[str, list[_Try]] = {}
    failed_operations: set[str] = set()
    latest: dict[tuple[str, str], StepNode] = {}
    seen: set[tuple[str, str, str]] = set()

    def invalid(node: StepNode, detail: str) -> None:
        findings.append(Finding("invalid_attempt", node.state, None, detail, (node.record.span_id,)))

    for node in nodes:
        attempt = node.record.attempt
        assert attempt is not None
        operation = attempt.operation_id
        current = by_id.get((operation, attempt.attempt_id))
        if current is not None and (operation, attempt.attempt_id, node.state) in seen:
            earlier = latest[operation, node.state]
            # An attempt may call a state twice with other arguments, but it does not go on after a failure.
            if earlier.ending in FAILED or attempt != current.identity or earlier.record.digest == node.record.digest:
                invalid(node, "an attempt id is repeated")
                current = None
        seen.add((operation, attempt.attempt_id, node.state))

        if current is not None:
            current.nodes.append(node)
        else:
            current = _Try(node)
            if attempt.retry_of:
                named = by_id.get((operation, attempt.retry_of)) or anywhere.get(attempt.retry_of)
                if named is None:
                    invalid(node, "retry_of names no earlier attempt")
                else:
                    current.follows.append(named)
            if operation in operations:
                current.follows.append(operations[operation][-1])
            if attempt.fallback_of:
                if attempt.fallback_of not in failed_operations:
                    invalid(node, "a fallback with no failure before it")
                current.follows += operations.get(attempt.fallback_of, [])[-1:]
            tries.append(current)
            if operation:
                operations.setdefault(operation, []).append(current)
            if attempt.attempt_id:
                by_id[operation, attempt.attempt_id] = anywhere[attempt.attempt_id] = current

        before = latest.get((operation, node.state)) if operation else None
        if before is not None and before is not current.nodes[0] and before not in current.nodes[-2:]:
            node.previous = before
        elif current.follows and node is current.nodes[0]:
            node.previous = current.follows[0].nodes[-1]
        if node is current.nodes[0]:
            is_first = len(operations.get(operation, ())) <= 1
            if attempt.fallback_of and is_first:
                node.attempt_kind = "fallback"
            elif current.follows or attempt.retry_of or attempt.number > 1:
                node.attempt_kind = "retry"
        latest[operation, node.state] = node
        if node.ending in FAILED or node.ending == "cancelled" or node.index in faulty:
            failed_operations.add(operation)

    for current in reversed(tries):
        if current.healed or all(node.ending == "well" for node in current.nodes):
            for earlier_try in current.follows:
                earlier_try.healed = True
        for node in current.nodes:
            node.healed = current.healed
    return findings
