"""Runs the shipped configs on real servers, on loopback. Only addresses and waiting times are changed."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from tests.cli.helpers import environment
from tests.server.helpers import Server
from tests.stack import zipkin_shim
from tests.stack.files import CONFIG, ROOT, find, load, need, save

DEADLINE = 90
# The flag with which vmagent names metrics as each of Prometheus's translation strategies does.
NAMING = {None: "-opentelemetry.usePrometheusNaming", "UnderscoreEscapingWithoutSuffixes": "-usePromCompatibleNaming"}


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

    def __init__(self, folder, config=CONFIG):
        super().__init__()
        self.folder = folder
        self.config = config
        self.notifications = []
        self._taken = set()

    def start(self, group_wait="1s", scrape=()):
        """Prometheus has no rules until `load_rules`. `scrape` lists the addresses of the one scrape job, `pods`."""
        traces = f"http://{self._start_jaeger()}"
        self._start_prometheus(self._start_alertmanager(group_wait), scrape)
        metrics = f"http://{self._start_vmagent()}/opentelemetry"
        if find("otelcol"):
            self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self._start_collector(traces, metrics)}"}
        else:
            self.environment = {
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{traces}/v1/traces",
                "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{metrics}/v1/metrics",
            }
        return self

    def load_rules(self):
        for name in ("thresholds.yml", "alerts.yml"):
            rules = load(self.config / "prometheus/rules" / name)
            for rule in rules["groups"][0]["rules"]:
                rule.pop("for", None)
                rule.pop("keep_firing_for", None)
            save(self.folder / "rules" / name, rules)
        urlopen(f"{self.prometheus}/-/reload", b"", timeout=DEADLINE).close()

    def app_environment(self, resource):
        protocol = load(ROOT / "docker-compose.yml")["x-otlp"]["OTEL_EXPORTER_OTLP_PROTOCOL"]
        return environment(OTEL_EXPORTER_OTLP_PROTOCOL=protocol, OTEL_RESOURCE_ATTRIBUTES=resource, **self.environment)

    def run_apps(self, *apps):
        """Runs them side by side, to their ends. Each is its resource attributes and then Python's arguments."""
        options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        processes = [
            subprocess.Popen([sys.executable, *words], env=self.app_environment(resource), **options)
            for resource, *words in apps
        ]
        for process in processes:
            _, complaints = process.communicate()
            assert process.returncode == 0 and "counts may be low" not in complaints, complaints

    def have_serve_refuse_a_request(self):
        with Server(env=self.app_environment("service.name=receiver")) as server:
            server.post(b"no OTLP")
            server.stop()
        wait_for(lambda: self.query('{__name__=~"handoff_refusals.*"}'), "the refusal's counter")

    def by(self, expression, *labels):
        rows = self.query(f"sum by ({', '.join(labels)}) ({expression})")
        counts = {tuple(row["metric"][label] for label in labels): float(row["value"][1]) for row in rows}
        return counts if len(labels) > 1 else {key: value for (key,), value in counts.items()}

    def notified(self, receiver, name, job):
        return [
            alert
            for notification in list(self.notifications)
            for alert in notification["alerts"]
            if notification["receiver"] == receiver
            and (alert["labels"]["alertname"], alert["labels"].get("job")) == (name, job)
        ]

    def rule_errors(self):
        groups = self.api("rules")["groups"]
        return {rule["lastError"] for group in groups for rule in group["rules"] if "lastError" in rule}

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

    def _start_alertmanager(self, group_wait):
        webhook = self._listen(lambda body, _: self.notifications.append(json.loads(body)))
        config = load(self.config / "alertmanager/alertmanager.yml")
        config["route"] |= {"group_wait": group_wait, "group_interval": "1s"}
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

    def _start_prometheus(self, alertmanager, scrape):
        (self.folder / "rules").mkdir()
        config = load(self.config / "prometheus/prometheus.yml")
        targets = [{"targets": list(scrape)}]
        config["scrape_configs"] = [{"job_name": "pods", "scrape_interval": "2s", "static_configs": targets}]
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
            "--web.enable-lifecycle",
            "--rules.alert.resend-delay=1s",
            ready=f"{self.prometheus}/-/ready",
        )

    def _start_vmagent(self):
        # vmagent makes a label of every resource attribute. This leaves those that Prometheus's receiver would.
        otlp = load(self.config / "prometheus/prometheus.yml")["otlp"]
        promoted = otlp["promote_resource_attributes"]
        kept = ["__name__", "job", "instance", "handoff_.*", *(name.replace(".", "_") for name in promoted)]
        relabel = [
            {"action": "labelmap_all", "regex": r"\.", "replacement": "_"},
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
            NAMING[otlp.get("translation_strategy")],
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
            "exporters": {
                name: {"endpoint": metrics if name.endswith("prometheus") else traces}
                for name in load(self.config / "otelcol/default.yaml")["exporters"]
            },
            "service": {"telemetry": {"metrics": {"level": "none"}}},
        }
        self._spawn(
            "otelcol",
            f"--config={self.config / 'otelcol/default.yaml'}",
            f"--config={save(self.folder / 'collector.yaml', overlay)}",
            ready=f"http://{address}/",
        )
        return address
