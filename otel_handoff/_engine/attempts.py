"""Links retries and fallbacks to what they follow, and marks what they heal."""

from otel_handoff._engine.error_paths import repeats
from otel_handoff._engine.records import FAILED, Attempt
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree


class Attempts:
    """The attempts of one run. Declared identity always wins; without it, a retry is inferred."""

    __slots__ = ("_inferred", "declared")

    def __init__(self) -> None:
        self.declared: Declared | None = None
        self._inferred: list[StepNode] = []

    def __len__(self) -> int:
        return len(self._inferred) + (self.declared.steps if self.declared else 0)

    def link(self, node: StepNode) -> None:
        """Sets the attempt before a step. Steps come in order of start, and again if their identity changes."""
        record, scope = node.record, node.scope
        if node.linked == record.attempt:
            return
        node.linked = record.attempt
        assert scope is not None
        if scope.latest is None:
            scope.latest = {}
        key = (node.state, record.task)
        previous, scope.latest[key] = scope.latest.get(key), node
        if record.attempt is not None and _is_declared(record.attempt):
            node.previous, node.attempt_kind = None, ""
            self.declared = self.declared or Declared()
            self.declared.link(node, record.attempt)
        elif previous is not None and previous.ending in FAILED and _retries(node, previous):
            node.previous, node.attempt_kind = previous, "retry"
            self._inferred.append(node)

    def heal(self, tree: Tree) -> None:
        """Once the run is over: marks the attempts that a later one made good."""
        if self.declared is not None:
            self.declared.heal()
        raised = _raised_by_scopes(tree) if self._inferred else set()
        for node in reversed(self._inferred):
            previous, digest = node.previous, node.record.digest
            assert previous is not None
            if previous in raised and digest and previous.record.digest not in ("", digest):
                node.previous, node.attempt_kind = None, ""  # It was another item of a fan-out.
            else:
                previous.healed = node.ending == "well" or node.healed


def _is_declared(attempt: Attempt | None) -> bool:
    return attempt is not None and bool(
        attempt.operation_id or attempt.attempt_id or attempt.retry_of or attempt.fallback_of
    )


def _retries(node: StepNode, failed: StepNode) -> bool:
    """Whether a step retries the previous step of its state and scope, which failed."""
    record = node.record
    if failed is node or failed.end > node.start or _is_declared(failed.record.attempt):
        return False
    if node.batch and node.batch == failed.batch and not record.task:
        return False
    return not record.side_effect or (bool(record.digest) and record.digest == failed.record.digest)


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

    def __init__(self, first: StepNode, identity: Attempt) -> None:
        self.identity = identity
        self.nodes = [first]
        self.follows: list[_Try] = []
        self.healed = False


class Declared:
    """The attempts whose spans say which operation they belong to."""

    def __init__(self) -> None:
        self.steps = 0
        self.tries: list[_Try] = []
        self.mistakes: list[tuple[StepNode, str]] = []
        """Steps whose identity cannot be right, and why."""
        self._by_id: dict[tuple[str, str], _Try] = {}
        self._anywhere: dict[str, _Try] = {}
        self._operations: dict[str, list[_Try]] = {}
        self._latest: dict[tuple[str, str], StepNode] = {}
        self._seen: set[tuple[str, str, str]] = set()

    def link(self, node: StepNode, attempt: Attempt) -> None:
        self.steps += 1
        operation = attempt.operation_id
        current = self._by_id.get((operation, attempt.attempt_id))
        if current is not None and (operation, attempt.attempt_id, node.state) in self._seen:
            earlier = self._latest[operation, node.state]
            # An attempt may call a state twice with other arguments, but it does not go on after a failure.
            if earlier.ending in FAILED or attempt != current.identity or earlier.record.digest == node.record.digest:
                self.mistakes.append((node, "an attempt id is repeated"))
                current = None
        self._seen.add((operation, attempt.attempt_id, node.state))
        if current is not None:
            current.nodes.append(node)
        else:
            current = self._begin(node, attempt)

        before = self._latest.get((operation, node.state)) if operation else None
        if before is not None and before is not current.nodes[0] and before not in current.nodes[-2:]:
            node.previous = before
        elif current.follows and node is current.nodes[0]:
            node.previous = current.follows[0].nodes[-1]
        if node is current.nodes[0]:
            if attempt.fallback_of and len(self._operations.get(operation, ())) <= 1:
                node.attempt_kind = "fallback"
            elif current.follows or attempt.retry_of or attempt.number > 1:
                node.attempt_kind = "retry"
        self._latest[operation, node.state] = node

    def _begin(self, node: StepNode, attempt: Attempt) -> _Try:
        operation, current = attempt.operation_id, _Try(node, attempt)
        if attempt.retry_of:
            named = self._by_id.get((operation, attempt.retry_of)) or self._anywhere.get(attempt.retry_of)
            if named is None:
                self.mistakes.append((node, "retry_of names no earlier attempt"))
            else:
                current.follows.append(named)
        current.follows += self._operations.get(operation, [])[-1:]
        if attempt.fallback_of:
            current.follows += self._operations.get(attempt.fallback_of, [])[-1:]
        self.tries.append(current)
        if operation:
            self._operations.setdefault(operation, []).append(current)
        if attempt.attempt_id:
            self._by_id[operation, attempt.attempt_id] = self._anywhere[attempt.attempt_id] = current
        return current

    def heal(self) -> None:
        for current in reversed(self.tries):
            if current.healed or all(node.ending == "well" for node in current.nodes):
                for earlier in current.follows:
                    earlier.healed = True
            for node in current.nodes:
                node.healed = current.healed
