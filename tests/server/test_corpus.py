"""The recordings of real frameworks give through the receiver what they give from their files."""

import os
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._analysis import analyze
from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._server.intake import Request
from otel_handoff._server.restore import restore
from tests.readers.helpers import CORPUS
from tests.server.helpers import Rig, corpus, matrix_of, shuffled_batches, verdicts

HOUR = 3600
FILES = sorted(CORPUS.glob("*/*.jsonl.gz"))


@pytest.fixture(scope="module")
def expected():
    return matrix_of(FILES)


def forwarding(**options):
    """With one key for all, so that their digests are equal."""
    with mock.patch.dict(os.environ, OTEL_HANDOFF_DIGEST_KEY="a key for all receivers"):
        return Rig(forward=True, **options)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    rig = forwarding(directory=str(tmp_path_factory.mktemp("stored")))
    for batch in shuffled_batches(corpus()):
        rig.send(batch)
    rig.wait()
    rig.wait(HOUR)
    return rig


def judged(paths):
    fields = ("run_id", "workflow", "session", "result", "last_success", "first_failure", "cause", "basis")
    return {
        run.run_id: (
            [getattr(run, name) for name in fields],
            sorted((finding.rule, finding.state) for finding in run.findings),
            sorted((each.source, each.target) for each in run.transitions),
        )
        for run in analyze(paths, config={})
    }


def test_shuffled_batches_give_the_matrix_of_the_files(served, expected):
    shown = served.matrix()
    assert verdicts(shown) == verdicts(expected)
    assert shown["read"] == expected["read"] | {"files": 0}
    assert served.count("runs") == expected["runs"]["total"]
    counted = Counter()
    for (name, labels), n in served.counters().items():
        counted[name.split("_")[-2], dict(labels).get("handoff_from"), dict(labels).get("handoff_to")] += n
    for cell in expected["cells"]:
        pair = cell["from"], cell["to"]
        assert (counted["failures", *pair], counted["transitions", *pair]) == (
            cell["failures"],
            cell["transitions"] or 0,
        )
    assert set(served.lost()) <= {"span_never_ended"}


def test_sending_it_all_again_changes_nothing(served):
    before = served.matrix(), served.counters(), len(served.sent)
    for batch in shuffled_batches(corpus(), size=500, seed=2):
        served.send(batch)
    served.wait(HOUR)
    assert (served.matrix(), served.counters(), len(served.sent)) == before


def test_the_page_is_right_even_if_every_batch_is_late(expected):
    rig = Rig()
    for batch in shuffled_batches(corpus(), size=900):
        rig.send(batch)
        rig.wait(2 * HOUR)
        rig.matrix()
    assert verdicts(rig.matrix()) == verdicts(expected)
    assert rig.lost()["late_spans"] > 0
    assert "internal_error" not in rig.lost()


def test_stored_and_forwarded_spans_give_the_same_verdicts_without_their_content(served, tmp_path):
    (tmp_path / "forwarded.jsonl").write_bytes(encode_line(served.forwarded()))
    original = judged(FILES)
    assert judged(served.receiver.options.directory) == original
    assert judged(tmp_path) == original
    spans = [span for span in served.forwarded() if span.name != "handoff.verdict"]
    assert sorted(span.span_id for span in spans) == sorted(span.span_id for span in corpus())
    keys = {key for span in spans for key in span.attributes}
    assert not keys & {"input.value", "output.value", "gen_ai.input.messages", "gen_ai.tool.call.arguments"}


def test_a_restart_shows_the_stored_traces_and_counts_none(served, expected):

    rig = Rig(forward=True)
    list(restore(rig.receiver, Path(served.receiver.options.directory)))
    for batch in shuffled_batches(corpus(), size=900)[:2]:
        rig.send(batch)
    rig.wait(HOUR)
    assert rig.matrix() | {"notices": []} == served.matrix() | {"notices": []}
    assert "still being read" not in str(rig.matrix()["notices"])
    assert (rig.counters(), rig.sent) == ({}, [])


def test_two_replicas_fed_by_trace_id_add_up_to_one():
    # A run that spans several traces is what routing by trace id cannot keep together.
    tied = {
        each
        for span in corpus()
        for link in span.links
        for each in {link.trace_id, span.trace_id}
        if link.trace_id != span.trace_id
    }
    spans = [span for span in corpus() if span.trace_id not in tied]
    assert len(spans) > 0.8 * len(corpus())
    one, *replicas = rigs = [Rig(), Rig(), Rig()]
    for batch in shuffled_batches(spans):
        one.send(batch)
        for index, replica in enumerate(replicas):
            replica.send([span for span in batch if zlib.crc32(span.trace_id.encode()) % 2 == index])
    for rig in rigs:
        rig.wait(HOUR)

    def cells(rig):
        kinds = ("failures", "faults", "transitions")
        return +Counter({(c["from"], c["to"], kind): c[kind] or 0 for c in rig.matrix()["cells"] for kind in kinds})

    assert all(replica.count("runs") > 100 for replica in replicas)
    assert cells(replicas[0]) + cells(replicas[1]) == cells(one)
    assert replicas[0].counters() + replicas[1].counters() == one.counters()


def test_protobuf_is_forwarded_as_json_is_and_no_attribute_twice(served):
    rig = forwarding()
    for batch in shuffled_batches(corpus()):
        rig.receiver.take(Request(encode_request(batch)), 0)
    rig.wait()
    rig.wait(HOUR)

    def by_id(spans):
        return {span.span_id: span for span in spans}

    assert by_id(rig.forwarded()) == by_id(served.forwarded())
    batches = (batch for body in rig.sent for batch in TracesData.FromString(body).resource_spans)
    for span in (span for batch in batches for group in batch.scope_spans for span in group.spans):
        assert len({pair.key for pair in span.attributes}) == len(span.attributes)
