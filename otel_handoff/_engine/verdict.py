"""The engine's entry: judges each run of a trace, and gives its result, its pair and its findings."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from otel_handoff._engine.blame import CAUSE_OF, confirm_marks, note_garbling, payload_of
from otel_handoff._engine.error_paths import assign_timeouts, own_errors
from otel_handoff._engine.faults import faults_of
from otel_handoff._engine.order import Order, place_all, transitions_of
from otel_handoff._engine.outcomes import attach_outcomes
from otel_handoff._engine.partition import partition
from otel_handoff._engine.problems import Evidence, Problem, Rulebook, has_evidence, payload_result
from otel_handoff._engine.records import FAILED, Finding, Outcome, OutcomeResult, Record, Rules
from otel_handoff._engine.runs import NO_STEP, Cause, Fault, Run, Step, Transition
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree, grow, release
from otel_handoff._engine.unfinished import unfinished
from otel_handoff._engine.words import gather_words
from otel_handoff._names import UNKNOWN

ALL_WELL = "Every step ended well, and no fault was found."
_NAME, _RULE, _TOKENS = attrgetter("name"), attrgetter("rule"), attrgetter("tokens")
_WORST_FIRST: tuple[OutcomeResult, ...] = ("failed", "unknown", "passed", "skipped")


class Judged(NamedTuple):
    runs: list[Run]
    orphans: int
    """Lone tool spans, which are no run."""


def judge_trace(records: list[Record], book: Rulebook, late: Mapping[str, Sequence[Outcome]], *, whole: bool) -> Judged:
    """`records` must be distinct and in order. `late` holds outcomes from other traces, by run id."""
    runs, orphans = [], 0
    for part in partition(records, book.rules):
        tree = grow(part, book.rules)
        if is_run(tree):
            confirm_marks(tree.records)
            assign_timeouts(tree)
            runs.append(judge(part.run_id, tree, place_all(tree), book, late.get(part.run_id, ()), whole=whole))
        else:
            orphans += len(tree.root.steps)
    return Judged(runs, orphans)


def is_run(tree: Tree) -> bool:
    root, top = tree.root, tree.root.record
    if tree.containers or top.role == "run" or any(node.record.kind != "tool" for node in tree.steps):
        return True
    if root.calls and (root.steps or top.ending in FAILED or (root.calls[-1].left_tools and top.role != "model")):
        return True
    served = top.entry and bool(top.parent_id)
    return not (served or all(node.record.entry or not node.record.parent_id for node in root.steps))


def judge(run_id: str, tree: Tree, order: Order, book: Rulebook, late: Sequence[Outcome], *, whole: bool) -> Run:
    """A run whose steps have been placed. `whole` is false where earlier turns of its session cannot be seen."""
    run, troubled, has_outcomes, signed = _describe(run_id, tree)
    order.attempts.heal(tree)
    outcomes = attach_outcomes(tree, run_id, late) if has_outcomes or late else []
    if outcomes:
        run.outcomes = [outcome for outcome, _ in outcomes]
        run.behavior = min((outcome.result for outcome in run.outcomes), key=_WORST_FIRST.index)
    errors = own_errors(tree) if troubled else []
    if troubled:
        run.unfinished = unfinished(tree, errors)

    problems: list[Problem] = []
    evidence = Evidence(tree, run, order.attempts, errors, outcomes, whole, problems, signed)
    _add_steps(evidence, book)
    book.check_run(evidence)
    if problems or troubled or outcomes or tree.handoffs:
        for problem in problems:
            run.findings.append(problem.finding())
            if problem.error is not None:
                problem.error.rule = problem.error.rule or problem.rule
                if problem.level == "fault":
                    problem.error.resolution = "unresolved"
        run.faults = faults_of(evidence)
        decide(run)
    release(tree)
    return run


def _describe(run_id: str, tree: Tree) -> tuple[Run, bool, bool, frozenset[str]]:
    """The run with no verdict yet, and of its spans: whether any did not end well, any outcome, the signs' rules."""
    top = tree.root.record
    run = Run(
        run_id=run_id,
        trace_id=top.trace_id,
        workflow="",
        result="ok",
        why=ALL_WELL,
        service=top.service,
        version=top.version,
        start=top.start,
        end=top.end,
        span_id=top.span_id,
        ending="open" if tree.root.ending == "open" else top.ending,
    )
    tagged, troubled, has_outcomes, has_words = "", tree.root.ending != "well", False, False
    signed: list[str] = []
    for record in tree.records:
        if record.end > run.end and record.role != "note":
            run.end = record.end
        if record.session and run.session is None:
            run.session = record.session
        if record.ending != "well":
            troubled = True
        if record.outcomes:
            has_outcomes = True
        if record.resumed:
            run.resumed = True
        if record.counted:
            run.counted = True
        if record.words is not None:
            has_words = True
        if record.signs:
            signed += map(_RULE, record.signs)
        for key, value in record.attributes:
            values = run.attributes.setdefault(key, {})
            values[value] = min(record.start, values.get(value, record.start))
        tagged = tagged or record.workflow
    if has_words:
        run.words = gather_words(tree)
    named = next(filter(None, map(_NAME, tree.containers)), "") if tree.containers else ""
    run.workflow = (top.name if top.role == "run" else "") or named or tagged or top.service or UNKNOWN
    return run, troubled, has_outcomes, frozenset(signed)


