"""The live tracker against the engine."""

import copy
import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_handoff._config import load_config
from otel_handoff._engine.records import Record
from otel_handoff._live.tracker import Tracker
from otel_handoff._pipeline import Pipeline

PIPELINE = Pipeline(load_config({}))
TRACE = "ab" * 16


@st.composite
def decorated_runs(draw):
    """Records in the order in which they end. Steps nest and overlap, and may outlive their scope."""
    clock = itertools.count(1)
    role = draw(st.sampled_from(["run", "other", "step"]))
    open_records = [Record(TRACE, "top", "", next(clock), 0, role, "top", kind="agent", service="app")]
    ended = []
    for number in range(draw(st.integers(0, 24))):
        if len(open_records) > 1 and draw(st.booleans()):
            ended.append(open_records.pop(draw(st.sampled_from([-1, -1, -1, 1]))))
            ended[-1].end = next(clock)
        else:
            parent = draw(st.sampled_from(open_records[-2:]))
            role = draw(st.sampled_from(["step"] * 5 + ["other"]))
            record = Record(TRACE, f"s{number}", parent.span_id, next(clock), 0, role, draw(st.sampled_from("abc")))
            record.kind, record.digest = draw(st.sampled_from(["agent", "tool"])), draw(st.sampled_from(["", "k:1"]))
            open_records.append(record)
    for record in reversed(open_records):
        record.end = next(clock)
        ended.append(record)
    return ended


def track(pipeline, records):
    """As decorated code does: each step is announced as it begins, while it is still open."""
    tracker = Tracker(pipeline, TRACE, {record.span_id: record for record in records}.get)
    starts = [(record.start, 0, record, record.end, record.ending) for record in records]
    tags = {}
    for _, is_end, record, end, ending in sorted(starts + [(s[3], 1, *s[2:]) for s in starts], key=lambda m: m[:2]):
        record.end, record.ending = (end, ending) if is_end else (0, "open")
        if is_end:
            tags[record.span_id] = tracker.end(record)
        elif record.role == "step":
            tracker.begin(record)
    return tracker, tags


@settings(max_examples=400)
@given(decorated_runs())
def test_the_trackers_own_tree_gives_what_the_engines_gives(records):
    expected = PIPELINE.judge(copy.deepcopy(records), whole=False).runs
    tracker, _ = track(PIPELINE, records)
    assert tracker.close([]) == expected


def long_run(steps, failing):
    records = [
        Record(TRACE, f"s{n}", "top", 10 * n, 10 * n + 5, "step", "ab"[n % 2], digest=f"k:{n}") for n in range(steps)
    ]
    records[failing].ending = "error"
    return [
        *records,
        Record(TRACE, "top", "", 0, 10 * steps, "run", "job", ending="error" if failing == -1 else "well"),
    ]


def test_past_its_limit_a_run_keeps_its_verdict_and_its_transitions():
    pipeline = Pipeline(load_config({"limits": {"max_run_spans": 50}}))
    for failing, verdict in ((-1, ("failed", "a", "b")), (700, ("recovered", "b", "a"))):
        tracker, _ = track(pipeline, long_run(1000, failing))
        (run,) = tracker.close([])
        assert (run.result, run.last_success, run.first_failure) == verdict
        assert sum(transition.count for transition in run.transitions) == 1000
        assert len(run.steps) < 60
        assert tracker.overflow.dropped == 1000 - len(run.steps)
