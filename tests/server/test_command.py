"""Starting, pushing back, forwarding, draining and restarting, in real processes."""

import asyncio
import os
import re
import signal
import socket
import sys
from pathlib import Path

import grpc
import pytest
from click.testing import CliRunner
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from otel_handoff._analysis.workers import cores
from otel_handoff._cli import main
from otel_handoff._readers.otlp_protobuf import decode_request, encode_request
from otel_handoff._server import limits
from otel_handoff._server.forwarder import Forwarder, traces_url
from otel_handoff._server.worker import BUSY_BYTES
from tests.readers.helpers import CORPUS
from tests.server.helpers import (
    Server,
    corpus,
    eventually,
    export_by_grpc,
    failures,
    matrix_of,
    shuffled_batches,
    span,
    target,
    trace,
    verdicts,
)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "--allow-unauthenticated"),
        (["--host", "0.0.0.0", "--token", " "], "not empty"),
        (["--grace", "nan"], "seconds"),
        (["--grace", "-1"], "seconds"),
        (["--forward", "localhost:4318"], "URL"),
        (["--forward", "http://me:hunter2@localhost"], "OTEL_HANDOFF_FORWARD_HEADERS"),
        (["--forward-headers", "hunter2"], "NAME=VALUE"),
        (["--directory", __file__], "it is a file"),
        (["--allow-host", "a b"], "no host name"),
        (["--trace-url", "http://localhost/trace"], "{trace_id}"),
    ],
)
def test_a_mistake_gets_one_line(arguments, words):
    result = CliRunner().invoke(main, ["serve", "--port", "0", *arguments])
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert words in result.output and "hunter2" not in result.output


@pytest.mark.parametrize("option", ["--port", "--grpc-port"])
def test_a_port_in_use_is_named(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["serve", "--port", "0", option, str(taken.getsockname()[1])])
    assert (result.exit_code, result.output.endswith(f"is in use. Choose another {option}.\n")) == (2, True)


def test_sigterm_closes_stores_forwards_and_exports_and_a_restart_counts_nothing_again(tmp_path):
    expected = matrix_of(sorted(CORPUS.glob("*/*.jsonl.gz")))
    batches = shuffled_batches(corpus())
    with target() as backend:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "OTEL_HANDOFF_FORWARD_HEADERS": "x-key=a%20b"}
        with Server("--grace", 600, "--directory", tmp_path, "--forward", backend.url, env=env) as server:
            for batch in batches:
                server.send(batch)
            assert server.matrix()["runs"]["total"] == 0
            server.stop()
    forwarded = {span.span_id for body in backend.bodies("/v1/traces") for span in decode_request(body)}
    assert forwarded > {span.span_id for span in corpus()}
    assert {headers["x-key"] for path, headers, _ in backend.taken if path == "/v1/traces"} == {"a b"}
    runs = {}
    for body in backend.bodies("/v1/metrics"):
        for batch in MetricsData.FromString(body).resource_metrics:
            resource = {pair.key: pair.value.string_value for pair in batch.resource.attributes}
            for metric in batch.scope_metrics[0].metrics:
                if metric.name == "handoff.runs":
                    identity = resource["service.name"], resource["service.instance.id"]
                    runs[identity] = sum(point.as_int for point in metric.sum.data_points)
    assert sum(runs.values()) == expected["runs"]["total"]
    assert {name for name, _ in runs} <= {span.resource["service.name"] for span in corpus()}

    with Server("--grace", 0.1, "--directory", tmp_path) as server:
        eventually(lambda: not re.search("still being read|Not shown yet", str(server.matrix()["notices"])))
        assert verdicts(server.matrix()) == verdicts(expected)
        server.send(batches[0] + trace())
        assert server.shows(expected["runs"]["total"] + 1)["read"]["spans"] == len(corpus()) + 3
        assert (server.count("runs"), server.lost()) == (1, {})


