"""The demo feeds a backend: what arrives over OTLP says the same as its files."""

import contextlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from otel_handoff import _names
from otel_handoff._demo.scripts import TOPICS
from tests.cli.helpers import cli_json, process


@contextlib.contextmanager
def over_http(traces, metrics):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                traces.append(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            elif self.path == "/v1/metrics":
                metrics.append(metrics_service_pb2.ExportMetricsServiceRequest.FromString(body))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def over_grpc(traces, metrics):
    class Service:
        def __init__(self, received, response):
            self.received, self.response = received, response

        def Export(self, request, context):
            self.received.append(request)
            return self.response

    server = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(
        Service(traces, trace_service_pb2.ExportTraceServiceResponse()), server
    )
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(
        Service(metrics, metrics_service_pb2.ExportMetricsServiceResponse()), server
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None).wait()


def totals(request, metric, *labels):
    """A cumulative counter's values, summed by `labels`."""
    sums = Counter()
    for resource in request.resource_metrics:
        for found in (m for scope in resource.scope_metrics for m in scope.metrics if m.name == metric.name):
            for point in found.sum.data_points:
                attributes = {item.key: item.value.string_value for item in point.attributes}
                sums[tuple(attributes[label] for label in labels)] += point.as_int
    return +sums


@pytest.mark.parametrize(("protocol", "receiver"), [("http/protobuf", over_http), ("grpc", over_grpc)])
def test_counters_and_traces_equal_the_files(protocol, receiver):
    traces, metrics = [], []
    with receiver(traces, metrics) as port:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_SERVICE_NAME": "help-desk",
            "no_proxy": "127.0.0.1",
        }
        done = process("demo", "--runs", 160, "--fault-rate", "60%", env=env, text=True)
    assert done.returncode == 0, done.stderr

    matrix = cli_json("matrix", "--service", "help-desk")
    assert matrix["runs"].pop("total") == 160
    assert totals(metrics[-1], _names.RUNS, _names.RUN_RESULT) == {(k,): n for k, n in matrix["runs"].items() if n}
    for key, metric in {
        "failures": _names.FAILURES,
        "faults": _names.FAULTS,
        "transitions": _names.TRANSITIONS,
    }.items():
        cells = {(cell["from"], cell["to"]): cell[key] for cell in matrix["cells"] if cell[key]}
        assert totals(metrics[-1], metric, _names.FROM, _names.TO) == cells, key
    assert not totals(metrics[-1], _names.LOST, _names.REASON)

    sent = b"".join(request.SerializeToString() for request in traces)  # Protobuf messages join end to end.
    Path("sent.binpb").write_bytes(sent)
    received = cli_json("matrix", "sent.binpb")
    assert received["read"]["spans"] == matrix["read"]["spans"]
    assert cli_json("search", "sent.binpb") == cli_json("search")
    assert not [text for topic in TOPICS for text in topic if text.encode() in sent]
