"""Langfuse: a trace from its UI or its API, and observations from its API or its batch exports."""

from typing import Any

from msgspec import Struct

from otel_handoff import _names
from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Id, Time, parse, retyped
from otel_handoff._span import Event, Span

KEYS = ("traceId", "parent_observation_id", "start_time")

_KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "EVENT": ""}
"""Its other types have the names that OpenInference gives them."""

_HARMLESS = frozenset({"DEBUG", "DEFAULT", "WARNING"})
_NAME_KEYS = {"AGENT": "agent.name", "TOOL": "tool.name"}
_OTLP_PARTS = ("attributes", "resourceAttributes", "scope")
"""Where in the metadata Langfuse keeps the rest of a span that came by OTLP."""


class _Score(Struct, rename="camel"):
    name: str = ""
    data_type: str = ""
    string_value: str = ""
    observation_id: Id = None


class _Trace(Struct, rename="camel"):
    name: str = ""
    session_id: str = ""
    release: str = ""
    scores: list[_Score] = []


class _Observation(Struct, rename="camel"):
    id: Id
    trace_id: Id
    parent_observation_id: Id = None
    is_root_observation: bool = False
    type: str = "SPAN"
    name: str = ""
    start_time: Time = 0
    end_time: Time = 0
    level: str = ""
    status_message: str = ""
    input: Any = None
    output: Any = None
    metadata: Any = None
    usage_details: Any = None
    usage: Any = None
    session_id: str = ""
    trace_name: str = ""
    release: str = ""


def claims(row: dict[str, Any]) -> bool:
    return _is_observation(row) or any(map(_is_observation, _observations(row)))


def _is_observation(row: object) -> bool:
    if not isinstance(row, dict) or "id" not in row or "type" not in row:
        return False
    return ("traceId" in row and "startTime" in row) or ("trace_id" in row and "start_time" in row)


def _observations(row: dict[str, Any]) -> list[Any]:
    # The UI's download lists them twice. Only the outer list has their payloads.
    observations = row.get("observations")
    return observations if isinstance(observations, list) else []


def read(row: dict[str, Any]) -> list[Span]:
    if _is_observation(row):
        return [_span(parse(_camel_case(row), _Observation), _Trace())]
    head = _camel_case(row.get("trace", row))
    head["scores"] = [_camel_case(score) for score in parse(head.get("scores") or row.get("scores") or [], list[Any])]
    trace = parse(head, _Trace)
    spans = [_span(parse(_camel_case(each), _Observation), trace) for each in _observations(row)]
    _add_scores(spans, trace)
    return spans


def _camel_case(row: object) -> dict[str, Any]:
    return {fields.camel_case(key): value for key, value in fields.without_nulls(fields.as_mapping(row)).items()}


def _span(observation: _Observation, trace: _Trace) -> Span:
    metadata = fields.within_nesting(fields.as_mapping(observation.metadata))
    attributes, resource, scope = (_take(metadata, part) for part in _OTLP_PARTS)
    if scope.get("name") == "langfuse-sdk":
        attributes = _as_its_sdk_wrote(observation, metadata, retyped(attributes))
    else:
        attributes = _attributes(observation, metadata, retyped(attributes), came_by_otlp=bool(scope))
    if session := observation.session_id or trace.session_id:
        attributes.setdefault(_names.SESSION_ID, session)
    name = observation.trace_name or trace.name
    if name and str(resource.get("service.name", "unknown_service")).startswith("unknown_service"):
        resource["service.name"] = name
    if release := observation.release or trace.release:
        resource.setdefault("service.version", release)

    parent = observation.parent_observation_id
    start = fields.nanoseconds(observation.start_time, None)
    return Span(
        trace_id=fields.trace_id(observation.trace_id),
        span_id=fields.span_id(observation.id),
        parent_id="" if parent == f"t-{observation.trace_id}" else fields.span_id(parent),  # the trace itself
        name=observation.name,
        start=start,
        end=fields.nanoseconds(observation.end_time, None) or (start if observation.type.upper() == "EVENT" else 0),
        attributes=attributes,
        resource=resource,
        scope=fields.as_text(scope.get("name") or ""),
        status="unset" if observation.level.strip().upper() in _HARMLESS else fields.status(observation.level),
        status_message=observation.status_message,
        remote_parent=observation.is_root_observation and bool(parent),  # its parent need not be in Langfuse
    )


def _take(metadata: dict[str, Any], part: str) -> dict[str, Any]:
    """Removes one part and gives it. It is an object in Langfuse 3, and flat keys such as `scope.name` since 4."""
    flat = [key for key in metadata if key.startswith(f"{part}.")]
    return fields.as_mapping(metadata.pop(part, None)) | {key[len(part) + 1 :]: metadata.pop(key) for key in flat}


def _as_its_sdk_wrote(observation: _Observation, metadata: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a span of Langfuse's own SDK, so that it is read as it would be before it reached Langfuse."""
    moved = {
        "type": observation.type.lower(),
        "input": observation.input,
        "output": observation.output,
        "metadata": metadata or None,
        "usage_details": observation.usage_details or observation.usage,
        "status_message": observation.status_message,
    }
    given = ((key, value) for key, value in moved.items() if value not in (None, ""))
    return original | {f"langfuse.observation.{key}": fields.as_text(value) for key, value in given}


def _attributes(
    observation: _Observation, metadata: dict[str, Any], original: dict[str, Any], came_by_otlp: bool
) -> dict[str, Any]:
    """The span's original attributes, with those that Langfuse moved to fields of its own."""
    moved: dict[str, Any] = {}
    kind = _KINDS.get(observation.type.upper(), observation.type.upper())
    if came_by_otlp and observation.type.upper() == "SPAN":  # its type for any span that it does not know
        kind = ""
    if kind and "openinference.span.kind" not in original and "gen_ai.operation.name" not in original:
        moved["openinference.span.kind"] = kind
        if kind in _NAME_KEYS:
            moved[_NAME_KEYS[kind]] = observation.name
    for key, value in (("input.value", observation.input), ("output.value", observation.output)):
        if value is not None and value != "":
            moved[key] = fields.as_text(value)
    if metadata:
        moved["metadata"] = fields.as_text(metadata)
    usage = fields.as_mapping(observation.usage_details) or fields.as_mapping(observation.usage)
    for side, key in (("input", "prompt"), ("output", "completion"), ("total", "total")):
        if isinstance(count := usage.get(side), int) and count:
            moved[f"llm.token_count.{key}"] = count
    return moved | original


def _add_scores(spans: list[Span], trace: _Trace) -> None:
    """Only a category can say `passed` or `failed`. Whether a high number or `true` is good, nothing tells."""
    by_id = {span.span_id: span for span in spans}
    root = min(spans, key=lambda span: (span.parent_id != "", span.start))
    for score in trace.scores:
        if score.data_type == "CATEGORICAL":
            span = by_id.get(fields.span_id(score.observation_id), root)
            attributes = {"gen_ai.evaluation.name": score.name, "gen_ai.evaluation.score.label": score.string_value}
            span.events = [*span.events, Event(_names.OUTCOME_EVENT, span.end or span.start, attributes)]
