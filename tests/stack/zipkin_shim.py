"""Takes OTLP spans and hands them to Jaeger's Zipkin port, because the Jaeger that can be installed predates OTLP."""

import gzip
import json
from urllib.request import Request, urlopen

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def tags(attributes):
    return {item.key: str(getattr(item.value, item.value.WhichOneof("value") or "string_value")) for item in attributes}


def forward(body, headers, zipkin_url):
    request = ExportTraceServiceRequest.FromString(
        gzip.decompress(body) if headers.get("Content-Encoding") == "gzip" else body
    )
    spans = [
        {
            "traceId": span.trace_id.hex(),
            "id": span.span_id.hex(),
            **({"parentId": span.parent_span_id.hex()} if span.parent_span_id else {}),
            "name": span.name,
            "timestamp": span.start_time_unix_nano // 1000,
            "duration": max(1, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
            "localEndpoint": {"serviceName": tags(group.resource.attributes)["service.name"]},
            "tags": tags(span.attributes),
            # Jaeger turns an annotation that holds a JSON object into a log with those fields, as it does an event.
            "annotations": [
                {
                    "timestamp": event.time_unix_nano // 1000,
                    "value": json.dumps({"event": event.name} | tags(event.attributes)),
                }
                for event in span.events
            ],
        }
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
    urlopen(Request(zipkin_url, json.dumps(spans).encode(), {"Content-Type": "application/json"}), timeout=60).close()
