from otel_handoff._engine.records import Outcome
from tests.engine.traces import TRACE, agent, declared_run, judged, model, run_of, span, tool, verdict, workflow


def test_the_workflow_is_the_runs_then_the_containers_then_the_service():
    assert run_of(declared_run(0, 9, workflow(1, 2))).workflow == "job"
    assert run_of(span("GET /", 0, 9, workflow(1, 2))).workflow == "flow"
    assert run_of(agent("a", 1, 2)).workflow == "app"


def test_a_trace_with_no_step_is_no_run():
    assert judged(span("GET /", 0, 9, model(1, 2))) == ([], 0)
    assert judged(span("GET /", 0, 9, span("SELECT", 1, 2), error="E")) == ([], 0)


def test_a_model_call_under_a_failed_root_is_a_failed_run():
    for call, origin in ((model(1, 2), "workflow"), (model(1, 2, error="RateLimitError: 429"), "model")):
        (run,) = judged(span("GET /", 0, 9, call, error="E")).runs
        assert (run.result, run.last_success, run.first_failure, run.origin) == (
            "failed",
            "(start)",
            "(workflow)",
            origin,
        )
        assert len(run.faults) == 1


def test_a_lone_tool_is_an_orphan():
    assert judged(tool("x", 1, 2, error="E")) == ([], 1)
    assert judged(tool("x", 1, 2, parent_id="ff" * 8, remote_parent=True)) == ([], 1)
    assert len(judged(span("main", 0, 3, tool("x", 1, 2))).runs) == 1


def test_a_missing_root_makes_a_run_incomplete_unless_it_is_remote():
    assert verdict(agent("a", 1, 2, parent_id="ff" * 8)) == "incomplete"
    assert verdict(agent("a", 1, 2, parent_id="ff" * 8, remote_parent=True)) == "ok"
    assert verdict(span("POST /", 0, 3, agent("a", 1, 2), parent_id="ff" * 8, kind="server")) == "ok"
    assert verdict(workflow(0, None, agent("a", 1, 2))) == "incomplete"


def test_explicit_runs_in_one_trace_are_apart():
    spans = span("main", 0, 9, declared_run(1, 4, agent("a", 2, 3)), declared_run(5, 8, agent("b", 6, 7), error="E"))
    runs = judged(spans).runs
    assert [run.result for run in runs] == ["ok", "failed"]
    assert len({run.run_id for run in runs}) == 2


def test_a_run_that_began_after_a_close_stays_apart_in_a_file():
    later = agent("b", 5, 6, error="E")
    later[0].attributes["handoff.run.id"] = f"{TRACE}-{later[0].span_id}"
    runs = judged(span("POST /", 0, 3, agent("a", 1, 2, tags={"handoff.run.id": TRACE}), later)).runs
    assert [(run.result, run.last_success) for run in runs] == [("ok", None), ("failed", "(start)")]


def test_under_a_root_that_lives_for_hours_each_top_level_step_is_a_run():
    runs = judged(span("websocket", 0, 9000, agent("a", 1, 2), agent("b", 8000, 8001, error="E"))).runs
    assert sorted(run.result for run in runs) == ["failed", "ok"]


def test_a_late_outcome_joins_its_run():
    run = run_of(agent("a", 1, 2), late={TRACE: [Outcome("rating", "failed", 2**62, "a", run_id=TRACE)]})
    assert (run.result, run.first_failure, run.cause) == ("failed", "a", "outcome")


def test_a_span_that_is_its_own_parent_does_no_harm():
    (own,) = agent("a", 1, 2, error="E")
    own.parent_id = own.span_id
    assert run_of([own]).first_failure == "a"


def test_nesting_deeper_than_the_stack():
    spans = agent("a0", 5000, 5001, error="E")
    for depth in range(1, 3000):
        (outer,) = agent(f"a{depth}", 5000 - depth, 5001 + depth, error="E")
        spans[-1].parent_id = outer.span_id
        spans.append(outer)
    assert verdict(spans) == "failed: a1 -> a0 (error)"


def test_tokens_are_counted_once():
    usage = {"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3}
    total = {"gen_ai.usage.input_tokens": 20}
    assert run_of(agent("a", 0, 9, model(1, 2, tags=usage), model(3, 4, tags=usage), tags=total)).tokens == 20
