"""Puts each of a run's faults on its pair of states, and says what failed and why that is the pair."""

import re
from collections.abc import Iterator

from otel_handoff._engine.error_paths import Error
from otel_handoff._engine.order import sender_at, sender_of
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Outcome, Record
from otel_handoff._engine.runs import NO_STEP, Cause, Fault, Origin, Resolution
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._names import START, UNKNOWN, WORKFLOW_STATE

_TYPE_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


def is_type_name(text: str) -> bool:
    """Some instrumentations put a message where the type belongs, and that must not become a label."""
    return _TYPE_NAME.fullmatch(text) is not None


def faults_of(evidence: Evidence) -> list[Fault]:
    tree, run = evidence.tree, evidence.run
    problems = [problem for problem in evidence.problems if problem.level == "fault" and problem.error is None]
    raised = {problem.step: problem.cause for problem in reversed(problems) if problem.raised}
    fates = {error.node: error for error in evidence.errors if not error.is_call}
    faults = [_of_error(error, tree) for error in evidence.errors if error.is_call or error.node not in raised]
    seen = set()
    for problem in problems:
        node = problem.step
        if (key := (node, problem.cause, problem.target, problem.when)) not in seen:  # Two signs of one fault.
            seen.add(key)
            resolution = "healed" if node.healed else problem.resolution
            fault = _of_problem(problem, resolution, tree)
            if raised.get(node) == problem.cause and node in fates:
                fault.resolution, fault.rule = fates[node].resolution, fates[node].rule or fault.rule
            faults.append(fault)
    for outcome, step in evidence.outcomes:
        if outcome.result == "failed" and (step is None or (step, "outcome", "", 0) not in seen):
            seen.add((step or tree.root, "outcome", "", 0))
            faults.append(_of_outcome(outcome, step, tree, run.end))
    if tree.handoffs and run.unfinished is None:
        faults += _of_handoffs(tree, {problem.span_ids for problem in problems if problem.target})
    return faults


def untaken_handoffs(tree: Tree) -> list[tuple[Record, StepNode]]:
    """The handoffs that no step took up, each with its scope."""
    taken = {node.announced.handoff.span_id for node in tree.steps if node.announced and node.announced.handoff}
    return [(handoff, scope) for handoff, scope in tree.handoffs if handoff.name and handoff.span_id not in taken]


def _of_error(error: Error, tree: Tree) -> Fault:
    node, record = error.node, error.record
    cause: Cause = "timeout" if error.ending == "timeout" else "error"
    fault = _at(node, cause, error.time, error.resolution, tree)
    fault.error_type = record.error_type if is_type_name(record.error_type) else cause
    fault.rule, fault.span_id, fault.message = error.rule, record.span_id, record.message
    what = ("timed out" if cause == "timeout" else "failed") + (f" ({record.error_type})" if record.error_type else "")
    if record.role == "model":
        fault.origin = "model"
    if node.index < 0:
        fault.what = f"{'A model call' if record.role == 'model' else 'The run'} {what} outside any step"
    else:
        fault.what = f"A model call of {node.state} {what}" if record.role == "model" else f"{node.state} {what}"
    return fault


def _of_problem(problem: Problem, resolution: Resolution, tree: Tree) -> Fault:
    node = problem.step
    if problem.target:
        source = problem.source or (node.state if node.index >= 0 else START)
        fault = Fault(source, problem.target, problem.cause, resolution, problem.when, node.index, origin=_origin(node))
        fault.basis, fault.reason = "declared", f"{source} declared that handoff"
        fault.what = f"In the handoff to {problem.target}, {problem.clause or problem.detail}"
    else:
        fault = _at(node, problem.cause, problem.when, resolution, tree)
        fault.what = f"In {node.state if node.index >= 0 else 'the run'}, {problem.clause or problem.detail}"
    fault.error_type = fault.rule = problem.rule
    fault.what = problem.what or fault.what
    if problem.call is not None:
        fault.origin, fault.span_id = "model", problem.call.span_id
    return fault


def _of_outcome(outcome: Outcome, node: StepNode | None, tree: Tree, end: int) -> Fault:
    if node is not None:
        fault = _at(node, "outcome", node.end, "healed" if node.healed else "unresolved", tree)
        fault.what = f"In {node.state}, the outcome {outcome.name} failed"
    else:  # It comes last, so that a fault with a place wins.
        fault = Fault(UNKNOWN, outcome.state, "outcome", "unresolved", max(end, outcome.time) + 1)
        which = "no step" if outcome.state == UNKNOWN else f"{outcome.state}, which did not run"
        fault.what = f"The outcome {outcome.name} failed and names {which}, so the run waits for a label"
    fault.error_type, fault.failure_mode = "outcome", outcome.failure_mode
    return fault


def _of_handoffs(tree: Tree, at_fault: set[tuple[str, ...]]) -> Iterator[Fault]:
    """A framework's handoff after which nothing began. `at_fault` holds the span ids of those with another fault."""
    last_begun = max((node.start for node in tree.steps), default=0)
    for handoff, scope in untaken_handoffs(tree):
        sender = sender_at(scope, handoff.start)
        if not handoff.target_required or sender is None or (handoff.span_id,) in at_fault:
            continue
        # If another step took over, the model asked for two handoffs, or the names differ.
        if handoff.ending == sender.ending == "well" and last_begun < sender.end:
            source = sender_of(handoff, scope)
            fault = Fault(source, handoff.name, "error", "unresolved", sender.end, sender.index, basis="declared")
            fault.error_type, fault.origin, fault.span_id = "target_never_began", "agent", handoff.span_id
            fault.what = f"{source} handed off to {handoff.name}, which never began"
            yield fault


def _origin(node: StepNode) -> Origin:
    return "workflow" if node.index < 0 else "tool" if node.record.kind == "tool" else "agent"


def _at(node: StepNode, cause: Cause, time: int, resolution: Resolution, tree: Tree) -> Fault:
    """A fault of a step follows its last inner step if there is one, else its predecessor."""
    fault = Fault(node.source, node.state, cause, resolution, time, NO_STEP, node.index, basis="order")
    fault.origin, fault.span_id = _origin(node), node.record.span_id
    if node.index < 0:
        last = tree.root.last_inside(time)
        fault.source, fault.target = last.state if last else START, WORKFLOW_STATE
        fault.reason = f"{last.state} was the last top-level step that ended well" if last else "no step had ended well"
    elif cause != "bad_input" and (last := node.last_inside(time)) is not None:
        fault.source, fault.reason = last.state, f"{last.state} was the last step inside it that ended well"
    else:
        last, fault.basis, fault.reason = node.source_node, node.basis, _reason(node)
    fault.source_step = last.index if last else NO_STEP
    return fault


def _reason(node: StepNode) -> str:
    if node.basis == "declared":
        return f"{node.source} is its declared predecessor"
    if node.basis == "ambiguous":
        return f"{node.source} ended last of several parallel steps before it, so it is only a guess"
    if node.source == START:
        return "no step had ended well before it"
    if node.scope is not None and node.source_node is node.scope:
        return f"{node.source} called it, and no other step there had ended well before it"
    return f"{node.source} was the last step that ended well before it began"
