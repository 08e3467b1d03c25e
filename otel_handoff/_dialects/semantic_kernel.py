"""Semantic Kernel's agents. An orchestration's run is many traces, which its runtime ties by links."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Dialect
from otel_handoff._engine.records import Record
from otel_handoff._span import Span


def identify(span: Span, record: Record) -> None:
    if span.name.startswith("agent_runtime "):
        record.lingers = True  # Between two messages no span is open.
        return
    genai.identify(span, record)
    if record.name == "Handoff-complete_task" and record.ending == "well":
        record.role = "other"


DIALECT = Dialect(
    name="semantic_kernel",
    scopes=("semantic_kernel.", "agent_runtime "),
    markers=("messaging.destination=",),
    wording=r"agent_runtime |execute_tool Handoff-",
    identify=identify,
    content=genai.content,
    carries_on=True,
)
