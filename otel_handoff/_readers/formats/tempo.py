"""Grafana Tempo: OTLP JSON under the key `batches`."""

from typing import Any

from otel_handoff._readers import otlp_json
from otel_handoff._span import Span

KEYS = ("batches",)

_BATCH_KEYS = frozenset({"resource", "scopeSpans", "instrumentationLibrarySpans"})


def claims(row: dict[str, Any]) -> bool:
    batches = row.get("batches")
    if not isinstance(batches, list):
        return False
    return not batches or any(isinstance(batch, dict) and not _BATCH_KEYS.isdisjoint(batch) for batch in batches)


def read(row: dict[str, Any]) -> list[Span]:
    return otlp_json.read_batches(row["batches"])
