"""LangGraph and LangChain's agents, in Python and JavaScript, as OpenInference and OpenLLMetry record them.

A graph's nodes are its states. A prebuilt agent is a graph too, but its nodes are the library's: they are turns, and
the graph is the state.
"""

import re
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
    field,
    text,
    value_at,
)
from otel_handoff._dialects.structure import Family, as_stock_agent, note_arguments
from otel_handoff._dialects.translation import as_object
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Attributes, Span

_PROPERTY = "traceloop.association.properties."
_KEYS = ("langgraph_node", "langgraph_step", "langgraph_checkpoint_ns", "ls_integration", "lc_agent_name", "thread_id")
_MODEL_KEYS = ("ls_provider", "ls_model_name", "ls_model_type", "ls_temperature", "ls_max_tokens")
_PROMPT_MESSAGES = ("human", "system", "user", "HumanMessage", "SystemMessage")
_UNNAMED = "LangGraph"
_PLUMBING = r"(execute_task )?(Runnable[A-Z]|ChannelWrite|Branch<|\w*(PromptTemplate|Parser|AgentExecutor)(\.|$))"
_PREBUILT_NODE = re.compile(
    r"model_request|(pre|post)_model_hook|generate_structured_response|.*\.(before|after)_(agent|model)"
)
_PREBUILT_PARTS = frozenset({"Prompt", "prompt", "StateModifier", "stateModifier"})
"""What the node `agent` runs in a prebuilt agent. In a graph that was written by hand, that node is a state."""


def _claims(span: Span) -> bool:
    attributes = span.attributes
    if "traceloop.span.kind" in attributes and re.match(_PLUMBING, span.name):
        return True
    metadata = attributes.get("metadata")
    if isinstance(metadata, str):
        return any(word in metadata for word in ('"langgraph', '"langchain_create_agent"', '"lc_agent_name"'))
    if isinstance(metadata, dict):
        return "langgraph_node" in metadata
    return _PROPERTY + "langgraph_node" in attributes or attributes.get("gen_ai.provider.name") == "langgraph"


def _metadata(attributes: Attributes) -> Attributes:
    raw = attributes.get("metadata")
    if raw is None:
        return {key: attributes[_PROPERTY + key] for key in _KEYS if _PROPERTY + key in attributes}
    return as_object(raw)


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
    in_agent = _is_agents_graph(integration) or bool(agent and integration != "langgraph")

    if kind in ("LLM", "TOOL") or text(attributes, genai.OPERATION) in ("chat", "text_completion"):
        (openinference.identify if openinference.KIND in attributes else genai.identify)(span, record)
        if integration == "deepagents" and record.name == "task":
            record.hint("delegates")
    elif (name == agent and (in_agent or name != node)) or (in_agent and not node):
        _as_agent(record, name)
    elif not node and kind and name.endswith("AgentExecutor"):
        _as_agent(record, name)  # The kind is no help: any name that holds "agent" gets AGENT.
        record.workflow = name if kind == "WORKFLOW" else ""
    elif node and name == node:
        _identify_node(record, metadata, node, in_agent)
    elif not node and (integration == "langgraph" or kind == "WORKFLOW"):
        as_container(record, name)
    elif not kind and text(attributes, genai.OPERATION) == "invoke_agent":
        as_container(record, text(attributes, "gen_ai.agent.name"))
        record.hint("wrapper")
        edges = attributes.get("gen_ai.workflow.edges")
        pairs = (str(edge).partition(" -> ") for edge in edges) if isinstance(edges, list | tuple) else ()
        record.edges = tuple((source, target) for source, _, target in pairs)
    elif not node and kind:
        record.hint("chain", name[:200])
    elif not (name.startswith("_") or re.match(_PLUMBING, name)):
        record.hint("inner", name[:200])

    if record.role in ("step", "model", "turn"):
        record.within = _enclosing_state(record, metadata, node, agent if in_agent or record.role == "model" else "")


def _is_agents_own(node: str) -> bool:
    return node in ("model", "tools") or _PREBUILT_NODE.fullmatch(node) is not None


def _is_agents_graph(integration: str) -> bool:
    """A library that builds agents on LangGraph puts its own name there."""
    return integration == "langchain_create_agent" or not (integration or "lang").startswith("lang")


