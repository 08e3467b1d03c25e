"""Judges one run: its result, its pair and its findings."""

from collections.abc import Iterable, Mapping, Sequence

from otel_handoff._engine.attempts import link_attempts
from otel_handoff._engine.effects import check_effects
from otel_handoff._engine.error_paths import assign_timeouts, own_errors
from otel_handoff._engine.faults import Located, Locator
from otel_handoff._engine.loops import LoopWatch
from otel_handoff._engine.order import History, place_steps
from otel_handoff._engine.partition import Part
from otel_handoff._engine.policy import check_policy
from otel_handoff._engine.records import FAILED, Finding, Outcome, OutcomeResult, Rules
from otel_handoff._engine.runs import NO_STEP, Run, Step, Transition
from otel_handoff._engine.silent import Silent, attach_outcomes, check_payloads, payload_of
from otel_handoff._engine.tree import StepNode, Tree
from otel_handoff._engine.unfinished import unfinished
from otel_handoff._names import UNKNOWN

ALL_WELL = "Every step ended well, and no fault was found."
_WORST_FIRST: tuple[OutcomeResult, ...] = ("failed", "unknown", "passed", "skipped")


def judge(part: Part, tree: Tree, rules: Rules, late: Mapping[str, Sequence[Outcome]], *, whole: bool) -> Run:
    """`whole` is false where earlier turns of the run's session cannot be seen."""
    run = _describe(part, tree)
    troubled = any(record.ending != "well" for record in tree.records) or tree.root.ending != "well"
    if troubled:
        assign_timeouts(tree)
    histories = place_steps(tree)

    silent, run.findings = check_payloads(tree)
    violated = {finding.span_ids[0] for finding in run.findings}
    outcomes = attach_outcomes(tree, run.run_id, late.get(run.run_id, ()))
    failures = [(outcome, node) for outcome, node in outcomes if outcome.result == "failed"]
    for outcome, node in failures:
        if node is not None:
            silent.append(Silent(node, "outcome", f"the outcome {outcome.name} failed", False, outcome.failure_mode))
    run.findings += link_attempts(tree, {fault.node.index for fault in silent})

    locator = Locator(tree, histories)
    errors = own_errors(tree) if troubled else []
    locator.add_steps(errors, silent)
    for outcome, node in failures:
        if node is None:
            locator.add_outcome(outcome, run.end)
    stop = unfinished(tree, [error.time for error in errors]) if troubled else None
    if tree.handoffs:
        run.findings += locator.add_handoffs(finished=stop is None)

    if stop is not None:
        run.result, run.why = stop
    if locator.faults:
        _decide(run, locator.faults)
    if outcomes:
        run.outcomes = [outcome for outcome, _ in outcomes]
        run.behavior = min((outcome.result for outcome in run.outcomes), key=_WORST_FIRST.index)

    run.steps = [_step(node, violated) for node in tree.steps]
    run.tokens = _tokens(tree)
    run.transitions = _transitions(tree, histories, run, {error.node for error in errors})
    refused = {node.index for _, node in failures if node is not None}
    run.findings += _findings(tree, run, histories.values(), rules, refused, whole=whole)
    return run


def _describe(part: Part, tree: Tree) -> Run:
    top, records = tree.root.record, tree.records
    run = Run(
        run_id=part.run_id,
        trace_id=top.trace_id,
        workflow=top.name if top.role == "run" else "",
        result="ok",
        why=ALL_WELL,
        service=top.service,
        version=top.version,
        start=top.start,
        end=top.end,
        span_id=top.span_id,
        ending="open" if tree.root.ending == "open" else top.ending,
    )
    tagged = ""
    for record in records:
        if record.end > run.end and record.role != "note":
            run.end = record.end
        if record.session and run.session is None:
            run.session = record.session
        tagged = tagged or record.workflow
        run.resumed = run.resumed or record.resumed
        run.counted = run.counted or record.counted
    if not run.workflow:
        named = next((container.name for container in tree.containers if container.name), "")
        run.workflow = named or tagged or top.service or UNKNOWN
    return run


