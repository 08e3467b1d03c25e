"""AgentInspect's JSON Lines: the start and end rows of schema 0.1, and the events of schemas 0.2 and 1.0."""

from collections import Counter
from typing import Any

from msgspec import Struct, field

from otel_handoff import _names
from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Time, parse
from otel_handoff._span import Event, Span

KEYS = ("runId",)

SCOPE = "agent-inspect"

_MILLISECOND = 10**6
_KEPT = (
    *("operationId", "attemptId", "attemptNumber", "retryOf", "fallbackOf", "idempotencyKey"),
    *("sessionId", "handoffFrom", "handoffTo", "sideEffect", "noSideEffect"),
)
_EVENTS = frozenset({"run_started", "run_completed", "step_started", "step_completed"})
_NOT_STATES = frozenset({"log", "result", "error"})


class _Error(Struct):
    message: str = ""
    name: str = ""
    code: str | int = ""


class _Row(Struct, rename="camel"):
    run_id: str
    name: str = ""
    status: str = ""
    parent_id: str = ""
    timestamp: Time = 0
    duration_ms: int | float = 0
    error: _Error | str = field(default_factory=_Error)
    # Schema 0.1
    event: str = ""
    step_id: str = ""
    outcome_id: str = ""
    type: str = ""
    start_time: Time = 0
    end_time: Time = 0
    metadata: dict[str, Any] = {}
    # Later schemas
    event_id: str = ""
    kind: str = ""
    started_at: Time = 0
    ended_at: Time = 0
    attributes: dict[str, Any] = {}
    token_usage: dict[str, Any] = {}


def claims(row: dict[str, Any]) -> bool:
    return "runId" in row and "schemaVersion" in row and ("event" in row or "eventId" in row)


def read(row: dict[str, Any]) -> list[Span]:
    """The part of a span that one row holds. `assemble` joins the parts."""
    entry = parse(row, _Row)
    details = fields.within_nesting(entry.attributes | fields.as_mapping(entry.attributes.get("metadata")))
    details |= fields.within_nesting(entry.metadata)
    time = fields.nanoseconds(entry.timestamp, None)
    parent = entry.parent_id or entry.run_id
    entry.event, entry.status = entry.event.strip().lower(), entry.status.strip().lower()
    kind = (entry.type or entry.kind).lower()
    if entry.event == "outcome_observed" or kind == "outcome":
        label = fields.as_text(details.get("outcomeStatus", entry.status))
        outcome = {"gen_ai.evaluation.name": entry.name, "gen_ai.evaluation.score.label": label}
        own = entry.outcome_id or entry.event_id or f"{parent}:{time}"
        events = [Event(_names.OUTCOME_EVENT, time, outcome)]
        return [Span(entry.run_id, own, parent, entry.name, time, time, {}, {}, SCOPE, events=events)]
    if entry.event and entry.event not in _EVENTS:
        raise ValueError("an AgentInspect event of an unknown kind")

    if entry.event.startswith("run_") or (entry.kind.lower() == "run" and not entry.parent_id):
        kind, own, parent = "workflow", entry.run_id, ""
    else:
        own = entry.step_id or fields.as_text(details.get("stepId", entry.event_id))
    event = entry.event or fields.as_text(details.get("legacyEvent", ""))
    span = Span(entry.run_id, own, parent, entry.name, 0, 0, {}, {}, SCOPE)
    attributes = {"eventId": entry.event_id} if entry.event_id else {}
    if not event.endswith("_completed"):
        span.start = fields.nanoseconds(entry.start_time or entry.started_at, None) or time
        attributes |= _attributes(kind, entry.name, details)
    if event.endswith("_completed") or (not event and entry.status != "running"):
        span.end = fields.nanoseconds(entry.end_time or entry.ended_at, None)
        span.end = span.end or (fields.later(span.start, entry.duration_ms, _MILLISECOND) if span.start else time)
        error = _Error(entry.error) if isinstance(entry.error, str) else entry.error
        span.status, span.status_message = fields.status(entry.status), error.message
        if span.status == "error" and (error.code or error.name):
            attributes["error.type"] = str(error.code or error.name)
    usage = entry.token_usage or fields.as_mapping(details.get("tokens"))
    tokens = {f"gen_ai.usage.{side}_tokens": usage[side] for side in ("input", "output") if side in usage}
    span.attributes = attributes | tokens
    return [span]


def _attributes(kind: str, name: str, details: dict[str, Any]) -> dict[str, Any]:
    attributes = {key: details[key] for key in _KEPT if details.get(key) is not None}
    if "attempt" in details:
        attributes.setdefault("attemptNumber", details["attempt"])
    if "sessionId" in attributes:
        attributes[_names.SESSION_ID] = fields.as_text(attributes["sessionId"])
    if kind == "workflow":
        attributes |= {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name, _names.KIND: "run"}
    elif kind == "llm":
        attributes["gen_ai.operation.name"] = "chat"
    elif kind == "tool":
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name.removeprefix("tool:")}
        # Previews are left out: two that were cut to the same start would pass for equal arguments.
        if details.get("arguments") is not None:
            attributes["gen_ai.tool.call.arguments"] = fields.as_text(details["arguments"])
    elif kind not in _NOT_STATES:
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return attributes


def assemble(parts: list[Span], last: bool) -> tuple[list[Span], list[Span]]:
    """Joins starts to ends, and puts each outcome on the step or run that it was observed in."""
    if not last:
        _break_ties(parts)
    spans: dict[tuple[str, str], Span] = {}
    own_ids = {(part.trace_id, part.attributes.get("eventId")): part.span_id for part in parts}
    outcomes = {}
    for part in parts:
        part.parent_id = own_ids.get((part.trace_id, part.parent_id), part.parent_id)
        key = part.trace_id, part.span_id
        if part.events and not part.attributes:
            outcomes[key] = part
        else:
            spans[key] = _joined(spans[key], part) if key in spans else part
    for key, outcome in outcomes.items():
        if (holder := spans.get((outcome.trace_id, outcome.parent_id))) and holder.attributes:
            holder.events = [*holder.events, *outcome.events]
        else:
            spans[key] = outcome

    whole: list[Span] = []
    waiting: list[Span] = []
    for key, span in spans.items():
        if last and not span.start:  # its start row is lost, but its error must not be
            span.start = span.end
            kind = "step" if span.parent_id else "workflow"
            span.attributes = {**_attributes(kind, span.name or _names.UNKNOWN, {}), **span.attributes}
        (whole if last or (span.start and span.end and key not in outcomes) else waiting).append(span)
    return whole, waiting


def _break_ties(parts: list[Span]) -> None:
    """Times are whole milliseconds. Within one, the order of the rows is the order of events: a nanosecond each."""
    seen: Counter[tuple[str, int]] = Counter()
    for part in parts:
        if part.start and part.end and not part.events:
            continue  # a whole span in one row, written at its end
        time = part.start or part.end
        later = seen[part.trace_id, time]
        seen[part.trace_id, time] += 1
        part.start += later if part.start else 0
        part.end += later if part.end else 0
        for event in part.events:
            event.time += later


def _joined(span: Span, part: Span) -> Span:
    if part.start and (not span.start or not part.end):
        span.start, span.name, span.parent_id = part.start, part.name, part.parent_id
    if part.end:
        span.end, span.status, span.status_message = part.end, part.status, part.status_message
    span.end = span.end and max(span.end, span.start)
    span.attributes = {**span.attributes, **part.attributes}
    span.events = [*span.events, *part.events] or ()
    return span
