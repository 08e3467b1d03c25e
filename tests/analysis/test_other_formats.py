"""Real agent traces give sensible runs, whatever backend they were exported from."""

import json

import pytest

from otel_handoff._analysis import Analysis, analyze
from otel_handoff._config import Config
from tests.readers.helpers import (
    CORPUS,
    PUBLIC,
    ROOT,
    WRITERS,
    failed_run,
    langfuse,
    lines,
    needs_public,
    read_paths,
    recording,
)


def verdicts(path):
    return {run.run_id: (run.result, run.last_success, run.first_failure, run.cause) for run in analyze(path)}


def test_formats_that_store_arrays_as_text_give_the_verdicts_of_otlp(tmp_path):
    spans, expected = read_paths(CORPUS)[0], verdicts(CORPUS)
    for name in ("jaeger-bare", "zipkin-search"):
        (tmp_path / "export").write_bytes(WRITERS[name](spans))
        assert verdicts(tmp_path) == expected, name


@needs_public
def test_public_traces_have_no_false_failure():
    for name, facts in json.loads((PUBLIC / "sources.json").read_text())["files"].items():
        found = Analysis([PUBLIC / name], Config())
        failures = [run.faults[-1].rule for run in found if run.result not in ("ok", "recovered")]
        # Its last model call has the finish reason `length`.
        assert failures == (["model_stopped"] if name == "console/monocle_errors.json" else []), name
        assert (found.read.spans, found.read.traces, found.read.skipped) == (facts["spans"], facts["traces"], 0), name


@needs_public
@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("tempo/kagent_batches.json", ("helm_agent", "helm_list_releases")),
        ("jaeger/kagent_helm.json", ("(start)", "helm_agent")),
        ("jaeger/genai_test_trace.json", ("summarize_findings", "summarizer")),
        ("langfuse/openai-agents-2025-09-30.json", ("Hello world", "get_weather")),
        ("more/langfuse/pydantic_ai_flat_metadata.jsonl", ("joke_agent", "evaluator_agent")),
        ("more/langsmith/sql_agent.jsonl", ("model", "get_database_schema")),
        ("more/mlflow/langgraph_research.json", ("reviewer", "writer")),
        ("more/other/any_agent_openai.json", ("any_agent", "get_current_time")),
        ("langfuse/langgraph-js-2025-10-30.json", ("LangGraph", "get_weather")),
    ],
)
def test_public_agent_traces_show_their_handoffs(name, pair):
    [run] = analyze(PUBLIC / name)
    assert pair in [(step.predecessor, step.state) for step in run.steps]


def test_a_pause_that_langfuses_own_sdk_recorded(tmp_path):
    def row(span, **more):
        metadata = {"scope.name": "langfuse-sdk", "ls_integration": "langgraph", **more.pop("metadata", {})}
        return langfuse(span) | {"type": "CHAIN", "level": "DEFAULT", "statusMessage": "", "metadata": metadata} | more

    graph, node = failed_run()[:2]
    place = {"langgraph_node": "research", "langgraph_step": "1"}
    rows = [row(graph), row(node, metadata=place, statusMessage="(Interrupt(value='approve?'),)")]
    (tmp_path / "export").write_bytes(lines(rows))
    assert [run.result for run in analyze(tmp_path)] == ["paused"]


def test_the_output_that_phoenix_adds_hides_no_reply(tmp_path):
    spans = recording("google_adk-native_schema1/silent_stringification")
    for span in (span for span in spans if span.name == "call_llm"):
        span.attributes = {**span.attributes, "output.value": '{"model": "scripted"}', "openinference.span.kind": "LLM"}
    (tmp_path / "export").write_bytes(WRITERS["phoenix-api"](spans))
    assert [verdict[:3] for verdict in verdicts(tmp_path).values()] == [("failed", "researcher", "writer")]


def test_a_run_that_agent_inspect_wrote():
    [run] = analyze(ROOT / "tests/data/cases/agent-inspect-run.jsonl")
    assert (run.workflow, run.session, run.result, run.cause) == ("billing", "s1", "failed", "outcome")
    assert [(finding.rule, finding.state) for finding in run.findings] == [("possible_duplicate", "send_email")]
