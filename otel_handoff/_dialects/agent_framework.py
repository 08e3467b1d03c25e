"""Microsoft Agent Framework's own spans."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Content, Dialect, as_container, as_step, decoded, field, first, text
from otel_handoff._engine.records import Record
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if span.name.startswith("executor.process"):
        executor_type = text(attributes, "executor.type")
        if executor_type.startswith("_"):
            return  # One that the framework adds around an orchestration.
        as_step(record, "step", text(attributes, "executor.id") or span.name.partition(" ")[2])
        record.links = tuple(link.span_id for link in span.links)
        if executor_type.endswith("AgentExecutor"):
            record.hint("agent")
    elif span.name == "workflow.run":
        as_container(record, text(attributes, "workflow.name"))
    else:
        genai.identify(span, record)


def content(span: Span, record: Record, limit: int) -> Content:
    output = first(span.attributes, genai.OUTPUT)
    if record.kind == "agent" and "function_approval_request" in str(output):
        parts = field(decoded(output, limit), -1, "parts")
        if isinstance(parts, list) and any(field(part, "type") == "function_approval_request" for part in parts):
            record.ending = "paused"
    return genai.content(span, record, limit)


def repair(records: list[Record]) -> None:
    """A broadcast reaches every agent's executor, but only those that then call their agent take a step."""
    if not any(record.kind == "agent" for record in records):
        return
    parents = {record.parent_id for record in records}
    for record in records:
        if record.hinted("agent") and record.ending == "well" and record.span_id not in parents:
            record.role = "other"


DIALECT = Dialect(
    name="agent_framework",
    scopes=("agent_framework",),
    markers=("executor.id=", "gen_ai.provider.name=microsoft.agent_framework"),
    identify=identify,
    content=content,
    repair=repair,
    control_flow={"UserInputRequiredException": "paused", "MiddlewareTermination": "well"},
    content_keys=("workflow.definition",),
    safe_keys=(
        *("message.type", "message.payload_type", "message.*_id"),
        *("executor.id", "executor.type", "workflow.id", "workflow.name", "workflow_builder.name"),
        *("edge_group.id", "edge_group.type", "edge_group.deliver*"),
    ),
)
