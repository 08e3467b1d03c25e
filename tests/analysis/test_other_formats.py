"""Real agent traces give sensible runs, whatever backend they were exported from."""

import json

import pytest

from otel_handoff._analysis import Analysis, analyze
from otel_handoff._config import Config
from tests.readers.helpers import CORPUS, PUBLIC, ROOT, WRITERS, needs_public, read_paths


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
        assert {run.result for run in found} <= {"ok", "recovered"}, name
        assert (found.read.spans, found.read.traces, found.read.skipped) == (facts["spans"], facts["traces"], 0), name


@needs_public
@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("tempo/kagent_batches.json", ("helm_agent", "helm_list_releases")),
        ("jaeger/kagent_helm.json", ("(start)", "helm_agent")),
        ("jaeger/genai_test_trace.json", ("summarize_findings", "summarizer")),
        ("langfuse/openai-agents-2025-09-30.json", ("Hello world", "get_weather")),
        ("langfuse/langgraph-js-2025-10-30.json", ("LangGraph", "get_weather")),
    ],
)
def test_public_agent_traces_show_their_handoffs(name, pair):
    [run] = analyze(PUBLIC / name)
    assert pair in [(step.predecessor, step.state) for step in run.steps]


def test_a_run_that_agent_inspect_wrote():
    [run] = analyze(ROOT / "tests/data/cases/agent-inspect-run.jsonl")
    assert (run.workflow, run.session, run.result, run.cause) == ("billing", "s1", "failed", "outcome")
    assert [(finding.rule, finding.state) for finding in run.findings] == [("possible_duplicate", "send_email")]
