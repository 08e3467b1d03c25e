"""OTLP's three signals: where each is sent, what is read from it, and the answer to a request that was taken.

Only evaluations are read from logs, and nothing from metrics. They are taken all the same, so that an app which sends
everything to one endpoint sees no errors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._readers import evaluation_logs, otlp_json, otlp_protobuf
from otel_handoff._span import Span

BAD_IDS = "A span needs a trace id of 16 bytes and a span id of 8, and neither may be zero."


class Decoder(NamedTuple):
    descriptor: Any
    """Of the request's protobuf message."""
    protobuf: Callable[[bytes], list[Span]]
    json: Callable[[bytes], list[Span]]


GRPC_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
"""By signal. Over HTTP, each goes to `/v1/SIGNAL`."""

DECODERS = {
    "traces": Decoder(TracesData.DESCRIPTOR, otlp_protobuf.decode_request, otlp_json.decode_request),
    "logs": Decoder(LogsData.DESCRIPTOR, evaluation_logs.decode_protobuf, evaluation_logs.decode_json),
}


def accepted(rejected: int) -> ExportTraceServiceResponse:
    """With nothing rejected it is empty, and so the answer for any signal."""
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = BAD_IDS
    return response
