"""What a check is given and what it gives. The rule's level then decides what a problem becomes."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from otel_handoff._engine.attempts import Attempts
from otel_handoff._engine.blame import payload_of
from otel_handoff._engine.error_paths import Error
from otel_handoff._engine.outcomes import Attached
from otel_handoff._engine.records import FAILED, CheckResult, Finding, Record, Rules
from otel_handoff._engine.runs import Cause, Resolution, Run
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._rules import PAYLOAD_RULES, RULES, Level


class Problem(Struct):
    """A broken rule. It becomes a finding, and at the level `fault` also a fault."""

    rule: str
    step: StepNode
    """Where it happened; the root for what lies in no step."""
    detail: str
    """A clause with names, rules and types, and never a value."""
    cause: Cause = "bad_output"
    path: str | None = None
    span_ids: tuple[str, ...] = ()
    """The default is the step's span."""
    level: Level | None = None
    """For evidence that is weaker than the rule's default needs. `[rules]` overrides it, unless it is `firm`."""
    firm: bool = False
    names: str = ""
    """The state that the finding names, where that is not the step's."""

    # How it stands as a fault
    clause: str = ""
    """For the run's explanation, where `detail` does not say enough."""
    what: str = ""
    """The whole of that explanation, where the usual sentence does not fit."""
    target: str = ""
    """A state that never began. The pair is then `step -> target`."""
    source: str = ""
    """With `target`: the sender, where that is not `step`."""
    call: Record | None = None
    """The model call that shows it. The fault's origin is then the model, and its time the call's end."""
    time: int = 0
    """The default is the step's end, or its start for a bad input."""
    resolution: Resolution = "unresolved"
    """A later attempt at the step heals it in any case."""
    raised: bool = False
    """It was raised in the app, so the step's own error is this fault."""
    error: Error | None = None
    """It is about an error that seemed dealt with. As a fault it adds none, and leaves that error unresolved."""

    @property
    def state(self) -> str:
        return self.names or self.target or self.step.state

    @property
    def when(self) -> int:
        usual = self.step.start if self.cause == "bad_input" else self.step.end
        return self.time or (self.call.end if self.call else usual)

    def finding(self) -> Finding:
        return Finding(self.rule, self.state, self.path, self.detail, self.span_ids or (self.step.record.span_id,))


class Evidence(Struct):
    """All that is known of a run that is over, before its verdict."""

    tree: Tree
    run: Run
    """Its steps are those of `tree`, in the same order."""
    attempts: Attempts
    errors: list[Error]
    """Those that began where they stand."""
    outcomes: Attached
    whole: bool
    """False where the earlier turns of its session cannot be seen."""
    problems: list[Problem]
    """What the checks have found so far."""
    signed: frozenset[str]
    """The rules that have a sign on one of its spans."""


StepCheck = Callable[[StepNode, Tree, list[Problem]], Iterable[Problem]]
"""Takes a step that has ended and been placed, and what earlier checks found in it. Live, the tree is not yet whole."""
RunCheck = Callable[[Evidence], Iterable[Problem]]


class Rulebook:
    """The config's rules, and the checks that apply them."""

    def __init__(
        self, rules: Rules, step_checks: Sequence[StepCheck], run_checks: Sequence[tuple[RunCheck, tuple[str, ...]]]
    ) -> None:
        """Each run check comes with the rules, if any, of which it needs a sign."""
        self.rules, self._step_checks, self._run_checks = rules, step_checks, run_checks
        self._due = lru_cache(maxsize=256)(self._find_due)

    def _find_due(self, signed: frozenset[str]) -> list[RunCheck]:
        return [check for check, needed in self._run_checks if not (needed and signed.isdisjoint(needed))]

    def check_run(self, evidence: Evidence) -> None:
        """Adds to its problems those of the run checks that can find something."""
        for check in self._due(evidence.signed):
            for problem in check(evidence):
                self._keep(problem, evidence.problems)

    def check_step(self, node: StepNode, tree: Tree) -> list[Problem]:
        """For a step that `has_evidence`."""
        found: list[Problem] = []
        for check in self._step_checks:
            for problem in check(node, tree, found):
                self._keep(problem, found)
        for sign in node.record.signs:
            if sign.fails and self.rules.level(sign.rule, node.state) == "warn":
                found.append(Problem(sign.rule, node, RULES[sign.rule].meaning, level="warn"))
        return found

    def _keep(self, problem: Problem, kept: list[Problem]) -> None:
        """Settles a problem's level, and adds it to `kept` unless that is `off`."""
        level = self.rules.level(problem.rule, problem.state, problem.level)
        if level != "off":
            problem.level = problem.level if problem.firm else level
            kept.append(problem)


def has_evidence(node: StepNode) -> bool:
    """False for a step in which no step check can find anything, as most decorated steps are."""
    record = node.record
    return bool(record.violations or record.marks or record.signs or node.calls or node.announced)


def payload_result(node: StepNode, problems: Iterable[Problem]) -> CheckResult:
    for problem in problems:
        if problem.rule in PAYLOAD_RULES:
            return "violated"
    if node.record.checked or payload_of(node, "input").checked or payload_of(node, "output").checked:
        return "passed"
    return "unchecked"


def first_cause(node: StepNode, problems: Iterable[Problem]) -> str:
    """What went wrong in a step first, as far as its own end shows; empty if nothing did."""
    causes: list[tuple[int, str]] = [(p.when, p.cause) for p in problems if p.level == "fault" and not p.target]
    if node.ending in FAILED:
        causes.append((node.end, node.ending))
    return min(causes, key=lambda cause: cause[0])[1] if causes else ""
