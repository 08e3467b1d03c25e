"""OpenInference's conventions, for any framework that has no dialect of its own."""

from typing import Any

from otel_handoff._dialects import genai, messages
from otel_handoff._dialects.base import (
    Content,
    Dialect,
    as_container,
    as_step,
    decoded,
    field,
    first,
    hint,
    hinted,
    number,
    payload,
    text,
)
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Attributes, Span

KIND = "openinference.span.kind"


def kind_of(span: Span) -> str:
    return text(span.attributes, KIND).upper()


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = kind_of(span)
    if kind in ("TOOL", "CHAIN") and genai.read_handoff(span, record):
        return
    if kind == "LLM":
        record.role = "model"
        record.tokens = number(attributes, "llm.token_count.total") or (
            number(attributes, "llm.token_count.prompt") + number(attributes, "llm.token_count.completion")
        )
    elif kind == "TOOL":
        as_step(record, "tool", text(attributes, "tool.name", "gen_ai.tool.name") or _bare(span))
        if record.name.startswith(("transfer_to_", "handoff_to_")) and record.ending == "well":
            record.hands_to = (record.name.partition("_to_")[2],)
    elif kind == "AGENT":
        name = text(attributes, "agent.name", "gen_ai.agent.name", "graph.node.name", "graph.node.id")
        as_step(record, "agent", name or _bare(span))
        if not name:
            hint(record, "unnamed")
    elif node := text(attributes, "graph.node.name", "graph.node.id"):
        as_step(record, "step", node)
    elif genai.OPERATION in attributes:
        genai.identify(span, record)
    elif kind == "CHAIN":
        hint(record, "chain", span.name[:200])
    if record.role == "step" and (sender := text(attributes, "graph.node.parent_id")):
        record.senders = (sender,)


def _bare(span: Span) -> str:
    return genai.operation_of(span)[1] or span.name


def value_of(attributes: Attributes, side: str, limit: int) -> Any:
    """`input.value` or `output.value`."""
    is_json = attributes.get(f"{side}.mime_type") == "application/json"
    return decoded(first(attributes, f"{side}.value"), limit, is_json=is_json)


def _flattened(attributes: Attributes, prefix: str) -> Any:
    found: list[dict[str, Any]] = []
    while f"{prefix}.{len(found)}.message.role" in attributes:
        here = f"{prefix}.{len(found)}.message"
        parts = [attributes.get(f"{here}.content")]
        if parts[0] is None:
            while (part := attributes.get(f"{here}.contents.{len(parts) - 1}.message_content.text")) is not None:
                parts.append(part)
        found.append({"content": parts, "tool_calls": f"{here}.tool_calls.0.tool_call.function.name" in attributes})
    return found or ABSENT


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.role == "model":
        taken, given = _flattened(attributes, "llm.input_messages"), _flattened(attributes, "llm.output_messages")
        if taken is ABSENT:
            taken = value_of(attributes, "input", limit)
            taken = taken if field(taken, "messages") is ABSENT else taken["messages"]
        if given is ABSENT:
            given = value_of(attributes, "output", limit)
            if not (isinstance(given, str) or field(given, "role") is not ABSENT):
                given = ABSENT
        return Content(messages.prompt(taken, limit), messages.reply(given, record, limit))
    if "input.value" not in attributes and "output.value" not in attributes:
        return genai.content(span, record, limit)
    record.no_result = record.kind == "tool" and "output.value" not in attributes
    return Content(
        genai.call_arguments(value_of(attributes, "input", limit)), payload(value_of(attributes, "output", limit))
    )


def repair(records: list[Record]) -> None:
    """The outermost chain above a step is the run's container. A chain that only calls a model makes no run."""
    genai.settle_handoff_tools(records)
    by_id = {record.span_id: record for record in records}
    seen: set[str] = set()
    for step in records:
        if step.role != "step":
            continue
        outermost, above = None, by_id.get(step.parent_id)
        while above is not None and above.span_id not in seen:
            seen.add(above.span_id)
            outermost = above if hinted(above, "chain") else outermost
            above = by_id.get(above.parent_id)
        if outermost is not None and above is None:
            as_container(outermost, str(hinted(outermost, "chain")))


DIALECT = Dialect(
    name="openinference",
    claims=lambda span: KIND in span.attributes,
    markers=(KIND,),
    identify=identify,
    content=content,
    repair=repair,
    content_keys=(
        "input.",
        "output.",
        "llm.",
        "tool.",
        "tool_call.",
        "agent.",
        "retrieval.",
        "embedding.",
        "document.",
        "audio.",
        "image.",
        "reranker.",
        "metadata",
        "message",
    ),
)
