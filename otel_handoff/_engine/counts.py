"""The one home of counting: what a run, a finding, an outcome or a loss adds to which counter, under which labels."""

from collections.abc import Container

from otel_handoff import _names as names
from otel_handoff._engine.records import FAILED, Outcome
from otel_handoff._engine.runs import Run
from otel_handoff._rules import is_suspected

Labels = tuple[str, ...]
"""Label values, in the order of the metric's `labels`."""
Count = tuple[names.Metric, Labels, int]


def counts(run: Run, *, counted_early: Container[str] = ()) -> list[Count]:
    """What a closed run adds, less its findings of the rules in `counted_early`."""
    workflow = run.workflow
    found: list[Count] = [(names.RUNS, (workflow, run.result), 1)]
    found += [(names.TRANSITIONS, (workflow, t.source, t.target), t.count) for t in run.transitions]
    for fault in run.faults:
        where, what = (workflow, fault.source, fault.target), (fault.error_type, fault.origin)
        found.append((names.FAULTS, (*where, fault.cause, fault.resolution, *what), 1))
        if fault.rule == "swallowed_error":
            found.append((names.SWALLOWED, where, 1))
    if run.result == "failed" and (first := run.fault) is not None:
        labels = (workflow, first.source, first.target, first.cause, first.error_type, first.origin)
        found.append((names.FAILURES, labels, 1))
    for step in run.steps:
        found.append((names.PAYLOAD_CHECKS, (workflow, step.state, step.payload), 1))
        if step.attempt_kind:
            result = "failed" if step.ending in FAILED else "ok"
            found.append((names.RETRIES, (workflow, step.state, step.attempt_kind, result), 1))
    for outcome in run.outcomes:
        found.append(outcome_count(workflow, outcome))
    for finding in run.findings:
        if is_suspected(finding.rule, finding.path):
            found.append(finding_count(workflow, finding.state, "suspected_loop"))
        elif finding.rule not in counted_early:
            found.append(finding_count(workflow, finding.state, finding.rule))
    return found


def finding_count(workflow: str, state: str, rule: str) -> Count:
    return names.FINDINGS, (workflow or names.UNKNOWN, state, rule), 1


def outcome_count(workflow: str, outcome: Outcome) -> Count:
    return names.OUTCOMES, (workflow or names.UNKNOWN, outcome.state or names.UNKNOWN, outcome.result), 1


def refusal_count(reason: str) -> Count:
    return names.REFUSALS, (reason,), 1


def loss_count(reason: str, n: int) -> Count:
    return names.LOST, (reason,), n
