"""Every recording, played through the real SDK and the processor, must give the verdict that its file gives."""

import gzip
from collections import Counter
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.id_generator import IdGenerator

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._engine.runs import NO_STEP
from otel_handoff._readers.otlp_json import decode_request
from tests.dialects.test_content import SAID
from tests.live.rig import counts_of, summary

CORPUS = Path(__file__).parent.parent / "data" / "corpus"
RECORDINGS = sorted(CORPUS.glob("*/*.jsonl.gz"))

# A tag is written as its step ends. In these, the predecessor shows only once the whole tree is there.
KNOWN_TAGS = (
    "crewai-openinference_events/native_handoff",
    "langgraph-traceloop/parallel_fanout",
    "openai_agents-traceloop/nested_agent",
)


class RecordedIds(IdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self):
        return self.trace_id

    def generate_span_id(self):
        return self.span_id


def ids_of(trace_id, span_id, remote=False):
    return trace.SpanContext(int(trace_id, 16), int(span_id, 16), remote, trace.TraceFlags(trace.TraceFlags.SAMPLED))


def moments(spans):
    """Starts and ends in order of time, with each parent's start before its children's."""
    by_id = {span.span_id: span for span in spans}

    def start(span):
        parent = by_id.get(span.parent_id)
        above = start(parent) if parent else (0, 0)
        return max(span.start, above[0]), above[1] + 1

    starts = [(start(span)[0], 0, start(span)[1], span) for span in spans]
    ends = [(max(span.end, start(span)[0]), 1, -start(span)[1], span) for span in spans]
    return [(bool(ending), span) for _, ending, _, span in sorted(starts + ends, key=lambda moment: moment[:3])]


def replay(spans, provider, ids, late):
    live = {}
    for ending, span in moments(spans):
        if ending:
            each = live[span.span_id]
            each.set_attributes(span.attributes if late else {})
            for event in span.events:
                each.add_event(event.name, event.attributes, event.time)
            each.set_status(trace.StatusCode[span.status.upper()], span.status_message or None)
            each.end(span.end)
            continue
        parent = span.parent_id and trace.NonRecordingSpan(ids_of(span.trace_id, span.parent_id, span.remote_parent))
        ids.trace_id, ids.span_id = int(span.trace_id, 16), int(span.span_id, 16)
        live[span.span_id] = provider.get_tracer(span.scope).start_span(
            span.name,
            trace.set_span_in_context(parent or trace.INVALID_SPAN, Context()),
            kind=trace.SpanKind[span.kind.upper()],
            attributes=None if late else span.attributes,
            links=[trace.Link(ids_of(link.trace_id, link.span_id)) for link in span.links],
            start_time=span.start,
        )


def test_the_corpus_is_there():
    assert len(RECORDINGS) > 250


@pytest.mark.parametrize("late", [False, True], ids=["attributes at start", "attributes at end"])
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.name.split('.')[0]}")
def test_live_agrees_with_the_file(make_rig, path, late):
    spans = [span for line in gzip.decompress(path.read_bytes()).splitlines() for span in decode_request(line)]
    expected = oh.analyze([path], config={})
    ids = RecordedIds()
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET)
    service = min(spans, key=lambda span: span.start).resource["service.name"]
    rig = make_rig(service=service, strip=True, id_generator=ids, span_limits=limits)
    replay(spans, rig.provider, ids, late)
    rig.provider.shutdown()

    assert sorted(map(summary, rig.runs), key=str) == sorted(map(summary, expected), key=str)
    assert rig.counters() == counts_of(expected)
    assert set(rig.lost) <= {"span_never_ended"}
    said = Counter(
        tuple(span.attributes.get(name) for name in (names.RUN_RESULT, names.FROM, names.TO, names.CAUSE))
        for span in rig.verdict_spans
    )
    noted = [run for run in expected if run.result != "ok" or run.findings]
    assert said == Counter((run.result, run.last_success, run.first_failure, run.cause) for run in noted)

    tags = {f"{span.context.span_id:016x}": span.attributes for span in rig.spans}
    steps = [step for run in expected for step in run.steps if step.span_id in tags]
    assert [tags[step.span_id].get(names.TO) for step in steps] == [step.state for step in steps]
    if late:  # An inner step ends while the step around it is still a blank span.
        steps = [step for step in steps if step.scope == NO_STEP]
    if not path.relative_to(CORPUS).as_posix().startswith(KNOWN_TAGS):
        assert [tags[step.span_id].get(names.FROM) for step in steps] == [step.predecessor for step in steps]
    assert SAID.findall(encode_spans(rig.spans).SerializeToString().decode(errors="ignore")) == []
    if late:  # What was exported has no content, and must still give the same verdicts.
        assert sorted(map(summary, rig.from_file()), key=str) == sorted(map(summary, expected), key=str)
