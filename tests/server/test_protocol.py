"""A real server, spoken to over HTTP and gRPC. Each test uses trace ids of its own."""

import base64
import gzip
import json
import socket
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from msgspec import structs
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._server.worker import BUSY_BYTES
from tests.server.helpers import JSON, PATIENCE, PROTOBUF, Server, eventually, export_by_grpc, span, trace

TOKEN = "s3cret"
MAX_REQUEST_BYTES = 16 * 2**20
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def server():
    options = "--grace", 0.1, "--grpc-port", 0, "--allow-host", "*.agents.example", "--max-request", 16
    with Server(*options, token=TOKEN) as running:
        yield running
        running.stop()


def is_counted(server, workflow):
    return eventually(lambda: server.count("runs", workflow=workflow)) == 1


@pytest.mark.parametrize(
    ("number", "encode", "headers"),
    [
        (1, encode_request, PROTOBUF),
        (2, lambda spans: gzip.compress(encode_request(spans)), PROTOBUF | GZIP),
        (3, encode_line, {"Content-Type": "Application/JSON; charset=utf-8"}),
        (4, lambda spans: gzip.compress(encode_line(spans)), JSON | GZIP),
        (5, lambda spans: zlib.compress(encode_line(spans)), JSON | {"Content-Encoding": "deflate"}),
        (7, lambda spans: b"".join(gzip.compress(encode_request([each])) for each in spans), PROTOBUF | GZIP),
        (6, lambda spans: iter([encode_request([each]) for each in spans]), PROTOBUF),
    ],
)
def test_each_encoding_is_taken_and_answered_in_kind(server, number, encode, headers):
    reply = server.post(encode(trace(number, service=f"encoding-{number}")), headers)
    wanted = ("application/x-protobuf", b"") if PROTOBUF.items() <= headers.items() else ("application/json", b"{}")
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (200, *wanted)
    assert is_counted(server, f"encoding-{number}")


@pytest.mark.parametrize("kind", ["http", "grpc", "grpc-gzip", "grpc-deflate"])
def test_the_sdks_exporters_are_understood(server, kind):
    headers = {"authorization": f"Bearer {TOKEN}"}
    if kind == "http":
        exporter = HttpExporter(f"{server.url}/v1/traces", headers=headers, timeout=PATIENCE)
    else:
        compression = {"grpc-gzip": grpc.Compression.Gzip, "grpc-deflate": grpc.Compression.Deflate}.get(kind)
        exporter = GrpcExporter(server.grpc, insecure=True, headers=headers, compression=compression, timeout=PATIENCE)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    provider.get_tracer("app").start_span(kind, attributes={"handoff.kind": "run", "note": "x" * 5000}).end()
    provider.shutdown()
    assert is_counted(server, kind)


def test_spans_with_no_ids_are_a_partial_success_and_one_loss_however_often_they_come(server):
    spans = trace(10, service="partial")
    spans += [structs.replace(spans[0], trace_id="0" * 32), structs.replace(spans[0], span_id="ab")]
    before = server.count("lost", reason="rejected_spans")
    for body in (server.post(encode_request(spans)).body, export_by_grpc(server, encode_request(spans))):
        assert ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans == 2
    assert server.count("lost", reason="rejected_spans") == before + 2
    reply = server.post(encode_line([structs.replace(spans[0], span_id="not hex")]), JSON)
    assert json.loads(reply.body)["partialSuccess"]["rejectedSpans"] == "1"
    assert is_counted(server, "partial")


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"", PROTOBUF, 200, ""),
        (b"{}", JSON, 200, ""),
        (b"\xff\xff\xff", PROTOBUF, 400, "not an OTLP protobuf"),
        (b'{"resourceSpans": 7', JSON, 400, "not an OTLP JSON"),
        (b"[" * 100_000, JSON, 400, "nested"),
        (b"plain", JSON | GZIP, 400, "not compressed"),
        (gzip.compress(b"{}")[:-5], JSON | GZIP, 400, "cut off"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "application/json"),
        (b"{}", JSON | {"Content-Encoding": "zstd"}, 415, "gzip"),
        (gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1), PROTOBUF | GZIP, 413, "16 MiB"),
        (None, PROTOBUF | {"Content-Length": str(10**12)}, 413, "16 MiB"),
        (iter([bytes(2**20)] * 17), PROTOBUF, 413, "16 MiB"),
    ],
    ids=range(12),
)
def test_a_bad_request_gets_the_protocols_status(server, body, headers, status, words):
    reason = "too_large" if status == 413 else "unreadable"
    before = server.count("refusals", reason=reason)
    reply = server.post(body, headers)
    assert server.count("refusals", reason=reason) - before == (status != 200)
    is_protobuf = PROTOBUF.items() <= headers.items()
    message = Status.FromString(reply.body).message if is_protobuf else json.loads(reply.body).get("message", "")
    assert (reply.status, reply.headers["Retry-After"]) == (status, None)
    assert words in message


