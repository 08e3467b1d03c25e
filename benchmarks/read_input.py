"""Realistic input for the reading benchmark: the recordings of real frameworks, over and over under new ids."""

import gzip
import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

CORPUS = Path(__file__).parents[1] / "tests/data/corpus"
BATCH = 512
"""Spans on a line: the SDK's batch size."""


def recordings() -> list[tuple[list[tuple[str, str, str]], set[str]]]:
    """For each recording, the JSON of each span's resource, scope and self; and its trace ids."""
    found = []
    for path in sorted(CORPUS.glob("*/*.jsonl.gz")):
        spans = [
            tuple(json.dumps(part, separators=(",", ":")) for part in (batch["resource"], group["scope"], span))
            for line in gzip.decompress(path.read_bytes()).splitlines()
            for batch in json.loads(line)["resourceSpans"]
            for group in batch["scopeSpans"]
            for span in group["spans"]
        ]
        found.append((spans, {each for span in spans for each in re.findall(r'"traceId":"(\w+)"', span[2])}))
    return found


def spans() -> Iterator[tuple[str, str, str]]:
    recorded = recordings()
    for copy in itertools.count():
        for number, (recording, trace_ids) in enumerate(recorded):
            fresh = {old: hashlib.sha256(f"{copy} {number} {old}".encode()).hexdigest()[:32] for old in trace_ids}
            for resource, scope, span in recording:
                for old, new in fresh.items():
                    span = span.replace(old, new)
                # Each copy is another conversation, or one session would hold a whole day.
                yield resource, scope, _SESSION.sub(rf"\g<0>{copy}-", span)


_SESSION = re.compile(r'"key":"(?:session\.id|gen_ai\.conversation\.id)","value":\{"stringValue":"')


def write(path: Path, count: int) -> None:
    source = itertools.islice(spans(), count)
    with path.open("w") as file:
        while batch := list(itertools.islice(source, BATCH)):
            resources: dict[str, dict[str, list[str]]] = {}
            for resource, scope, span in batch:
                resources.setdefault(resource, {}).setdefault(scope, []).append(span)
            parts = (
                f'{{"resource":{resource},"scopeSpans":['
                + ",".join(f'{{"scope":{scope},"spans":[{",".join(group)}]}}' for scope, group in scopes.items())
                + "]}"
                for resource, scopes in resources.items()
            )
            file.write(f'{{"resourceSpans":[{",".join(parts)}]}}\n')
