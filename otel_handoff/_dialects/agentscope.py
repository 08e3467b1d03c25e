"""AgentScope's own spans, which follow the GenAI conventions but wrap a tool's result and give a pause no status."""

from otel_handoff._dialects import genai
from otel_handoff._dialects.base import Content, Dialect, decoded, field, payload
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_AWAITING_APPROVAL = "agentscope.agent.hitl_pending_tools"


def identify(span: Span, record: Record) -> None:
    genai.identify(span, record)
    if _AWAITING_APPROVAL in span.attributes and record.ending == "well":
        record.ending = "paused"


def content(span: Span, record: Record, limit: int) -> Content:
    found = genai.content(span, record, limit)
    response = found.output.value if found.output and record.kind == "tool" else ABSENT
    blocks = field(response, "content")
    is_text = isinstance(blocks, list) and len(blocks) == 1 and field(blocks, 0, "type") == "text"
    if is_text and field(response, "state") != "error":  # Else only the wrapping shows the error.
        found.output = payload(decoded(field(blocks, 0, "text"), limit))
    return found


DIALECT = Dialect(
    name="agentscope",
    scopes=("agentscope",),
    markers=("agentscope.",),
    identify=identify,
    content=content,
    content_keys=("agentscope.",),
    safe_keys=(_AWAITING_APPROVAL, "agentscope.agent.reply_id"),
)
