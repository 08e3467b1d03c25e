"""The recordings of real frameworks in tests/data/corpus, with their model-labelled verdicts."""

import gzip
import json
from pathlib import Path

from otel_handoff._config import Config
from otel_handoff._pipeline import Pipeline
from otel_handoff._readers.otlp_json import decode_request

CORPUS = Path(__file__).parent.parent / "data" / "corpus"
LABELS = json.loads((CORPUS / "expected.json").read_text())
WORST_FIRST = ["failed", "paused", "cancelled", "incomplete", "recovered", "ok"]


def path_of(name):
    return CORPUS / f"{name}.jsonl.gz"


def spans_of(name):
    """In the order in which they ended."""
    return [span for line in gzip.decompress(path_of(name).read_bytes()).splitlines() for span in decode_request(line)]


def worst(runs):
    return min(runs, key=lambda run: WORST_FIRST.index(run.result))


def runs_in(spans):
    """Judges a recording's spans. AutoGen's many traces are one run; any other trace stands alone."""
    pipeline = Pipeline(Config())
    records = [pipeline.reduce(span) for span in spans]
    joined = {trace for record in records if record.joins for trace in (record.trace_id, *record.joins)}
    traces = {}
    for record in records:
        traces.setdefault("joined" if record.trace_id in joined else record.trace_id, []).append(record)
    return [run for records in traces.values() for run in pipeline.judge(records).runs]


def pairs(runs):
    return sorted((run.result, run.last_success or "", run.first_failure or "") for run in runs)
