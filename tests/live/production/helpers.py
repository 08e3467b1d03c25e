"""An OTLP backend on loopback, and apps in processes of their own."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from otel_handoff import _names as names
from otel_handoff._readers.otlp_protobuf import decode_request

PRELUDE = """
import os, sys, time
from contextlib import suppress
import otel_handoff as oh

@oh.agent
def research(topic: str) -> dict:
    return {"topic": topic}

@oh.agent
def writer(fact: str) -> str:
    return "written"

def work(fails):
    with oh.run("article"):
        found = research("SECRET")
        writer(found if fails else "a fact")
"""


def attributes_of(message):
    return {pair.key: pair.value.string_value or pair.value.int_value for pair in message.attributes}


class Backend:
    def __init__(self):
        self.traces, self.metrics = [], []
        self.endpoint = ""

    @property
    def spans(self):
        return [span for request in self.traces for span in decode_request(request.SerializeToString())]

    def series(self, metric):
        """The last point of each series, by its writer's identity and its labels, as Prometheus would keep them."""
        latest = {}
        for request in list(self.metrics):
            for resource in request.resource_metrics:
                instance = attributes_of(resource.resource).get("service.instance.id")
                found = (m for scope in resource.scope_metrics for m in scope.metrics if m.name == metric.name)
                for point in (point for each in found for point in each.sum.data_points):
                    labels = attributes_of(point)
                    latest[(instance, labels.get("process.pid")), tuple(labels[name] for name in metric.labels)] = point
        return latest

    def totals(self, metric):
        totals = Counter()
        for (_, labels), point in self.series(metric).items():
            totals[labels] += point.as_int
        return +totals

    @property
    def results(self):
        return {result: n for (_, result), n in self.totals(names.RUNS).items()}


@contextmanager
def http_backend(traces_status=200):
    backend = Backend()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), 200
            if self.path == "/v1/metrics":
                backend.metrics.append(metrics_service_pb2.ExportMetricsServiceRequest.FromString(body))
            elif (status := traces_status) == 200:
                backend.traces.append(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        backend.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield backend
        finally:
            server.shutdown()


@contextmanager
def grpc_backend():
    backend = Backend()

    class Traces(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            backend.traces.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    class Metrics(metrics_service_pb2_grpc.MetricsServiceServicer):
        def Export(self, request, context):
            backend.metrics.append(request)
            return metrics_service_pb2.ExportMetricsServiceResponse()

    server = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Traces(), server)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(Metrics(), server)
    backend.endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield backend
    finally:
        server.stop(0)


def environment(backend=None, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_") and not k.lower().endswith("_proxy")}
    return inherited | ({"OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint} if backend else {}) | variables


def write_app(folder, source):
    (folder / "app.py").write_text(PRELUDE + textwrap.dedent(source))


def run_app(folder, source, backend=None, code=0, **variables):
    write_app(folder, source)
    done = subprocess.run(
        [sys.executable, "app.py"],
        cwd=folder,
        env=environment(backend, **variables),
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == code, done.stderr
    return done


@contextmanager
def serving(folder, arguments, backend, **variables):
    """Runs a server on a socket of the test's own, which stands for `{fd}`. Gives its port, then stops it gently."""
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, *(argument.format(fd=listener.fileno()) for argument in arguments)],
            cwd=folder,
            env=environment(backend, **variables),
            pass_fds=[listener.fileno()],
            stderr=log,
            stdout=log,
        )
        try:
            yield listener.getsockname()[1]
        finally:
            server.send_signal(signal.SIGTERM)
            try:
                server.wait(120)
            finally:
                server.kill()
