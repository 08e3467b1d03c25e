"""When runs close, and what late, repeated and missing spans do to the page and the counters."""

import pytest
from msgspec import structs

from otel_handoff._server import limits
from tests.cli.test_left_out import mixed_traces
from tests.readers.helpers import recording
from tests.server.helpers import GRACE, Rig, failures, late_outcome, matrix_of_spans, span, trace, verdicts

HOUR = 3600
COUNTED = {"handoff.counted": True}


@pytest.fixture
def rig():
    return Rig()


def total(rig):
    return rig.matrix()["runs"]["total"]


def test_a_run_closes_once_it_has_its_root_and_is_quiet(rig):
    research, writer, root = trace()
    rig.send([research])
    rig.wait(20 * GRACE)
    rig.send([root])
    rig.wait(GRACE - 1)
    rig.send([writer])
    rig.wait(GRACE - 1)
    assert (total(rig), rig.matrix()["notices"]) == (0, ["Not shown yet: 1 open trace."])
    rig.send([writer])  # A repeat is no sign of life.
    rig.wait(1)
    assert failures(rig.matrix()) == {("research", "writer"): 1}
    assert (rig.count("transition_failures", to="writer"), rig.lost(), rig.matrix()["notices"]) == (1, {}, [])


def test_a_root_that_never_comes_gives_an_incomplete_run(rig):
    rig.send(trace(failed=False)[:2])
    rig.wait(HOUR - 1)
    assert total(rig) == 0
    rig.wait(1)
    assert rig.matrix()["runs"]["incomplete"] == rig.count("runs", run_result="incomplete") == 1
    assert rig.lost() == {"span_never_ended": 1}


def test_a_part_under_a_remote_caller_shows_at_once_and_is_counted_later(rig):
    rig.send([span(1, 3, 1, "writer", 30, 40, failed=True, remote_parent=True)])
    rig.wait()
    assert (failures(rig.matrix()), rig.count("runs")) == ({("(start)", "writer"): 1}, 0)
    rig.wait(100)
    assert (total(rig), rig.count("runs"), rig.lost()) == (1, 1, {})


def test_a_caller_that_does_report_takes_that_part_in(rig):
    research, writer, root = trace()
    rig.send([structs.replace(writer, remote_parent=True)])
    rig.wait()
    rig.send([research])
    rig.wait(500)
    assert total(rig) == 0
    rig.send([root])
    rig.wait()
    assert failures(rig.matrix()) == {("research", "writer"): 1}
    assert (rig.count("runs"), rig.count("transition_failures", **{"from": "research"}), rig.lost()) == (1, 1, {})


def test_a_declared_run_does_not_wait_for_the_span_above_it(rig):
    rig.send([span(1, 2, 1, "job", 0, 9, kind="run"), span(1, 3, 2, "writer", 1, 2)])
    rig.wait()
    assert rig.count("runs", workflow="job") == 1


def test_a_late_span_puts_the_page_right_and_is_a_loss_to_the_counters(rig):
    research, writer, root = trace()
    rig.send([writer, root])
    rig.wait()
    assert failures(rig.matrix()) == {("(start)", "writer"): 1}
    rig.send([research])
    rig.wait()
    assert (failures(rig.matrix()), total(rig)) == ({("research", "writer"): 1}, 1)
    assert (rig.count("runs"), rig.count("transition_failures"), rig.lost()) == (1, 1, {"late_spans": 1})
    assert "late_spans 1" in rig.page()


def test_a_late_span_that_changes_no_count_is_no_loss(rig):
    rig.send(trace())
    rig.wait()
    rig.send([span(1, 9, 2, "SELECT", 11, 12, kind=None)])
    rig.wait()
    assert (rig.count("runs"), rig.lost()) == (1, {})


def test_steps_that_follow_a_root_with_no_run_are_counted(rig):
    *steps, root = trace()
    for batch in ([root], steps):
        rig.send(batch)
        rig.wait()
    assert (rig.count("transition_failures", to="writer"), rig.lost()) == (1, {})


