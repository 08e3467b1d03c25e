"""Agno's agents, teams and workflows under OpenInference."""

from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_step, text
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._span import Span

_DELEGATIONS = ("delegate_task_to_member", "transfer_task_to_member", "forward_task_to_member", "run_member_agents")
_MARKERS = frozenset({"agno.agent.id", "agno.team.id", "agno.workflow.id", "agno.step.type"})
_STEP_METHODS = ("execute", "aexecute", "execute_stream", "aexecute_stream")


def _claims(span: Span) -> bool:
    attributes = span.attributes
    if "graph.node.name" in attributes and span.name.rpartition(".")[2] in _STEP_METHODS:
        return True
    return not _MARKERS.isdisjoint(attributes) or text(attributes, "tool.name").startswith(_DELEGATIONS)


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = openinference.kind_of(span)
    owner, _, method = span.name.rpartition(".")
    name = text(attributes, "agent.name", "graph.node.name") or owner or span.name
    # `graph.node.id` and `.parent_id` are hashes here, and say nothing that the tree does not.
    if kind == "AGENT":
        as_step(record, "agent", name)
    elif kind == "CHAIN" and method in _STEP_METHODS:
        as_step(record, "step", name)
        if text(attributes, "agno.step.type") in ("agent", "team"):
            record.hint("relays")
    elif kind == "CHAIN":
        as_container(record, name)
    elif text(attributes, "tool.name").startswith(_DELEGATIONS) and record.ending not in FAILED:
        record.hint("delegation")
    else:
        openinference.identify(span, record)


def content(span: Span, record: Record, limit: int) -> Content:
    found = openinference.content(span, record, limit)
    if record.ending in FAILED:
        found.output = None  # It is the error's message.
    return found


def repair(records: list[Record]) -> None:
    """A failed run comes back as a result, so the spans around it, and a streamed one's own, show no error."""
    last: dict[str, Record] = {}
    delegations = {record.span_id: record.parent_id for record in records if record.hinted("delegation")}
    for record in records:
        if record.role in ("step", "model"):
            last[delegations.get(record.parent_id, record.parent_id)] = record
    delegated = {record.parent_id: record.start for record in records if record.span_id in delegations}
    for record in reversed(records):
        inner = last.get(record.span_id)
        if inner is None or record.ending != "well" or not (_is_agent(record) or record.hinted("relays")):
            continue
        if inner.kind != "tool" and inner.ending in FAILED:
            record.fail(inner.error_type)
        elif inner.kind == "agent" and inner.ending == "paused":
            record.ending = "paused"
        elif inner.role == "model" and inner.requests and delegated.get(record.span_id, 0) < inner.start:
            record.ending = "paused"  # It asked for a tool that never began, which waits for a person.


def _is_agent(record: Record) -> bool:
    return record.kind == "agent" and record.dialect == DIALECT.name


DIALECT = Dialect(
    name="agno",
    scopes=("openinference.instrumentation.agno",),
    markers=("agno.", "graph.node.name="),
    wording="|".join(_DELEGATIONS),
    claims=_claims,
    identify=identify,
    content=content,
    repair=repair,
    control_flow={"StopAgentRun": "well", "RunCancelledException": "cancelled"},
    content_keys=("agno.workflow.description", "agno.step.description", "agno.parallel.description", "agno.knowledge"),
    safe_keys=(*_MARKERS, "agno.agent", "agno.team", "agno.run.id", "agno.step.agent_name"),
)
