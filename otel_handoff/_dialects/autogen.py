"""AutoGen AgentChat. A team's run is many traces, tied by links, and its messages are on the runtime's spans."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Content, Dialect, as_handoff, content_of, decoded, field, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    if span.name.startswith("autogen "):
        record.lingers = True  # Between two messages no span is open.
        if span.name.startswith("autogen process") and "recipient_agent_class" in span.attributes:
            record.role = "note"
        elif span.name.startswith("autogen send"):
            record.hint("opening")
        return
    genai.identify(span, record)
    if record.kind == "tool" and record.name.startswith("transfer_to_") and record.ending == "well":
        target = record.name.removeprefix("transfer_to_")
        as_handoff(record, "" if target == "user" else target)
        if target == "user":
            record.ending = "paused"
    elif record.kind == "agent":
        record.hint("agent", record.name)


def content(span: Span, record: Record, limit: int) -> Content:
    if record.role != "note":
        return Content()
    message = value_at(span.attributes, limit, "message")
    answer = field(message, "response", "chat_message")
    if answer is not ABSENT and "Manager" in text(span.attributes, "recipient_agent_class"):
        record.links = tuple(link.span_id for link in span.links)
        record.hint("answer")
        return content_of(ABSENT, decoded(field(answer, "content"), limit))
    if (task := field(message, "messages", -1, "content")) is not ABSENT:
        record.hint("task")
        return content_of(decoded(task, limit))
    return Content()


def repair(records: list[Record]) -> None:
    """Gives each agent the answer that the runtime carried for it, and the first one the team's task."""
    by_id = {record.span_id: record for record in records}
    noted = [record for record in records if record.hints]
    first_agent = next((record for record in noted if record.hinted("agent")), None)
    # Without the runtime's links each turn is a run of its own, and a handoff's target is in the next one.
    whole_team = any(record.hinted("opening") for record in noted)
    for record in records:
        if record.dialect == DIALECT.name and record.role == "handoff":
            record.target_required = whole_team
        if record.dialect != DIALECT.name or record.role != "note":
            continue
        record.role = "other"
        if record.hinted("task") and first_agent is not None and not first_agent.has_input:
            first_agent.has_input, first_agent.input = True, record.input
            _take(first_agent, record)
        elif record.hinted("answer"):
            sent = by_id.get(record.links[0]) if record.links else None
            agent = by_id.get(sent.parent_id) if sent is not None else None
            if agent is not None and agent.role == "step":
                agent.has_output, agent.output = True, record.output
                agent.words = agent.words or record.words
                _take(agent, record)


def _take(agent: Record, carrier: Record) -> None:
    agent.marks += carrier.marks
    agent.signs += carrier.signs
    agent.objects += carrier.objects
    agent.violations += carrier.violations
    agent.checked = agent.checked or carrier.checked


DIALECT = Dialect(
    name="autogen",
    scopes=("autogen-core", "autogen "),
    markers=("recipient_agent_class", "gen_ai.system=autogen"),
    wording="autogen ",
    identify=identify,
    content=content,
    repair=repair,
    control_flow={"QueueShutDown": "cancelled"},
    safe_keys=("sender_agent_*", "recipient_agent_*", "messaging.destination", "messaging.message.type"),
    content_keys=("message",),
    carries_on=True,
)
