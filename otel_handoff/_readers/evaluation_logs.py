"""`gen_ai.evaluation.result` log records, from OTLP JSON or protobuf. All other log records are passed over.

Each becomes a stand-in span beneath the span that it judges, with the record as its one event. So it finds its trace
like any span, whichever file or request brings it, and `_dialects/evaluations.py` then hands it to the judged span.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from otel_handoff import _names
from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import fields, otlp_json
from otel_handoff._span import Event, Span

KEYS = ("resourceLogs", "resource_logs")

EVENT_NAME = _names.OUTCOME_EVENT.encode()
"""A request that does not hold these bytes holds no evaluation."""

_SESSION_KEYS = (_names.SESSION_ID, "gen_ai.conversation.id")


def decode_json(body: bytes) -> list[Span]:
    """The evaluations in one OTLP JSON logs request. Raises UnreadableInput."""
    return otlp_json.read_request(body, "logs", KEYS, read if EVENT_NAME in body else lambda request: [])


def decode_protobuf(body: bytes) -> list[Span]:
    """The evaluations in one OTLP protobuf logs request. Raises UnreadableInput."""
    from google.protobuf.json_format import MessageToDict  # slow to import, and most input has no logs
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    try:
        request = LogsData.FromString(body)  # on the wire, the same as an export request
        return read(MessageToDict(request)) if EVENT_NAME in body else []
    except (DecodeError, ValueError, RecursionError):
        raise UnreadableInput("not an OTLP protobuf logs request: damaged, cut off or nested too deeply") from None


def claims(request: dict[str, Any]) -> bool:
    return any(key in request for key in KEYS)


def read(request: dict[str, Any]) -> list[Span]:
    return [
        _span(record, otlp_json.read_attributes(_part(batch, "resource").get("attributes")))
        for batch in _parts(request, "resource_logs")
        for group in _parts(batch, "scope_logs")
        for record in _parts(group, "log_records")
        if _is_evaluation(record)
    ]


def _field(message: dict[str, Any], key: str) -> Any:
    return message.get(fields.camel_case(key)) or message.get(key)


def _part(message: dict[str, Any], key: str) -> dict[str, Any]:
    return fields.as_mapping(_field(message, key))


def _parts(message: dict[str, Any], key: str) -> Iterator[dict[str, Any]]:
    found = _field(message, key)
    return (part for part in found if isinstance(part, dict)) if isinstance(found, list) else iter(())


def _is_evaluation(record: dict[str, Any]) -> bool:
    """Before OTLP 1.5 had a field for an event's name, it stood in the attribute `event.name`."""
    older = (_part(pair, "value") for pair in _parts(record, "attributes") if pair.get("key") == "event.name")
    return _names.OUTCOME_EVENT in (_field(record, "event_name"), *(_field(value, "string_value") for value in older))


def _span(record: dict[str, Any], resource: dict[str, Any]) -> Span:
    in_body = _part(_part(record, "body"), "kvlist_value").get("values")
    attributes = otlp_json.read_attributes(in_body) | otlp_json.read_attributes(record.get("attributes"))
    times = (fields.nanoseconds(_field(record, key)) for key in ("time_unix_nano", "observed_time_unix_nano"))
    time = next(filter(None, times), 1)  # zero would mean that it has not ended
    trace_id, judged = fields.trace_id(_field(record, "trace_id")), fields.span_id(_field(record, "span_id"))
    # Its ids come from its content, so a record that is sent twice counts once.
    own = hashlib.blake2b(ascii((trace_id, judged, time, sorted(attributes.items()))).encode(), digest_size=16)
    return Span(
        trace_id=trace_id or own.hexdigest(),
        span_id=own.hexdigest()[:16],
        parent_id=judged,
        name=_names.OUTCOME_EVENT,
        start=time,
        end=time,
        attributes={key: attributes[key] for key in _SESSION_KEYS if key in attributes},
        resource=resource,
        scope=_names.EVALUATION_LOG_SCOPE,
        events=[Event(_names.OUTCOME_EVENT, time, attributes)],
    )
