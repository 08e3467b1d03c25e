"""Strands Agents, with its content in span events or in the newer attributes."""

import re

from otel_handoff._conversation import Conversation, last_event
from otel_handoff._dialects import genai, messages
from otel_handoff._dialects.base import (
    Content,
    Dialect,
    as_container,
    as_handoff,
    content_of,
    decoded,
    event_value,
    field,
    text,
    value_at,
)
from otel_handoff._dialects.structure import as_stock_agent, note_set_up
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_SENDER = re.compile(r"^From (.{1,200}):$", re.MULTILINE)


def identify(span: Span, record: Record) -> None:
    genai.identify(span, record)
    if span.name in ("invoke_graph", "invoke_swarm"):
        as_container(record)
    elif span.name == "execute_event_loop_cycle":
        record.role = "turn"
    elif span.name == "chat":
        record.role = "model"
    elif record.kind == "tool" and record.name == "handoff_to_agent":
        as_handoff(record, "")
    elif record.name == "Strands Agents":
        as_stock_agent(record, record.name)
        note_set_up(record, *map(span.attributes.get, (*genai.SET_UP, "system_prompt")))
    if "strands.cancellation.type" in span.attributes:
        record.ending = "cancelled"
    elif text(span.attributes, "gen_ai.tool.status") == "error":
        record.fail("tool_error")


def content(span: Span, record: Record, limit: int) -> Content:
    if record.kind == "tool":
        return _tool_content(span, record, limit)
    found = Content() if record.role == "turn" else messages.of_conversation(span, record, limit)
    said = (found.conversation or Conversation(span, limit)).reply
    finish = (last_event(span, "gen_ai.choice") or {}).get("finish_reason") if said is None else said.finish
    if finish == "interrupt":
        record.ending, found.output = "paused", None
    taken = found.input.value if found.input is not None else None
    if record.kind == "agent" and isinstance(taken, str) and "Inputs from previous nodes:" in taken:
        record.senders = tuple(_SENDER.findall(taken)[:32])  # A graph's edges show nowhere else.
    return found


def _tool_content(span: Span, record: Record, limit: int) -> Content:
    taken = value_at(span.attributes, limit, genai.ARGUMENTS)
    given = value_at(span.attributes, limit, genai.RESULT)
    if taken is ABSENT:
        taken = event_value(span, "gen_ai.tool.message", limit, "content")
        given = event_value(span, "gen_ai.choice", limit, "message")
    if record.role == "handoff":
        as_handoff(record, field(taken, "agent_name"))
        return Content()
    if isinstance(given, list) and len(given) == 1:  # A result is a list of blocks, each with text or JSON.
        block = field(given, 0, "json")
        given = decoded(field(given, 0, "text"), limit) if block is ABSENT else block
    return content_of(taken, given)


DIALECT = Dialect(
    name="strands",
    scopes=("strands.",),
    markers=("gen_ai.provider.name=strands-agents", "gen_ai.system=strands-agents"),
    identify=identify,
    content=content,
    reads_turns=True,
    control_flow={"InterruptException": "paused"},
    content_keys=("system_prompt", "tool.result"),
    safe_keys=("event_loop.cycle_id", "event_loop.parent_cycle_id", "strands.cancellation.type"),
)
