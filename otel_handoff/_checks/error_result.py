"""A tool's result that is an error, although nothing was raised."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import Any

from otel_handoff._checks.bad_tool_call import flawed
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_turns import Began, asked_by, plain, safe_name, sign_in, with_next
from otel_handoff._config.schema import FailsWhen
from otel_handoff._conversation import Conversation, ToolResult
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import BY_START, Record, Rules, Sign
from otel_handoff._payloads import ABSENT, parse_json

RULE = "error_result"
MAX_LENGTH = 4000
"""Longer text is not parsed in search of an error, nor searched with the config's patterns beyond this point."""

_LOOK_BACK = 256
"""Spans before a model call among which the reply that asked for a result is looked for."""

_ERROR_TEXT = re.compile(
    r"""\s{0,4}(?:
        Error:\s
      | (?:ERROR|error|(?:\w+\.){0,4}\w{0,60}(?:Error|Exception)):\ [^\n]*+\s*\Z     # One line: more may be a log.
      | Error\ (?:while\ )?(?:executing|invoking|calling|running)\b                  # CrewAI, LangGraph, MCP
      | Error\ (?:while\ )?(?:fetching|retrieving|connecting|getting|reading|processing|querying)\b[^\n:]{0,80}:\s
      | An\ error\ occurred\ while\ (?:running|parsing|invoking)\ (?:the\ )?(?:tool|function)  # OpenAI's
      | Tool\ '[^'\n]{1,80}'\ (?:timed\ out\ after|failed\ after|did\ not\ return)\  # OpenAI's, LangChain, Strands
      | Tool\ execution\ failed\b
      | I\ encountered\ an\ error\ while\ trying\ to\ use\ the\ tool                 # CrewAI
      | Traceback\ \(most\ recent\ call\ last\):
    )""",
    re.VERBOSE,
)
_A_PERSONS_NO = re.compile(r"rejected by (?:the )?user|[Uu]ser rejected|requires confirmation|call (?:is|was) rejected")
_REASONS = ("error", "errors", "error_message", "errorMessage", "err", "message", "msg", "detail", "details", "reason")
_ENVELOPE = frozenset(
    {*_REASONS, "status", "success", "ok", "code", "error_code", "error_type", "status_code", "statusCode", "type"}
    | {"retryable", "hint", "request_id"}
)
_WRAPPERS = ("result", "output", "content", "response")


def is_error(value: Any, depth: int = 0) -> bool:
    """Whether a result has one of the few forms that are an error wherever they stand."""
    if isinstance(value, str):
        if value.startswith(("{", '[{"')):
            return depth < 3 and len(value) <= MAX_LENGTH and is_error(_parsed(value), depth + 1)
        return _ERROR_TEXT.match(value) is not None and not _A_PERSONS_NO.search(value, 0, 200)
    if isinstance(value, list):  # One block of text, as MCP gives.
        block = value[0] if len(value) == 1 else None
        is_text = isinstance(block, dict) and block.get("type") == "text"
        return isinstance(block, dict) and is_text and depth < 3 and is_error(block.get("text"), depth + 1)
    if not isinstance(value, dict):
        return False
    if len(value) == 1 and depth < 3 and (key := next(iter(value))) in _WRAPPERS:
        return is_error(value[key], depth + 1)
    if value.get("state") == "error" and isinstance(value.get("content"), list):  # A framework's wrapping.
        return True
    if _ENVELOPE.isdisjoint(value):
        return False
    status, error = value.get("status"), value.get("error")
    status = status.lower() if isinstance(status, str) else ""
    has_reason = any(value.get(key) for key in _REASONS)
    # A record that was asked for may well describe something else that failed, and it has fields of its own.
    is_bare = all(key in _ENVELOPE or item in (None, "", [], {}) for key, item in value.items())
    if isinstance(error, str) and _A_PERSONS_NO.search(error):
        return False
    if status == "error":
        return has_reason or len(value) <= 2
    if any(value.get(key, True) in (False, "false") for key in ("success", "ok")):
        return bool(error) or (has_reason and is_bare)
    if status in ("failed", "failure", "fail"):
        return has_reason and is_bare
    went_well = value.get("success") or value.get("ok") or status in ("ok", "success")
    return is_bare and not went_well and (error is True or (bool(error) and isinstance(error, str | dict)))


def _parsed(text: str) -> Any:
    if "rror" not in text and "alse" not in text and "fail" not in text and "ERROR" not in text:
        return ABSENT
    if not text.startswith("{'"):
        return parse_json(text)
    try:  # Several frameworks hand a dict to the model, and to the span, as Python prints it.
        return ast.literal_eval(text) if text.count("{") + text.count("[") + text.count("(") < 32 else ABSENT
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ABSENT