def _as_agent(record: Record, name: str) -> None:
    if name in (_UNNAMED, "AgentExecutor"):
        as_stock_agent(record, name)
    else:
        as_step(record, "agent", name)


def _identify_node(record: Record, metadata: Attributes, node: str, in_agent: bool) -> None:
    record.batch = f"{record.parent_id} {text(metadata, 'langgraph_step')}"
    if node.startswith("__") or (in_agent and _is_agents_own(node)):
        record.role = "turn"
    elif _PREBUILT_NODE.fullmatch(node):
        record.role = "turn"
        record.hint("prebuilt")
    elif node == "tools":
        record.role = "turn"
        record.hint("tools")
    else:
        as_step(record, "step", node)
        record.task = str(metadata.get("langgraph_checkpoint_ns", ""))[-36:]
        if node == "supervisor":  # Each team has one, and by default they are all called that.
            record.hint("stock")
            record.hint("role")


def _enclosing_state(record: Record, metadata: Attributes, node: str, agent: str) -> str:
    if not node:
        return agent if record.name != agent else ""
    is_node = record.name == node and record.kind == "step"
    if agent and not is_node and _is_agents_own(node):
        return agent
    path = str(metadata.get("langgraph_checkpoint_ns", node))  # Such as `outer:ID|inner:ID`.
    if is_node or node == "tools":
        path = path.rpartition("|")[0]
    return path.rpartition("|")[2].partition(":")[0]


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    is_openinference = openinference.KIND in attributes and "traceloop.entity.input" not in attributes
    if record.role == "model":
        return (openinference.content if is_openinference else genai.content)(span, record, limit)
    if record.role == "turn" and not _may_hold_command(attributes):
        return Content()
    given: Any
    if is_openinference:
        taken = openinference.value_of(attributes, "input", limit)
        # A graph gives its whole state, and each part of that has been seen on the node that wrote it.
        given = ABSENT if record.role == "container" else openinference.value_of(attributes, "output", limit)
    else:
        envelope = value_at(attributes, limit, "traceloop.entity.input")
        taken = field(envelope, "inputs")
        if taken is None or taken is ABSENT:
            taken = field(envelope, "input_str")
        envelope = value_at(attributes, limit, "traceloop.entity.output")
        given = field(envelope, "output" if record.kind == "tool" else "outputs")

    if record.kind == "tool":
        note_arguments(record, taken)
    elif record.name == "agent" and record.batch and field(taken, "remaining_steps") is not ABSENT:
        record.keep("prebuilt")
        record.role = "turn"  # The repair would see it too, but by then the steps after it have their tags.
        return Content()
    if _is_command(taken):
        record.resumed = taken.get("resume") is not None
        taken = ABSENT
    if _is_command(given):
        targets = given["goto"] if isinstance(given["goto"], list) else [given["goto"]]
        record.hands_to = tuple(target for target in targets[:32] if isinstance(target, str))
        if record.kind == "tool" and given.get("graph") and len(record.hands_to) == 1:
            record.keep("goes_to", record.hands_to[0][:200])
            if taken is ABSENT and record.ending == "well":  # It can do nothing else, so the tags need not wait.
                as_handoff(record, record.hands_to[0], target_required=False)
                record.hands_to = ()
                return Content()
        given = given["update"]
    elif record.kind == "tool":
        given = _tool_result(given, record, limit)

    return Content(_payload(taken, ABSENT, is_openinference), _payload(given, _own_words(given), is_openinference))


def _payload(value: Any, words: Any, collapses: bool) -> Payload | None:
    return None if value is ABSENT else Payload(value, words, collapses and isinstance(value, str))


def _may_hold_command(attributes: Attributes) -> bool:
    """A command is all that counts of a turn, whose input is the whole state."""
    for key in ("input.value", "output.value", "traceloop.entity.input", "traceloop.entity.output"):
        if not isinstance(written := attributes.get(key, ""), str) or '"goto"' in written:
            return True
    return False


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
        record.fail("ToolException")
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
        elif fields.get("status") == "error":
            continue  # A framework's error message prints the call's arguments.
        elif fields.get("type") not in _PROMPT_MESSAGES and message.get("role") != "user":
            kept += (fields["content"], fields.get("tool_calls")) if "content" in fields else (message,)
    return {**update, "messages": kept}


