"""A step whose last model call was stopped: by the token limit, by a content filter or by a malformed call."""

from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import next_try, sign_in
from otel_handoff._conversation import Conversation
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree

RULE = "model_stopped"
STOPS = {
    "length": "was cut off at the token limit",
    "content_filter": "was stopped by a content filter",
    "malformed_call": "ended on a malformed tool call",
}
_LABEL_TOKENS = 5
"""A cap this low, on a reply of one word, is how an app asks a model for a label."""


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    finish = call.finish
    if finish == "length" and 0 < call.max_tokens <= _LABEL_TOKENS:
        reply = call.reply
        if reply is None or len(reply.text.split()) == 1:
            return ()
    if finish in STOPS:
        return (Sign(RULE, finish),)
    return () if finish or call.calls else (Sign(RULE, "unchecked"),)


def was_stopped(call: Record) -> bool:
    sign = sign_in(call, RULE)
    return sign is not None and sign.kind in STOPS


def of_step(node: StepNode, tree: Tree, found: list[Problem]) -> list[Problem]:
    if not node.calls or node.ending != "well":
        return []
    last = node.calls[-1]
    sign = sign_in(last, RULE)
    if sign is None or sign.kind not in STOPS or last.ending != "well":
        return []
    detail = f"the last model call {STOPS[sign.kind]}"
    return [Problem(RULE, node, detail, span_ids=(last.span_id,), call=last)]


def of_run(evidence: Evidence) -> list[Problem]:
    tree = evidence.tree
    evidence.problems[:] = [p for p in evidence.problems if p.rule != RULE or not next_try(p.step, tree)]
    return of_step(tree.root, tree, [])


CHECK = Check(rules=(RULE,), call=of_call, step=of_step, run=of_run, needs_signs=(RULE,))
