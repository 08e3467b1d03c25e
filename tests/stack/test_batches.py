"""The shipped Collector configs, given an SDK's default batch of spans with long prompts."""

import os
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import grpc
import pytest

from otel_handoff._readers.otlp_protobuf import decode_request, encode_request
from tests.server.helpers import PROTOBUF, Server, span, target
from tests.stack.backends import Backends, wait_for
from tests.stack.files import CONFIG, find, load, save

pytestmark = [
    pytest.mark.stack,
    pytest.mark.skipif(not find("otelcol"), reason="run scripts/get-backends .envs/backends collector"),
]

SDK_BATCH = 512
COLLECTOR_DEFAULT_BYTES = 20 * 2**20


def send_four_batches(backends, overlay):
    """Two by each protocol, all at once."""
    http, rpc = backends._address(), backends._address()
    overlay["receivers"] = {"otlp": {"protocols": {"grpc": {"endpoint": rpc}, "http": {"endpoint": http}}}}
    overlay.setdefault("service", {})["telemetry"] = {"metrics": {"level": "none"}}
    configs = CONFIG / "otelcol/default.yaml", save(backends.folder / "overlay.yaml", overlay)
    backends._spawn("otelcol", *(f"--config={path}" for path in configs), ready=f"http://{http}/")

    def send(batch):
        prompt = {"gen_ai.input.messages": os.urandom(20).hex() * 1050}
        numbers = range(1 + batch * SDK_BATCH, 1 + (batch + 1) * SDK_BATCH)
        body = encode_request(span(number, 1, 0, "a", 0, 5, attributes=prompt) for number in numbers)
        assert len(body) > COLLECTOR_DEFAULT_BYTES
        if batch % 2:
            urlopen(Request(f"http://{http}/v1/traces", body, PROTOBUF)).close()
        else:
            with grpc.insecure_channel(rpc, [("grpc.enable_http_proxy", 0)]) as channel:
                channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(body)

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, range(4)))


def test_the_default_config_passes_on_no_more_than_jaeger_takes(tmp_path):
    with target() as jaeger, Backends(tmp_path) as backends:
        exporters = {name: {"endpoint": jaeger.url} for name in ("otlp_http/jaeger", "otlp_http/prometheus")}
        send_four_batches(backends, {"exporters": exporters})
        wait_for(lambda: sum(len(decode_request(body)) for *_, body in jaeger.taken) == 4 * SDK_BATCH, "the spans")
    assert max(len(body) for *_, body in jaeger.taken) <= COLLECTOR_DEFAULT_BYTES


def test_the_balancers_exporter_passes_on_no_more_than_serve_takes(tmp_path):
    overlay = load(CONFIG / "otelcol/load-balancing.yaml")
    with Server("--grace", 0.1, "--grpc-port", 0) as server, Backends(tmp_path) as backends:
        settings = overlay["exporters"].pop("load_balancing")["protocol"]["otlp"]
        overlay["exporters"]["otlp_grpc"] = settings | {"endpoint": server.grpc}
        overlay["exporters"] |= {
            name: {"endpoint": server.url} for name in ("otlp_http/jaeger", "otlp_http/prometheus")
        }
        overlay["service"]["pipelines"]["traces"]["exporters"] = ["otlp_grpc"]
        send_four_batches(backends, overlay)
        assert server.shows(4 * SDK_BATCH)["read"]["spans"] == 4 * SDK_BATCH
        assert server.count("refusals") == 0
