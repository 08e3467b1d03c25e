"""Backends' exports lose the instrumentation scope, and some lose the links."""

import json
from pathlib import Path

import pytest
from msgspec import structs

from otel_handoff._analysis import analyze
from otel_handoff._config import Config
from otel_handoff._dialects.content import strip_content
from otel_handoff._pipeline import Pipeline
from otel_handoff._pipeline.span_evidence import with_evidence
from otel_handoff._span import Span
from tests.dialects.corpus import LABELS, pairs, runs_in, spans_of
from tests.engine.traces import span, transitions, verdict

PUBLIC = Path(__file__).parents[3] / "shared" / "public"
FOLDERS = sorted({name.partition("/")[0] for name in LABELS})


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_verdict_does_not_need_the_scopes_name(folder):
    for name in (name for name in LABELS if name.startswith(folder + "/")):
        spans = spans_of(name)
        assert pairs(runs_in([structs.replace(one, scope="") for one in spans])) == pairs(runs_in(spans)), name


@pytest.mark.parametrize("name", ["native_handoff_then_fails", "workflow_step_raises"])
def test_nor_does_it_once_the_content_that_showed_the_framework_is_stripped(name):
    spans = spans_of(f"../recordings/llama_index-openinference/{name}")
    checked = with_evidence([structs.replace(one, scope="") for one in spans], Pipeline(Config()))
    assert pairs(runs_in([strip_content(one) for one in checked])) == pairs(runs_in(spans)) != []


def test_a_name_that_holds_content_is_stripped_without_the_scope_too():
    attributes = {"openinference.span.kind": "AGENT", "crew_key": "1"}
    task = Span("1", "1", "", "clerk.Refund Ana's order._execute_core", 1, 2, attributes, {})
    assert strip_content(task).name == "clerk._execute_core"


def test_the_kind_that_phoenix_adds_to_a_vercel_tool_changes_nothing():
    spans = [structs.replace(one, scope="") for one in spans_of("../recordings/vercel_ai-v7/tool_raises_in_last_step")]
    for one in spans:
        if one.name.startswith("execute_tool"):
            one.attributes["openinference.span.kind"] = "TOOL"
    assert pairs(runs_in(spans)) == [("failed", "lookup_order", "issue_refund")]


def test_json_that_a_backend_has_spaced_anew_is_read_alike():
    spans = spans_of("../quiet/autogen/swarm_error_result")
    for one in spans:
        if str(message := one.attributes.get("message")).startswith("{"):
            one.attributes["message"] = json.dumps(json.loads(message))
    assert pairs(runs_in(spans)) == [("recovered", "clerk", "refund")]


def test_lost_links_make_no_false_failure():
    spans = [structs.replace(one, links=()) for one in spans_of("autogen-native/native_handoff")]
    assert {run.result for run in runs_in(spans)} == {"ok"}


def openinference(kind, name, *args, attributes=None, **fields):
    return span(name, *args, attributes={"openinference.span.kind": kind, **(attributes or {})}, **fields)


def test_an_unknown_framework_in_openinferences_conventions():
    fetch = openinference("TOOL", "Tool.call", 5, 6, attributes={"tool.name": "fetch"}, error="E: down")
    writer = openinference("AGENT", "run", 4, 7, fetch, attributes={"agent.name": "writer"}, error="E: down")
    spans = openinference("CHAIN", "pipeline", 0, 9, openinference("AGENT", "planner", 1, 2), writer, error="E: down")
    assert verdict(spans) == "failed: writer -> fetch (error)"
    assert transitions(spans) == ["(start) -> planner", "planner -> writer", "writer -> fetch"]


def test_openllmetrys_decorators():
    def decorated(kind, name, *args, **fields):
        attributes = {"traceloop.span.kind": kind, "traceloop.entity.name": name}
        return span(f"{name}.{kind}", *args, attributes=attributes, **fields)

    spans = decorated("workflow", "job", 0, 9, decorated("task", "a", 1, 2), decorated("agent", "b", 3, 4, error="E"))
    assert verdict(spans) == "failed: a -> b (error)"


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs other people's trace files")
@pytest.mark.parametrize(
    ("file", "steps"),
    [
        ("langfuse/langgraph-js-2025-10-30.json", 2),
        ("langfuse/openai-agents-2025-09-30.json", 2),
        ("jaeger/genai_test_trace.json", 9),
        ("jaeger/kagent_helm.json", 1),
        ("tempo/kagent_batches.json", 3),
    ],
)
def test_other_peoples_healthy_runs(file, steps):
    assert [(run.result, run.findings, len(run.steps)) for run in analyze([PUBLIC / file])] == [("ok", [], steps)]


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs other people's trace files")
def test_a_real_run_whose_last_reply_was_cut_off():
    (run,) = analyze([PUBLIC / "console/monocle_errors.json"])
    assert (run.result, run.error_type, len(run.steps)) == ("failed", "model_stopped", 12)


def with_phoenixs_kind(one):
    kinds = {"invoke_agent": "AGENT", "execute_tool": "TOOL", "chat": "LLM", "generate_content": "LLM"}
    attributes = dict(one.attributes)
    if kind := kinds.get(attributes.get("gen_ai.operation.name")):
        attributes.setdefault("openinference.span.kind", kind)
    return structs.replace(one, scope="", attributes=attributes)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_kind_that_phoenix_adds_changes_no_verdict(folder):
    for name in (name for name in LABELS if name.startswith(folder + "/")):
        spans = spans_of(name)
        assert pairs(runs_in(list(map(with_phoenixs_kind, spans)))) == pairs(runs_in(spans)), name


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs other people's trace files")
@pytest.mark.parametrize(
    ("file", "result", "states"),
    [
        ("langfuse/koog.json", "ok", {"agent", "HelloTool", "ByeTool"}),
        ("langfuse/agent_prism_1.json", "ok", {"streamText"}),
        (
            "console/openllmetry_agent_executor.log",
            "cancelled",
            {"AgentExecutor", "parentheses", "addition", "division", "is_result_correct"},
        ),
    ],
)
def test_other_peoples_states(file, result, states):
    (run,) = analyze([PUBLIC / "more" / file])
    assert (run.result, {step.state for step in run.steps}) == (result, states)
