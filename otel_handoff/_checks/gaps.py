"""Notes which checks could not run on a run, for want of evidence in its spans. `_rules.GAPS` says what each needs."""

from otel_handoff._checks.check import Check
from otel_handoff._engine.problems import Evidence, Problem

_GAP_OF = {"model_stopped": "finish_reason", "bad_tool_call": "offer", "unsourced_id": "history"}


def of_run(evidence: Evidence) -> tuple[Problem, ...]:
    tree = evidence.tree
    calls, kinds, has_effect, has_content = list(tree.root.calls), set(), False, False
    for node in tree.steps:
        record = node.record
        if node.calls:
            calls += node.calls
        kinds.add(record.kind)
        has_effect = has_effect or record.side_effect
        has_content = has_content or record.has_input or record.has_output
    gaps = []
    if calls := calls and [call for call in calls if call.ending == "well"]:
        if [call for call in calls if call.has_input or call.has_output]:
            has_content = True
        elif has_content:
            gaps.append("prompts")
        if unchecked := {sign.rule for call in calls for sign in call.signs if sign.kind == "unchecked"}:
            gaps += [gap for rule, gap in _GAP_OF.items() if rule in unchecked]
    elif "agent" in kinds and not evidence.errors:
        gaps.append("model_calls")
    if not has_content and (calls or tree.steps):
        gaps.append("content")
    if "tool" in kinds and not has_effect and not any(state.side_effect for state in tree.rules.states.values()):
        gaps.append("side_effects")
    evidence.run.gaps = tuple(gaps)
    return ()


CHECK = Check(run=of_run)
