"""A receiver with a clock that the test moves, a real server in a process, and a target for what it sends."""

import contextlib
import functools
import gzip
import http.client
import json
import os
import queue
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from msgspec import structs
from prometheus_client.parser import text_string_to_metric_families

from otel_handoff._analysis import Analysis
from otel_handoff._config import load_config
from otel_handoff._readers import otlp_protobuf
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._reports.matrix import Matrix
from otel_handoff._server.intake import Request
from otel_handoff._server.live_page.query import PageQuery
from otel_handoff._server.live_page.rendering import Answers
from otel_handoff._server.options import Options
from otel_handoff._server.receiver import Receiver
from otel_handoff._span import Event, Span
from tests.readers.helpers import CORPUS, EPOCH, MS, read_paths

GRACE = 10
PATIENCE = 90
PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}


def span(trace, number, parent, name, start, end, kind="agent", failed=False, service="shop", **more):
    """Times are milliseconds. With no `kind`, it is a span of no agent library."""
    attributes = {"handoff.kind": kind} if kind else {}
    return Span(
        trace_id=f"{trace:032x}",
        span_id=f"{trace << 24 | number:016x}",
        parent_id=f"{trace << 24 | parent:016x}" if parent else "",
        name=name,
        start=EPOCH + start * MS,
        end=EPOCH + end * MS,
        attributes=attributes | more.pop("attributes", {}),
        resource={"service.name": service},
        status="error" if failed else "unset",
        **more,
    )


def trace(number=1, failed=True, **more):
    """`research`, then `writer`, then their root."""
    return [
        span(number, 2, 1, "research", 10, 20, **more),
        span(number, 3, 1, "writer", 30, 40, failed=failed, **more),
        span(number, 1, 0, "GET /", 0, 50, kind=None, failed=failed, **more),
    ]


def ago(seconds, spans):
    """The same spans, as if the first had begun so long ago."""
    shift = time.time_ns() - seconds * 10**9 - min(each.start for each in spans)
    return [structs.replace(each, start=each.start + shift, end=each.end + shift) for each in spans]


def late_outcome(number, about, state="writer"):
    found = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.label": "failed", "handoff.to": state}
    event = Event("gen_ai.evaluation.result", EPOCH + 900 * MS, found | {"handoff.outcome.run_id": f"{about:032x}"})
    return span(number, 1, 0, "grounded", 900, 901, kind="outcome", events=[event])


@functools.cache
def corpus():
    return read_paths(*sorted(CORPUS.glob("*/*.jsonl.gz")))[0]


def shuffled_batches(spans, size=97, seed=1):
    spans = random.Random(seed).sample(spans, len(spans))
    return [spans[first : first + size] for first in range(0, len(spans), size)]


def matrix_of(paths, config=None, **options):
    """What `matrix --json` prints."""
    config = load_config(config or {})
    matrix, analysis = Matrix(config), Analysis(paths, config, **options)
    for run in analysis:
        matrix.add(run)
    return json.loads(json.dumps(matrix.to_json(analysis.read)))


def matrix_of_spans(spans, folder, config=None, **options):
    (folder / "spans.jsonl").write_bytes(encode_line(spans))
    return matrix_of(folder / "spans.jsonl", config, **options)


def verdicts(document):
    return {key: value for key, value in document.items() if key not in ("read", "notices")}


def failures(document):
    return {(cell["from"], cell["to"]): cell["failures"] for cell in document["cells"] if cell["failures"]}


def _counted(families):
    return Counter(
        {(s.name, tuple(sorted(s.labels.items()))): s.value for family in families for s in family.samples if s.value}
    )


class _Counts:
    def count(self, name, **labels):
        wanted = {f"handoff_{key}": value for key, value in labels.items()}.items()
        series = self.counters().items()
        return sum(
            n for (found, have), n in series if found == f"handoff_{name}_total" and wanted <= dict(have).items()
        )

    def lost(self):
        total = Counter()
        for (name, labels), n in self.counters().items():
            if name == "handoff_lost_total":
                total[dict(labels)["handoff_reason"]] += n
        return dict(total)


class Rig(_Counts):
    def __init__(self, config=None, forward=False, **options):
        self.now = 0
        self.sent = []
        options = Options(config=load_config(config or {}), **{"grace": GRACE, "caller_grace": 100, **options})
        self.receiver = Receiver(options, (lambda body, count: self.sent.append(body)) if forward else None)

    def send(self, spans):
        return self.receiver.take(Request(encode_line(spans), is_json=True), self.now)

    def wait(self, seconds=GRACE):
        self.now += seconds
        self.receiver.tick(self.now)

    def matrix(self, **query):
        return json.loads(Answers(self.receiver).matrix(PageQuery.of(query.items())).body)

    def page(self, **query):
        return Answers(self.receiver).page(PageQuery.of(query.items())).body.decode()

    def counters(self):
        return _counted(self.receiver.counters.collect())

    def forwarded(self):
        return [span for body in self.sent for span in otlp_protobuf.decode_request(body)]


def eventually(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Server(_Counts):
    """`otel-handoff serve` on free ports."""

    def __init__(self, *arguments, env=None, cwd=None, token=None):
        command = [sys.executable, "-m", "otel_handoff", "serve", "--port", "0", *map(str, arguments)]
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        env = os.environ | (env or {}) | ({"OTEL_HANDOFF_SERVE_TOKEN": token} if token else {})
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env, cwd=cwd)
        self.log = ""
        while "Ctrl-C stops" not in self.log:
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
        self.port = int(re.search(r"Live matrix: http://127.0.0.1:(\d+)/", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.grpc = "".join(re.findall(r"OTLP/gRPC: +(\S+)", self.log))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.returncode is None:
            self.process.kill()
            self.log += self.process.communicate()[1]
        assert "Traceback" not in self.log and "File " not in self.log, self.log

    def stop(self):
        self.process.terminate()
        self.log += self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == 0, self.log

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            sent = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
            connection.request(method, path, body, sent)
            reply = connection.getresponse()
            reply.body = reply.read()
            return reply

    def post(self, body, headers=PROTOBUF):
        return self.request("POST", "/v1/traces", body, headers)

    def send(self, spans):
        assert self.post(otlp_protobuf.encode_request(spans)).status == 200

    def matrix(self):
        return json.loads(self.request("GET", "/api/matrix").body)

    def shows(self, runs):
        return eventually(lambda: (found := self.matrix())["runs"]["total"] >= runs and found)

    def counters(self):
        return _counted(text_string_to_metric_families(self.request("GET", "/metrics").body.decode()))


@contextlib.contextmanager
def target():
    """An OTLP/HTTP endpoint. It answers with what is put in `replies`, and otherwise takes the request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, reply = (200, b"") if server.replies.empty() else server.replies.get()
            if status == 200:
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                server.taken.append((self.path, self.headers, body))
            self.send_response(status)
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.taken, server.replies = [], queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.bodies = lambda path: [body for to, _, body in server.taken if to == path]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def export_by_grpc(server, body, token=None, **options):
    authorization = f"Bearer {token}" if token else server.headers.get("Authorization", "")
    with grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        return export(body, timeout=PATIENCE, metadata=[("authorization", authorization)], **options)
