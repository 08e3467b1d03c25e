"""LangGraph and LangChain's agents, as OpenInference and OpenLLMetry record them."""

from typing import Any

from otel_handoff._dialects import genai, openinference
from otel_handoff._dialects.base import (
    Content,
    Dialect,
    Payload,
    as_container,
    as_handoff,
    as_step,
    decoded,
    fail,
    field,
    first,
    hint,
    hinted,
    payload,
    text,
)
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT, parse_json
from otel_handoff._span import Attributes, Span

_PROPERTY = "traceloop.association.properties."
_KEYS = ("langgraph_node", "langgraph_step", "langgraph_checkpoint_ns", "ls_integration", "lc_agent_name", "thread_id")
_PROMPT_MESSAGES = ("human", "system", "user", "HumanMessage", "SystemMessage")


def _claims(span: Span) -> bool:
    attributes = span.attributes
    metadata = attributes.get("metadata")
    if isinstance(metadata, str):
        return '"langgraph' in metadata or '"langchain_create_agent"' in metadata
    if isinstance(metadata, dict):
        return "langgraph_node" in metadata
    return _PROPERTY + "langgraph_node" in attributes or attributes.get("gen_ai.provider.name") == "langgraph"


def _metadata(attributes: Attributes) -> Attributes:
    raw = attributes.get("metadata")
    if raw is None:
        return {key: attributes[_PROPERTY + key] for key in _KEYS if _PROPERTY + key in attributes}
    parsed = parse_json(raw) if isinstance(raw, str) else raw
    return parsed if isinstance(parsed, dict) else {}


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if not attributes:
        if span.name.startswith("invoke_agent "):
            as_container(record, span.name.partition(" ")[2])
        return
    if target := text(attributes, "langgraph.command.goto_node"):
        as_handoff(record, target, target_required=False)
        return
    metadata = _metadata(attributes)
    record.session = record.session or text(metadata, "thread_id")
    node, agent = text(metadata, "langgraph_node"), text(metadata, "lc_agent_name")
    kind = openinference.kind_of(span) or text(attributes, "traceloop.span.kind").upper()
    name = text(attributes, "traceloop.entity.name") or span.name
    integration = text(metadata, "ls_integration")
    in_agent = integration == "langchain_create_agent" or bool(agent and integration != "langgraph")

    if kind in ("LLM", "TOOL") or text(attributes, genai.OPERATION) in ("chat", "text_completion"):
        (openinference.identify if openinference.KIND in attributes else genai.identify)(span, record)
    elif in_agent and (name == agent or not node):
        as_step(record, "agent", name)
    elif node and name == node:
        _identify_node(record, metadata, node, in_agent)
    elif not node and (integration == "langgraph" or kind == "WORKFLOW"):
        as_container(record, name)
    elif not kind and text(attributes, genai.OPERATION) == "invoke_agent":
        as_container(record, text(attributes, "gen_ai.agent.name"))
        hint(record, "wrapper")
        edges = attributes.get("gen_ai.workflow.edges")
        pairs = (str(edge).partition(" -> ") for edge in edges) if isinstance(edges, list | tuple) else ()
        record.edges = tuple((source, target) for source, _, target in pairs)
    elif not node and kind == "AGENT" and name.endswith("AgentExecutor"):
        as_step(record, "agent", name)  # Any other name that holds "agent" gets that kind too.
    elif not node and kind:
        hint(record, "chain", name[:200])
    elif node == "tools" and not name.startswith(("ChannelWrite", "Branch<", "Runnable", "_")):
        hint(record, "untyped", name[:200])
    elif name == "LangGraph" or kind == "TASK":
        hint(record, "graph", name[:200])

    if record.role in ("step", "model", "turn"):
        record.within = _enclosing_state(record, metadata, node, agent if in_agent or record.role == "model" else "")


def _is_agents_own(node: str) -> bool:
    return node in ("model", "model_request", "tools") or ".before_" in node or ".after_" in node


def _identify_node(record: Record, metadata: Attributes, node: str, in_agent: bool) -> None:
    record.batch = f"{record.parent_id} {text(metadata, 'langgraph_step')}"
    if node.startswith("__") or (in_agent and _is_agents_own(node)):
        record.role = "turn"
    elif node == "tools":
        record.role = "turn"
        hint(record, "tools")
    else:
        as_step(record, "step", node)
        record.task = str(metadata.get("langgraph_checkpoint_ns", ""))[-36:]


