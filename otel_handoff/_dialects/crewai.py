"""CrewAI's crews and flows under OpenInference, in its wrapping mode and in its event mode."""

from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, Payload, as_container, as_step, decoded, field, payload, text
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = openinference.kind_of(span)
    owner, _, method = span.name.rpartition(".")
    if node := text(attributes, "flow.node.name"):
        as_step(record, "step", node)
    elif kind in ("CHAIN", "") and method.startswith(("kickoff", "akickoff")):
        as_container(record, _without_id(owner))
    elif kind == "CHAIN" and owner.startswith("Flow_"):
        as_step(record, "step", method)
    elif not kind and method == "run":
        as_step(record, "tool", owner)
    elif kind == "AGENT" or (not kind and method in ("_execute_core", "execute")):
        as_step(record, "agent", text(attributes, "graph.node.id", "agent.name").strip() or span.name.partition(".")[0])
    elif kind in ("TOOL", "LLM"):
        openinference.identify(span, record)
    record.senders = ()  # `graph.node.parent_id` is only the previous agent in the crew's list.


def _without_id(name: str) -> str:
    """An unnamed crew or flow is called `Flow_<uuid>`."""
    kind, _, rest = name.partition("_")
    return kind if kind in ("Flow", "Crew") and len(rest) == 36 and rest.count("-") == 4 else name


def content(span: Span, record: Record, limit: int) -> Content:
    found = openinference.content(span, record, limit)
    taken = found.input.value if found.input else ABSENT
    if isinstance(field(taken, "agent"), dict):  # The agent's whole definition, with the earlier tasks' output.
        context = field(taken, "context")
        found.input = payload(decoded(context, limit)) if context and isinstance(context, str) else None
    elif isinstance(taken, dict) and list(taken) == ["_0"]:
        found.input = Payload(taken["_0"])
    given = found.output.value if found.output else ABSENT
    if isinstance(given, dict) and isinstance(given.get("raw"), str) and "json_dict" in given:
        found.output = payload(given["json_dict"] or decoded(given["raw"], limit))
    return found


def safe_name(span: Span) -> str:
    """A task with no name is named after its text."""
    if openinference.kind_of(span) != "AGENT" or "task_name" in span.attributes or span.name.count(".") < 2:
        return span.name
    return f"{span.name.partition('.')[0]}.{span.name.rpartition('.')[2]}"


DIALECT = Dialect(
    name="crewai",
    scopes=("openinference.instrumentation.crewai",),
    markers=("crew_key=", "agent_key=", "flow_id=", "flow.node.name="),
    claims=lambda span: openinference.KIND in span.attributes,
    identify=identify,
    content=content,
    control_flow={"HumanFeedbackPending": "paused"},
    content_keys=("crewai.", "crew_agents", "crew_tasks", "crew_inputs", "flow_inputs", "task_", "kickoff_"),
    safe_name=safe_name,
    safe_keys=(
        *("task_id", "task_key", "task_name", "crew_id", "crew_key", "agent_id", "agent_key"),
        *("flow_id", "flow.node.name", "flow.node.type"),
    ),
)
