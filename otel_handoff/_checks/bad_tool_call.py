"""A model's call that could not work: a tool that does not exist, bad arguments, or a call that nothing ran.

Where the tool has a span that failed, that span's error is the fault already, and this rule adds nothing.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from otel_handoff._checks.answers import Answer
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_stopped import was_stopped
from otel_handoff._checks.model_turns import (
    Began,
    answered_in,
    asked_by,
    is_handoff,
    reader_left,
    safe_name,
    sign_in,
    with_next,
)
from otel_handoff._conversation import MAX_CALLS, Conversation, Tool, ToolCall, ToolResult, holds_redaction
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import FAILED, Record, Sign
from otel_handoff._engine.runs import Resolution
from otel_handoff._engine.steps import StepNode
from otel_handoff._payloads import ABSENT, Contract, compile_contract
from otel_handoff._span import Span

RULE = "bad_tool_call"

_NO_SUCH_TOOL = re.compile(
    r"""(?:Error:\s)?(?:
        \S{1,80}\ is\ not\ a\ valid\ tool                                      # LangChain, LangGraph
      | Unknown\ tool(?:\ name)?:?\ \S                                         # Pydantic AI, Strands, smolagents
      | (?:[Tt]ool|Requested\ function|Function)\ (?:\S{1,80}\ )?(?:was\ )?not\ found\b   # Most others
      | Invoking\ `\S{1,80}`\ failed\ as\ no\ tool                             # Google's ADK
      | Model\ tried\ to\ call\ unavailable\ tool                              # The Vercel AI SDK
      | The\ tool\ call\ with\ name\ \S{1,120}\ is\ not\ part\ of\ the\ provided   # Semantic Kernel
    )""",
    re.VERBOSE,
)
_NOT_FOUND = "Tool not found: {'tool_name': '"
"""The status that the OpenAI Agents SDK gives a turn, before it raises."""
_UNPARSED = ("Error: Failed to parse tool arguments", "Error: Argument parsing failed")
_GIVES_ANSWER = re.compile(r"final_?(?:answer|result|output|response)\w*|submit|finish|set_model_response|[A-Z]\w*")
"""Names of tools that only carry a structured answer, and that nothing is meant to run. A class's name is one."""
_REFUSALS = ("no such tool", "bad arguments")
"""Kinds of sign for what a framework told the model. The others are about what the model wrote."""
_DETAILS = {
    "unparsable": "the arguments for {} are not JSON",
    "schema": "the arguments for {} break its schema",
    "bad arguments": "the arguments for {} were refused",
    "never ran": "the model asked for {}, which never ran",
}


def _refusal(name: str, result: ToolResult) -> Sign | None:
    value = result.value.get("error") if isinstance(result.value, dict) else result.value
    if not (name and isinstance(value, str)):
        return None
    kind = "no such tool" if _NO_SUCH_TOOL.match(value) else "bad arguments" if value.startswith(_UNPARSED) else ""
    return Sign(RULE, kind, (safe_name(name),)) if kind else None


@lru_cache(maxsize=256)
def _contract(tool: Tool) -> Contract:
    try:
        return compile_contract(_lenient(tool.schema, 0))
    except (ValueError, TypeError):
        return Contract()


def _lenient(schema: Any, depth: int) -> Any:
    """The part of a schema that frameworks do not make up for: they convert scalars, and drop nulls and extra keys."""
    if not isinstance(schema, dict) or depth > 8:
        return {}
    kept = {key: schema[key] for key in ("minimum", "maximum", "minItems", "maxItems") if type(schema.get(key)) is int}
    kind, choices, fields = schema.get("type"), schema.get("enum"), schema.get("properties")
    kind = kind.lower() if isinstance(kind, str) else ""
    if kind in ("integer", "number"):
        kept |= {"type": ["number", "string", "boolean", "null"], "pattern": r"^\s*[-+]?[\d.]"}
    elif kind in ("string", "boolean"):
        kept["type"] = ["string", "number", "boolean", "null"]
    elif kind in ("array", "object"):
        kept |= {"type": [kind, "string", "null"], "pattern": r"^\s*[\[{]"}
    if isinstance(choices, list) and choices:
        kept["enum"] = [*choices, *map(str, choices), None]
    if "items" in schema:
        kept["items"] = _lenient(schema["items"], depth + 1)
    if isinstance(fields, dict):
        kept["properties"] = {name: _lenient(field, depth + 1) for name, field in fields.items()}
        required = schema.get("required") if isinstance(schema.get("required"), list) else None
        # A strict schema calls even an argument with a default required.
        kept["required"] = [name for name in required or () if not _may_be_left_out(fields.get(name))]
    return kept


