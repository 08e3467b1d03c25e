"""An agent that ran out of turns, and returned a stock or forced answer as if all were well."""

import re
from collections.abc import Iterator

from otel_handoff._checks.answers import Answer, answer_in
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import asked_by, is_handoff, sign_in
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import FAILED, Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._span import Span

RULE = "step_limit"
MIN_TURNS = 3
"""Turns with tools, after which an end with no answer of the model's own looks like a limit and not like a design."""

_STOCK_ANSWER = re.compile(
    r"""Sorry,\ need\ more\ steps\ to\ process\ this\ request\.\Z          # LangGraph
      | Model\ call\ limits\ exceeded:\                                    # LangChain's middleware
      | (?:Tool|'[\w.-]{1,64}'\ tool)\ call\ limit\ reached:\ (?:run|thread)\ limit
      | Agent\ stopped\ due\ to\ (?:iteration\ limit\ or\ time\ limit|max\ iterations)\.\Z   # LangChain's AgentExecutor
      | Function\ invocation\ limit\ reached\ before\ a\ final\ answer     # Microsoft Agent Framework
      | Reached\ max\ (?:steps|iterations)\.\Z                             # smolagents, LlamaIndex
    """,
    re.VERBOSE,
)


def of_answer(answer: Answer, record: Record, tools: Tools) -> tuple[Sign, ...]:
    if len(answer.text) > 300 or not _STOCK_ANSWER.match(answer.text):
        return ()
    given = answer_in(answer.given)
    return (Sign(RULE, "passed on" if given is not None and given.text == answer.text else "stock"),)


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    """A reply for which the tools were taken away."""
    if call.calls or not call.latest or not call.latest[-1].results:
        return ()
    return (Sign(RULE, "no tools"),) if call.tools_forbidden else ()


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    if record.kind != "agent":
        return ()
    agent = Conversation(span, tools.max_bytes)
    if agent.out_of_turns or span.status_message.startswith("Max turns exceeded"):  # The OpenAI Agents SDK's.
        return (Sign(RULE, "stated"),)
    if not (limit := agent.turn_limit):
        return ()
    if agent.transcript:
        return (Sign(RULE, "all used"),) if sum(bool(message.calls) for message in agent.transcript) >= limit else ()
    return (Sign(RULE, "limit", (str(limit),)),)


def _is_sure(node: StepNode) -> bool:
    if sign_in(node.record, RULE, "stated"):
        return True
    if sign_in(node.record, RULE, "stock"):
        return not any(sign_in(inner.record, RULE, "stock") for inner in node.steps)
    # The call for a forced answer comes on top of those that the limit allows.
    limit = sign_in(node.record, RULE, "limit")
    last = node.calls[-1] if node.calls else None
    return bool(limit and last and len(node.calls) > limit.number and last.parent_id == node.record.span_id)


def _is_likely(node: StepNode) -> bool:
    if sign_in(node.record, RULE, "all used"):
        return True
    if len(node.calls) < MIN_TURNS or node.record.hands_to:
        return False
    *earlier, last = node.calls[-MIN_TURNS - 1 :]
    names = asked_by(last)
    if not all(map(asked_by, earlier)) or any(map(is_handoff, names)):
        return False
    if not names:
        return len(earlier) >= MIN_TURNS and bool(sign_in(last, RULE, "no tools")) and not sign_in(earlier[-1], RULE)
    # A tool that ends the turn by design does so the first time that it is called.
    return set(names) <= {name for call in earlier for name in asked_by(call)} and bool(node.steps)


def _was_made_up_for(node: StepNode, tree: Tree) -> bool:
    """Whether another model went on from the answer."""
    return any(call.start >= node.end and call.ending == "well" for step in tree.steps for call in step.calls[-1:])


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    for node in tree.steps:
        is_sure = RULE in evidence.signed and _is_sure(node)
        if node.ending == "well" and is_sure:
            problem = Problem(RULE, node, "the agent ran out of turns", "error")
            problem.resolution = "absorbed" if _was_made_up_for(node, tree) else "unresolved"
            yield problem
        elif node.ending in FAILED and is_sure:
            yield Problem(RULE, node, "the agent ran out of turns", level="warn", firm=True)
        elif node.ending == "well" and _is_likely(node):
            yield Problem(RULE, node, "the agent seems to have used all of its turns", "error", level="warn")


CHECK = Check(
    rules=(RULE,), answer=of_answer, call=of_call, span=of_span, run=of_run, needs_signs=(RULE, "bad_tool_call")
)
