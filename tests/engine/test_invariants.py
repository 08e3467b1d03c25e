"""What holds for any span tree."""

from collections import Counter

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_handoff import _names as names
from otel_handoff._config import load_config
from otel_handoff._engine.counts import counts
from otel_handoff._engine.records import Record
from otel_handoff._pipeline import Pipeline
from tests.engine import traces

CONFIG = {"states": {"a": {"next": ["b"], "max_attempts": 2}, "b": {"side_effect": True, "requires": ["a"]}}}
PIPELINE = Pipeline(load_config(CONFIG))
ERRORS = [None] * 6 + ["E: one", "E: two", "TimeoutError", "CancelledError", "GraphInterrupt"]
TEXTS = [None, None, "hello", '{"k": 1}', "see {'k': 1} here", "[object Object]"]
TAGS = [None] * 5 + [
    traces.attempt("op", "1"),
    traces.attempt("op", "2", retry_of="1"),
    traces.attempt("plan-b", fallback_of="op"),
    {"handoff.from": "b"},
]


@st.composite
def span_trees(draw):
    """Small times, so that ties, overlaps and children that outlive their parents are common."""
    spans = []
    for _ in range(draw(st.integers(1, 14))):
        start = draw(st.integers(0, 12))
        times = (start, draw(st.sampled_from([start, start + 1, start + 3, 20, None])))
        common = {"error": draw(st.sampled_from(ERRORS))}
        content = {"takes": draw(st.sampled_from(TEXTS)), "gives": draw(st.sampled_from(TEXTS))}
        kind = draw(st.sampled_from(["agent", "agent", "tool", "tool", "model", "workflow", "run", "other", "outcome"]))
        if kind in ("agent", "tool"):
            name, tags = draw(st.sampled_from("abc")), draw(st.sampled_from(TAGS))
            (new,) = getattr(traces, kind)(name, *times, **common, **content, tags=tags)
        elif kind == "outcome":
            (new,) = traces.outcome(
                draw(st.sampled_from(["failed", "passed"])), start, to=draw(st.sampled_from(["", "a"]))
            )
        elif kind == "model":
            (new,) = traces.model(*times, **common, **content)
        elif kind == "other":
            (new,) = traces.span("GET", *times, **common)
        else:
            (new,) = (traces.workflow if kind == "workflow" else traces.declared_run)(*times, **common)
        new.parent_id = draw(st.sampled_from([*(span.span_id for span in spans[-4:] * 3), "", "ff" * 8]))
        spans.append(new)
    return spans


def runs_of(spans):
    return PIPELINE.judge([PIPELINE.reduce(span) for span in spans]).runs


@settings(max_examples=400)
@given(span_trees())
def test_cells_add_up_to_failed_runs_and_never_exceed_transitions(spans):
    runs = runs_of(spans)
    failures, transitions = Counter(), Counter()
    for run in runs:
        for metric, labels, amount in counts(run):
            assert len(labels) == len(metric.labels)
            if metric in (names.FAILURES, names.TRANSITIONS):
                (failures if metric is names.FAILURES else transitions)[labels[1:3]] += amount
        assert (run.result == "failed") == any(fault.resolution == "unresolved" for fault in run.faults)
        assert (run.first_failure is not None) == (run.result in ("failed", "recovered"))
        assert all(step.scope < index for index, step in enumerate(run.steps))
    assert failures.total() == sum(run.result == "failed" for run in runs)
    assert all(count <= transitions[pair] for pair, count in failures.items() if pair[0] != names.UNKNOWN)


@settings(max_examples=300)
@given(span_trees(), st.randoms(use_true_random=False))
def test_the_order_of_arrival_and_repeats_change_nothing(spans, random):
    shuffled = spans + random.sample(spans, len(spans) // 2)
    random.shuffle(shuffled)
    assert runs_of(shuffled) == runs_of(spans)


@settings(max_examples=100)
@given(span_trees())
def test_records_survive_being_stored(spans):
    stored = msgspec.msgpack.encode([PIPELINE.reduce(span) for span in spans])
    assert PIPELINE.judge(msgspec.msgpack.decode(stored, type=list[Record])).runs == runs_of(spans)
