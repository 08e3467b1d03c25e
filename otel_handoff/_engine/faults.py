"""Puts each of a run's faults on its pair of states."""

from msgspec import Struct

from otel_handoff._engine.error_paths import Error
from otel_handoff._engine.order import History, sender_of
from otel_handoff._engine.records import Basis, Finding, Outcome
from otel_handoff._engine.runs import NO_STEP, Cause, Fault, Resolution
from otel_handoff._engine.silent import Silent, breach
from otel_handoff._engine.tree import StepNode, Tree
from otel_handoff._names import START, UNKNOWN, WORKFLOW_STATE


class Located(Struct):
    """A fault, with what is needed to explain it."""

    fault: Fault
    basis: Basis | None
    what: str
    """What went wrong, as a clause."""
    reason: str = ""
    """Why that state is the last success, as a clause."""
    failure_mode: str = ""
    node: StepNode | None = None


class Locator:
    def __init__(self, tree: Tree, histories: dict[int, History]) -> None:
        self._tree = tree
        self._histories = histories
        self.faults: list[Located] = []

    def add_steps(self, errors: list[Error], silent: list[Silent]) -> None:
        raised = {fault.node: fault for fault in reversed(silent) if fault.raised}
        for error in errors:
            node = error.node
            if not error.is_call and node in raised:
                continue
            cause: Cause = "timeout" if error.ending == "timeout" else "error"
            what = "timed out" if cause == "timeout" else "failed"
            if error.record.error_type:
                what += f" ({error.record.error_type})"
            if node.index < 0:
                self._add_outside(error, cause, what)
            else:
                subject = f"A model call of {node.state}" if error.record.role == "model" else node.state
                self._add(node, cause, error.time, error.resolution, f"{subject} {what}")

        fates = {error.node: error.resolution for error in errors if not error.is_call}
        seen = set()
        for fault in silent:
            node = fault.node
            if (node, fault.cause) in seen:
                continue
            seen.add((node, fault.cause))
            resolution: Resolution = "healed" if node.healed else "unresolved"
            if node in raised and raised[node].cause == fault.cause:
                resolution = fates.get(node, resolution)
            time = node.start if fault.cause == "bad_input" else node.end
            self._add(node, fault.cause, time, resolution, f"In {node.state}, {fault.detail}", fault.failure_mode)

    def add_outcome(self, outcome: Outcome, end: int) -> None:
        """A failed outcome that names none of the run's steps. It comes last, so that a fault with a place wins."""
        fault = Fault(UNKNOWN, outcome.state, "outcome", "unresolved", max(end, outcome.time) + 1)
        which = "no step" if outcome.state == UNKNOWN else f"{outcome.state}, which did not run"
        what = f"The outcome {outcome.name} failed and names {which}, so the run waits for a label"
        self.faults.append(Located(fault, None, what, failure_mode=outcome.failure_mode))

    def add_handoffs(self, *, finished: bool) -> list[Finding]:
        """Handoffs that no step took up. Returns the findings on their payloads."""
        tree, findings = self._tree, []
        taken = {node.handed.span_id for node in tree.steps if node.handed is not None}
        last_begun = max((node.start for node in tree.steps), default=0)
        for handoff, scope in tree.handoffs:
            if handoff.span_id in taken or not handoff.name:
                continue
            sender = sender_of(handoff, scope, self._histories)
            source = handoff.after or (sender.state if sender else START)
            index = sender.index if sender else NO_STEP
            for violation in handoff.violations:
                findings.append(Finding("contract", handoff.name, violation.path, violation.detail, (handoff.span_id,)))
            if broken := next((v for v in handoff.violations if v.on_violation == "fault"), None):
                fault = Fault(source, handoff.name, "bad_input", "unresolved", handoff.start, index)
                what = f"In the handoff to {handoff.name}, {breach(broken)}"
                self.faults.append(Located(fault, "declared", what, f"{source} declared that handoff"))
            elif (
                handoff.target_required and handoff.ending == "well" and finished and sender and sender.ending == "well"
            ):
                if last_begun >= sender.end:
                    continue  # Another step took over: the model asked for two handoffs, or the names differ.
                fault = Fault(source, handoff.name, "error", "unresolved", sender.end, index)
                self.faults.append(
                    Located(fault, "declared", f"{source} handed off to {handoff.name}, which never began")
                )
        return findings

    def _add(
        self, node: StepNode, cause: Cause, time: int, resolution: Resolution, what: str, failure_mode: str = ""
    ) -> None:
        history = self._histories.get(node.index)
        inner = history.last_by(time) if history and cause != "bad_input" else None
        if inner is not None:
            fault = Fault(inner.state, node.state, cause, resolution, time, inner.index, node.index)
            reason = f"{inner.state} was the last step inside it that ended well"
            self.faults.append(Located(fault, "order", what, reason, failure_mode, node))
        else:
            index = node.source_node.index if node.source_node else NO_STEP
            fault = Fault(node.source, node.state, cause, resolution, time, index, node.index)
            self.faults.append(Located(fault, node.basis, what, _reason(node), failure_mode, node))

    def _add_outside(self, error: Error, cause: Cause, what: str) -> None:
        history = self._histories.get(NO_STEP)
        last = history.last_by(error.time) if history else None
        source, index = (last.state, last.index) if last else (START, NO_STEP)
        reason = f"{source} was the last top-level step that ended well" if last else "no step had ended well"
        fault = Fault(source, WORKFLOW_STATE, cause, error.resolution, error.time, index)
        self.faults.append(Located(fault, "order", f"The run {what} outside any step", reason))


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
