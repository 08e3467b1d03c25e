"""LlamaIndex's agents and workflows under OpenInference. An agent is a workflow whose steps are the framework's own."""

import re

from otel_handoff import _names as names
from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_step, content_of, field, text
from otel_handoff._dialects.twins import drop_wrapper
from otel_handoff._engine.records import Record
from otel_handoff._span import Span

_AGENTS_OWN = frozenset(
    {"init_run", "setup_agent", "run_agent_step", "parse_agent_output", "call_tool", "aggregate_tool_results"}
)
_AGENT_NAME = re.compile(r"""current_agent_name='([^'\\]{1,200})'\)"\}$""")
_TAKES_EVENT = re.compile(r"""\{("\w+": "<[\w.]*Context object[^"]*", )?"(?!\w*query)\w+": "[A-Z]\w*\(""")
_CONTEXT = re.compile(r"<[\w.]*Context object")
_OWN_NAMES = ("BaseWorkflowAgent.", "AgentWorkflow.", "FunctionAgent.", "ReActAgent.", "CodeActAgent.", "FunctionTool.")


def _claims(span: Span) -> bool:
    if not openinference.kind_of(span):
        return False
    taken = span.attributes.get("input.value")
    opening = r'\{"init_state": ' if span.name.endswith(".run") else _TAKES_EVENT
    is_workflow = isinstance(taken, str) and re.match(opening, taken)
    return bool(is_workflow) or span.name.startswith(_OWN_NAMES) or "._prepare_chat" in span.name


def _agent_in(span: Span) -> str:
    """An agent's name is only in the event that its turn takes. Stripping moves it to the span's name."""
    title, _, agent = span.name.partition(" ")
    if not title.endswith(".run_agent_step"):
        return ""
    found = _AGENT_NAME.search(str(span.attributes.get("input.value", ""))[-250:])
    return found[1] if found else agent


def _safe_name(span: Span) -> str:
    return f"{span.name.partition(' ')[0]} {agent}" if (agent := _agent_in(span)) else span.name


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = openinference.kind_of(span)
    owner, _, method = span.name.partition(" ")[0].rpartition(".")
    if any(event.name == "span.cancelled" for event in span.events) and record.ending == "well":
        record.ending = "cancelled"
    if kind == "TOOL" and text(attributes, "tool.name") == "handoff" and record.ending == "well":
        record.hint("handoff")
    elif kind == "TOOL" or (kind == "LLM" and not method.startswith("_prepare_chat")):
        openinference.identify(span, record)
    elif method == "run":
        as_container(record, owner.rpartition(".")[2])
    elif method in _AGENTS_OWN:
        record.hint("own", method)
        record.hint("agent", _agent_in(span))
    elif kind in ("CHAIN", "AGENT") and not method.startswith("_"):
        # Only its parent tells a workflow's step for sure, so the repair has the last word.
        record.hint("method", method[:200])
        if names.TO in attributes or _TAKES_EVENT.match(str(attributes.get("input.value", ""))[:400]):
            as_step(record, "step", method)


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.role == "model":
        return openinference.content(span, record, limit)
    if record.kind != "tool":
        return Content()  # Events are written as reprs, with their texts cut short.
    taken, given = (openinference.value_of(attributes, side, limit) for side in ("input", "output"))
    if field(given, "is_error") is True:
        record.fail("tool_error")
    taken = field(taken, "kwargs")
    if isinstance(taken, dict):
        taken = {key: value for key, value in taken.items() if not (isinstance(value, str) and _CONTEXT.match(value))}
    return content_of(taken, field(given, "raw_output"))


def repair(records: list[Record]) -> None:
    workflows = {r.span_id: r for r in records if r.role == "container" and r.dialect == DIALECT.name}
    agents = {record.parent_id for record in records if record.hinted("own") in ("init_run", "run_agent_step")}
    handoffs = {record.parent_id for record in records if record.hinted("handoff")}
    turns: dict[str, list[Record]] = {}
    for record in records:
        method = record.hinted("method") or record.hinted("own")
        if not method:
            continue
        if record.parent_id not in workflows:
            record.role, record.name = "other", ""
        elif record.parent_id in agents and record.hinted("own"):
            turns.setdefault(record.parent_id, []).append(record)
        elif record.role != "step":
            as_step(record, "step", str(method))
    for span_id, own in turns.items():
        workflow = workflows[span_id]
        if workflow.name == "AgentWorkflow" or not handoffs.isdisjoint(turn.span_id for turn in own):
            records += _agents_of(workflow, own, handoffs)
        else:
            workflow.workflow = workflow.name  # As the live tags say, which cannot know better.
            as_step(workflow, "agent", next(filter(None, (turn.hinted("agent") for turn in own)), workflow.name))
    _drop_answered_waits(records)
    # A model's method has a span around that of the call itself. Only the inner one has the prompt as messages.
    around = {record.parent_id for record in records if record.role == "model" and record.dialect == DIALECT.name}
    for record in records:
        if record.role == "model" and record.span_id in around and record.ending == "well":
            drop_wrapper(record)


def _agents_of(workflow: Record, turns: list[Record], handoffs: set[str]) -> list[Record]:
    """The agents of a multi-agent workflow have no spans. Each stands for the turns from one handoff to the next."""
    agents: list[Record] = []
    handed = True
    for turn in turns:
        if handed and (not agents or turn.hinted("own") == "setup_agent"):
            span_id = f"{int(turn.span_id or '0', 16) ^ 1:016x}"
            agent = Record(turn.trace_id, span_id, workflow.span_id, turn.start, turn.end, dialect=DIALECT.name)
            agent.service, agent.version = turn.service, turn.version
            as_step(agent, "agent", names.UNKNOWN)
            agent.senders = (agents[-1].name,) if agents else ()
            agents.append(agent)
            handed = False
        agent = agents[-1]
        agent.name = turn.hinted("agent") or agent.name
        agent.end, turn.parent_id = max(agent.end, turn.end), agent.span_id
        handed = handed or turn.span_id in handoffs
    agents[-1].end_like(workflow)
    return agents


def _drop_answered_waits(records: list[Record]) -> None:
    """A step that waits for an event is stopped, and runs again from its start once that has come."""
    later: set[str] = set()
    for record in reversed(records):
        if record.role == "step" and record.dialect == DIALECT.name:
            if record.ending == "paused" and record.name in later:
                record.role, record.ending = "other", "well"
            later.add(record.name)


DIALECT = Dialect(
    name="llama_index",
    scopes=("openinference.instrumentation.llama_index",),
    wording=r"\S+\.\w+( |$)",
    claims=_claims,
    identify=identify,
    content=content,
    repair=repair,
    control_flow={"WaitingForEvent": "paused", "WorkflowCancelledByUser": "cancelled"},
    safe_name=_safe_name,
)
