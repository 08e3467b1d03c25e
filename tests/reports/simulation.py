"""How often `compare` calls two samples worse. `python -m tests.reports.simulation` prints docs/compare.md's table."""

import random
from functools import cache

from otel_handoff._reports.comparison import Comparison
from tests.reports.helpers import matrix_of, run_of


@cache
def _run(path, broke):
    return run_of(*path, result="failed" if broke else "ok")


def _walk(rng, path, chance, regression):
    """The run stops at its first failure. A regression adds to the second step's chance."""
    for index in range(len(path)):
        if rng.random() < chance + (regression if index == 1 else 0):
            return _run(path[: index + 1], True)
    return _run(path, False)


def pipeline(rng, regression):
    """Five states in a row, each failing 3% of the time."""
    return _walk(rng, ("a", "b", "c", "d", "e"), 0.03, regression)


def router(rng, regression):
    """One of 30 workers, a few busy and most rare, each failing 10% of the time."""
    worker = f"worker-{int(30 * rng.random() ** 3)}"
    path = ("route", worker, "reply")
    return _walk(rng, path, 0.1, regression)


def loops(rng, regression):
    """Most runs are short and fragile; one in twenty goes round 10 to 100 times, and never fails."""
    if rng.random() < 0.05:
        return _run(("think", "act") * rng.randrange(10, 101, 10), False)
    return _walk(rng, ("think", "act", "reply"), 0.1, regression)


SYSTEMS = {system.__name__: system for system in (pipeline, router, loops)}


def share_called_worse(system, runs, trials, regression=0.0):
    rng = random.Random(0)
    worse = 0
    for _ in range(trials):
        before, after = (matrix_of(system(rng, extra) for _ in range(runs)) for extra in (0.0, regression))
        worse += Comparison(before, after).worse
    return worse / trials


if __name__ == "__main__":
    print("| System | Runs a side | Unchanged, called worse | One step 10 points worse, called worse |")
    print("|---|---|---|---|")
    for name, system in SYSTEMS.items():
        for runs in (30, 200, 1000):
            false, true = share_called_worse(system, runs, 1000), share_called_worse(system, runs, 200, 0.1)
            print(f"| {name} | {runs:,} | {false:.1%} | {true:.0%} |", flush=True)
