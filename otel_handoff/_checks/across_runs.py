"""What only shows across the runs of one session."""

from collections.abc import Iterable
from operator import attrgetter

from otel_handoff._checks.side_effects import Ledger, acted
from otel_handoff._checks.state_policy import approval_detail
from otel_handoff._engine.records import BY_END, Rules
from otel_handoff._engine.runs import NO_STEP, Run
from otel_handoff._engine.verdict import amend, decide
from otel_handoff._names import START


def needs_session(run: Run, rules: Rules, follow: bool) -> bool:
    """Whether a run can change, or be changed by, the other runs of its session."""
    if run.session is None:
        return False
    if follow or run.result == "paused" or any(step.side_effect for step in run.steps):
        return True
    return any(state.requires for state in rules.states.values())


def link_session(runs: Iterable[Run], rules: Rules, follow: bool = False) -> None:
    """Adds repeats of earlier turns' side effects, and honours their approvals. With `follow`, joins the turns."""
    ledger = Ledger()
    approved: set[str] = set()
    last_state = ""
    for run in sorted(runs, key=attrgetter("start", "run_id")):
        _honour_approvals(run, approved)
        reported = {f.span_ids[-1] for f in run.findings if f.rule in ("duplicate_effect", "possible_duplicate")}
        effects = [step for step in run.steps if acted(step)]
        for step in effects:
            # A user may well ask for the same thing twice, so equal arguments count only in a resumed run.
            finding = ledger.repeat_by(step, by_arguments=run.resumed)
            if finding is not None and step.span_id not in reported:
                amend(run, finding, rules)
        for step in effects:
            ledger.add(step)

        if follow and last_state:
            _carry_on(run, last_state)
        refused = {outcome.state for outcome in run.outcomes if outcome.result == "failed"}
        well = [step for step in run.steps if step.ending == "well"]
        approved.update(approval_detail(step.state) for step in well if step.state not in refused)
        if top_level := [step for step in well if step.scope == NO_STEP]:
            last_state = max(reversed(top_level), key=BY_END).state


def _honour_approvals(run: Run, approved: set[str]) -> None:
    run.findings = [f for f in run.findings if not (f.rule == "missing_approval" and f.detail in approved)]
    missing = {finding.span_ids[-1] for finding in run.findings if finding.rule == "missing_approval"}
    faults = [fault for fault in run.faults if fault.rule != "missing_approval" or fault.span_id in missing]
    if len(faults) < len(run.faults):
        run.faults = faults
        decide(run)


def _carry_on(run: Run, state: str) -> None:
    for step in run.steps:
        if step.predecessor == START:
            step.predecessor = state
    for transition in run.transitions:
        if transition.source == START:
            transition.source = state
    for fault in (*run.faults, *filter(None, [run.fault])):
        if fault.source == START:
            fault.source = state
    if run.last_success == START:
        run.last_success = state
        run.why = f"{run.why.rpartition('; ')[0]}; {state} was the last step of the session's previous turn."