def repair(records: list[Record]) -> None:
    family = Family(records)
    _name_untyped_tools(records)
    _find_prebuilt_agents(family)
    openinference.find_containers(family)
    parents_of_tools = {record.parent_id for record in records if record.kind == "tool"}
    wrappers: dict[tuple[str, str], Record] = {}
    for record in records:
        if not record.hints and record.role != "step":
            continue
        if record.hinted("tools") and record.span_id not in parents_of_tools and record.ending in ("error", "timeout"):
            as_step(record, "step", "tools")  # It failed with no tool's span to show for it.
        elif record.hinted("wrapper"):
            wrappers[record.parent_id, record.name] = record
        elif wrappers:
            # OpenLLMetry puts a subgraph's wrapper, which has the edges, beside the subgraph and not above it.
            name = str(record.hinted("inner") or record.given_name)
            if (wrapper := wrappers.pop((record.parent_id, name), None)) is not None:
                record.parent_id = wrapper.span_id


def _find_prebuilt_agents(family: Family) -> None:
    """A graph with a prebuilt agent's nodes is that agent, where its metadata does not say so."""
    graphs: dict[str, None] = {}
    for node in _lone_model_nodes(family):
        node.role, graphs[node.parent_id] = "turn", None
    for record in [record for record in family.records if record.hints or record.evidence]:
        if record.hinted("inner") in _PREBUILT_PARTS:
            holder = next((above for above in family.ancestors(record) if above.batch), None)
            if holder is not None and holder.given_name == "agent":
                holder.role, graphs[holder.parent_id] = "turn", None
        elif record.hinted("prebuilt") or record.kept("prebuilt"):
            record.role, graphs[record.parent_id] = "turn", None
    for graph in filter(None, map(family.by_id.get, graphs)):
        name = graph.name or graph.hinted("inner") or graph.hinted("chain")
        if graph.role == "step":
            graph.kind = "agent"
        elif graph.dialect == DIALECT.name and name and (name != _UNNAMED or family.step_above(graph) is None):
            graph.workflow = name if graph.role == "container" else graph.workflow  # As the live tags say.
            _as_agent(graph, name)


def _lone_model_nodes(family: Family) -> list[Record]:
    """The nodes `model` or `agent` of a graph that has no other states, and a better name to go by.

    Older prebuilt agents show no more than that. An app's outermost graph keeps its node `agent`.
    """
    nodes: dict[str, list[Record]] = {}
    for record in family.records:
        if record.role == "step" and record.batch and record.dialect == DIALECT.name:
            nodes.setdefault(record.parent_id, []).append(record)
    found: list[Record] = []
    for graph_id, own in nodes.items():
        names = {node.given_name for node in own}
        if names in ({"model"}, {"agent"}) and (graph := family.by_id.get(graph_id)) is not None:
            outer = family.step_above(own[0])
            if (outer is not None and outer.dialect) or (names == {"model"} and graph.name not in ("", _UNNAMED)):
                found += own
    return found


def _name_untyped_tools(records: list[Record]) -> None:
    """Older Langfuse exports give a tool no type. Where no span has one, what the `tools` node called is a tool."""
    if any(record.kind == "tool" for record in records):
        return
    nodes = {record.span_id for record in records if record.hinted("tools")}
    for record in records:
        if record.parent_id in nodes and (name := record.hinted("inner")):
            as_step(record, "tool", str(name))


DIALECT = Dialect(
    name="langgraph",
    scopes=(
        "openinference.instrumentation.langchain",
        "opentelemetry.instrumentation.langchain",
        "@arizeai/openinference-instrumentation-langchain",
    ),
    markers=("metadata=", _PROPERTY + "langgraph_node", "gen_ai.provider.name=langgraph"),
    wording=_PLUMBING,
    name_prefix="execute_task ",
    claims=_claims,
    identify=identify,
    content=content,
    reads_turns=True,
    repair=repair,
    control_flow={
        "GraphInterrupt": "paused",
        "NodeInterrupt": "paused",
        "GraphDrained": "paused",
        "ParentCommand": "well",
        "GraphBubbleUp": "well",
    },
    content_keys=("langgraph.command.", "langchain."),
    safe_keys=("langgraph.command.source_node", "langgraph.command.goto_node"),
    safe_metadata=(*_KEYS, "checkpoint_ns", "session_id", "conversation_id", *_MODEL_KEYS),
)
