"""An agent that was handed work and gave nothing back. Silence after a plain tool is normal: the tool was the job."""

from collections.abc import Iterator

from otel_handoff._checks.answers import Answer
from otel_handoff._checks.check import Check, Tools
from otel_handoff._checks.model_stopped import was_stopped
from otel_handoff._checks.model_turns import answered_in, is_handoff, next_try, reader_left, sign_in
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._engine.records import Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._span import Span

RULE = "empty_answer"
_BLANK, _SILENT, _SILENT_AFTER_RESULT = (Sign(RULE, kind) for kind in ("blank", "silent", "silent after a result"))
_FOR_NOTHING = ("The model returned no actionable content", "The model returned no content", "[blank text]")
"""What Google's ADK and Strands write in place of an empty answer."""


def of_answer(answer: Answer, record: Record, tools: Tools) -> tuple[Sign, ...]:
    text = answer.text
    return (_BLANK,) if not answer.calls and (not text or text.isspace() or text.startswith(_FOR_NOTHING)) else ()


def of_call(call: Conversation, record: Record, tools: Tools) -> tuple[Sign, ...]:
    reply = call.reply
    if reply is None:
        if not _leaves_silence_out(call, record):
            return ()
    elif reply.calls or reply.has_more or reply.text.strip() or call.finish == "tool_calls" or call.seems_abandoned:
        return ()
    latest = call.latest
    # With content off, some instrumentors still write each message's role.
    if not latest or not (latest[-1].text or latest[-1].results):
        return ()
    return (_SILENT_AFTER_RESULT if latest[-1].results else _SILENT,)


def of_span(span: Span, record: Record, content: Content, tools: Tools) -> tuple[Sign, ...]:
    is_unanswered = record.kind == "agent" and content.input is not None and content.output is None
    return (_BLANK,) if is_unanswered and _leaves_silence_out(Conversation(span, tools.max_bytes), record) else ()


def _leaves_silence_out(call: Conversation, record: Record) -> bool:
    """Microsoft Agent Framework records both sides or neither, but leaves out a reply with nothing in it."""
    return record.dialect == "agent_framework" and call.finish == "stop" and call.reply_capture == "absent"


def _gave_nothing(node: StepNode) -> bool:
    record = node.record
    is_blank = sign_in(record, RULE) is not None
    if not node.calls:
        return is_blank and record.kind == "agent"
    last = node.calls[-1]
    if last.ending != "well" or was_stopped(last) or (node.steps and node.steps[-1].start >= last.end):
        return is_blank and record.kind == "agent" and last.ending == "well" and not (was_stopped(last) or node.steps)
    if sign_in(last, RULE) is None:
        return is_blank and record.kind == "agent" and not last.has_output
    return is_blank or not record.has_output  # A stream's text may show only in the step's own output.


def _chose_silence(node: StepNode) -> bool:
    """Whether its last model call is known to have run to its end, with nothing said."""
    return any(sign_in(call, RULE) and not sign_in(call, "model_stopped") for call in node.calls[-1:])


def _is_agent(node: StepNode) -> bool:
    return node.record.kind == "agent" or bool(node.calls) or any(map(_is_agent, node.steps[:8]))


def of_run(evidence: Evidence) -> Iterator[Problem]:
    tree = evidence.tree
    calls = tree.root.calls  # In a plain tool loop, the run itself is the agent.
    if calls and not tree.steps and calls[-1].left_tools and all(sign_in(call, RULE, _SILENT.kind) for call in calls):
        if not evidence.problems:
            yield Problem(RULE, tree.root, "nothing was done and the answer is empty", call=calls[-1])
        return
    handing_on = {scope for _, scope in tree.handoffs}
    empty = {
        node
        for node in tree.steps
        if node.ending == "well" and _gave_nothing(node) and not (node.record.hands_to or node in handing_on)
    }
    if empty and reader_left(tree):
        empty = set(filter(_chose_silence, empty))
    for node in reversed(tree.steps) if empty else ():
        if node in empty and (again := next_try(node, tree)) is not None and again not in empty:
            empty.remove(node)
    worked: set[str] = set()
    reported = {
        problem.step.state for problem in evidence.problems if problem.level == "fault" and problem.step in empty
    }
    for node in tree.steps if empty else ():
        has_worked = node.state in worked
        if node not in empty or node.steps:
            worked.add(node.state)
        if node not in empty or node.state in reported:
            continue
        last = node.calls[-1] if node.calls else None
        if node.steps:
            if _is_agent(inner := node.steps[-1]) and not _gave_nothing(inner):
                yield Problem(RULE, node, f"the answer is empty, after {inner.state} had answered", level="warn")
        elif last is not None and sign_in(last, RULE, _SILENT_AFTER_RESULT.kind) and not _was_handed(node, last):
            continue  # Its tool ran in another step, or has no span.
        elif has_worked or (last is None and not node.record.dialect):
            # It has worked earlier in the run, or may have in code that makes no spans.
            reported.add(node.state)
            yield Problem(RULE, node, "the answer is empty", level="warn")
        elif len(node.calls) < 2 or not any(map(answered_in, node.calls[1:])):
            reported.add(node.state)
            yield Problem(RULE, node, "nothing was done and the answer is empty", call=last)


def _was_handed(node: StepNode, call: Record) -> bool:
    """Whether the result that ends its prompt is only that of the handoff to it."""
    names = answered_in(call)
    return len(node.calls) == 1 and bool(names) and is_handoff(names[-1])


CHECK = Check(rules=(RULE,), answer=of_answer, call=of_call, span=of_span, run=of_run, needs_signs=(RULE,))
