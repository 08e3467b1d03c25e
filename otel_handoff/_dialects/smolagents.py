"""smolagents under OpenInference."""

import re

from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, as_step, field, payload, text
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._names import UNKNOWN
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_TEAM_MEMBER = re.compile(r"team member '([\w.-]{1,200})'")


def identify(span: Span, record: Record) -> None:
    kind = openinference.kind_of(span)
    if kind == "AGENT" or (not kind and span.name.endswith(".run")):
        as_step(record, "agent", span.name.removesuffix(".run"))
    elif span.name.startswith("Step "):
        record.role = "turn"
        if member := _TEAM_MEMBER.search(record.error_text):
            record.hint("member", member[1])
    elif kind in ("TOOL", "LLM") and text(span.attributes, "tool.name") != "final_answer":
        openinference.identify(span, record)


def content(span: Span, record: Record, limit: int) -> Content:
    found = openinference.content(span, record, limit)
    if record.role == "model":
        found.input = None  # The messages are reprs, and the agent's span has the task.
    elif record.kind == "agent" and found.input and (task := field(found.input.value, "task")) is not ABSENT:
        found.input = payload(task)
    return found


def repair(records: list[Record]) -> None:
    by_id = {record.span_id: record for record in records}
    last_child: dict[str, Record] = {}
    has_turns: set[str] = set()
    for record in records:
        if record.dialect == DIALECT.name:
            last_child[record.parent_id] = record
            if record.role == "turn":
                has_turns.add(record.parent_id)

    for agent_id in sorted(has_turns):
        agent, last = by_id.get(agent_id), last_child[agent_id]
        if agent is None and agent_id and last.ending in FAILED:
            records.append(_stand_in(agent_id, records, last))
        elif agent is not None and last.role == "model" and agent.ending == "well":
            agent.fail("AgentMaxStepsError")  # Out of steps, it asks the model for an answer outside any step.
        elif agent is not None and agent.ending == "open" and last.ending in FAILED:
            agent.ending, agent.end, agent.error_text = last.ending, last.end, last.error_text
            agent.message = last.message


def _stand_in(span_id: str, records: list[Record], last: Record) -> Record:
    """An agent whose `run()` raises never ends its span. A manager's error message may name it."""
    start = min(record.start for record in records if record.parent_id == span_id)
    agent = Record(last.trace_id, span_id, "", start, last.end, "step", UNKNOWN, kind="agent", dialect=DIALECT.name)
    agent.service, agent.version = last.service, last.version
    agent.end_like(last)
    around = [r for r in records if r.encloses(agent) and r.parent_id != span_id and r.role not in ("model", "note")]
    if around:
        parent = max(around, key=lambda record: (record.ending in FAILED, record.start))
        agent.parent_id, agent.name = parent.span_id, str(parent.hinted("member") or UNKNOWN)
    return agent


DIALECT = Dialect(
    name="smolagents",
    scopes=("openinference.instrumentation.smolagents",),
    markers=("smolagents.max_steps",),
    wording=r"Step \d+$|FinalAnswerTool$",
    claims=lambda span: bool(openinference.kind_of(span)),
    identify=identify,
    content=content,
    repair=repair,
    content_keys=("smolagents.",),
    safe_keys=("smolagents.max_steps",),
)
