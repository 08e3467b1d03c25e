"""MLflow: a trace as `Trace.to_json()` writes it, in MLflow 2 or 3, and as the REST API's `batchGet` gives it."""

from typing import Any

from msgspec import Struct, field

from otel_handoff import _names
from otel_handoff._readers import fields, otlp_json
from otel_handoff._readers.formats._rows import Id, Time, parse
from otel_handoff._span import Event, Link, Span

KEYS = ("trace_info", "mlflow.traceRequestId", "mlflow.spanType")

_OTHER_CONVENTIONS = (
    *("openinference.span.kind", "traceloop.span.kind", "ai.operationId"),
    *("gen_ai.operation.name", "gen_ai.system", _names.KIND),
)


class _Ids(Struct):
    trace_id: Id = None
    span_id: Id = None


class _Status(Struct):
    code: str | int = 0
    message: str = ""


class _Event(Struct):
    name: str = ""
    time_unix_nano: Time = 0
    timestamp: Time = 0
    attributes: dict[str, Any] = {}


class _Span(_Ids):
    name: str = ""
    parent_span_id: Id = None
    start_time_unix_nano: Time = 0
    end_time_unix_nano: Time = 0
    status: _Status = field(default_factory=_Status)
    attributes: dict[str, Any] = {}
    events: list[_Event] = []
    links: list[_Ids] = []
    # MLflow 2
    context: _Ids = field(default_factory=_Ids)
    parent_id: Id = None
    start_time: Time = 0
    end_time: Time = 0
    status_code: str = ""
    status_message: str = ""


def claims(row: dict[str, Any]) -> bool:
    return "trace_info" in row or (isinstance(row.get("info"), dict) and "spans" in fields.as_mapping(row.get("data")))


def read(row: dict[str, Any]) -> list[Span]:
    if "trace_info" in row:
        spans = otlp_json.read_batches([{"scopeSpans": [{"spans": row.get("spans") or []}]}])
    else:
        spans = [_span(span) for span in parse(fields.as_mapping(row["data"])["spans"] or [], list[_Span])]
    info = fields.as_mapping(row.get("trace_info") or row.get("info"))
    metadata = fields.as_mapping(info.get("trace_metadata") or info.get("request_metadata"))
    tags = fields.as_mapping(info.get("tags"))
    resource: dict[str, Any] = {key: tags[key] for key in ("service.name", "service.version") if key in tags}
    if "info" in row and (name := tags.get("mlflow.traceName")):  # a saved trace does not name its experiment
        resource.setdefault("service.name", name)
    for span in spans:
        span.attributes, span.resource = _as_sent(span.attributes), resource
        if not span.parent_id and (session := metadata.get("mlflow.trace.session")):
            span.attributes = {_names.SESSION_ID: session, **span.attributes}
    return spans


def _span(span: _Span) -> Span:
    return Span(
        trace_id=fields.trace_id(span.trace_id or span.context.trace_id),
        span_id=fields.span_id(span.span_id or span.context.span_id),
        parent_id=fields.span_id(span.parent_span_id or span.parent_id),
        name=span.name,
        start=fields.nanoseconds(span.start_time_unix_nano or span.start_time),
        end=fields.nanoseconds(span.end_time_unix_nano or span.end_time),
        # A file holds every value as JSON text.
        attributes=fields.within_nesting({key: fields.parsed(value) for key, value in span.attributes.items()}),
        resource={},
        status=fields.status(span.status.code or span.status_code),
        status_message=span.status.message or span.status_message,
        events=[_event(event) for event in span.events],
        links=[
            Link(fields.trace_id(str(link.trace_id).removeprefix("tr-")), fields.span_id(link.span_id))
            for link in span.links
        ],
    )


def _event(event: _Event) -> Event:
    time = fields.nanoseconds(event.time_unix_nano or event.timestamp, None)
    return Event(event.name, time, fields.within_nesting(event.attributes))


def _as_sent(parsed: Any) -> dict[str, Any]:
    """The attributes as their instrumentation wrote them: MLflow's own as JSON text, and others' objects too.

    To a span of another convention, MLflow's server adds its own reading of the kind and payloads. That is left out.
    """
    is_foreign = any(key in parsed for key in _OTHER_CONVENTIONS)
    attributes = {}
    for key, value in parsed.items():
        if not key.startswith("mlflow."):
            is_object = isinstance(value, dict) or (isinstance(value, list) and any(type(v) is dict for v in value))
            attributes[key] = fields.as_json(value) if is_object else value
        elif not is_foreign:
            attributes[key] = fields.as_json(value)
    return attributes
