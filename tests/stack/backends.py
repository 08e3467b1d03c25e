"""Runs the shipped configs on real servers, on loopback. Only addresses and waiting times are changed."""

import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from tests.stack import zipkin_shim
from tests.stack.files import CONFIG, RULE_FILES, find, load, need, save

DEADLINE = 90


def wait_for(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def get(url, **query):
    try:
        with urlopen(f"{url}?{urlencode(query)}", timeout=DEADLINE) as response:
            return json.load(response)
    except HTTPError as error:
        raise AssertionError(f"{url} {query}: {error.read().decode()}") from None


class Backends(ExitStack):
    """App -> [otelcol ->] vmagent -> Prometheus -> Alertmanager -> webhook, and App -> [otelcol ->] shim -> Jaeger."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.notifications = []
        self._taken = set()

    def start(self):
        traces = f"http://{self._start_jaeger()}"
        self._start_prometheus(self._start_alertmanager())
        metrics = f"http://{self._start_vmagent()}/opentelemetry"
        if find("otelcol"):
            self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self._start_collector(traces, metrics)}"}
        else:
            self.environment = {
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{traces}/v1/traces",
                "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{metrics}/v1/metrics",
            }
        return self

    def api(self, path, **query):
        return get(f"{self.prometheus}/api/v1/{path}", **query)["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def find_traces(self, link):
        """What Jaeger's search page shows for a link. It passes its query string on to this API."""
        address = urlsplit(link)
        assert address.path == "/search"
        with urlopen(f"{self.jaeger}/api/traces?{address.query}", timeout=DEADLINE) as response:
            return {trace["traceID"].zfill(32) for trace in json.load(response)["data"] or []}

    def _address(self, kind=socket.SOCK_STREAM):
        while True:
            with socket.socket(type=kind) as probe:
                probe.bind(("127.0.0.1", 0))
                port = probe.getsockname()[1]
            if port not in self._taken:
                self._taken.add(port)
                return f"127.0.0.1:{port}"

    def _spawn(self, program, *arguments, ready, env=None):
        log = self.folder / f"{program}.log"
        with log.open("wb") as output:
            command = [need(program), *arguments]
            process = subprocess.Popen(command, cwd=self.folder, env=env or {}, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.kill)

        def answers():
            assert process.poll() is None, log.read_text()
            try:
                urlopen(ready, timeout=5).close()
            except HTTPError as error:
                return error.code < 500
            except OSError:
                return False
            return True

        wait_for(answers, program)

    def _listen(self, on_post):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                on_post(self.rfile.read(int(self.headers["Content-Length"])), self.headers)
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"

    def _start_jaeger(self):
        query, zipkin, grpc, admin = (self._address() for _ in range(4))
        # These go unused, but would listen on every interface.
        unused = ["query.grpc-server", "collector.http-server", "http-server"]
        agents = ["jaeger-binary", "jaeger-compact", "zipkin-compact"]
        self.jaeger = f"http://{query}"
        self._spawn(
            "jaeger-all-in-one",
            f"--query.http-server.host-port={query}",
            f"--collector.zipkin.host-port={zipkin}",
            f"--collector.grpc-server.host-port={grpc}",
            f"--reporter.grpc.host-port={grpc}",
            f"--admin.http.host-port={admin}",
            "--collector.queue-size=100000",
            *(f"--{name}.host-port={self._address()}" for name in unused),
            *(f"--processor.{name}.server-host-port={self._address(socket.SOCK_DGRAM)}" for name in agents),
            ready=f"http://{admin}/",
            env={"JAEGER_DISABLED": "true"},
        )
        return self._listen(lambda body, headers: zipkin_shim.forward(body, headers, f"http://{zipkin}/api/v2/spans"))

    def _start_alertmanager(self):
        webhook = self._listen(lambda body, _: self.notifications.append(json.loads(body)))
        config = load(CONFIG / "alertmanager/alertmanager.yml")
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://{webhook}"}]
        address = self._address()
        self.alertmanager = f"http://{address}"
        self._spawn(
            "prometheus-alertmanager",
            f"--config.file={save(self.folder / 'alertmanager.yml', config)}",
            "--storage.path=alertmanager",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
            ready=f"http://{address}/-/ready",
        )
        return address

    def _start_prometheus(self, alertmanager):
        (self.folder / "rules").mkdir()
        for path in RULE_FILES:
            rules = load(path)
            for rule in rules["groups"][0]["rules"]:
                rule.pop("for", None)
                rule.pop("keep_firing_for", None)
            save(self.folder / "rules" / path.name, rules)
        config = load(CONFIG / "prometheus/prometheus.yml")
        config["global"]["evaluation_interval"] = "1s"
        config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager]
        del config["otlp"]  # Debian builds Prometheus without its OTLP receiver; vmagent stands in for it.
        address = self._address()
        self.prometheus = f"http://{address}"
        self._spawn(
            "prometheus",
            f"--config.file={save(self.folder / 'prometheus.yml', config)}",
            "--storage.tsdb.path=prometheus",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
            "--rules.alert.resend-delay=1s",
            ready=f"{self.prometheus}/-/ready",
        )

    def _start_vmagent(self):
        # vmagent makes a label of every resource attribute. This leaves those that Prometheus's receiver would.
        promoted = load(CONFIG / "prometheus/prometheus.yml")["otlp"]["promote_resource_attributes"]
        kept = ["__name__", "job", "instance", "handoff_.*", *(name.replace(".", "_") for name in promoted)]
        relabel = [
            {
                "source_labels": ["service_namespace", "service_name"],
                "separator": "/",
                "regex": "/?(.*)",
                "target_label": "job",
            },
            {"source_labels": ["service_instance_id"], "target_label": "instance"},
            {"action": "labelkeep", "regex": "|".join(kept)},
        ]
        address = self._address()
        self._spawn(
            "vmagent",
            f"-httpListenAddr={address}",
            "-opentelemetry.usePrometheusNaming",
            f"-remoteWrite.url={self.prometheus}/api/v1/write",
            f"-remoteWrite.relabelConfig={save(self.folder / 'relabel.yml', relabel)}",
            "-remoteWrite.forcePromProto",
            "-remoteWrite.queues=1",
            "-remoteWrite.flushInterval=200ms",
            "-remoteWrite.tmpDataPath=vmagent",
            ready=f"http://{address}/health",
        )
        return address

    def _start_collector(self, traces, metrics):
        address = self._address()
        protocols = {"grpc": {"endpoint": self._address()}, "http": {"endpoint": address}}
        overlay = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {"otlp_http/jaeger": {"endpoint": traces}, "otlp_http/prometheus": {"endpoint": metrics}},
            "service": {"telemetry": {"metrics": {"level": "none"}}},
        }
        self._spawn(
            "otelcol",
            f"--config={CONFIG / 'otelcol/default.yaml'}",
            f"--config={save(self.folder / 'collector.yaml', overlay)}",
            ready=f"http://{address}/",
        )
        return address