def test_a_full_server_asks_for_a_retry_and_still_answers(tmp_path):
    (tmp_path / "otel-handoff.toml").write_text("[limits]\nmax_open_runs = 1\n")
    with Server("--grace", 600, "--grpc-port", 0, cwd=tmp_path) as server:
        server.send(trace(1))
        reply = server.post(encode_request(trace(2)))
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        with pytest.raises(grpc.RpcError) as raised:
            export_by_grpc(server, encode_request(trace(2)))
        status = Status.FromString(dict(raised.value.trailing_metadata())["grpc-status-details-bin"])
        assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
        assert RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 1
        assert server.request("GET", "/healthz").status == 200
        assert (server.matrix()["read"]["spans"], server.lost()) == (3, {})
        assert server.count("refusals", reason="full") == server.count("refusals") == 2
        assert "senders may have dropped spans: full 2" in server.matrix()["notices"][-1]


def test_an_sdks_default_batch_of_long_prompts_is_taken():
    prompt = {"gen_ai.input.messages": "word " * 9000}
    body = encode_request(span(number, 1, 0, "a", 0, 5, attributes=prompt) for number in range(1, 513))
    with Server("--grace", 0.1, "--grpc-port", 0) as server:
        assert (server.post(body).status, export_by_grpc(server, body)) == (200, b"")
        assert server.shows(512)["read"]["spans"] == 512


@pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="it finds the reading processes in /proc")
def test_requests_are_still_read_when_the_reading_processes_die():
    def large(number):
        return trace(number, attributes={"note": "x" * BUSY_BYTES})

    with Server("--grace", 0.1) as server:
        server.send(large(1))
        lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        readers = [int(pid) for path in lists for pid in path.read_text().split()]
        assert readers
        for pid in readers:
            os.kill(pid, signal.SIGKILL)
        server.send(large(2))
        assert server.post(b"\xff" * BUSY_BYTES).status == 400
        assert failures(server.shows(2)) == {("research", "writer"): 2}


def test_a_dead_target_costs_no_verdict():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Server("--grace", 0.1, "--forward", f"http://127.0.0.1:{closed.getsockname()[1]}") as server:
            server.send(trace(1))
            server.shows(1)
            server.send(trace(2))
            assert failures(server.shows(2)) == {("research", "writer"): 2}


def forward(url, batches):
    """The losses, once every batch has been dealt with."""
    losses = []

    async def run():
        forwarder = Forwarder(url, {}, lambda reason, message, spans: losses.append((reason, spans)))
        for body, spans in batches:
            forwarder.send(body, spans)
        await asyncio.sleep(0)
        forwarder.drain()
        await forwarder.run()

    asyncio.run(run())
    return losses


def test_the_forwarder_retries_what_may_work_and_counts_what_does_not():
    partly = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    with target() as backend:
        for reply in ((503, b""), (200, b""), (400, b""), (307, b""), (200, partly)):
            backend.replies.put(reply)
        losses = forward(backend.url, [(b"a", 1), (b"b", 5), (b"c", 6), (b"d", 7)])
    assert backend.bodies("/v1/traces") == [b"a", b"d"]
    assert losses == [("export_failed", 5), ("export_failed", 6), ("export_failed", 2)]


def test_the_forwarders_queue_and_patience_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FORWARD_BYTES", 2)
    monkeypatch.setattr(limits, "FORWARD_SECONDS", 0)
    with target() as backend:
        backend.replies.put((503, b""))
        losses = forward(backend.url, [(b"a", 1), (b"b", 2), (b"c", 3)])
    assert (backend.bodies("/v1/traces"), losses) == ([b"c"], [("export_failed", 1), ("export_failed", 2)])


@pytest.mark.parametrize("path", ["/otlp", "/otlp/", "/otlp/v1/traces"])
def test_the_target_is_a_base_url_or_the_whole_one(path):
    assert traces_url(f"https://backend.example{path}") == "https://backend.example/otlp/v1/traces"
