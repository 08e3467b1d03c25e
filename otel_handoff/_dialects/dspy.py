"""DSPy's programs under OpenInference. The author's modules are the states; the library's own are their insides."""

import re

from otel_handoff._dialects import openinference
from otel_handoff._dialects.base import Content, Dialect, as_step, content_of, field, text
from otel_handoff._dialects.span_names import without_method
from otel_handoff._dialects.structure import Family, as_stock_agent
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_AGENTS = frozenset({"ReAct", "CodeAct", "ProgramOfThought", "RLM"})
_MODULES = _AGENTS | {"Predict", "ChainOfThought", "MultiChainComparison", "BestOfN", "Refine", "Parallel", "Retrieve"}
_WITH_SIGNATURE = re.compile(r"\w+\((\w+)\)")
_NAMES = ("tool.name", "agent.name", "graph.node.name", "graph.node.id")
"""Its own spans have none of these."""
_LAST_TOOLS = ("finish", "submit")
"""What an agent's model calls to give its answer."""


def identify(span: Span, record: Record) -> None:
    kind, name = openinference.kind_of(span), without_method(span.name)
    if kind == "LLM":
        openinference.identify(span, record)
    elif kind == "TOOL" and name not in _LAST_TOOLS:
        as_step(record, "tool", name)
    elif name.endswith("Adapter") and record.ending in FAILED:
        record.role = "model"  # The model answered, but perhaps not so that it could be read.
    elif kind != "CHAIN" or not span.name.endswith("forward"):
        return
    elif signature := _WITH_SIGNATURE.fullmatch(name):
        if signature[1] != "StringSignature":
            record.hint("signature", signature[1])
    elif name in _MODULES:
        record.hint("built_in", name)
    else:
        as_step(record, "step", name)


def content(span: Span, record: Record, limit: int) -> Content:
    if record.role == "model":  # Newer versions write requests and responses as reprs.
        has_messages = "llm.output_messages.0.message.role" in span.attributes
        return openinference.content(span, record, limit) if has_messages else Content()
    taken, given = (openinference.value_of(span.attributes, side, limit) for side in ("input", "output"))
    if record.kind == "tool" and (named := field(taken, "kwargs")) is not ABSENT:
        taken = named
    return content_of(taken, given)


def repair(records: list[Record]) -> None:
    """Names what no module of the author's stands for: a lone agent, and the outermost module's own predictors."""
    family = Family(records)
    for record in records:
        if record.dialect != DIALECT.name or not record.hints:
            continue
        above = family.step_above(record)
        if record.hinted("built_in") in _AGENTS:
            as_stock_agent(record, record.hinted("built_in"))
        elif (signature := record.hinted("signature")) and (above is None or _is_program(above, family)):
            as_step(record, "step", signature)


def _is_program(step: Record, family: Family) -> bool:
    outer = family.step_above(step)
    return step.dialect == DIALECT.name and step.kind == "step" and (outer is None or outer.dialect != DIALECT.name)


DIALECT = Dialect(
    name="dspy",
    scopes=("openinference.instrumentation.dspy",),
    wording=r"[\w()]+\.a?forward$|\w+\.(__call__|acall)$",
    claims=lambda span: openinference.kind_of(span) in ("CHAIN", "LLM", "TOOL") and not text(span.attributes, *_NAMES),
    identify=identify,
    content=content,
    repair=repair,
)
