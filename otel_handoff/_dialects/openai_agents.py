"""The OpenAI Agents SDK, under OpenInference, OpenLLMetry and both of OpenTelemetry's instrumentors."""

import re
from bisect import bisect_right

from otel_handoff._dialects import genai, openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_handoff, as_step, text
from otel_handoff._engine.records import Record
from otel_handoff._span import Span

_INNER_MESSAGE = re.compile(r"""'error': ['"](.*)['"]""", re.DOTALL)
_OWN_ERRORS = re.compile(r"(\{'message': ')?(Function span cancelled|Error running tool|Error in agent run)")
_PLACEHOLDER = "OpenAI Agent"
"""One instrumentor's agent name on every span, also on an agent's own until it ends."""
_AGENT_KEYS = frozenset({"gen_ai.agent.name", "gen_ai.agent.id"})
_NAMING_KEYS = frozenset({"agent.name", "graph.node.id"})
_PROMPTLY = 100_000_000
"""Nanoseconds within which a tool ends after the agent that it wraps."""


def _claims(span: Span) -> bool:
    attributes, name = span.attributes, span.name
    if span.status_message and _OWN_ERRORS.match(span.status_message):
        return True
    if openinference.kind_of(span):
        return name == "turn" or (name.startswith("handoff to ") and "tool.name" not in attributes)
    if "traceloop.span.kind" in attributes:
        return attributes.get("gen_ai.provider.name") == "openai" and name.endswith((".agent", ".handoff"))
    is_root = attributes.get("gen_ai.system") == "openai" and attributes.get(genai.OPERATION) == "invoke_agent"
    return attributes.get("gen_ai.agent.name") == _PLACEHOLDER or (is_root and _AGENT_KEYS.isdisjoint(attributes))


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if not attributes:
        _identify_by_name(span, record)
    elif kind := openinference.kind_of(span):
        _identify_openinference(span, record, kind)
    else:
        genai.identify(span, record)
        operation = text(attributes, genai.OPERATION)
        if operation == "unknown":
            record.role = "turn"
        elif operation == "invoke_agent" and not (span.name.startswith(operation) or "gen_ai.agent.name" in attributes):
            as_container(record, span.name)
        elif record.role == "handoff":
            record.target_required = True
        elif record.name == _PLACEHOLDER and span.name.startswith("invoke_agent "):
            as_step(record, "agent", span.name.partition(" ")[2])
        elif record.kind == "agent" and "traceloop.span.kind" in attributes:
            record.hint("flat")

    # Errors have no type here, only a message that wraps the app's own.
    if "Function span cancelled" in span.status_message[:60]:
        record.ending = "cancelled"
    elif record.error_text and (inner := _INNER_MESSAGE.search(record.error_text)):
        record.error_text = inner[1]
    elif record.error_text.startswith("Max turns exceeded") and not record.error_type:
        record.error_type = "MaxTurnsExceeded"


def _identify_by_name(span: Span, record: Record) -> None:
    name, _, kind = span.name.rpartition(".")
    if kind in ("agent", "tool"):
        as_step(record, "agent" if kind == "agent" else "tool", name)
    else:
        genai.identify(span, record)


def _looks_like_root(span: Span) -> bool:
    """An agent's span gets its name at its end, and until then only live tags depend on telling the two apart.

    An agent has a parent, and a start that has been through a float. The root's is the clock's own.
    """
    return not span.parent_id or span.name == "Agent workflow" or span.start != int(float(span.start))


def _identify_openinference(span: Span, record: Record, kind: str) -> None:
    attributes = span.attributes
    if kind == "TOOL" and "tool.name" not in attributes and span.name.partition(" to ")[0] == "handoff":
        as_handoff(record, span.name.partition(" to ")[2])
    elif kind == "CHAIN":
        record.role = "turn" if span.name == "turn" else "other"
    elif kind == "AGENT" and _NAMING_KEYS.isdisjoint(attributes) and (span.end or _looks_like_root(span)):
        as_container(record, span.name)
        record.hint("unnamed")
    else:
        openinference.identify(span, record)


def content(span: Span, record: Record, limit: int) -> Content:
    if record.role == "handoff":
        return Content()
    found = (openinference.content if openinference.kind_of(span) else genai.content)(span, record, limit)
    said = found.output.value if found.output is not None and record.kind != "tool" else None
    if isinstance(said, str) and said.startswith("ResponseFunctionToolCall("):
        record.requests, found.output = record.role == "model" or None, None
    return found


def repair(records: list[Record]) -> None:
    by_id = {record.span_id: record for record in records}
    _tell_roots_from_agents(records)
    _nest_agents_in_their_tools(records)

    def agent_of(record: Record) -> str:
        parent = by_id.get(record.parent_id)
        return parent.parent_id if parent is not None and parent.role == "turn" else record.parent_id

    # A tool that waits for approval has no result, and the model is not called again.
    last_call = {agent_of(record): record.start for record in records if record.role == "model"}
    for record in records:
        parent = by_id.get(record.parent_id) if record.no_result and record.ending == "well" else None
        if parent is not None and parent.dialect == DIALECT.name:
            agent = by_id.get(agent_of(record))
            ended_well = agent is not None and agent.ending == "well"
            if ended_well and last_call.get(agent_of(record), record.end) < record.end:
                record.ending = "paused"
        elif record.ending == "cancelled":
            # An agent that is cancelled shows nothing, but leaves its tool behind.
            agent = by_id.get(agent_of(record))
            if agent is not None and agent.kind == "agent" and agent.ending == "well" and agent.end <= record.end:
                agent.ending = "cancelled"


def _tell_roots_from_agents(records: list[Record]) -> None:
    """Under OpenInference the root is an agent with no name, and so are the agents of its older versions."""
    working = {record.parent_id for record in records if record.role in ("model", "turn") or record.kind == "tool"}
    for record in [record for record in records if record.hints and record.hinted("unnamed")]:
        if record.span_id in working:
            as_step(record, "agent", record.name)
        else:
            as_container(record, record.given_name)


def _nest_agents_in_their_tools(records: list[Record]) -> None:
    """OpenLLMetry hangs an agent that is used as a tool on the root."""
    agents = [record for record in records if record.hints and record.hinted("flat")]
    tools = [record for record in records if record.kind == "tool"] if agents else []
    starts = [tool.start for tool in tools]
    for agent in agents:
        before = bisect_right(starts, agent.start)
        for tool in reversed(tools[max(0, before - 32) : before]):
            tight = agent.start - tool.start <= _PROMPTLY and tool.end - agent.end <= _PROMPTLY
            if tight and tool.encloses(agent) and tool.parent_id != agent.span_id:
                agent.parent_id = tool.span_id
                break


DIALECT = Dialect(
    name="openai_agents",
    scopes=(
        "openinference.instrumentation.openai_agents",
        "opentelemetry.instrumentation.openai_agents",
        "opentelemetry.instrumentation.genai.openai_agents",
    ),
    markers=(f"gen_ai.agent.name={_PLACEHOLDER}", "gen_ai.system=openai"),
    wording=rf"{_OWN_ERRORS.pattern}|turn$|handoff to |.*\.(agent|handoff)$",
    claims=_claims,
    identify=identify,
    content=content,
    repair=repair,
)
