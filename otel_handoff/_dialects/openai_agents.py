"""The OpenAI Agents SDK, under OpenInference, OpenLLMetry and both of OpenTelemetry's instrumentors."""

import re
from bisect import bisect_right

from otel_handoff._dialects import genai, openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_handoff, encloses, hint, hinted, text
from otel_handoff._engine.records import Record
from otel_handoff._span import Span

_INNER_MESSAGE = re.compile(r"""'error': ['"](.*)['"]""", re.DOTALL)
_PROMPTLY = 100_000_000
"""Nanoseconds within which a tool ends after the agent that it wraps."""


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if openinference.KIND in attributes:
        _identify_openinference(span, record)
    else:
        genai.identify(span, record)
        operation = text(attributes, genai.OPERATION)
        if operation == "unknown":
            record.role = "turn"
        elif operation == "invoke_agent" and not span.name.startswith("invoke_agent") and not _names_agent(span):
            as_container(record, span.name)
        elif record.role == "handoff":
            record.binding = True
        elif record.kind == "agent" and "traceloop.span.kind" in attributes:
            hint(record, "flat")
    record.hands_to = ()

    # Errors have no type here, only a message that wraps the app's own.
    if "Function span cancelled" in span.status_message[:60]:
        record.ending = "cancelled"
    elif record.error_text and (inner := _INNER_MESSAGE.search(record.error_text)):
        record.error_text = inner[1]


def _names_agent(span: Span) -> bool:
    return "gen_ai.agent.name" in span.attributes


def _identify_openinference(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = openinference.kind_of(span)
    if kind == "TOOL" and "tool.name" not in attributes and span.name.partition(" to ")[0] == "handoff":
        as_handoff(record, span.name.partition(" to ")[2])
    elif kind == "CHAIN":
        record.role = "turn" if span.name == "turn" else "other"
    elif kind == "AGENT" and "agent.name" not in attributes and "graph.node.id" not in attributes:
        # An agent's span gets its name at its end, but it always has a parent.
        if span.end or not span.parent_id:
            as_container(record, span.name)
        else:
            openinference.identify(span, record)
    else:
        openinference.identify(span, record)


def content(span: Span, record: Record, limit: int) -> Content:
    if record.role == "handoff":
        return Content()
    found = (openinference.content if openinference.KIND in span.attributes else genai.content)(span, record, limit)
    if record.kind == "tool":
        has_result = "output.value" in span.attributes or genai.RESULT in span.attributes
        record.no_result = found.input is not None and not has_result
    elif found.output is not None and str(found.output.value).startswith("ResponseFunctionToolCall("):
        record.requests, found.output = record.role == "model" or None, None
    return found


def repair(records: list[Record]) -> None:
    by_id = {record.span_id: record for record in records}
    _nest_agents_in_their_tools(records)

    def agent_of(record: Record) -> str:
        parent = by_id.get(record.parent_id)
        return parent.parent_id if parent is not None and parent.role == "turn" else record.parent_id

    # A tool that waits for approval has no result, and the model is not called again.
    last_call = {agent_of(record): record.start for record in records if record.role == "model"}
    for record in records:
        if record.no_result and record.ending == "well" and record.dialect == DIALECT.name:
            agent = by_id.get(agent_of(record))
            ended_well = agent is not None and agent.ending == "well"
            if ended_well and last_call.get(agent_of(record), record.end) < record.end:
                record.ending = "paused"


def _nest_agents_in_their_tools(records: list[Record]) -> None:
    """OpenLLMetry hangs an agent that is used as a tool on the root."""
    agents = [record for record in records if hinted(record, "flat")]
    tools = [record for record in records if record.kind == "tool"] if agents else []
    starts = [tool.start for tool in tools]
    for agent in agents:
        before = bisect_right(starts, agent.start)
        for tool in reversed(tools[max(0, before - 32) : before]):
            tight = agent.start - tool.start <= _PROMPTLY and tool.end - agent.end <= _PROMPTLY
            if tight and encloses(tool, agent) and tool.parent_id != agent.span_id:
                agent.parent_id = tool.span_id
                break


DIALECT = Dialect(
    name="openai_agents",
    scopes=(
        "openinference.instrumentation.openai_agents",
        "opentelemetry.instrumentation.openai_agents",
        "opentelemetry.instrumentation.genai.openai_agents",
    ),
    identify=identify,
    content=content,
    repair=repair,
)
