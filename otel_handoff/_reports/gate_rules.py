"""The gate: which runs break which rules, and whether the input as a whole passes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from otel_handoff import _rules
from otel_handoff._analysis.spool import Spool
from otel_handoff._engine.runs import Run
from otel_handoff._reports import run_text
from otel_handoff._reports.cells import Pair

FAILED_RUN = "failed_run"
INCOMPLETE_RUN = "incomplete_run"
RULES = (FAILED_RUN, INCOMPLETE_RUN, *_rules.RULES)
"""The rules that can be chosen. The rest are each switched on by an option of their own."""
DEFAULT_RULES = frozenset(rule for rule in RULES if rule not in _rules.RULES or _rules.RULES[rule].gates)
OBSERVATION = "observation"
RESULT = "result"


@dataclass(frozen=True)
class Policy:
    rules: frozenset[str] = DEFAULT_RULES
    named_rules: frozenset[str] = frozenset()
    """Rules that were asked for by name, which no failure rate excuses."""
    observations: frozenset[str] = frozenset()
    results: frozenset[str] = frozenset()
    max_rates: Mapping[Pair | None, Fraction] = field(default_factory=dict)
    """By transition; under None, that of all runs."""
    behavioral: bool = False
    """Judge by completion and outcomes alone."""


class Breach(NamedTuple):
    rule: str
    where: str
    detail: str
    run_id: str
    trace_id: str
    workflow: str


class Rate(NamedTuple):
    pair: Pair | None
    failures: int
    total: int
    limit: Fraction

    @property
    def passed(self) -> bool:
        # A transition that never happened is more likely misspelt, or untested, than healthy.
        return self.total > 0 and Fraction(self.failures, self.total) <= self.limit


class GatedRun(NamedTuple):
    """One run as the gate saw it."""

    run_id: str
    workflow: str
    start: int
    end: int
    violations: tuple[Breach, ...]


class Gate:
    """Holds each run that is added against a `Policy`. Rates are judged only at the end, by `passed`."""

    def __init__(self, policy: Policy, keep_passing: bool = False) -> None:
        self.policy = policy
        self.results: Counter[str] = Counter()
        self.cases: Spool[GatedRun] = Spool()
        """The runs that break a rule, or all runs under `keep_passing`, in order of their start."""
        self.broken = 0
        """How many runs break a rule."""
        self.outcomes = 0
        self.damage: list[str] = []
        """Why the input cannot be trusted to be whole."""
        self._keep_passing = keep_passing
        self._failures: Counter[Pair | None] = Counter()
        self._totals: Counter[Pair | None] = Counter()

    def add(self, run: Run) -> None:
        self.results[run.result] += 1
        self.outcomes += len(run.outcomes)
        self._totals[None] += 1
        for edge in run.transitions:
            if (edge.source, edge.target) in self.policy.max_rates:
                self._totals[edge.source, edge.target] += edge.count
        rated = []
        if self._has_failed(run):
            pair = (run.last_success or "", run.first_failure or "")
            rated = [key for key in (None, pair) if key in self.policy.max_rates]
            self._failures.update(rated)
        violations = tuple(
            Breach(*broken, run.run_id, run.trace_id, run.workflow) for broken in self._broken(run, bool(rated))
        )
        self.broken += bool(violations)
        if violations or self._keep_passing:
            self.cases.add(run.start, run.run_id, GatedRun(run.run_id, run.workflow, run.start, run.end, violations))

    @property
    def violations(self) -> Iterator[Breach]:
        return (violation for case in self.cases for violation in case.violations)

    @property
    def rates(self) -> list[Rate]:
        return [Rate(key, self._failures[key], self._totals[key], top) for key, top in self.policy.max_rates.items()]

    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.damage and not self.broken and all(rate.passed for rate in self.rates)

    def _has_failed(self, run: Run) -> bool:
        if self.policy.behavioral:
            return _broke_off(run) or run.behavior == "failed" or _labelled_failed(run)
        return run.result == "failed"

    def _broken(self, run: Run, rated: bool) -> Iterator[tuple[str, str, str]]:
        """Rule, place and detail. The failure of a `rated` run is left to the rate's limit."""
        policy = self.policy
        failed = _labelled_failed(run) if policy.behavioral else run.result == "failed"
        last_step = f"after {run.steps[-1].state}" if run.steps else run.workflow
        if FAILED_RUN in policy.rules and failed and not rated:
            yield FAILED_RUN, run_text.pair(run), run.why
        if INCOMPLETE_RUN in policy.rules:
            if run.result == "incomplete":
                yield INCOMPLETE_RUN, last_step, "Its root span never ended, or is not in the input."
            elif policy.behavioral and _broke_off(run) and not rated:
                yield INCOMPLETE_RUN, run_text.pair(run) or last_step, f"It broke off before its end. {run.why}".strip()
        if run.result in policy.results:
            yield RESULT, f"{run.result}: {run_text.pair(run) or last_step}", run.why

        statuses = policy.observations | ({"failed"} if policy.behavioral and not rated else set())
        for outcome in run.outcomes:
            if outcome.result in statuses:
                yield OBSERVATION, f"{outcome.name} {outcome.result} at {outcome.state}", outcome.failure_mode

        # A rule at the level `fault` gives a finding and the run's failure. It would defeat any rate if both counted.
        excused = {(fault.target, _family(fault.rule)) for fault in run.faults} if rated else set()
        for fault in run.faults:  # An error that only content shows is no finding, but can be asked for by its rule.
            if fault.error_type in policy.named_rules and all(f.rule != fault.error_type for f in run.findings):
                yield fault.error_type, fault.target, fault.what
        for found in run.findings:
            is_excused = (found.state, _family(found.rule)) in excused
            # A rule that this release does not know can only come from a newer one's spans.
            applies = found.rule in policy.rules or (found.rule not in RULES and self._takes_all_findings())
            is_excused = is_excused or _rules.is_suspected(found.rule, found.path)
            if applies and (found.rule in policy.named_rules or not is_excused):
                yield found.rule, run_text.place(found), found.detail

    def _takes_all_findings(self) -> bool:
        return not self.policy.named_rules and not self.policy.rules.isdisjoint(_rules.RULES)


def _family(rule: str) -> str:
    """A payload that breaks two rules is one fault."""
    return "payload" if rule in _rules.PAYLOAD_RULES else rule


def _broke_off(run: Run) -> bool:
    return run.result == "cancelled" or (run.result == "failed" and run.ending not in ("well", "paused"))


def _labelled_failed(run: Run) -> bool:
    return run.result == "failed" and run.source != "derived"
