"""Rewrites the shipped files for what differs between teams. With no choice made, nothing changes."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from textwrap import indent

from otel_handoff import _names as names
from otel_handoff._stack import trace_links as links
from otel_handoff._stack.shipped_files import Files, shipped_files

COMPOSE = "docker-compose.yml"
COLLECTOR = "collector-config/otelcol/default.yaml"
PROMETHEUS = "collector-config/prometheus/prometheus.yml"
ALERTS = "collector-config/prometheus/rules/alerts.yml"
THRESHOLDS = "collector-config/prometheus/rules/thresholds.yml"
DATA_SOURCES = "collector-config/grafana/provisioning/datasources/otel-handoff.yaml"
MATRIX = "collector-config/grafana/dashboards/matrix.json"
HEALTH = "collector-config/grafana/dashboards/health.json"
RUNBOOKS = "docs/runbooks.md"


@dataclass(frozen=True)
class Variant:
    """A team's choices. Addresses go into YAML and templates as they are, so the caller has checked them."""

    tempo: str | None = None
    """The uid of Grafana's Tempo data source. Without one, links go to Jaeger."""
    traces_url: str | None = None
    """Where a browser reaches Jaeger, or Grafana for Tempo."""
    suffixes: bool = True
    """Whether metrics' names end in `_total` and their unit."""
    runbooks_url: str | None = None
    kubernetes: bool = False


def files_for(variant: Variant) -> Files:
    files = shipped_files()
    if variant.tempo:
        _link_to_tempo(files, variant.tempo)
        _run_tempo(files, variant.tempo)
    if variant.traces_url:
        default = links.GRAFANA_URL if variant.tempo else links.JAEGER_URL
        for path in (ALERTS, MATRIX, DATA_SOURCES):
            files[path] = files[path].replace(default, variant.traces_url.rstrip("/"))
    if not variant.suffixes:
        _drop_suffixes(files)
    if variant.runbooks_url:
        files[ALERTS] = files[ALERTS].replace(f"runbook: {RUNBOOKS}#", f"runbook: {variant.runbooks_url}#")
    if variant.kubernetes:
        files |= _manifests(files)
    return files


def _link_to_tempo(files: Files, uid: str) -> None:
    for search in links.ALERT_SEARCHES.values():
        files[ALERTS] = files[ALERTS].replace(links.jaeger_alert_link(search), links.tempo_alert_link(search, uid))
    text = files[MATRIX]
    for search in links.CELL_SEARCHES.values():
        text = text.replace(json.dumps(links.jaeger_cell_link(search)), json.dumps(links.tempo_cell_link(search, uid)))
    board = json.loads(text.replace("Jaeger", "Tempo").replace("jaeger_service", "tempo_service"))
    board["templating"]["list"] = [variable for variable in board["templating"]["list"] if variable["name"] != "jaeger"]
    files[MATRIX] = json.dumps(board, indent=2, sort_keys=True) + "\n"


_TEMPO_SERVICE = """\
  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo/tempo.yaml]
    volumes:
      - ./collector-config/tempo:/etc/tempo:ro
    ports:
      - 127.0.0.1:3200:3200
"""
_TEMPO_CONFIG = """\
server:
  http_listen_port: 3200
distributor:
  receivers:
    otlp:
      protocols:
        http:
          endpoint: 0.0.0.0:4318
storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal
usage_report:
  reporting_enabled: false
"""
_TEMPO_DATA_SOURCE = """\
        - name: trace_id
          datasourceUid: "{uid}"
  - name: Tempo
    uid: "{uid}"
    type: tempo
    access: proxy
    url: http://tempo:3200
"""


def _run_tempo(files: Files, uid: str) -> None:
    """Tempo takes Jaeger's place in the Compose stack."""
    files[COMPOSE] = re.sub(r"(?m)^  jaeger:\n(    .*\n)+", _TEMPO_SERVICE, files[COMPOSE]).replace("jaeger", "tempo")
    files[COLLECTOR] = files[COLLECTOR].replace("jaeger", "tempo").replace("Jaeger", "Tempo")
    before, key, _ = files[DATA_SOURCES].partition("exemplarTraceIdDestinations:\n")
    files[DATA_SOURCES] = before + key + _TEMPO_DATA_SOURCE.format(uid=uid)
    files["collector-config/tempo/tempo.yaml"] = _TEMPO_CONFIG


def _drop_suffixes(files: Files) -> None:
    """Queries name metrics as Mimir stores OTLP by default, and the Compose stack's Prometheus stores them so too."""
    bare = {metric.prometheus_name: names.prometheus_label(metric.name) for metric in names.COUNTERS + names.GAUGES}
    whole_name = re.compile(rf"(?<![\w:])({'|'.join(bare)})(?![\w:])")
    for path in (ALERTS, MATRIX, HEALTH, RUNBOOKS):
        # In JSON, the `n` of an escaped line break would pass for the start of the name that follows it.
        files[path] = r"\n".join(whole_name.sub(lambda name: bare[name[0]], part) for part in files[path].split(r"\n"))
    strategy = "  translation_strategy: UnderscoreEscapingWithoutSuffixes\n"
    files[PROMETHEUS] = files[PROMETHEUS].replace("\notlp:\n", f"\notlp:\n{strategy}")


_MANIFEST = """\
apiVersion: {version}
kind: {kind}
metadata:
  name: otel-handoff-{name}
  labels:
    app.kubernetes.io/name: otel-handoff
"""


def _manifests(files: Files) -> Files:
    """The thresholds are a resource of their own, so that editing them holds back no new alert."""
    manifests = {}
    for path in (THRESHOLDS, ALERTS):
        name = PurePosixPath(path).stem
        # The operator's schema takes a string or an integer as an expression, and no fraction.
        rules = re.sub(r"(?m)^( +expr: )([\d.]+)$", r'\1"\2"', files[path])
        head = _MANIFEST.format(version="monitoring.coreos.com/v1", kind="PrometheusRule", name=name)
        manifests[f"kubernetes/{name}.yaml"] = f"{head}spec:\n{indent(rules, '  ')}"
    for path in (MATRIX, HEALTH):
        name = PurePosixPath(path).stem
        head = _MANIFEST.format(version="v1", kind="ConfigMap", name=name) + '    grafana_dashboard: "1"\n'
        data = f"data:\n  otel-handoff-{name}.json: |\n{indent(files[path], '    ')}"
        manifests[f"kubernetes/{name}-dashboard.yaml"] = head + data
    return manifests
