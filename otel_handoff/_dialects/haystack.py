"""Haystack's pipelines and agents, as its own tracer and OpenInference record them."""

from typing import Any

from otel_handoff._conversation import read_reply
from otel_handoff._dialects import messages, openinference
from otel_handoff._dialects.base import (
    Content,
    Dialect,
    Payload,
    as_container,
    as_step,
    content_of,
    field,
    payload,
    text,
    value_at,
)
from otel_handoff._dialects.span_names import without_method
from otel_handoff._dialects.structure import Family, as_stock_agent
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_COMPONENT = "haystack.component."
_TOOL = "haystack.agent.step.tool"
_MODEL = "haystack.agent.step.llm"
_INPUT_SPEC = _COMPONENT + "input_spec"
_MAX_SPEC_BYTES = 65_536


def identify(span: Span, record: Record) -> None:
    attributes, name = span.attributes, span.name
    if not name.startswith("haystack."):
        _identify_by_class(span, record)
    elif name.endswith("pipeline.run"):
        as_container(record)
    elif name.startswith(_COMPONENT):
        component = text(attributes, _COMPONENT + "type")
        as_step(record, "agent" if component.endswith("Agent") else "step", text(attributes, _COMPONENT + "name"))
        record.hint("component", component)
        sockets = value_at(attributes, _MAX_SPEC_BYTES, _INPUT_SPEC)
        senders = (field(socket, "senders") for socket in sockets.values()) if isinstance(sockets, dict) else ()
        record.senders = tuple(str(name) for names in senders if isinstance(names, list) for name in names)[:32]
    elif name == "haystack.agent.run" and span.parent_id:
        record.hint("agent")  # The component or the tool around it has its name, if there is one.
    elif name == "haystack.agent.run":
        as_stock_agent(record, "Agent")
    elif name == "haystack.agent.step":
        record.role = "turn"
    elif name == _MODEL:
        record.role = "model"
    elif name == _TOOL:
        as_step(record, "tool", text(attributes, "haystack.tool.name"))
        if text(attributes, "haystack.tool.error").lower() == "true":
            record.fail("tool_error")


def _identify_by_class(span: Span, record: Record) -> None:
    """OpenInference names a span after its component's class, and leaves out the name in the pipeline."""
    kind = openinference.kind_of(span)
    if kind in ("LLM", "TOOL"):
        openinference.identify(span, record)
    elif kind:
        _as_component(record, span.name)


def _as_component(record: Record, span_name: str) -> None:
    component = without_method(span_name.removesuffix("_generator"))
    if component in ("Pipeline", "AsyncPipeline"):
        as_container(record)
    elif component == "Agent":
        as_stock_agent(record, component)
        record.hint("by_class")
    else:
        as_step(record, "step", component)
        record.hint("component", component)


def _said(message: Any) -> Any:
    """A tool's result or a user's words may hold any object on purpose."""
    return field(message, "content") if field(message, "role") == "assistant" else None


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if not span.name.startswith("haystack."):
        return openinference.content(span, record, limit)
    if record.role == "container":
        return content_of(value_at(attributes, limit, "haystack.pipeline.input_data"))
    prefix = span.name.removesuffix(".run")
    taken, given = (value_at(attributes, limit, f"{prefix}.{side}") for side in ("input", "output"))
    if record.role == "model":
        return Content(None, messages.reply(read_reply(field(given, "replies")), record, limit))
    if record.kind == "tool":
        return content_of(taken, given if record.ending == "well" else ABSENT)
    if isinstance(taken, dict):  # It lists the sockets that were given nothing too.
        taken = {socket: value for socket, value in taken.items() if value is not None}
    if (answer := field(given, "last_message")) is not ABSENT:
        return Content(payload(taken), Payload(given, _said(answer)))
    return content_of(taken, given)


def repair(records: list[Record]) -> None:
    family = Family(records)
    previous: dict[str, str] = {}
    for record in records:
        parent = family.by_id.get(record.parent_id)
        if parent is not None and parent.dialect == DIALECT.name and (chain := record.hinted("chain")):
            record.dialect, record.hints = DIALECT.name, None  # Without its scope, only its parent tells.
            _as_component(record, chain)
        if record.dialect != DIALECT.name or not record.hints:
            continue
        in_agent = parent is not None and parent.dialect == DIALECT.name and _is_agent(parent)
        if record.hinted("agent"):
            as_stock_agent(record, "Agent")
        elif in_agent and (component := record.hinted("component")):
            # Before version 3 an agent runs its model and its tools as components.
            record.role = "model" if component.endswith("Generator") else "turn"
        elif record.hinted("by_class"):
            # Its place in the pipeline is all that tells it from another agent.
            record.hint("set_up", "after " + previous.get(record.parent_id, ""))
            if in_agent and parent is not None:
                record.name = f"{parent.name}/{record.name}"
                record.hint("stock", False)
        previous[record.parent_id] = record.name


def _is_agent(record: Record) -> bool:
    return record.hinted("stock") is not None


DIALECT = Dialect(
    name="haystack",
    scopes=("haystack", "openinference.instrumentation.haystack"),
    markers=("haystack.",),
    wording=r"haystack\.|(Async)?Pipeline\.run(_async)?$",
    claims=lambda span: span.name.startswith("haystack.") or openinference.kind_of(span) == "CHAIN",
    identify=identify,
    content=content,
    repair=repair,
    control_flow={"BreakpointException": "paused", "HITLBreakpointException": "paused"},
    content_keys=("haystack.",),
    safe_keys=(
        *(_COMPONENT + key for key in ("name", "type", "fully_qualified_type", "visits", "input_spec")),
        *("haystack.tool.name", "haystack.tool.error", "haystack.agent.step", "haystack.agent.max_steps"),
        *("haystack.agent.steps_taken", "haystack.pipeline.execution_mode", "haystack.pipeline.max_runs_per_component"),
    ),
    metadata_keys=("haystack.pipeline.metadata",),
)
