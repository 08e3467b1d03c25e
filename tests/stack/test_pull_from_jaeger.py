"""`pull` from a real Jaeger that holds more traces than one search gives."""

import time

import pytest
import requests

from otel_handoff import analyze
from otel_handoff._pull.jaeger_api import PAGE
from otel_handoff._readers.otlp_protobuf import encode_request
from tests.pull.round_trip import HOUR, moved, pull
from tests.readers.helpers import failed_run
from tests.stack.backends import Backends, get, wait_for

pytestmark = pytest.mark.stack

RUNS = 2 * PAGE + 30


def test_every_trace_comes_once(tmp_path):
    start = time.time_ns() - HOUR
    spans = [span for n in range(RUNS) for span in moved(failed_run(), n, start + n // 2 * 10**9)]
    for span in spans:  # the way in is Zipkin's, which has the status as a tag
        span.attributes = {**span.attributes, "otel.status_code": span.status.upper()}
    with Backends(tmp_path) as backends:
        requests.post(f"http://{backends._start_jaeger()}/v1/traces", data=encode_request(spans)).raise_for_status()

        def stored():
            traces = get(f"{backends.jaeger}/api/traces", service="desk", limit=RUNS)["data"] or ()
            return sum(len(trace["spans"]) for trace in traces)

        wait_for(lambda: stored() == len(spans), "Jaeger to store the spans")
        first, second = (pull("jaeger", backends.jaeger, tmp_path / "out", "--since", "2h") for _ in range(2))
    assert (first.exit_code, first.stdout.startswith(f"Pulled {RUNS} traces")) == (0, True), first.output
    assert second.stdout.startswith("Pulled 0 traces")
    pairs = [(run.last_success, run.first_failure, run.cause) for run in analyze(tmp_path / "out")]
    assert pairs == [("writer", "lookup", "timeout")] * RUNS
