"""Notices a cycle of states that repeats, in constant time and memory per step."""

from collections import deque

from otel_handoff._checks.check import Check
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Rules
from otel_handoff._engine.steps import StepNode

LONGEST_CYCLE = 16
BLIND_ROUNDS = 50
"""Rounds after which several states that pass control around are a loop, where their arguments are not known."""


class Cycle:
    """Counts the rounds of the cycle at the end of a sequence."""

    __slots__ = ("_last", "_position", "_seen", "_streak", "period")

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], int] = {}
        self._last = ""
        self._position = self._streak = self.period = 0

    def rounds_with(self, item: str) -> int:
        # Pairs, so that a supervisor that comes twice in each round does not hide the cycle.
        pair, self._last = (self._last, item), item
        self._position += 1
        period = self._position - self._seen.get(pair, -LONGEST_CYCLE)
        if len(self._seen) > 8 * LONGEST_CYCLE:
            self._seen = {key: at for key, at in self._seen.items() if self._position - at <= LONGEST_CYCLE}
        self._seen[pair] = self._position
        if period > LONGEST_CYCLE:
            self._streak = self.period = 0
            return 1
        self._streak = self._streak + 1 if period == self.period else 1
        self.period = period
        return (self._streak + 1) // period + 1


_IDLE = Cycle()


class LoopWatch:
    """Watches the steps of one scope, in order of their end. It reports one loop at most."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._calls = self._states = _IDLE
        self._recent: deque[StepNode] = deque(maxlen=2 * LONGEST_CYCLE)
        self._fresh: set[str] | None = set() if rules.loop_limit is None else None
        self._blind = self._count = 0
        self.seen = 0
        self.found: Problem | None = None

    def see(self, node: StepNode) -> Problem | None:
        recent = self._recent
        # Retries have their own rule, and parallel copies of a step are no cycle.
        if self.found or (recent and node.begun < recent[-1].end):
            return None
        recent.append(node)
        # While every step has new arguments there can be no loop, and a set is much cheaper than counting rounds.
        fresh, digest = self._fresh, node.record.digest
        if fresh is not None and digest and digest not in fresh:
            if len(fresh) > 8 * LONGEST_CYCLE:
                fresh = self._fresh = {earlier.record.digest for earlier in recent}
            fresh.add(digest)
            return None
        if self._calls is _IDLE:
            self._calls, self._states, self._fresh = Cycle(), Cycle(), None
            for earlier in list(recent)[:-1]:
                self._count_round(earlier)
        return self._count_round(node)

    def _count_round(self, node: StepNode) -> Problem | None:
        digest = node.record.digest
        self._count += 1
        self._blind = 0 if digest else self._blind + 1

        rounds = self._calls.rounds_with(node.state + digest if digest else str(self._count))
        if rounds >= self._rules.loop_repeats:
            return self._report(self._calls.period, f"{rounds} times with equal arguments")
        rounds, period, limit = self._states.rounds_with(node.state), self._states.period, self._rules.loop_limit
        if limit is not None:
            return self._report(period, f"more than {limit} times") if rounds > limit else None
        if period > 1 and rounds >= BLIND_ROUNDS and self._blind >= BLIND_ROUNDS * period:
            return self._report(period, f"{rounds} times, with arguments that cannot be compared")
        return None

    def _report(self, period: int, how: str) -> Problem:
        cycle = list(self._recent)[-period:]
        names = " -> ".join(node.state for node in (*cycle, cycle[0]))
        spans = tuple(node.record.span_id for node in cycle)
        self.found = Problem("loop", cycle[-1], f"{names} ran {how}", span_ids=spans)
        return self.found


def new_loop_in(scope: StepNode, rules: Rules) -> Problem | None:
    """Watches the steps that have ended well in a scope since it was last asked."""
    history, watch = scope.history, scope.loop_watch
    if history is None or (watch is None and history.count < rules.shortest_loop):
        return None
    if watch is None:
        watch = scope.loop_watch = LoopWatch(rules)
    unseen, watch.seen = history.count - watch.seen, history.count
    for node in history.nodes[-unseen:] if unseen else ():
        if watch.see(node):
            return watch.found  # type: ignore[no-any-return]
    return None


def of_run(evidence: Evidence) -> list[Problem]:
    tree = evidence.tree
    if len(tree.steps) < tree.rules.shortest_loop:
        return []
    scopes = [scope for scope in (tree.root, *tree.steps) if scope.history is not None]
    for scope in scopes:
        new_loop_in(scope, tree.rules)
    return [scope.loop_watch.found for scope in scopes if scope.loop_watch is not None and scope.loop_watch.found]


CHECK = Check(rules=("loop",), run=of_run)
