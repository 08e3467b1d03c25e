"""What a closed run adds to the counters."""

from collections.abc import Iterator

from otel_handoff import _names as names
from otel_handoff._engine.records import FAILED
from otel_handoff._engine.runs import Run


def counts(run: Run, *, skip_loops: bool = False) -> Iterator[tuple[names.Metric, tuple[str, ...], int]]:
    """Each metric with its label values, in the catalogue's order, and the amount. Live, loops are counted at once."""
    workflow = run.workflow
    yield names.RUNS, (workflow, run.result), 1
    for transition in run.transitions:
        yield names.TRANSITIONS, (workflow, transition.source, transition.target), transition.count
    if run.result == "failed" and run.fault is not None:
        yield names.FAILURES, (workflow, run.fault.source, run.fault.target, run.fault.cause), 1
    for fault in run.faults:
        yield names.FAULTS, (workflow, fault.source, fault.target, fault.cause, fault.resolution), 1
    for step in run.steps:
        yield names.PAYLOAD_CHECKS, (workflow, step.state, step.payload), 1
        if step.attempt_kind:
            result = "failed" if step.ending in FAILED else "ok"
            yield names.RETRIES, (workflow, step.state, step.attempt_kind, result), 1
    for outcome in run.outcomes:
        yield names.OUTCOMES, (workflow, outcome.state, outcome.result), 1
    for finding in run.findings:
        if not (skip_loops and finding.rule == "loop"):
            yield names.FINDINGS, (workflow, finding.state, finding.rule), 1
