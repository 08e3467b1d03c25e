"""Apps with no tracing code under `otel-handoff run`, through real model clients to a scripted server."""

import pytest

from tests.frameworks.environments import drive, verdicts
from tests.frameworks.servers import OVERLOADED, call

IN_CI, OUTSIDE_CI = pytest.mark.frameworks, pytest.mark.more_frameworks
RUN = ["otel-handoff", "run", "--"]
LOOP = [
    *(call("lookup_order", order="A-17"), call("issue_refund", order="A-17"), "Done."),
    *(call("lookup_order", order="B-4"), call("issue_refund", order="B-4")),
]


@IN_CI
@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_plain_tool_loop(sdk, tmp_path):
    done = drive("clients", tmp_path, LOOP, "tool_loop.py", sdk, launcher=RUN)
    assert done.stdout == "Done.\nPermissionError\n", done.stderr
    assert verdicts(done.runs) == [("ok", None, None), ("failed", "lookup_order", "issue_refund")]
    assert [step.state for step in done.runs[0].steps if step.derived][-2:] == ["lookup_order", "issue_refund"]


@IN_CI
def test_a_plain_tool_loop_is_told_which_instrumentor_it_lacks(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['openinference'] = None")
    done = drive("clients", tmp_path, LOOP, "tool_loop.py", "openai", launcher=RUN, PYTHONPATH=str(tmp_path))
    assert done.stderr.count("pip install openinference-instrumentation-openai") == 1


@pytest.mark.parametrize(
    "spans",
    [
        pytest.param((), marks=IN_CI),
        pytest.param(("request", "client"), marks=OUTSIDE_CI),
        pytest.param(("client",), marks=OUTSIDE_CI),
        pytest.param(("request",), marks=OUTSIDE_CI),
    ],
    ids=str,
)
def test_a_failure_in_a_service_that_a_tool_calls_is_one_run(spans, tmp_path):
    done = drive("clients", tmp_path, [call("ask_shipping", order="A-17")], "second_service.py", *spans)
    assert done.stdout == "ask_shipping\n", done.stderr
    assert verdicts(done.runs) == [("failed", "ask_shipping", "book_courier")]


@OUTSIDE_CI
@pytest.mark.parametrize(
    ("framework", "environment", "tool"),
    [("haystack", "more", "lookup_order"), ("dspy", "more", ""), ("semantic_kernel", "kernel", "shop-lookup_order")],
)
def test_a_frameworks_tracing_is_switched_on(framework, environment, tool, tmp_path):
    asks = [call(tool, order="A-17")] if tool else []
    replies = [*asks, "Done.", *asks, OVERLOADED]
    done = drive(environment, tmp_path, replies, "refund_agents.py", framework, launcher=RUN, DSPY_CACHEDIR=".")
    assert done.stdout == "Done.\nSorry.\n", done.stderr
    assert verdicts(done.runs) == [("ok", None, None), ("failed", tool or "lookup_order", "Billing")]
    assert [step.state for step in done.runs[0].steps] == ["Billing", tool or "lookup_order"]
    files = "".join(path.read_text() for path in (tmp_path / ".otel-handoff").glob("*.jsonl"))
    assert "openinference.instrumentation.openai" not in files
    assert "20 euros" not in files


@OUTSIDE_CI
def test_a2a_carries_the_trace_and_the_state_to_an_agent_named_by_its_card(tmp_path):
    replies = ["Quote 40 bolts", "8 euros", "Quote 40 bolts", OVERLOADED, OVERLOADED]
    done = drive("more", tmp_path, replies, "a2a_agents.py", launcher=RUN, OTEL_HANDOFF_PROPAGATE="true")
    assert done.stdout.splitlines()[:3] == ["Buyer was called by None", "Supplier was called by Buyer", "8 euros"]
    assert verdicts(done.runs) == [("ok", None, None), ("failed", "Buyer", "Supplier"), ("failed", "(start)", "Buyer")]
