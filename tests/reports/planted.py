"""Simulated traffic for `explain`: runs with many attributes, of which at most one makes them fail."""

import random

from otel_handoff._engine.runs import NO_STEP, Fault, Run, Step, Transition
from otel_handoff._reports.cell_samples import CellSamples
from otel_handoff._reports.explanation import explain

PAIR = ("triage", "billing")
VALUES = {"tenant": 5, "region": 3, "plan": 2, "prompt.version": 4, "channel": 8, "locale": 20, "user.id": 10**6}
EARLIER = ("greet", "verify", "lookup", "search")


def run_of(number, attributes, earlier, failed, outcome_failed=False):
    states, start = [*earlier, *PAIR], number * 100
    run = Run(run_id=f"{number:032x}", trace_id="", workflow="w", result="ok", start=start, end=start + 99)
    run.attributes = {key: {value: start} for key, value in attributes.items()}
    for index, (before, state) in enumerate(zip(["(start)", *states], states, strict=False)):
        began = start + 10 * index
        run.steps.append(Step(state, "agent", str(index), NO_STEP, began, began + 5, "well", before, "order"))
        run.transitions.append(Transition(before, state, index - 1, index))
    if outcome_failed:
        run.faults.append(Fault("(unknown)", "(unknown)", "outcome", "unresolved", run.end))
    if failed:
        run.fault = Fault(*PAIR, "error", "unresolved", run.end, len(states) - 2, len(states) - 1)
        run.faults.append(run.fault)
        run.result, (run.last_success, run.first_failure) = "failed", PAIR
        run.error_type, run.origin = "RateLimitError", "model"
    return run


def simulate(seed, rate_of, failures=30, outcomes=0.0):
    """Runs until so many have failed. `rate_of(number, attributes, earlier)` is a run's chance of failing."""
    chance, samples, number = random.Random(seed), CellSamples(), 0
    while failures:
        attributes = {key: str(chance.randrange(count)) for key, count in VALUES.items()}
        earlier = [state for state in EARLIER if chance.random() < 0.3]
        failed = chance.random() < rate_of(number, attributes, earlier)
        samples.add(run_of(number, attributes, earlier, failed, chance.random() < outcomes))
        number, failures = number + 1, failures - failed
    return explain(samples, PAIR)


def false_claims(trials):
    found = (simulate(seed, lambda *_: 0.15, outcomes=0.2) for seed in range(trials))
    return sum(bool(each.onset or each.common or each.suspects) for each in found) / trials


CAUSES = {
    ("tenant", "3"): lambda number, attributes, earlier: 0.4 if attributes["tenant"] == "3" else 0.04,
    ("earlier step", "verify"): lambda number, attributes, earlier: 0.4 if "verify" in earlier else 0.04,
}


def named_first(cause, trials):
    found = (simulate(seed, CAUSES[cause]).common for seed in range(trials))
    return sum(bool(common) and common[0][:2] == cause for common in found) / trials


if __name__ == "__main__":
    print(f"a claim about noise: {false_claims(2000):.1%}")
    for cause in CAUSES:
        print(f"{cause} named first: {named_first(cause, 1000):.1%}")
