"""The quick ways through the hot path must give what the thorough ones give."""

import gc

from hypothesis import given, settings
from hypothesis import strategies as st

import otel_handoff as oh
from otel_handoff._live.open_runs import OPEN_SPANS
from otel_handoff._payloads import Digester, glance, scan

TEXT = st.sampled_from(["", "plain", "a=b", "f(a='b')", "{'a': 1}", '{"a": 1}', "[object Object]", "\ud800", "x" * 300])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.tuples(TEXT)
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(TEXT | st.just(1), v, max_size=3))
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@QUICK
@given(VALUES, st.booleans(), st.sampled_from([200, 2**18]))
def test_a_glance_agrees_with_a_scan(value, by_name, max_bytes):
    value = {"argument": value} if by_name else value
    objects = glance(value, max_bytes, by_name)
    if objects is not None:
        found = scan(value, "input", by_name=by_name, max_bytes=max_bytes)
        assert (found.marks, found.objects, found.complete) == ((), objects, True)
        assert Digester().of_plain(value) == Digester().of(value, max_bytes)


def test_a_glance_settles_an_ordinary_payload_and_gives_up_on_a_cycle():
    assert len(glance({"a": [1, {"b": "text"}]}, 1000, False)) == 2
    cycle = []
    cycle.append(cycle)
    assert glance(cycle, 1000, False) is None


def test_the_garbage_collector_follows_structs_that_skip_the_hook_on_writes(rig):
    with oh.run("w"), oh.step("a"):
        top, step = OPEN_SPANS.values()
        assert all(map(gc.is_tracked, (top, step, step.run, *step.run.tracker._tree.steps)))
