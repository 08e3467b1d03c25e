"""A service that makes a sentence of a subject and a fact. Usage: python writer.py [PORT]"""

import contextlib
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from opentelemetry import propagate, trace

import otel_handoff as oh

oh.instrument()
tracer = trace.get_tracer("writer")


@oh.agent
def writer(subject: str, fact: str) -> str:
    return f"{subject} {fact}."


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        caller = propagate.extract(self.headers)
        with tracer.start_as_current_span("GET /write", caller, trace.SpanKind.SERVER):
            sentence = writer(query.get("subject", ""), query.get("fact", ""))
        oh.flush()  # So that the example need not wait for the next batch.
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(sentence.encode())


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8100), Handler) as server:
        print(f"Writing at http://127.0.0.1:{server.server_port}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