@pytest.mark.parametrize(
    ("body", "options", "code"),
    [
        (b"\xff\xff\xff", {}, "INVALID_ARGUMENT"),
        (b"", {"token": "wrong"}, "UNAUTHENTICATED"),
        (bytes(MAX_REQUEST_BYTES + 1), {}, "RESOURCE_EXHAUSTED"),
        (bytes(MAX_REQUEST_BYTES + 1), {"compression": grpc.Compression.Gzip}, "RESOURCE_EXHAUSTED"),
    ],
    ids=range(4),
)
def test_a_bad_call_gets_the_protocols_code(server, body, options, code):
    before = server.count("refusals")
    with pytest.raises(grpc.RpcError) as raised:
        export_by_grpc(server, body, **options)
    assert eventually(lambda: server.count("refusals") - before) == 1
    assert raised.value.code().name == code
    assert export_by_grpc(server, b"") == b""


def test_a_busy_server_gives_the_same_answers(server):
    padding = {"padding": "x" * BUSY_BYTES}
    server.send(trace(30, service="busy", attributes=padding))
    assert is_counted(server, "busy")
    assert server.post(b"\xff" * BUSY_BYTES).status == 400
    assert server.post(gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1), PROTOBUF | GZIP).status == 413


def test_other_paths_and_methods_say_where_traces_go(server):
    assert [server.request("GET", path).status for path in ("/v1/traces", "/nothing")] == [405, 404]
    for path, status in (("/", 405), ("/v1/profiles", 404)):
        reply = server.request("POST", path, b"{}", JSON)
        assert (reply.status, b"/v1/traces" in reply.body) == (status, True)


def test_what_is_not_http_is_survived(server):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        connection.sendall(b"\x16\x03\x01 not a request\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        head = f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{{".encode())
    assert server.request("GET", "/healthz").status == 200


@pytest.mark.parametrize("path", ["/", "/api/matrix", "/metrics"])
def test_all_but_the_probe_needs_the_token_and_a_browser_is_asked_for_it(server, path):
    def basic(password):
        return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()

    for given in (None, "Bearer wrong", "Bearer ", TOKEN, basic("wrong"), "Basic é%"):
        reply = server.request("GET", path, headers={"Authorization": given})
        assert (reply.status, reply.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
    assert server.request("GET", path, headers={"Authorization": basic(TOKEN)}).status == 200
    assert server.request("GET", "/healthz", headers={"Authorization": None}).status == 200
    assert server.post(b"", PROTOBUF | {"Authorization": None}).status == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("LOCALHOST:80", 200),
        ("[::1]:4318", 200),
        ("192.0.2.7", 200),
        ("serve-0.agents.example:4318", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("other.example/.agents.example", 403),
    ],
)
def test_the_host_header_is_checked(server, host, status):
    assert server.request("GET", "/", headers={"Host": host}).status == status
    assert server.post(b"", PROTOBUF | {"Host": host}).status == status


def test_names_stay_text_and_a_failure_names_its_trace(server):
    name = '<script>alert("x")</script>\n'
    server.send([span(20, 1, 0, name, 0, 5, failed=True, service="odd")])
    assert eventually(lambda: server.count("transition_failures", workflow="odd")) == 1
    assert b"<script>alert" not in server.request("GET", "/").body
    reply = server.request("GET", "/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"})
    assert f'trace_id="{20:032x}"'.encode() in reply.body
    assert b'handoff_lost_total{handoff_reason="internal_error",job="otel-handoff-serve"} 0' in reply.body
