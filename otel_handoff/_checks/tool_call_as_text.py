"""An answer that is wholly a tool call or a handoff, written as text, so that nothing ran it."""

import re
from collections.abc import Iterator
from typing import Any

from otel_handoff._checks.answers import answer_in
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import Began, is_handoff, next_try, safe_name, sign_in
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._payloads import parse_json
from otel_handoff._span import Span

RULE = "tool_call_as_text"
MAX_LENGTH = 20_000

_NAME = r"(?:functions?\.|default_api\.|tools?\.)?([A-Za-z_][\w-]{0,63})"
_FENCE = re.compile(r"```\w{0,12}\s*+(.*)```|`([^`]*+)`", re.DOTALL)
_WRAPPER = re.compile(
    r"<\|?(?:tool_calls?|function_calls?|tool_use|python_tag|tool_code)\|?>|\[TOOL_CALLS\]|\[TOOL_REQUEST\]",
    re.IGNORECASE,
)
_TAGGED = re.compile(rf"""<(?:function=|invoke name="|function name="|tool name="){_NAME}"?>.*>""", re.DOTALL)
_CODE = re.compile(rf"(?:print\(|\[)?{_NAME}(?:\(.*\)\]?;?|\s?\{{.*\}}|)", re.DOTALL)
_REACT = re.compile(
    rf"(?:Thought:[^\n]*+\n+)?Action: *{_NAME}\s*\nAction Input:(?!.*(?:Final Answer|Observation):).*", re.DOTALL
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "function_name", "recipient_name")
_ARGUMENT_KEYS = frozenset({"arguments", "parameters", "args", "input", "tool_input", "action_input", "params"})
_OTHER_KEYS = frozenset({"type", "id", "call_id", "thought"})


def _called_in(value: Any, depth: int = 0) -> str:
    """The name in parsed JSON that is nothing but a call."""
    if isinstance(value, list) and value and depth < 4:
        return _called_in(value[0], depth + 1)
    if not isinstance(value, dict) or depth > 4:
        return ""
    keys = value.keys() - _OTHER_KEYS
    if len(keys) == 1 and keys <= {"function", "function_call", "tool_call", "tool_calls", "tool_uses"}:
        return _called_in(value[keys.pop()], depth + 1)
    key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), "")
    name, others = str(value.get(key, "")).removeprefix("functions."), keys - {key}
    return name if others <= _ARGUMENT_KEYS and (others or is_handoff(name)) else ""  # Else a router's choice.


def _written_call(answer: Any) -> tuple[str, bool]:
    """The name that an answer calls, and whether its form alone says that it is a call."""
    if not isinstance(answer, str):
        return _called_in(answer), False
    text = answer.strip() if len(answer) <= MAX_LENGTH else ""
    if fenced := _FENCE.fullmatch(text):
        text = (fenced[1] or fenced[2] or "").strip()
    if wrapped := _WRAPPER.match(text):
        text = re.sub(r"\s*(?:</\w+>|<\|\w+\|>|\[END_TOOL_REQUEST\])\Z", "", text[wrapped.end() :]).strip()
    if text.startswith(("{", "[{", "[\n", "[ ")):
        return _called_in(parse_json(text)), bool(wrapped)
    if found := _TAGGED.fullmatch(text) or _REACT.fullmatch(text):
        return found[1], True
    found = _CODE.fullmatch(text)
    # A bare word is a fair answer, even where a tool has that name.
    return (found[1], bool(wrapped)) if found and (found[1] != text or "_" in text) else ("", False)


def _sign(answer: Any, call: Conversation) -> tuple[Sign, ...]:
    name, is_marked = _written_call(answer)
    if not name or safe_name(name) != name:
        return ()
    if call.tools:
        return (Sign(RULE, "", (name,)),) if name in call.tools else ()
    if is_marked or (is_handoff(name) and "_to_" in name):
        return (Sign(RULE, "", (name,)),)
    # The offer is not recorded, so an answer that is meant to be JSON could have this form too.
    is_usual = "_" in name and "arguments" in str(answer)[:200] and str(answer).lstrip("`json \n[").startswith("{")
    return (Sign(RULE, "likely", (name,)),) if is_usual else ()


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    reply = call.reply
    return _sign(reply.text, call) if reply is not None and reply.text and not reply.calls else ()


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    """An agent's own answer, since the offer may be on its span alone, and its model calls may have none."""
    if content.output is None or not (record.kind == "agent" or record.role == "note"):
        return ()
    answer = answer_in(content.output.value)
    return _sign(content.output.value if answer is None else answer.text, Conversation(span, tools.max_bytes))


def _sign_of(node: StepNode) -> Sign | None:
    records = (*node.calls[-1:], *([node.record] if node.index >= 0 else []))
    return min(filter(None, (sign_in(record, RULE) for record in records)), key=lambda sign: sign.kind, default=None)


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    found = [(node, sign) for node in (*tree.steps, tree.root) if node.ending == "well" and (sign := _sign_of(node))]
    began, blamed = Began(tree), set()
    # An outer agent may only pass an inner one's answer on.
    for node, sign in sorted(found, key=lambda pair: (pair[0].end, -pair[0].index)):
        last, name = node.calls[-1] if node.calls else None, sign.first
        since = last.start if last is not None else node.end
        target = name.partition("_to_")[2] if is_handoff(name) else ""
        if name in blamed or began.count(name, since) or (target and began.count(target, since)):
            continue
        if (again := next_try(node, tree)) is None or _sign_of(again):
            blamed.add(name)
            problem = Problem(RULE, node, f"the answer is a call to {name} written as text, which never ran", call=last)
            problem.level = "warn" if sign.kind == "likely" and not began.count(name) else None
            yield problem


CHECK = Check(rules=(RULE,), call=of_call, span=of_span, run=of_run, needs_signs=(RULE,))
