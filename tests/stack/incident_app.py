"""An app in trouble: `incident_app.py INCIDENT [PORT]`. With a port, it serves its counters there until stdin ends."""

import sys
from contextlib import suppress

from opentelemetry import trace

import otel_handoff as oh

AGENTS = ("billing", "shipping", "returns")
RUNS = 25

tracer = trace.get_tracer("app")


class RateLimitError(Exception):
    pass


def call_the_model():
    with tracer.start_as_current_span("chat m", attributes={"gen_ai.operation.name": "chat"}):
        raise RateLimitError


def outage():
    """Every model call fails, in each agent of two workflows. One agent catches the error."""
    for workflow in ("chat", "mail"):
        for agent in AGENTS:
            with suppress(RateLimitError), oh.run(workflow):
                with oh.step("triage"):
                    pass
                with oh.step(agent), suppress(RateLimitError if agent == "returns" else ()):
                    call_the_model()


@oh.tool
def send_receipt():
    raise ConnectionError


def swallowed():
    with oh.run("orders"):
        with oh.step("charge"):
            pass
        with suppress(ConnectionError):
            send_receipt()


def crash():
    with suppress(ConnectionError), oh.run("orders"):
        with oh.step("charge"):
            pass
        send_receipt()


def thumbs_down():
    """The verdict comes after the run has closed, from a caller that knows only its session."""
    with oh.run("chat", session="s-1"), oh.step("answer"):
        pass
    oh.record_outcome("thumbs", "failed", session="s-1")


def main(incident, port=None):
    oh.instrument()
    for _ in range(RUNS):
        globals()[incident]()
    oh.flush()
    if port:
        from prometheus_client import start_http_server

        start_http_server(int(port), "127.0.0.1")
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