def _may_be_left_out(field: Any) -> bool:
    return isinstance(field, dict) and ("default" in field or "anyOf" in field or isinstance(field.get("type"), list))


def _flaw(asked: ToolCall, call: Conversation, tools: Tools) -> Sign | None:
    name, tool = safe_name(asked.name), call.tools.get(asked.name)
    if call.tools and tool is None:
        return Sign(RULE, "unknown", (name,))
    arguments = asked.parsed()
    if asked.rejected or (arguments is ABSENT and isinstance(asked.arguments, str)):
        is_text = tool is not None and tool.schema is None  # A free-form tool takes any text.
        unseen = isinstance(asked.arguments, str) and (
            holds_redaction(asked.arguments) or call.seems_cut or call.seems_abandoned
        )
        return Sign(RULE, "unparsable", (name,)) if asked.rejected or not (is_text or unseen) else None
    if tool is not None and tool.schema is not None:
        checked = _contract(tool).check(arguments, tools.max_bytes)
        if checked.result == "violated" and not holds_redaction(str(asked.arguments)):
            return Sign(RULE, "schema", (name, checked.path))
    return None


def of_call(call: Conversation, record: Record, tools: Tools) -> list[Sign]:
    signs = []
    if results := call.new_results:
        signs.append(Sign(RULE, "answered", tuple(safe_name(asked.name) for asked, _ in results)))
        signs += filter(None, (_refusal(asked.name, told) for asked, told in results))
    if calls := call.calls[:MAX_CALLS]:
        distinct = {(asked.name, str(asked.arguments)): asked for asked in calls}.values() if calls[1:] else calls
        signs.append(Sign(RULE, "asked", tuple(safe_name(asked.name) for asked in distinct)))
        signs += filter(None, (_flaw(asked, call, tools) for asked in distinct))
        if len(distinct) > 1 and call.seems_cut:
            signs.append(Sign(RULE, "cut"))  # The mark of a pause may have been cut from the agent's span.
        if not call.tools:
            signs.append(Sign(RULE, "unchecked"))
    return signs


def of_answer(answer: Answer, record: Record, tools: Tools) -> tuple[Sign, ...]:
    return (Sign(RULE, "pending"),) if answer.calls else ()


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    """What a framework says of a call in the status of a turn's span."""
    if not span.status_message.startswith(_NOT_FOUND):
        return ()
    return (Sign(RULE, "no such tool", (safe_name(span.status_message.removeprefix(_NOT_FOUND).partition("'")[0]),)),)


