"""Google's Agent Development Kit, in both of its telemetry schemas."""

from otel_handoff._dialects import genai, messages, openinference
from otel_handoff._dialects.base import Content, Dialect, as_container, as_handoff, content_of, field, text, value_at
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_OWN = "gcp.vertex.agent."
_RESPONSE = _OWN + "llm_response"


def identify(span: Span, record: Record) -> None:
    genai.identify(span, record)
    if span.name == "invocation":
        as_container(record)
    elif span.name == "call_llm":
        record.role = "model"
    elif record.kind == "tool":
        record.requests = True  # It ends before the span of the model call that asked for it.
        if record.name.startswith("(merged"):
            record.role, record.kind = "other", "step"
        elif record.name == "transfer_to_agent":
            as_handoff(record, "")
    record.session = record.session or text(span.attributes, _OWN + "session_id")


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    if record.kind == "tool":
        taken = value_at(attributes, limit, genai.ARGUMENTS, _OWN + "tool_call_args")
        given = value_at(attributes, limit, genai.RESULT, _OWN + "tool_response")
        if record.role == "handoff":
            as_handoff(record, field(taken, "agent_name"))
            return Content()
        if "requires confirmation" in str(field(given, "error")):
            record.ending = "paused"
            given = ABSENT
        if taken == {} and given == {}:
            return Content()  # What it writes when content is off.
        return content_of(taken, given)

    if record.role != "model":
        return genai.content(span, record, limit)
    may_have_failed = "error_code" in str(attributes.get(_RESPONSE))
    code = field(value_at(attributes, limit, _RESPONSE), "error_code") if may_have_failed else None
    if isinstance(code, str) and record.ending == "well":
        record.fail(code[:60])
        record.error_without_status = True
    return messages.of_conversation(span, record, limit)


DIALECT = Dialect(
    name="google_adk",
    scopes=("gcp.vertex.agent",),
    markers=(_OWN + "event_id", "gen_ai.tool.type=FunctionTool"),
    claims=lambda span: not openinference.kind_of(span) or "input.value" not in span.attributes,
    identify=identify,
    content=content,
    control_flow={"NodeInterruptedError": "paused"},
    content_keys=(_OWN,),
    safe_keys=(_OWN + "event_id", _OWN + "invocation_id", _OWN + "session_id"),
)