def _decide(run: Run, located: list[Located]) -> None:
    # At equal times, the step that began later is the inner one, and an output comes before the input it becomes.
    located.sort(key=lambda one: (one.fault.time, one.fault.cause == "bad_input", _depth_rank(one)))
    run.faults = [one.fault for one in located]
    left = [one for one in located if one.fault.resolution == "unresolved"]
    if not left and run.result != "ok":
        return
    first = (left or located)[0]
    fault = run.fault = first.fault
    run.result = "failed" if left else "recovered"
    run.last_success, run.first_failure, run.cause, run.basis = fault.source, fault.target, fault.cause, first.basis
    run.failure_mode = first.failure_mode or None
    if any(one.fault.cause in ("error", "timeout") for one in left):
        run.execution = "error"
    if left:
        fate = ", the earliest fault that was not healed or absorbed" if len(located) > 1 and first.reason else ""
    else:
        fate = ", but a later attempt ended well" if fault.resolution == "healed" else ", but the run absorbed that"
    run.why = first.what + fate + (f"; {first.reason}." if first.reason else ".")


def _depth_rank(one: Located) -> int:
    step = one.fault.target_step
    return step if one.fault.cause == "bad_input" else -step


def _step(node: StepNode, violated: set[str]) -> Step:
    record = taken = given = node.record
    checked, tokens = record.checked, node.tokens
    if node.calls:
        taken, given = payload_of(node, "input"), payload_of(node, "output")
        checked = checked or (taken is not record and taken.checked) or (given is not record and given.checked)
        tokens = sum(call.tokens for call in node.calls) or tokens
    assert node.scope is not None
    return Step(
        node.state,
        record.kind,
        record.span_id,
        node.scope.index,
        node.start,
        node.end,
        node.ending,
        node.source,
        node.basis,
        "violated" if record.span_id in violated else "passed" if checked else "unchecked",
        record.error_type if node.ending in FAILED else "",
        record.side_effect and not any(v.on_violation == "raise" and v.side == "input" for v in record.violations),
        record.digest,
        record.attempt,
        node.attempt_kind,
        tokens,
        taken.input,
        given.output,
    )


def _tokens(tree: Tree) -> int:
    """Agents and containers often repeat the sum of their model calls, so they count only where those are silent."""
    calls = sum(call.tokens for node in (tree.root, *tree.steps) for call in node.calls)
    return calls or sum(node.tokens for node in tree.root.steps) or tree.root.record.tokens


def _transitions(tree: Tree, histories: dict[int, History], run: Run, failed_alone: set[StepNode]) -> list[Transition]:
    transitions = []
    top = tree.root.record
    if top.role in ("run", "container") and top.after and top.hands_to:
        transitions.append(Transition(top.after, top.hands_to[0]))
    for node in tree.steps:
        sender = node.source_node
        transitions.append(Transition(node.source, node.state, sender.index if sender else NO_STEP, node.index))
        if node.steps and (node.ending == "well" or node in failed_alone):
            inner = histories[node.index].last_by(node.end)
            if inner is not None:
                transitions.append(Transition(inner.state, node.state, inner.index, node.index))
    if run.faults:
        pairs = {(transition.source, transition.target) for transition in transitions}
        for fault in run.faults:
            if (fault.source, fault.target) not in pairs and fault.source != UNKNOWN:
                pairs.add((fault.source, fault.target))
                transitions.append(Transition(fault.source, fault.target, fault.source_step, fault.target_step))
    return transitions


def _findings(
    tree: Tree, run: Run, histories: Iterable[History], rules: Rules, refused: set[int], *, whole: bool
) -> list[Finding]:
    findings = [finding for record in tree.records for finding in record.findings]
    if any(step.side_effect for step in run.steps):
        previous = [run.steps[node.previous.index] if node.previous else None for node in tree.steps]
        findings += check_effects(run.steps, previous)
    if rules.states:
        top = tree.root.record
        continues = run.session or run.resumed or top.after or (top.entry and top.parent_id)
        findings += check_policy(tree, rules, refused, check_approvals=whole or not continues)
    for history in histories:
        if len(history.nodes) >= rules.shortest_loop:
            watch = LoopWatch(rules)
            findings += filter(None, map(watch.see, history.nodes))
    return findings
