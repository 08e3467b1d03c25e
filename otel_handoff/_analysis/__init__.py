"""Trace files in, runs out."""

import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from otel_handoff._config import Config, load_config
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UnreadableInput
from otel_handoff._readers.otlp_json import decode_request


class Read(Struct):
    files: int = 0
    spans: int = 0
    traces: int = 0
    skipped: int = 0
    orphans: int = 0
    problems: list[str] = []


class Analysis:
    def __init__(self, paths: Iterable[str | os.PathLike[str]], config: Config, keep_content: bool = False,
                 follow_sessions: bool = False, progress: Callable[[int, int], None] | None = None) -> None:
        self.paths, self.config, self.keep_content = [Path(p) for p in paths], config, keep_content
        self.read = Read()

    def __iter__(self) -> Iterator[Run]:
        from otel_handoff._pipeline import Pipeline

        pipeline = Pipeline(self.config, keep_content=self.keep_content)
        read = self.read = Read()
        traces: dict[str, list[Any]] = {}
        for path in self.paths:
            if not path.exists():
                raise UnreadableInput(f"{path}: no such file or folder")
            for file in sorted(path.rglob("*.jsonl*")) if path.is_dir() else [path]:
                data = file.read_bytes()
                read.files += 1
                for line in (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).splitlines():
                    for span in decode_request(line):
                        read.spans += 1
                        traces.setdefault(span.trace_id, []).append(pipeline.reduce(span))
        read.traces = len(traces)
        for records in traces.values():
            yield from pipeline.judge(records).runs


def analyze(paths: Any, *, config: Any = None, follow_sessions: bool = False) -> list[Run]:
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    return sorted(Analysis(paths, load_config(config), follow_sessions=follow_sessions), key=lambda run: run.start)
