"""The protocol's answer to a request that was taken."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_handoff._server.receiver import BAD_IDS


def accepted(rejected: int) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = BAD_IDS
    return response
