"""Recordings of what Langfuse's, LangSmith's, MLflow's and A2A's SDKs send, and spans made by their decorators."""

import gzip
import json
from pathlib import Path

import pytest
from msgspec import structs

import otel_handoff as oh
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.content import StripPolicy, strip_content
from otel_handoff._dialects.registry import translated
from otel_handoff._readers.otlp_json import decode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Event, Span

DATA = Path(__file__).parents[1] / "data" / "vendors"
VENDORS = ["langfuse", "langsmith", "mlflow"]
TEAM = [("ok", None, None), ("failed", "lookup_order", "issue_refund"), ("failed", "supervisor", "billing")]


def recorded(name):
    return decode_request(gzip.decompress((DATA / f"{name}.jsonl.gz").read_bytes()))


@pytest.fixture
def judge(tmp_path):
    def runs_of(spans):
        (tmp_path / "spans.jsonl").write_bytes(encode_line(spans))
        return oh.analyze([tmp_path / "spans.jsonl"], config={})

    return runs_of


def verdicts(runs):
    return [(run.result, run.last_success, run.first_failure) for run in runs]


def as_json_text(spans):
    """MLflow's SDK holds every attribute so. Its exporter parses them."""
    return [structs.replace(s, attributes={k: json.dumps(v) for k, v in s.attributes.items()}) for s in spans]


def one_span(number, name, attributes, parent=0, **more):
    parent_id = f"{parent:016x}" if parent else ""
    return Span(
        "1" * 32, f"{number:016x}", parent_id, name, 10**18 + number, 10**18 + 99 - number, attributes, {}, **more
    )


@pytest.mark.parametrize(("vendor", "form"), [*((vendor, list) for vendor in VENDORS), ("mlflow", as_json_text)])
def test_a_supervisors_team(vendor, form, judge):
    runs = judge(form(recorded(vendor)))
    assert verdicts(runs) == TEAM
    assert [step.state for step in runs[1].steps] == ["supervisor", "billing", "lookup_order", "issue_refund"]
    assert {step.payload for step in runs[0].steps} == {"passed"}
    assert [run.findings for run in runs] == [[], [], []]
    assert runs[0].tokens == 5 * 25


@pytest.mark.parametrize("allow_list", [False, True])
@pytest.mark.parametrize("name", [*VENDORS, "langfuse_endings", "langsmith_endings", "a2a"])
def test_stripping_keeps_the_verdict_and_no_content(name, allow_list, judge):
    stripped = [strip_content(span, StripPolicy(allow_list)) for span in recorded(name)]
    assert verdicts(judge(stripped)) == verdicts(judge(recorded(name)))
    assert not any(word in encode_line(stripped) for word in (b"B-4", b"gateway refused", b"May I?", b"bolts"))


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_checks_get_the_conversation(vendor):
    calls = sorted((span for span in recorded(vendor) if span.name == "ChatOpenAI"), key=lambda span: span.start)
    conversation = Conversation(translated(calls[2])[0], 100_000)
    assert [(call.name, call.parsed()) for call in conversation.calls] == [("issue_refund", {"order": "A-17"})]
    assert [message.role for message in conversation.latest] == ["assistant", "tool"]
    assert json.loads(conversation.latest[-1].results[0].value) == {"order": "A-17", "euros": 20}
    assert list(conversation.tools) == ["lookup_order", "issue_refund"]


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_tool_that_the_model_made_up_is_found(vendor, judge):
    spans = recorded(vendor)
    call = sorted((span for span in spans if span.name == "ChatOpenAI"), key=lambda span: span.start)[1]
    key = next(key for key in call.attributes if key.lower().endswith(("output", "outputs", "completion")))
    text = call.attributes[key] if isinstance(call.attributes[key], str) else json.dumps(call.attributes[key])
    call.attributes = {**call.attributes, key: text.replace("lookup_order", "find_order")}
    assert [(finding.rule, finding.state) for finding in judge(spans)[0].findings] == [("bad_tool_call", "find_order")]


def test_langsmith_tells_a_pause_a_cancellation_a_time_out_and_a_closed_stream_apart(judge):
    runs = judge(recorded("langsmith_endings"))
    assert [run.cause or run.result for run in runs] == ["paused", "cancelled", "timeout", "ok"]


