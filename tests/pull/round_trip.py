"""Sends recordings through a backend and `pull`, and compares their verdicts."""

import hashlib
import time

from click.testing import CliRunner
from msgspec import structs

from otel_handoff._analysis import analyze
from otel_handoff._cli import main
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Event, Link
from tests.dialects.corpus import CORPUS, LABELS, spans_of

HOUR = 3600 * 10**9


def pull(backend, url, folder, *options):
    since = () if "--since" in options else ("--since", "2d")
    return CliRunner().invoke(main, ["pull", backend, url, "--directory", str(folder), *since, *options])


def moved(spans, name, start):
    """The spans at another time, in traces of their own."""
    shift = (start - min(span.start for span in spans)) // 10**9 * 10**9

    def own(text):
        return text and hashlib.md5(f"{name} {text}".encode()).hexdigest()[: len(text)]

    return [
        structs.replace(
            span,
            trace_id=own(span.trace_id),
            span_id=own(span.span_id),
            parent_id=own(span.parent_id),
            start=span.start + shift,
            end=span.end and span.end + shift,
            events=[Event(event.name, event.time + shift, event.attributes) for event in span.events],
            links=[Link(own(link.trace_id), own(link.span_id)) for link in span.links],
            resource={**span.resource, "service.name": "desk"},
        )
        for span in spans
    ]


def recordings(named=None):
    """By name, one after another from yesterday on. Without `named`, the project's own."""
    named = named or {name: spans_of(name) for name in LABELS}
    start = time.time_ns() - 24 * HOUR
    return {name: moved(spans, name, start + n * 60 * 10**9) for n, (name, spans) in enumerate(named.items())}


def every_recording():
    """Those of the prebuilt agents and of the quiet failures too."""
    data = CORPUS.parent
    paths = (path for folder in ("recordings", "quiet") for path in sorted((data / folder).glob("*/*.jsonl.gz")))
    names = [*LABELS, *(f"../{path.relative_to(data).as_posix().removesuffix('.jsonl.gz')}" for path in paths)]
    return recordings({name.removeprefix("../"): spans_of(name) for name in names})


def changed(sent, pulled, scratch):
    """The recordings whose results or pairs in the folder `pulled` are not those of the spans that were `sent`."""
    scratch.write_bytes(b"".join(map(encode_line, sent.values())))
    owner = {span.trace_id: name for name, spans in sent.items() for span in spans}
    before, after = ({name: [] for name in sent} for _ in range(2))
    for path, verdicts in ((scratch, before), (pulled, after)):
        for run in analyze(path):
            verdicts[owner[run.trace_id]].append((run.result, run.last_success or "", run.first_failure or ""))
    return {name: (before[name], after[name]) for name in sent if sorted(before[name]) != sorted(after[name])}