def of_transcript(agent: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    for message in agent.transcript:
        yield from filter(None, (_refusal(result.name, result) for result in message.results))


def flawed(call: Record, following: Record | None) -> dict[str, Sign]:
    """By name, the calls of one reply that could not work."""
    found = {s.first: s for s in call.signs if s.rule == RULE and s.kind in ("unknown", "unparsable", "schema")}
    for sign in following.signs if following is not None else ():
        if sign.rule == RULE and sign.kind in _REFUSALS and sign.first in asked_by(call):
            known = found.get(sign.first)
            found[sign.first] = sign if known is None or known.kind == "unknown" else known
    return found


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    began = None
    for node in tree.steps:
        for sign in node.record.signs if not node.calls else ():
            if sign.rule == RULE and sign.kind in _REFUSALS:
                yield _problem(sign, node, None, "absorbed" if node.ending == "well" else "unresolved")
        said = sign_in(node.last_turn or node.record, RULE, "no such tool") if node.calls else None
        if said is not None and not sign_in(node.calls[-1], RULE, "unknown"):
            yield _problem(said, node, node.calls[-1], "unresolved")
    for node, call, following in with_next(tree):
        names = asked_by(call)
        if not names or call.ending != "well" or was_stopped(call):
            continue
        flaws = flawed(call, following)
        answered = answered_in(following)
        if not flaws and set(names).issubset(answered):
            continue
        began = began or Began(tree)
        until = None if following is None else following.start
        for name, sign in flaws.items():
            ran = [step for step in began.steps(name, call.start, until) if not step.record.derived]
            if any(step.ending in FAILED for step in ran):
                continue
            if sign.kind == "schema" or not (ran or _seems_answered(sign, call, following, began)):
                goes_on = following is not None or bool(ran)
                yield _problem(sign, node, call, "absorbed" if goes_on else "unresolved")
        if evidence.run.unfinished is None and node.ending == "well":
            yield from _never_ran(evidence, node, call, following, began, {*flaws, *answered})


def _seems_answered(sign: Sign, call: Record, following: Record | None, began: Began) -> bool:
    """Whether a call worked all the same. The recorded offer may lack handoffs."""
    name = sign.first
    if sign.kind in _REFUSALS:
        return False
    if following is not None and name in answered_in(following):
        if any(told.rule == "error_result" and name in told.values for told in following.signs):
            return False
        return sign.kind == "unknown"
    if sign.kind != "unknown":
        return is_handoff(name)
    target = name.partition("_to_")[2] if is_handoff(name) else name
    return began.count(target or name, call.start) > 0 or target == "agent" or bool(_GIVES_ANSWER.fullmatch(name))


def _never_ran(
    evidence: Evidence, node: StepNode, call: Record, following: Record | None, began: Began, skip: set[str]
) -> Iterator[Problem]:
    names = asked_by(call)
    if any(map(is_handoff, names)) or any(map(_GIVES_ANSWER.fullmatch, names)):
        return  # A handoff or a final answer ends the turn, and its neighbours may be dropped by design.
    ran = {name: began.count(name, call.start, None if following is None else following.start) for name in names}
    missing = [name for name, count in ran.items() if count < names.count(name) and name not in skip]
    if not missing or sign_in(node.record, "step_limit") or sign_in(call, RULE, "cut"):
        return
    problem = _problem(Sign(RULE, "never ran", (missing[0],)), node, call, "absorbed" if following else "unresolved")
    problem.time = node.end if following is None else following.start
    if any(ran.values()):  # Its neighbour has a span, so this one would have one too.
        if answered_in(following) if following is not None else not reader_left(evidence.tree):
            yield problem
    elif following is None and _ends_waiting(evidence, node, call):
        # A run that can be resumed may be waiting for a person, and a client may run its own tools.
        if evidence.run.session is not None or node.record.dialect == "vercel_ai" or reader_left(evidence.tree):
            return
        yield problem


def _ends_waiting(evidence: Evidence, node: StepNode, call: Record) -> bool:
    """Whether the step's answer is the unanswered call itself, and nothing is left that could run it."""
    if not (sign_in(node.record, RULE, "pending") or sign_in(node.record, "empty_answer")) or node.record.hands_to:
        return False
    later = evidence.tree.steps if node.record.kind != "agent" else node.steps
    return not any(step.start >= call.end for step in later[-8:])


def _problem(sign: Sign, node: StepNode, call: Record | None, resolution: Resolution) -> Problem:
    name = sign.first
    problem = Problem(RULE, node, "", "error", call=call, resolution=resolution)
    if sign.kind in _DETAILS:
        problem.detail, problem.path = _DETAILS[sign.kind].format(name), "".join(sign.values[1:]) or None
    else:
        problem.detail, problem.target = f"the model called {name}, which does not exist", name
        problem.what = f"{node.state} called {name}, which does not exist"
    problem.span_ids = (call.span_id,) if call is not None else ()
    return problem


CHECK = Check(
    rules=(RULE,),
    call=of_call,
    answer=of_answer,
    transcript=of_transcript,
    span=of_span,
    run=of_run,
    needs_signs=(RULE,),
)
