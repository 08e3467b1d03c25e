"""The recordings of real frameworks in tests/data/corpus, with their model-labelled verdicts."""

import gzip
import json
from pathlib import Path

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
