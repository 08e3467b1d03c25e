from tests.readers.helpers import EPOCH, MS, ROOT, agent_inspect, in_order, inspect_row, iso, lines, read_paths


def test_a_run_that_agent_inspect_wrote():
    spans, read = read_paths(ROOT / "tests/data/cases/agent-inspect-run.jsonl")
    run, first, second = in_order(spans)
    assert (read.skipped, run.trace_id, run.parent_id, first.parent_id) == (0, "run_jRiORs0EmZ", "", run.span_id)
    assert run.attributes == {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": "billing",
        "handoff.kind": "run",
        "session.id": "s1",
        "sessionId": "s1",
        "handoffFrom": "triage",
        "handoffTo": "billing",
    }
    assert run.events[0].attributes == {
        "gen_ai.evaluation.name": "one-email",
        "gen_ai.evaluation.score.label": "failed",
    }
    assert (first.status, first.status_message, second.status) == ("error", "timed out", "ok")
    assert second.attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "send_email",
        "operationId": "op1",
        "attemptId": "a2",
        "attemptNumber": 2,
        "retryOf": "a1",
        "idempotencyKey": "k2",
    }


def test_rows_may_be_reversed_repeated_or_each_in_a_file_of_its_own(read_bytes, tmp_path):
    rows = agent_inspect()
    expected = in_order(read_bytes(lines(rows))[0])
    assert [span.name for span in expected] == ["support", "research", "writer", "llm:small", "tool:lookup"]
    assert expected[-1].attributes["gen_ai.tool.name"] == "lookup"
    assert expected[-1].attributes["error.type"] == "ETIMEDOUT"
    assert in_order(read_bytes(lines(reversed(rows)))[0]) == expected
    assert len(read_bytes(lines(rows + rows))[0]) == 5
    (folder := tmp_path / "spread").mkdir()
    for index, row in enumerate(rows):
        (folder / f"{index}.jsonl").write_bytes(lines([row]))
    assert in_order(read_paths(folder)[0]) == expected


def test_a_step_that_never_completed_has_no_end(read_bytes):
    spans, _ = read_bytes(lines(agent_inspect()[:4]))
    assert {span.name: span.end for span in spans} == {"support": 0, "research": EPOCH + 20 * MS, "writer": 0}


def test_an_error_whose_start_row_is_lost_is_kept(read_bytes):
    [span], _ = read_bytes(lines(agent_inspect()[7:8]))
    assert (span.attributes["gen_ai.agent.name"], span.status, span.start) == ("(unknown)", "error", span.end)


def test_steps_within_one_millisecond_keep_their_order(read_bytes):
    rows = []
    for name in "zyx":
        rows.append(inspect_row("step_started", 0, stepId=name, name=name, type="logic"))
        rows.append(inspect_row("step_completed", 0, stepId=name, status="success"))
    z, y, x = read_bytes(lines(rows))[0]
    assert z.start < z.end < y.start < y.end < x.start


def test_an_outcome_lies_on_the_step_that_observed_it(read_bytes):
    outcome = inspect_row("outcome_observed", 15, outcomeId="o", parentId="s1", name="grounded", status="passed")
    spans, _ = read_bytes(lines([*agent_inspect(), outcome]))
    assert [span.name for span in spans if span.events] == ["research"]


def test_later_schemas(read_bytes):
    def event(id, kind, time, **more):
        return {
            "schemaVersion": "1.0",
            "eventId": id,
            "runId": "r",
            "kind": kind,
            "timestamp": iso(EPOCH + time),
            **more,
        }

    started, completed = ({"legacyEvent": f"step_{what}", "stepId": "s"} for what in ("started", "completed"))
    rows = [
        event("e1", "RUN", 0, name="support", status="running"),
        event("e2", "LLM", MS, name="chat", parentId="e1", status="ok", durationMs=2, tokenUsage={"input": 5}),
        event("e3", "TOOL", 4 * MS, name="send", status="running", attributes=started | {"metadata": {"retryOf": "a"}}),
        event("e4", "LOGIC", 5 * MS, name="s", status="error", attributes=completed, error={"name": "TypeError"}),
    ]
    run, model, tool = in_order(read_bytes(lines(rows))[0])
    assert (run.end, model.parent_id, tool.parent_id) == (0, run.span_id, run.span_id)
    assert (model.end - model.start, model.attributes["gen_ai.usage.input_tokens"]) == (2 * MS, 5)
    assert (tool.name, tool.end - tool.start, tool.status) == ("send", MS, "error")
    assert tool.attributes.items() >= {"gen_ai.tool.name": "send", "retryOf": "a", "error.type": "TypeError"}.items()