def _add_steps(evidence: Evidence, book: Rulebook) -> None:
    """Checks each step, and gives the run its steps, transitions and tokens."""
    tree, run = evidence.tree, evidence.run
    found: dict[StepNode, list[Problem]] = {node: [] for node in tree.steps if has_evidence(node)}
    for node in found:
        note_garbling(node, tree)
    for node in found:
        found[node] = book.check_step(node, tree)
        evidence.problems += found[node]

    top = tree.root.record
    if top.after and top.hands_to and top.role in ("run", "container"):
        run.transitions.append(Transition(top.after, top.hands_to[0]))
    failed = {error.node for error in evidence.errors} if evidence.errors else ()
    calls = sum(map(_TOKENS, tree.root.calls)) if tree.root.calls else 0
    for node in tree.steps:
        step = _step(node, found.get(node, ()))
        if node.calls:
            step.input, step.output = payload_of(node, "input").input, payload_of(node, "output").output
            if run.words:
                step.borrowed = tuple(side for side in CAUSE_OF if payload_of(node, side) is not node.record)
            tokens = sum(map(_TOKENS, node.calls))
            step.tokens, calls = tokens or step.tokens, calls + tokens
        run.steps.append(step)
        run.transitions += transitions_of(node, failed_by_itself=node in failed)
    # Agents and containers often repeat the sum of their model calls, so they count only where those are silent.
    run.tokens = calls or sum([node.record.tokens for node in tree.root.steps]) or top.tokens


def _step(node: StepNode, problems: Sequence[Problem]) -> Step:
    record = node.record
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
        payload_result(node, problems),
        record.error_type if node.ending in FAILED else "",
        record.side_effect and not any(p.raised and p.cause == "bad_input" for p in problems),
        record.digest,
        record.attempt,
        node.attempt_kind,
        record.tokens,
        record.input,
        record.output,
        record.derived,
        record.message,
        record.input_size,
        record.output_size,
    )


def _in_order(fault: Fault) -> tuple[int, int, int]:
    """At equal times, the step that began later is the inner one, and an output comes before the input it becomes."""
    return (fault.time, 1, fault.target_step) if fault.cause == "bad_input" else (fault.time, 0, -fault.target_step)


def decide(run: Run) -> None:
    """Sets the result and the pair from the run's faults."""
    run.faults.sort(key=_in_order)
    pairs = {(transition.source, transition.target) for transition in run.transitions} if run.faults else set()
    for fault in run.faults:  # So that failures never exceed transitions.
        if (fault.source, fault.target) not in pairs and fault.source != UNKNOWN:
            pairs.add((fault.source, fault.target))
            run.transitions.append(Transition(fault.source, fault.target, fault.source_step, fault.target_step))

    left = [fault for fault in run.faults if fault.resolution == "unresolved"]
    run.execution = "error" if any(fault.cause in ("error", "timeout") for fault in left) else "ok"
    if not left and (run.unfinished or not run.faults):
        run.result, run.why = run.unfinished or ("ok", ALL_WELL)
        run.fault = run.last_success = run.first_failure = run.cause = run.basis = None
        run.error_type = run.origin = run.failure_mode = None
        return
    fault = run.fault = (left or run.faults)[0]
    run.result = "failed" if left else "recovered"
    run.last_success, run.first_failure, run.cause, run.basis = fault.source, fault.target, fault.cause, fault.basis
    run.error_type, run.origin, run.failure_mode = fault.error_type, fault.origin, fault.failure_mode or None
    if left:
        fate = ", the earliest fault that was not healed or absorbed" if len(run.faults) > 1 and fault.reason else ""
    else:
        fate = ", but a later attempt ended well" if fault.resolution == "healed" else ", but the run absorbed that"
    run.why = fault.what + fate + (f"; {fault.reason}." if fault.reason else ".")


def amend(run: Run, finding: Finding, rules: Rules, cause: Cause = "bad_output") -> None:
    """Adds a finding to a run that has been judged, with a fault if its level asks for one."""
    level = rules.level(finding.rule, finding.state)
    if level != "off":
        run.findings.append(finding)
    if level == "fault":
        span_id = finding.span_ids[-1]
        index = next((i for i, step in enumerate(run.steps) if step.span_id == span_id), NO_STEP)
        fault = Fault(UNKNOWN, finding.state, cause, "unresolved", run.end, NO_STEP, index, finding.rule, "agent")
        fault.rule, fault.span_id, fault.what = finding.rule, span_id, f"In {finding.state}, {finding.detail}"
        if index != NO_STEP:
            step = run.steps[index]
            fault.source, fault.time, fault.basis = step.predecessor, step.end, step.basis
            fault.origin = "tool" if step.kind == "tool" else "agent"
        run.faults.append(fault)
        decide(run)
