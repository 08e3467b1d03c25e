"""Side effects that may have happened twice."""

from otel_handoff._checks.check import Check
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Finding
from otel_handoff._engine.runs import Step


def key_of(step: Step) -> str:
    return step.attempt.idempotency_key if step.attempt else ""


def identities(step: Step, *, by_arguments: bool = True) -> list[tuple[str, str, str]]:
    """What makes two calls of a side-effect state the same piece of work."""
    found = []
    if step.attempt and step.attempt.operation_id:
        found.append((step.state, "operation id", step.attempt.operation_id))
    if step.digest and by_arguments:
        found.append((step.state, "arguments", step.digest))
    return found


def acted(step: Step) -> bool:
    """False for a call that waits for approval."""
    return step.side_effect and step.ending != "paused"


class Ledger:
    """The side effects so far. Each new one costs O(1)."""

    def __init__(self) -> None:
        self._done: dict[tuple[str, str, str], Step] = {}
        self._unsure: dict[tuple[str, str, str], Step] = {}
        self._keys: set[tuple[tuple[str, str, str], str]] = set()

    def add(self, step: Step) -> None:
        for identity in identities(step):
            if step.ending == "well":
                self._done[identity] = step
            elif step.ending != "error":
                self._unsure[identity] = step
            if step.ending != "error" and (key := key_of(step)):
                self._keys.add((identity, key))

    def repeat_by(self, step: Step, *, by_arguments: bool = True) -> Finding | None:
        """The finding, if `step` repeats an earlier call with no shared idempotency key."""
        known = identities(step, by_arguments=by_arguments)
        if any((identity, key_of(step)) in self._keys for identity in known):
            return None
        for calls in (self._done, self._unsure):
            for identity in known:
                earlier = calls.get(identity)
                if earlier is not None and not _differ_within_attempt(earlier, step):
                    return _finding(earlier, step, identity[1])
        return None


def _differ_within_attempt(earlier: Step, step: Step) -> bool:
    """One attempt may send two different emails."""
    if not (earlier.attempt and step.attempt and step.attempt.attempt_id):
        return False
    return earlier.attempt.attempt_id == step.attempt.attempt_id and earlier.digest != step.digest


def _finding(earlier: Step, step: Step, shared: str) -> Finding:
    if earlier.ending == "well" and earlier.end <= step.start:
        rule, fate = "duplicate_effect", "had succeeded"
    else:
        fates = {"timeout": "timed out", "cancelled": "was cancelled", "open": "never ended"}
        rule, fate = "possible_duplicate", fates.get(earlier.ending, "was still running")
    keys = "another idempotency key" if key_of(step) and key_of(earlier) else "no shared idempotency key"
    detail = f"ran again with the same {shared} and {keys} after a call that {fate}"
    return Finding(rule, step.state, None, detail, (earlier.span_id, step.span_id))


def of_run(evidence: Evidence) -> list[Problem]:
    steps, problems = evidence.run.steps, []
    ledger = None
    for index, step in enumerate(steps):
        if not (step.side_effect and acted(step)):
            continue
        node, ledger = evidence.tree.steps[index], ledger or Ledger()
        finding = ledger.repeat_by(step) or (node.previous and _unkeyed_retry(steps[node.previous.index], step))
        if finding:
            problems.append(Problem(finding.rule, node, finding.detail, span_ids=finding.span_ids))
        ledger.add(step)
    return problems


def _unkeyed_retry(before: Step, step: Step) -> Finding | None:
    retried = before.state == step.state and before.ending == "error" and acted(before)
    if not retried or (key_of(step) and key_of(step) == key_of(before)):
        return None
    keys = "a changed idempotency key" if key_of(step) and key_of(before) else "no idempotency key"
    detail = f"retried after an error with {keys}"
    return Finding("unkeyed_retry", step.state, None, detail, (before.span_id, step.span_id))


CHECK = Check(rules=("duplicate_effect", "possible_duplicate", "unkeyed_retry"), run=of_run)