def _matches(value: Any, form: FailsWhen) -> bool:
    """Whether a result is a failure by its state's `fails_when`."""
    if isinstance(form, tuple | list):
        return any(_matches(value, each) for each in form)
    if isinstance(form, str):
        return isinstance(value, str) and re.search(form, value[:MAX_LENGTH]) is not None
    if isinstance(value, str) and value.startswith("{"):
        value = parse_json(value)
    return isinstance(value, dict) and all(
        _matches(value.get(key), wanted) if isinstance(wanted, dict) else _same(value.get(key, ABSENT), wanted)
        for key, wanted in form.items()
    )


def _same(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return any(_same(value, each) for each in wanted)
    return (
        value.casefold() == wanted.casefold() if isinstance(value, str) and isinstance(wanted, str) else value == wanted
    )


def _fails(value: Any, state: str, tools: Tools, *, is_tool: bool) -> bool:
    own = tools.config.states.get(state)
    if own is not None and own.fails_when is not None:
        return _matches(value, own.fails_when)
    return is_tool and is_error(value)


def of_output(value: Any, given: Any, record: Record, tools: Tools) -> tuple[Sign, ...]:
    if record.role != "step" or not _fails(value, record.name, tools, is_tool=record.kind == "tool"):
        return ()
    return (Sign(RULE, "", (tools.digester.of_text(value),) if isinstance(value, str) else (), fails=True),)


def _told(name: str, result: ToolResult, tools: Tools) -> str:
    """How a result in a prompt shows an error: by its `status` or its `text`. Empty if it shows none."""
    if result.is_error and not (isinstance(result.value, str) and _A_PERSONS_NO.search(result.value, 0, 200)):
        return "status"
    return "text" if _fails(result.value, name, tools, is_tool=True) else ""


def of_call(call: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    """The errors that a model was told of. The tool may have no span, or one that shows nothing."""
    for asked, result in call.new_results:
        if kind := _told(asked.name, result, tools):
            yield Sign(RULE, kind, (safe_name(asked.name),))


def of_transcript(agent: Conversation, record: Record, tools: Tools) -> Iterator[Sign]:
    """The same for an agent's transcript. Each sign also says how many results of that tool came before."""
    earlier: Counter[str] = Counter()
    for message in agent.transcript:
        for result in message.results:
            if kind := _told(result.name, result, tools):
                yield Sign(RULE, kind, (safe_name(result.name), str(earlier[result.name])))
            earlier[result.name] += 1


def fail_tools(records: list[Record], rules: Rules) -> None:
    """Ends a tool's span in an error where only what its model was told shows one."""
    told = [(record, sign) for record in records for sign in record.signs if sign.rule == RULE and sign.kind]
    if not told:
        return
    ran: dict[str, list[Record]] = {}
    for record in records:
        if record.kind == "tool" and record.role == "step":
            ran.setdefault(plain(record.given_name), []).append(record)
    for record, sign in told:
        name, *place = sign.values or ("",)
        steps = ran.get(plain(name), [])
        if place:
            own = [tool for tool in steps if tool.parent_id == record.span_id]
            steps = [tool for number, tool in enumerate(own) if [str(number)] == place]
        else:
            steps = _answered_by(record, name, steps, records)
        if steps and all(tool.ending == "well" and not _was_judged(tool, sign) for tool in steps):
            steps[-1].signs += (Sign(RULE, fails=True),)
            if rules.level(RULE, steps[-1].name) == "fault":
                steps[-1].ending, steps[-1].error_type = "error", RULE


def _answered_by(call: Record, name: str, steps: list[Record], records: list[Record]) -> list[Record]:
    """Those of a tool's steps that ran between the last reply that asked for it and this model call."""
    place = bisect_left(records, call.start, key=BY_START)
    asker = next((r for r in reversed(records[max(0, place - _LOOK_BACK) : place]) if name in asked_by(r)), None)
    if asker is None:
        return []
    steps = steps[bisect_left(steps, asker.start, key=BY_START) : bisect_right(steps, call.start, key=BY_START)]
    # A derived step only stands for a result. Where the call itself was bad, that is the fault.
    return [] if steps and steps[-1].derived and name in flawed(asker, call) else steps


def _was_judged(tool: Record, told: Sign) -> bool:
    """Whether the tool's own span has had its say on this result."""
    return bool(sign_in(tool, RULE)) or (told.kind == "text" and tool.has_output and not tool.derived)


def of_run(evidence: Evidence) -> Iterator[Problem]:
    """The errors of tools that have no step at all."""
    began = None
    for node, call, following in with_next(evidence.tree):
        for sign in following.signs if following is not None else ():
            if sign.rule != RULE or following is None or (name := sign.first) not in asked_by(call):
                continue
            began = began or Began(evidence.tree)
            if name not in flawed(call, following) and not began.count(name, call.start, following.start):
                problem = Problem(RULE, node, "its result is an error", "error", target=name, time=following.start)
                problem.resolution, problem.what = "absorbed", f"The result of {name} is an error"
                yield problem


CHECK = Check(
    rules=(RULE,),
    output=of_output,
    call=of_call,
    transcript=of_transcript,
    records=fail_tools,
    run=of_run,
    needs_signs=(RULE,),
)
