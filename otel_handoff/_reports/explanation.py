"""Explains one cell: what failed, since when, and what its failing runs share. All of it is association.

Three searches are made, and share one allowance for false claims. Each tries many things, and corrects for that.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from otel_handoff._reports.cell_samples import CellSample, CellSamples, ErrorGroup, Sample, SampledRun, Trait
from otel_handoff._reports.cells import Pair
from otel_handoff._reports.stats import fisher

ONSET_ALPHA, COMMON_ALPHA, SUSPECT_ALPHA = 0.015, 0.02, 0.015
"""Together 5%: the chance of any claim about a cell in which nothing differs."""
MAX_CLAIMS = 20

_DEPLOYED = re.compile(r"version|model|prompt|release|revision|commit|deploy", re.IGNORECASE)

T = TypeVar("T", bound=Hashable)


class Change(NamedTuple):
    attribute: str
    before: str | None
    after: str


class Onset(NamedTuple):
    time: int
    """The start of the first failing run at the higher rate."""
    rate_before: float
    rate_after: float
    changes: list[Change]


class Common(NamedTuple):
    attribute: str
    value: str
    share_of_failing: float
    share_of_passing: float
    p: float


class Suspect(NamedTuple):
    source: str | None
    target: str
    runs: int
    failed: int
    p: float


class Explanation(NamedTuple):
    pair: Pair
    failures: int
    passed: int
    errors: list[tuple[ErrorGroup, int, str]]
    """Each with its number of runs, and the id of the latest."""
    onset: Onset | None
    common: list[Common]
    suspects: list[Suspect]
    unplaced: int
    """The runs with a failed outcome that names no step, which the suspects are about."""
    runs: int
    sampled: bool
    of_caught: bool
    """It is about the runs with a caught fault here, which then stand in `failures`."""

    def to_json(self) -> dict[str, Any]:
        onset = self.onset
        return {
            "from": self.pair[0],
            "to": self.pair[1],
            "failures": self.failures,
            "passed": self.passed,
            "errors": [
                {**kind._asdict(), "message": kind.message or None, "runs": runs, "example": example}
                for kind, runs, example in self.errors
            ],
            "onset": onset and onset.time,
            "rate_before": onset and onset.rate_before,
            "rate_after": onset and onset.rate_after,
            "changed": [change._asdict() for change in onset.changes] if onset else [],
            "common": [each._asdict() for each in self.common],
            "suspects": [
                {"from": each.source, "to": each.target, "runs": each.runs, "failed": each.failed, "p": each.p}
                for each in self.suspects
            ],
            "base_rate": self.unplaced / self.runs if self.unplaced else None,
            "sampled": self.sampled,
            "caught": self.of_caught,
        }


def hottest(samples: CellSamples, *, caught: bool = False) -> Pair | None:
    counts = {pair: (cell.caught if caught else cell.failing).count for pair, cell in samples.cells.items()}
    broken = filter(counts.get, counts)
    return min(broken, key=lambda pair: (-counts[pair], samples.cells[pair].passing.count, pair), default=None)


def explain(samples: CellSamples, pair: Pair, *, caught: bool = False, with_suspects: bool = True) -> Explanation:
    """With `caught`, the runs whose fault here was healed or absorbed are held against those that had none."""
    cell = samples.cells.get(pair) or CellSample()
    failing, passing = (cell.caught, cell.faultless()) if caught else (cell.failing, cell.passing)
    errors = sorted(failing.errors.items(), key=lambda item: (-item[1], item[0]))
    with_suspects &= not caught
    return Explanation(
        pair,
        failing.count,
        passing.count,
        [(group, runs, failing.examples[group][1]) for group, runs in errors],
        _onset(failing, passing),
        _common(failing.rows, passing.rows),
        _suspects(samples) if with_suspects else [],
        samples.unplaced if with_suspects else 0,
        samples.runs,
        len(failing.rows) < failing.count or len(passing.rows) < passing.count,
        caught,
    )


def _more_often(a: int, m: int, b: int, n: int) -> float:
    """The p-value for `a / m` being above `b / n`."""
    return fisher(a, m, b, n) / 2 if a * n > b * m else 1.0


def _standing_out(
    in_failing: Mapping[T, int], in_all: Mapping[T, int], failing: int, passing: int, alpha: float
) -> list[tuple[float, T]]:
    """What failing runs have more often than chance explains, with its p-value adjusted for all that were tried.

    By Tarone's method, what is too rare or too common ever to stand out is not counted as tried. So ids cost nothing.
    """
    if not (failing and passing):
        return []

    @cache
    def least_p(count: int) -> float:
        most = min(count, failing)
        return _more_often(most, failing, count - most, passing)

    floors = sorted(map(least_p, in_all.values()))
    tried = next((k for k, floor in enumerate(floors[1:], 1) if floor > alpha / k), len(floors))
    found = []
    for item, count in in_failing.items():
        if least_p(in_all[item]) <= alpha / tried:
            p = _more_often(count, failing, in_all[item] - count, passing) * tried
            found += [(p, item)] if p <= alpha else []
    return found


def _common(failing: list[SampledRun], passing: list[SampledRun]) -> list[Common]:
    in_failing, in_passing = (_counted(rows) for rows in (failing, passing))
    found = _standing_out(in_failing, in_failing + in_passing, len(failing), len(passing), COMMON_ALPHA)
    claims = [
        Common(*trait, in_failing[trait] / len(failing), in_passing[trait] / len(passing), p) for p, trait in found
    ]
    # Among very small p-values, which round to the same, the wider gap goes first.
    return sorted(claims, key=lambda c: (c.p, c.share_of_passing - c.share_of_failing, c))[:MAX_CLAIMS]


def _counted(rows: list[SampledRun]) -> Counter[Trait]:
    return Counter(trait for row in rows for trait in row.traits)


def _suspects(samples: CellSamples) -> list[Suspect]:
    failed, reached = samples.reached_unplaced, samples.reached
    found = _standing_out(failed, reached, samples.unplaced, samples.runs - samples.unplaced, SUSPECT_ALPHA)
    suspects = [Suspect(*place, reached[place], failed[place], p) for p, place in found]
    return sorted(suspects, key=lambda s: (s.p, s.source is not None, s.source or "", s.target))[:MAX_CLAIMS]


def _onset(all_failing: Sample, all_passing: Sample) -> Onset | None:
    """The failure from which on the rate is most surely higher than before. Each failure is one try."""
    failing, passing = (sorted(sample.rows, key=lambda row: row.start) for sample in (all_failing, all_passing))
    if not (failing and passing):
        return None
    best, passed = (1.0, 0, 0), 0
    for failed, row in enumerate(failing):
        while passed < len(passing) and passing[passed].start < row.start:
            passed += 1
        if (failed or passed) and (not failed or failing[failed - 1].start < row.start):
            after = len(failing) - failed
            best = min(
                best, (_more_often(after, after + len(passing) - passed, failed, failed + passed), failed, passed)
            )
    p, failed, passed = best
    if p * len(failing) > ONSET_ALPHA:
        return None

    def rate(failures: int, passes: int) -> float:
        """Each sampled run stands for several."""
        weighed = failures * all_failing.count / len(failing)
        return weighed / (weighed + passes * all_passing.count / len(passing))

    changes = _changes(failing[:failed] + passing[:passed], failing[failed:])
    return Onset(
        failing[failed].start, rate(failed, passed), rate(len(failing) - failed, len(passing) - passed), changes
    )


def _changes(before: list[SampledRun], failing_after: list[SampledRun]) -> list[Change]:
    """The versions, models and prompts that most failing runs have had since, and hardly any run had before."""
    old, changes = _counted(before), []
    for (key, value), count in sorted(_counted(failing_after).items()):
        if _DEPLOYED.search(key) and count * 2 > len(failing_after) and old[key, value] * 5 <= len(before):
            earlier = [(n, was) for (name, was), n in old.items() if name == key and was != value]
            changes.append(Change(key, max(earlier)[1] if earlier else None, value))
    return changes
