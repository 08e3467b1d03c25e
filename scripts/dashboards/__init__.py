"""Generates the Grafana dashboards and the Prometheus rules from the catalogue: `python -m scripts.dashboards`."""

from pathlib import Path

from . import health, matrix, rules
from .panels import to_json

CONFIG = Path(__file__).resolve().parents[2] / "collector-config"


def generate() -> dict[Path, str]:
    return {
        CONFIG / "grafana/dashboards/matrix.json": to_json(matrix.build()),
        CONFIG / "grafana/dashboards/health.json": to_json(health.build()),
        CONFIG / "prometheus/rules/alerts.yml": rules.to_yaml(),
    }
