"""The package's own spans, and those of other languages that use its attributes or AgentInspect's."""

from otel_handoff import _names as names
from otel_handoff._dialects import genai, openinference
from otel_handoff._dialects.base import Content, Dialect, as_handoff, as_step, content_of, decoded, first, text
from otel_handoff._engine.records import Record
from otel_handoff._span import Span

_MARKERS = frozenset({names.KIND, names.DESK})
# A desk's holds. Apps have errors of their own called Rejected, so that one goes by its full name.
_HOLDS = ("NeedsApproval", "Quarantined", "OutcomeUnknown", "LeaseHeld", "otel_handoff.shift.Rejected")


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    kind = text(attributes, names.KIND)
    if names.DESK in attributes or kind in ("outcome", "verdict"):
        record.role = "note"
    elif kind == "run":
        record.role = "run"
        record.name = text(attributes, "gen_ai.workflow.name", names.WORKFLOW) or span.name
        record.after = text(attributes, names.FROM)
    elif kind == "handoff":
        as_handoff(record, text(attributes, names.TO), target_required=False)
        record.after = text(attributes, names.FROM)
    elif kind == "tool":
        as_step(record, "tool", text(attributes, "gen_ai.tool.name", names.TO) or span.name)
    elif kind in ("agent", "step"):
        name = text(attributes, "gen_ai.agent.name", names.TO) or span.name
        as_step(record, "agent" if kind == "agent" else "step", name)


def content(span: Span, record: Record, limit: int) -> Content:
    attributes = span.attributes
    taken = first(attributes, genai.ARGUMENTS, "input.value")
    given = first(attributes, genai.RESULT, "output.value")
    if span.scope != names.SCOPE and (genai.INPUT in attributes or "input.value" in attributes):
        return openinference.content(span, record, limit)
    is_json = span.scope == names.SCOPE
    found = content_of(decoded(taken, limit, is_json=is_json), decoded(given, limit, is_json=is_json))
    if found.input is not None:
        found.input.by_name = isinstance(found.input.value, dict)
    return found


DIALECT = Dialect(
    name="",
    scopes=(names.SCOPE,),
    claims=lambda span: not _MARKERS.isdisjoint(span.attributes),
    markers=("handoff", "operationId", "attemptId", "attemptNumber", "retryOf", "fallbackOf", "idempotencyKey"),
    session_keys=("sessionId",),
    identify=identify,
    content=content,
    control_flow=dict.fromkeys(_HOLDS, "paused"),
)
