"""OpenInference's conventions, for any framework that has no dialect of its own."""

from itertools import takewhile
from typing import Any

from otel_handoff._dialects import genai, messages
from otel_handoff._dialects.base import Content, Dialect, as_container, as_step, number, payload, text, value_at
from otel_handoff._dialects.span_names import is_event, is_turn, state_in
from otel_handoff._dialects.structure import Family, note_arguments
from otel_handoff._engine.records import Record
from otel_handoff._span import Attributes, Span

KIND = "openinference.span.kind"

_GENAI_CONTENT = frozenset({genai.ARGUMENTS, genai.INPUT, genai.OUTPUT, "traceloop.entity.input"})
_OWN_KEYS = frozenset({"graph.node.id", "graph.node.name", "metadata"})
"""No backend makes these up."""


def kind_of(span: Span) -> str:
    """The span's kind, or "" where a backend only made one up from the span's GenAI attributes."""
    attributes = span.attributes
    if KIND not in attributes:
        return ""
    is_genai = genai.OPERATION in attributes or "traceloop.span.kind" in attributes
    if is_genai and not span.scope.startswith(("openinference.", "@arizeai/")) and _OWN_KEYS.isdisjoint(attributes):
        return ""
    return text(attributes, KIND).upper()


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if not (kind := kind_of(span)):
        genai.identify(span, record)
        is_read = record.role != "other" or attributes.get(genai.OPERATION) == "create_agent"
        kind = "" if is_read else text(attributes, KIND).upper()
    if kind in ("TOOL", "CHAIN") and genai.read_handoff(span, record):
        return
    node = "" if kind == "LLM" else text(attributes, "graph.node.name", "graph.node.id")
    if kind == "LLM":
        record.role = "model"
    elif kind == "TOOL":
        name = text(attributes, "tool.name", "gen_ai.tool.name") or genai.operation_of(span)[1]
        genai.as_named(span, record, "tool", name)
    elif kind == "AGENT":
        name = text(attributes, "agent.name", "gen_ai.agent.name") or node
        genai.as_named(span, record, "agent", name or genai.operation_of(span)[1])
        if not name:
            record.hint("unnamed")
    elif kind and node:
        as_step(record, "step", node)
    elif kind and (genai.OPERATION in attributes or "gen_ai.tool.name" in attributes):
        genai.identify(span, record)
    elif kind == "CHAIN":
        record.hint("chain", span.name[:200])
    if record.role == "model":
        record.tokens = record.tokens or number(attributes, "llm.token_count.total")
        if not record.tokens:
            record.tokens = number(attributes, "llm.token_count.prompt")
            record.tokens += number(attributes, "llm.token_count.completion")
    elif record.role == "step" and node:
        record.hint("node", (text(attributes, "graph.node.id") or node, text(attributes, "graph.node.parent_id")))
    if record.role == "step" and (sender := text(attributes, "graph.node.parent_id")):
        record.senders = (sender,)  # Often an id is the name. The repair looks up those that are not.


def value_of(attributes: Attributes, side: str, limit: int) -> Any:
    """`input.value` or `output.value`."""
    is_json = attributes.get(f"{side}.mime_type") == "application/json"
    return value_at(attributes, limit, f"{side}.value", is_json=is_json)


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if not (attributes.keys().isdisjoint(_GENAI_CONTENT) or kind_of(span)):
        return genai.content(span, record, limit)
    if record.role == "model":
        return messages.of_conversation(span, record, limit)
    if "input.value" not in attributes and "output.value" not in attributes:
        return genai.content(span, record, limit)
    record.no_result = record.kind == "tool" and "output.value" not in attributes
    arguments = genai.call_arguments(value_of(attributes, "input", limit))
    if record.kind == "tool" and arguments is not None:
        note_arguments(record, arguments.value)
    return Content(arguments, payload(value_of(attributes, "output", limit)))


def repair(records: list[Record]) -> None:
    family = Family(records)
    _name_chains(family)
    find_containers(family)
    _look_up_senders(records)


def _name_chains(family: Family) -> None:
    """Where nothing but tools are steps, the parts of the outermost chain are what the app's author named."""
    chains = [r for r in family.records if r.dialect == DIALECT.name and r.role == "other" and r.hinted("chain")]
    work = [record for record in family.records if record.role in ("step", "model")] if len(chains) > 1 else []
    if not work or any(record.role == "step" and record.kind != "tool" for record in work):
        return
    for chain in chains:
        name = chain.hinted("chain")
        outer = [above for above in family.ancestors(chain) if above.role != "other" or above.hinted("chain")]
        if len(outer) == 1 and outer[0].role in ("other", "container") and not (is_turn(name) or is_event(name)):
            as_step(chain, "step", state_in(name))


def find_containers(family: Family) -> None:
    """The outermost chain above a step is the run's container. A chain that only calls a model makes no run."""
    seen: set[str] = set()
    for step in family.records:
        if step.role != "step" or step.parent_id in seen:
            continue
        seen.add(step.parent_id)
        in_its_run = takewhile(lambda above: above.role != "run", family.ancestors(step))
        chains = [above for above in in_its_run if above.hinted("chain")]
        if chains and chains[-1].role == "other":
            as_container(chains[-1], chains[-1].hinted("chain"))


def _look_up_senders(records: list[Record]) -> None:
    """`graph.node.parent_id` is another step's `graph.node.id`, or its span's id."""
    states: dict[str, str] = {}
    for record in records:
        if record.role == "step" and (node := record.hinted("node")):
            if node[1] in states:
                record.senders = (states[node[1]],)
            states[node[0]] = states[record.span_id] = record.name


DIALECT = Dialect(
    name="openinference",
    markers=(KIND,),
    identify=identify,
    content=content,
    repair=repair,
)