def _enclosing_state(record: Record, metadata: Attributes, node: str, agent: str) -> str:
    if not node:
        return agent if record.name != agent else ""
    nodes = [part.partition(":")[0] for part in str(metadata.get("langgraph_checkpoint_ns", node)).split("|")]
    if record.name == node and record.kind == "step":
        nodes.pop()
    elif _is_agents_own(node) and (agent or node == "tools"):
        nodes[-1:] = [agent] if agent else []
    return nodes[-1] if nodes else ""


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    is_openinference = openinference.KIND in attributes
    if record.role == "model":
        return (openinference.content if is_openinference else genai.content)(span, record, limit)
    given: Any
    if is_openinference:
        taken = openinference.value_of(attributes, "input", limit)
        # A graph gives its whole state, and each part of that has been seen on the node that wrote it.
        given = ABSENT if record.role == "container" else openinference.value_of(attributes, "output", limit)
    else:
        envelope = decoded(first(attributes, "traceloop.entity.input"), limit)
        taken = field(envelope, "inputs")
        if taken is None or taken is ABSENT:
            taken = field(envelope, "input_str")
        envelope = decoded(first(attributes, "traceloop.entity.output"), limit)
        given = field(envelope, "output" if record.kind == "tool" else "outputs")

    if _is_command(taken):
        record.resumed = taken.get("resume") is not None
        taken = ABSENT
    if _is_command(given):
        targets = given["goto"] if isinstance(given["goto"], list) else [given["goto"]]
        record.hands_to = tuple(target for target in targets[:32] if isinstance(target, str))
        given = given["update"]
    elif record.kind == "tool":
        given = _tool_result(given, record, limit)

    result = Content(payload(taken), None if given is ABSENT else Payload(given, _own_words(given)))
    for side in (result.input, result.output):
        if side is not None:
            side.collapsed = is_openinference and isinstance(side.value, str)
    return result


def _is_command(value: Any) -> bool:
    return isinstance(value, dict) and "goto" in value and "update" in value


def _fields(message: Any) -> Any:
    """A serialised message's fields."""
    return message.get("data") or message.get("kwargs") or message if isinstance(message, dict) else ABSENT


def _tool_result(given: Any, record: Record, limit: int) -> Any:
    fields = _fields(given)
    if field(fields, "tool_call_id") is ABSENT:
        return given
    if field(fields, "status") == "error":
        fail(record, "ToolException")
    return decoded(field(fields, "content"), limit)


def _own_words(update: Any) -> Any:
    """A node's update without its messages' bookkeeping, and without prompts, which embed objects on purpose."""
    history = field(update, "messages")
    if not isinstance(history, list):
        return ABSENT
    kept = []
    for message in history:
        fields = _fields(message)
        if not isinstance(fields, dict):
            kept.append(message)
        elif fields.get("type") not in _PROMPT_MESSAGES and message.get("role") != "user":
            kept += (fields["content"], fields.get("tool_calls")) if "content" in fields else (message,)
    return {**update, "messages": kept}


def repair(records: list[Record]) -> None:
    openinference.repair(records)
    _name_untyped_tools(records)
    parents_of_tools = {record.parent_id for record in records if record.kind == "tool"}
    wrappers: dict[tuple[str, str], Record] = {}
    for record in records:
        if not record.hints and record.role != "step":
            continue
        if hinted(record, "tools") and record.span_id not in parents_of_tools and record.ending in ("error", "timeout"):
            as_step(record, "step", "tools")  # It failed with no tool's span to show for it.
        elif hinted(record, "wrapper"):
            wrappers[record.parent_id, record.name] = record
        elif wrappers:
            # OpenLLMetry puts a subgraph's wrapper, which has the edges, beside the subgraph and not above it.
            name = str(hinted(record, "graph") or record.alias or record.name)
            if (wrapper := wrappers.pop((record.parent_id, name), None)) is not None:
                record.parent_id = wrapper.span_id


def _name_untyped_tools(records: list[Record]) -> None:
    """Older Langfuse exports give a tool no type. Where no span has one, what the `tools` node called is a tool."""
    if any(record.kind == "tool" for record in records):
        return
    nodes = {record.span_id for record in records if hinted(record, "tools")}
    for record in records:
        if record.parent_id in nodes and (name := hinted(record, "untyped")):
            as_step(record, "tool", str(name))


DIALECT = Dialect(
    name="langgraph",
    scopes=("openinference.instrumentation.langchain", "opentelemetry.instrumentation.langchain"),
    claims=_claims,
    identify=identify,
    content=content,
    repair=repair,
    control_flow={
        "GraphInterrupt": "paused",
        "NodeInterrupt": "paused",
        "GraphDrained": "paused",
        "ParentCommand": "well",
        "GraphBubbleUp": "well",
    },
    content_keys=("traceloop.association.properties.", "langgraph.command.", "langchain."),
)