def test_langfuse_alone_cannot_tell_a_cancelled_node_from_a_failed_one(judge):
    assert [run.result for run in judge(recorded("langfuse_endings"))] == ["paused", "failed", "failed", "cancelled"]


def test_two_tracers_of_one_call_give_one_step(judge):
    first = recorded("langsmith")
    other_id = {span.span_id: f"{number:016x}" for number, span in enumerate(first, 1)}
    second = [
        structs.replace(
            span,
            span_id=other_id[span.span_id],
            parent_id=other_id.get(span.parent_id, ""),
            start=span.start + 1000,
            end=span.end + 1000,
        )
        for span in (translated(span)[0] for span in first)
    ]
    runs = judge([*first, *second])
    assert verdicts(runs) == TEAM
    assert [([step.state for step in run.steps], run.tokens) for run in runs] == [
        ([step.state for step in run.steps], run.tokens) for run in judge(first)
    ]


@pytest.mark.parametrize(
    ("agent", "tool", "failure"),
    [
        ({"langfuse.observation.type": "agent"}, {"langfuse.observation.type": "tool"}, "late"),
        ({"mlflow.spanType": '"AGENT"'}, {"mlflow.spanType": '"TOOL"'}, "late"),
        ({"langsmith.span.kind": "agent"}, {"langsmith.span.kind": "tool"}, "TimeoutError('late')Traceback (most"),
    ],
)
def test_the_vendors_own_decorators(agent, tool, failure, judge):
    raised = Event("exception", 10**18, {"exception.type": "TimeoutError", "exception.message": failure})
    ending = {"status": "error", "events": [raised]}
    (run,) = judge([one_span(1, "billing", agent, **ending), one_span(2, "lookup_order", tool, 1, **ending)])
    assert (run.last_success, run.first_failure, run.cause) == ("billing", "lookup_order", "timeout")


@pytest.mark.parametrize("key", ["langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType"])
@pytest.mark.parametrize("odd", ["", 7, True, '"', "{", "[1]", ["tool"]])
def test_odd_values_raise_nothing(key, odd, judge):
    others = (
        *("langfuse.observation.input", "langfuse.observation.metadata", "langfuse.observation.usage_details"),
        *("gen_ai.prompt", "gen_ai.completion", "mlflow.spanInputs", "mlflow.chat.tokenUsage", "metadata"),
    )
    kinds = enumerate((odd, "generation", "llm", "tool"), 2)
    spans = [one_span(number, "odd", {key: kind, **dict.fromkeys(others, odd)}, 1) for number, kind in kinds]
    assert [run.result for run in judge([one_span(1, "billing", {key: "agent"}), *spans])] == ["ok"]


def test_a2a_names_each_agent_by_its_card(judge):
    runs = judge(recorded("a2a"))
    assert verdicts(runs) == [("ok", None, None), ("failed", "Buyer", "Supplier"), ("failed", "(start)", "Buyer")]
    assert [step.state for step in runs[0].steps] == ["Buyer", "Supplier"]


@pytest.mark.parametrize(
    ("state", "result"),
    [("COMPLETED", "ok"), ("FAILED", "failed"), ("INPUT_REQUIRED", "paused"), ("CANCELED", "cancelled")],
)
def test_an_a2a_tasks_state_is_its_ending(state, result, judge):
    attributes = {
        "a2a.method.name": "SendMessage",
        "gen_ai.agent.name": "Buyer",
        "a2a.task.state": f"TASK_STATE_{state}",
    }
    assert [run.result for run in judge([one_span(1, "SendMessage", attributes)])] == [result]


def test_a_decorated_function_around_a_declared_run_is_no_second_run(judge):
    spans = [
        one_span(1, "chat", {"langfuse.observation.type": "span"}, status="error"),
        one_span(2, "invoke_workflow shop", {"handoff.kind": "run"}, 1, status="error", scope="otel_handoff"),
        one_span(3, "billing", {"langfuse.observation.type": "agent"}, 2, status="error"),
    ]
    assert verdicts(judge(spans)) == [("failed", "(start)", "billing")]
