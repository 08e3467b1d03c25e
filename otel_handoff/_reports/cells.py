"""One cell of the matrix: its counts, and the rate that they support."""

from collections import Counter
from typing import Any

from msgspec import Struct, field

from otel_handoff._engine.runs import Run
from otel_handoff._names import OTHER, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.stats import wilson

MAX_FAILURE_MODES = 50
"""Distinct failure modes of one cell; later ones count as `(other)`."""

Pair = tuple[str, str]


class Cell(Struct):
    source: str
    target: str
    failures: int = 0
    faults: int = 0
    transitions: int = 0
    runs: int = 0
    """Runs that took this transition, however often."""
    recovered: int = 0
    """Recovered runs whose first fault lay here."""
    rated_failures: int = 0
    """Failures of runs that took this transition. A label may name a pair that its run never took."""
    ambiguous: int = 0
    nanoseconds: int = 0
    tokens: int = 0
    causes: Counter[str] = field(default_factory=Counter)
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
        if mode := run.failure_mode:
            fits = mode in self.failure_modes or len(self.failure_modes) < MAX_FAILURE_MODES
            self.failure_modes[mode if fits else OTHER] += 1

    def absorb(self, other: "Cell") -> None:
        """Adds the counts of a cell of other runs."""
        for name in self.__struct_fields__[2:]:
            if theirs := getattr(other, name):
                setattr(self, name, getattr(self, name) + theirs)
        if len(self.failure_modes) > MAX_FAILURE_MODES + 1:
            for mode in [mode for mode in ranked(self.failure_modes) if mode != OTHER][MAX_FAILURE_MODES:]:
                self.failure_modes[OTHER] += self.failure_modes.pop(mode)

    @property
    def pair(self) -> Pair:
        return self.source, self.target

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
            "transitions": self.transitions or None,
            "rate": self.rate,
            "interval": interval and list(interval),
            "rated_failures": 0 if self.no_rate else self.rated_failures,
            "no_rate": self.no_rate,
            "recovered": self.recovered,
            "ambiguous": self.ambiguous,
            "causes": ranked(self.causes),
            "failure_modes": ranked(self.failure_modes),
            "sources": ranked(self.sources),
            "seconds": self.nanoseconds / 1e9,
            "tokens": self.tokens,
        }


def ranked(counts: Counter[str]) -> dict[str, int]:
    """The commonest first, and ties by name, so that the order of the runs leaves no mark."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
