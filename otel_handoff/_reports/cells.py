"""One cell of the matrix: its counts, and the rate that they support."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field

from otel_handoff._engine.runs import Fault, Run, Transition
from otel_handoff._names import OTHER, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.stats import wilson
from otel_handoff._rules import RULES

MAX_FAILURE_MODES = 50
"""Distinct failure modes of one cell; later ones count as `(other)`."""
MAX_ERROR_KINDS = 50
"""The same for its error types."""

Pair = tuple[str, str]
Key = TypeVar("Key", bound=str | tuple[str, ...])


class ErrorKind(NamedTuple):
    """What failed."""

    error_type: str
    origin: str

    @property
    def is_providers(self) -> bool:
        """A model call failed, as in an outage. A reply that breaks one of our rules is its agent's to fix."""
        return self.origin == "model" and self.error_type not in RULES


OTHER_ERRORS = ErrorKind(OTHER, OTHER)


class Cell(Struct):
    """The counts at one pair of states. A run fails in one cell, but may have faults in many."""

    source: str
    target: str
    failures: int = 0
    faults: int = 0
    healed: int = 0
    absorbed: int = 0
    overruled: int = 0
    """Faults that nothing resolved, in runs that a label says did not fail."""
    transitions: int = 0
    runs: int = 0
    """Runs that took this transition, however often."""
    recovered: int = 0
    """Recovered runs whose first fault lay here."""
    other_runs: int = 0
    """Runs with a fault here that did not fail here."""
    rated_failures: int = 0
    """Failures of runs that took this transition. A label may name a pair that its run never took."""
    causeless: int = 0
    """Failures that only a label shows. In `causes` they count as `outcome`."""
    ambiguous: int = 0
    nanoseconds: int = 0
    tokens: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    errors: Counter[ErrorKind] = field(default_factory=Counter)
    caught_errors: Counter[ErrorKind] = field(default_factory=Counter)
    failure_modes: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)

    def add_failure(self, run: Run, took_it: bool) -> None:
        self.failures += 1
        self.rated_failures += took_it
        self.ambiguous += run.source == "derived" and run.basis == "ambiguous"
        self.nanoseconds += max(0, run.end - run.start)
        self.tokens += run.tokens
        self.sources[run.source] += 1
        if run.cause:
            self.causes[run.cause] += 1
            self.causeless += known_cause(run) is None
        count_errors(self.errors, errors_of(run))
        if run.failure_mode:
            count_capped(self.failure_modes, {run.failure_mode: 1}, MAX_FAILURE_MODES, OTHER)

    def add_fault(self, fault: Fault, run: Run) -> None:
        self.faults += 1
        if fault.resolution == "healed":
            self.healed += 1
        elif fault.resolution == "absorbed":
            self.absorbed += 1
        elif run.result != "failed":
            self.overruled += 1
        else:
            return
        count_errors(self.caught_errors, errors_of(fault))

    def absorb(self, other: "Cell") -> None:
        """Adds the counts of a cell of other runs."""
        for name in self.__struct_fields__:
            if isinstance(theirs := getattr(other, name), int):
                setattr(self, name, getattr(self, name) + theirs)
        if other.faults or other.failures:
            self.causes.update(other.causes)
            self.sources.update(other.sources)
            count_errors(self.errors, other.errors)
            count_errors(self.caught_errors, other.caught_errors)
            count_capped(self.failure_modes, other.failure_modes, MAX_FAILURE_MODES, OTHER)

    @property
    def pair(self) -> Pair:
        return self.source, self.target

    @property
    def caught(self) -> int:
        """Faults that failed no run."""
        return self.healed + self.absorbed + self.overruled

    @property
    def known_causes(self) -> Counter[str]:
        return self.causes - Counter(outcome=self.causeless)

    @property
    def no_rate(self) -> str | None:
        """Why there is no rate, or None if there is one."""
        if UNKNOWN in self.pair:
            return "the state is not known"
        if self.target == WORKFLOW_STATE:
            # This transition is counted only when it fails, so its rate would always be near 100%.
            return "it failed outside any step"
        if self.pair == (OTHER, OTHER):
            return "it stands for many pairs"
        if not self.transitions or (self.failures and not self.rated_failures):
            return "labelled, with no transitions to divide by"
        return None

    @property
    def rate(self) -> float | None:
        return None if self.no_rate else self.rated_failures / self.transitions

    @property
    def interval(self) -> tuple[float, float] | None:
        """The rate's 95% interval."""
        return None if self.no_rate else wilson(self.rated_failures, self.transitions)

    def to_json(self) -> dict[str, Any]:
        interval = self.interval
        return {
            "from": self.source,
            "to": self.target,
            "failures": self.failures,
            "faults": self.faults,
            "healed": self.healed,
            "absorbed": self.absorbed,
            "transitions": self.transitions or None,
            "rate": self.rate,
            "interval": interval and list(interval),
            "rated_failures": 0 if self.no_rate else self.rated_failures,
            "no_rate": self.no_rate,
            "recovered": self.recovered,
            "ambiguous": self.ambiguous,
            "causes": ranked(self.causes),
            "errors": errors_json(self.errors, "runs"),
            "caught_errors": errors_json(self.caught_errors, "faults"),
            "failure_modes": ranked(self.failure_modes),
            "sources": ranked(self.sources),
            "seconds": self.nanoseconds / 1e9,
            "tokens": self.tokens,
        }


def known_cause(run: Run) -> str | None:
    """The cause that a run's spans show. A label's `outcome` only stands in for one."""
    return None if run.cause == "outcome" and run.source != "derived" and not run.error_type else run.cause


def edge_at(run: Run, pair: tuple[str | None, str | None]) -> Fault | Transition | None:
    """The fault, or else the transition, that a pair stands for in a run. A label gives names alone."""
    edges: list[Fault | Transition] = [*([run.fault] if run.fault else []), *run.faults, *run.transitions]
    return next((edge for edge in edges if (edge.source, edge.target) == pair), None)


def errors_of(what: Run | Fault) -> dict[ErrorKind, int]:
    """Its error counted once, or nothing."""
    return {ErrorKind(what.error_type, what.origin): 1} if what.error_type and what.origin else {}


def count_errors(counts: Counter[ErrorKind], more: Mapping[ErrorKind, int]) -> None:
    count_capped(counts, more, MAX_ERROR_KINDS, OTHER_ERRORS)


def count_capped(counts: Counter[Key], more: Mapping[Key, int], most: int, other: Key) -> None:
    """Adds `more` to `counts`. Once that has `most` keys, new ones count as `other`."""
    for key, count in more.items():
        counts[key if key in counts or len(counts) < most else other] += count


def errors_json(errors: Counter[ErrorKind], unit: str) -> list[dict[str, Any]]:
    return [{**kind._asdict(), unit: count} for kind, count in ranked(errors).items()]


def ranked(counts: Counter[Key]) -> dict[Key, int]:
    """The commonest first, and ties by name, so that the order of the runs leaves no mark."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
