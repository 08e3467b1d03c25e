"""One pull: takes each trace that a backend gives, checks it, strips it, and writes it."""

import hashlib
import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from otel_handoff._analysis.ties import TieBook
from otel_handoff._config import Config
from otel_handoff._dialects.content import StripPolicy, strip_content, strip_resource
from otel_handoff._dialects.registry import Chooser
from otel_handoff._errors import UnreadableInput
from otel_handoff._pipeline import Pipeline
from otel_handoff._pipeline.span_evidence import with_evidence
from otel_handoff._pull.backend_client import BackendClient, listed_headers
from otel_handoff._pull.pull_query import Query, traces_named
from otel_handoff._pull.pulled_folder import PulledFolder
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Span

HEADERS_VARIABLE = "OTEL_HANDOFF_PULL_HEADERS"

MAX_HELD_SPANS = 20_000
"""Of traces that wait for those that they may be one run with."""

SETTLING_SECONDS = 600
"""A trace that ended less than this long ago may still gain spans, so the next pull fetches it again."""


@dataclass
class Pulled:
    """What a pull has done so far."""

    written: int = 0
    spans: int = 0
    unchanged: int = 0
    """Traces that the folder already had."""
    broken: int = 0
    """Written traces with a span that has not ended, or whose parent the backend lacks."""
    stopped: str = ""
    """Why it ended early."""


class Pull:
    """Raises UserError for a bad option. What goes wrong with the backend ends up in `done` and in `query.missed`."""

    def __init__(self, backend: str, query: Query, directory: Path, config: Config, *, content: bool) -> None:
        self.backend = importlib.import_module(f"otel_handoff._pull.{backend}_api")
        self.query = query
        self.done = Pulled()
        self._directory = directory
        self._pipeline = Pipeline(config)
        self._chooser = Chooser(config)
        self._policy = None if content else StripPolicy.of(config)
        # What a stripped trace keeps depends on the config, whose contracts it was checked against.
        checks = hashlib.blake2b(msgspec.json.encode(config, enc_hook=str), digest_size=4).hexdigest()
        self._way = "content" if content else f"checked_{checks}"
        self._got: set[str] = set()
        self._held: list[Span] = []

    def run(self, url: str, progress: Callable[[Pulled], None], waiting: Callable[[float], None]) -> None:
        headers = self.backend.credentials() | listed_headers(HEADERS_VARIABLE)
        variables = ", ".join(self.backend.VARIABLES or [HEADERS_VARIABLE])
        with BackendClient(url, headers, variables, waiting) as client:
            folder = PulledFolder(self._directory, self._way)
            self.query.is_stored = lambda trace_id: self._passes_over(trace_id, folder)
            try:
                for spans in self.backend.traces(client, self.query):
                    self._take(spans, folder)
                    folder.flush_if_due()
                    progress(self.done)
            except UnreadableInput as error:
                self.done.stopped = str(error)
            finally:
                self._release(folder)
                folder.flush()
        if not (self.done.stopped or self.query.missed) and (absent := sorted(self.query.seen - self._got)):
            self.query.missed.append(f"{traces_named(absent)}: listed, but no spans came")

    def _passes_over(self, trace_id: str, folder: PulledFolder) -> bool:
        if is_there := folder.has_whole(trace_id):
            self.done.unchanged += 1
            self._got.add(trace_id)
        return is_there

    def _take(self, spans: list[Span], folder: PulledFolder) -> None:
        """Where links carry a run on through several traces, as in AutoGen, those must be checked together."""
        for trace in _grouped(spans, lambda span: span.trace_id):
            if self._policy and any(dialect and dialect.carries_on for dialect in map(self._chooser.choose, trace)):
                self._held += trace
            else:
                self._write(trace, folder)
        if len(self._held) > MAX_HELD_SPANS:
            self._release(folder)

    def _release(self, folder: PulledFolder) -> None:
        held, self._held = self._held, []
        ties = TieBook()
        ties.add(((span.trace_id, link.trace_id) for span in held for link in span.links), ())
        for joined in _grouped(held, lambda span: ties.leader(span.trace_id)):
            self._write(joined, folder)

    def _write(self, spans: list[Span], folder: PulledFolder) -> None:
        """Takes one trace, or several that are one run."""
        try:
            spans = self._stripped(spans)
        except Exception as error:  # its message may quote a payload
            self.query.missed.append(f"trace {spans[0].trace_id}: a bug in otel-handoff ({type(error).__name__})")
            return
        for trace in _grouped(spans, lambda span: span.trace_id):
            trace_id, span_ids = trace[0].trace_id, {span.span_id for span in trace}
            is_broken = any(not span.end or _lacks_parent(span, span_ids) for span in trace)
            is_recent = max(span.end for span in trace) > time.time_ns() - SETTLING_SECONDS * 10**9
            is_settled = not (is_broken or is_recent or trace_id in self.query.partial)
            folder.add(trace_id, encode_line(trace), settled=is_settled)
            self._got.add(trace_id)
            self.done.written += 1
            self.done.spans += len(trace)
            self.done.broken += is_broken

    def _stripped(self, spans: list[Span]) -> list[Span]:
        if self._policy is None:
            return spans
        stripped = [strip_content(span, self._policy) for span in with_evidence(spans, self._pipeline)]
        for span in stripped:
            span.resource = strip_resource(span.resource, self._policy)
        return stripped


def _grouped(spans: list[Span], key: Callable[[Span], str]) -> list[list[Span]]:
    """A span that the backend gave twice is kept once."""
    groups: dict[str, dict[tuple[str, str], Span]] = {}
    for span in spans:
        groups.setdefault(key(span), {})[span.trace_id, span.span_id] = span
    return [list(group.values()) for group in groups.values()]


def _lacks_parent(span: Span, span_ids: set[str]) -> bool:
    """A caller in another service need not be in this backend."""
    is_entry = span.remote_parent or span.kind in ("server", "consumer")
    return bool(span.parent_id) and span.parent_id not in span_ids and not is_entry