def test_a_span_that_was_sent_while_open_is_replaced_when_it_ends(rig):
    *steps, root = trace()
    rig.send([*steps, structs.replace(root, end=0, status="unset")])
    rig.wait(500)
    rig.send([root])
    rig.wait()
    assert (rig.count("runs", run_result="failed"), total(rig), rig.lost()) == (1, 1, {})


@pytest.mark.parametrize("order", ["before", "with", "after"])
def test_a_late_outcome_shows_on_the_page_and_counts_only_as_an_outcome(rig, order, tmp_path):
    run, outcome = trace(failed=False), [late_outcome(2, about=1)]
    for batch in {"before": (outcome, run), "with": (run + outcome,), "after": (run, outcome, outcome)}[order]:
        rig.send(batch)
        rig.wait()
    assert verdicts(rig.matrix()) == verdicts(matrix_of_spans(run + outcome, tmp_path))
    assert failures(rig.matrix()) == {("research", "writer"): 1}
    assert (rig.count("outcomes", to="writer"), rig.count("runs", run_result="ok"), rig.lost()) == (1, 1, {})


def test_a_trace_that_has_left_memory_is_still_known(rig, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    rig.send(trace())
    rig.wait()
    before = rig.matrix(), rig.counters()
    rig.send(trace())
    rig.wait(HOUR)
    assert (rig.matrix(), rig.counters()) == before

    for _ in range(2):
        rig.send([span(1, 8, 1, "late", 21, 22), late_outcome(2, about=1)])
        rig.wait()
    assert (total(rig), rig.lost()) == (1, {"late_spans": 2})
    rig.send([span(1, 9, 1, "follow-up", 5000, 5001)])
    rig.wait()
    assert rig.matrix()["runs"]["ok"] == rig.count("runs", run_result="ok") == 1


def test_a_run_that_an_app_counted_is_shown_and_not_counted(rig):
    rig.send(trace(attributes=COUNTED))
    rig.wait()
    assert (total(rig), rig.counters()) == (1, {})


def test_a_run_that_one_of_its_services_counted_is_a_loss(rig):
    research, _, root = trace()
    rig.send([research, root, span(1, 3, 1, "writer", 30, 40, failed=True, service="py", attributes=COUNTED)])
    rig.wait()
    assert (total(rig), rig.count("runs"), rig.lost()) == (1, 0, {"partly_counted": 1})


def test_traces_that_a_link_ties_are_one_run_in_any_order(tmp_path):
    spans = recording("autogen-native/native_handoff")
    traces = sorted({each.trace_id for each in spans})
    assert len(traces) > 1
    expected = verdicts(matrix_of_spans(spans, tmp_path))
    for order in (traces, traces[::-1]):
        rig = Rig()
        for trace_id in order:
            rig.send([each for each in spans if each.trace_id == trace_id])
            rig.wait(2 * HOUR)
        assert verdicts(rig.matrix()) == expected


def test_a_loop_is_counted_while_it_runs_and_only_once(rig):
    same = {"handoff.input.digest": "key:same"}
    for number in range(2, 30):
        rig.send([span(1, number, 1, "search", 10 * number, 10 * number + 5, kind="tool", attributes=same)])
        rig.wait(3)
    assert (rig.count("findings", rule="loop", to="search"), rig.count("runs")) == (1, 0)
    rig.send([span(1, 1, 0, "planner", 0, 999)])
    rig.wait()
    assert (rig.count("findings", rule="loop"), rig.count("runs")) == (1, 1)


def test_equal_calls_by_agents_that_are_still_open_are_no_loop(rig):
    same = {"handoff.input.digest": "key:same"}
    rig.send([span(1, n, 100 + n, "search", 10 * n, 10 * n + 5, kind="tool", attributes=same) for n in range(2, 12)])
    rig.wait()
    assert rig.counters() == {}


@pytest.mark.parametrize("most_spans", [20_000, 24])
def test_under_a_root_that_goes_on_each_step_is_a_run(most_spans, tmp_path):
    config = {"limits": {"max_run_seconds": 60, "max_run_spans": most_spans}}
    rig, spans = Rig(config), []
    for turn in range(1, 21):
        at = turn * 16_000
        tool = span(1, 2 * turn + 1, 2 * turn, "lookup", at + 1, at + 2, kind="tool", failed=turn % 4 == 0)
        for each in (tool, span(1, 2 * turn, 1, "answer", at, at + 9, failed=turn % 4 == 0)):
            spans.append(each)
            rig.send([each])
            rig.wait(8)
    assert rig.count("runs") >= 18
    spans.append(span(1, 1, 0, "websocket", 0, 400_000, kind=None))
    rig.send(spans)
    rig.wait()
    assert verdicts(rig.matrix()) == verdicts(matrix_of_spans(spans, tmp_path, config))
    assert (rig.count("runs"), rig.count("transition_failures", to="lookup"), rig.lost()) == (20, 5, {})


def turn(number, state, **attributes):
    attributes = {"session.id": "c-1", **attributes}
    return [span(number, 1, 0, state, 100 * number, 100 * number + 5, attributes=attributes)]


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_side_effect_that_repeats_an_earlier_turn_is_found_once(rig, order):
    for number in order:
        rig.send(turn(number, "pay", **{"handoff.side_effect": True, "handoff.operation.id": "order-7"}))
        rig.wait()
    assert rig.count("findings") == rig.count("findings", rule="duplicate_effect") == 1


@pytest.mark.parametrize(("approved", "split", "missing"), [(True, False, 0), (False, False, 1), (False, True, 0)])
def test_an_approval_may_lie_in_an_earlier_turn(approved, split, missing):
    rig = Rig({"states": {"pay": {"requires": ["confirm"]}}}, split_sessions=split)
    rig.send(turn(2, "pay") + turn(1, "confirm" if approved else "chat"))
    rig.wait()
    assert rig.count("findings", rule="missing_approval") == missing


def test_following_sessions_gives_the_cells_of_the_files(tmp_path):
    rig, turns = Rig(follow_sessions=True), [turn(3, "c"), turn(1, "a"), turn(2, "b")]
    for spans in turns:
        rig.send(spans)
        rig.wait()
        rig.matrix()
    spans = [each for spans in turns for each in spans]
    assert verdicts(rig.matrix()) == verdicts(matrix_of_spans(spans, tmp_path, follow_sessions=True))


@pytest.mark.parametrize(
    ("signs", "said"),
    [
        ({"trace_state": "vendor=x,ot=rv:12345678901234;th:c"}, "shop (about 25% kept)"),
        ({"trace_state": "ot=p:3;r:9"}, "shop (about 12.5% kept)"),
        ({"attributes": {"SampleRate": 50}}, "shop (about 2% kept)"),
        ({"attributes": {"sampler.type": "probabilistic", "sampler.param": 0.1}}, "shop (about 10% kept)"),
        ({"attributes": {"tailsampling.policy": "errors"}}, "those of shop among"),
        ({"attributes": {"handoff.sampling_ratio": 0.01}}, "shop (about 1% kept)"),
        ({"unsampled": True}, "those of shop among"),
        ({"trace_state": "ot=th:0"}, None),
        ({"trace_state": "pivot=th:8,ot=th:zz"}, None),
        ({"attributes": {"sampler.type": "const", "sampler.param": True, "SampleRate": "1"}}, None),
    ],
)
def test_sampling_is_said(rig, signs, said):
    rig.send(trace(**signs))
    rig.wait()
    notices = rig.matrix()["notices"]
    assert said in notices[0] and said in rig.page() if said else notices == []


def test_traces_with_no_run_are_counted_as_a_file_counts_them(rig):
    rig.send(mixed_traces())
    rig.wait(GRACE)
    unseen = rig.matrix()["unseen"]
    assert [unseen[key] for key in ("unjudged_traces", "unjudged_with_errors", "stateless_runs")] == [2, 1, 1]
