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


@pytest.mark.parametrize(
    "sdk",
    [
        *(pytest.param(sdk, marks=IN_CI) for sdk in ("openai", "anthropic")),
        *(pytest.param(sdk, marks=OUTSIDE_CI) for sdk in ("stream", "responses")),
    ],
)
def test_a_plain_tool_loop(sdk, tmp_path):
    done = drive("clients", tmp_path, LOOP, "tool_loop.py", sdk, launcher=RUN)
    assert done.stdout == "Done.\nPermissionError\n", done.stderr
    assert verdicts(done.runs) == [("ok", None, None), ("failed", "lookup_order", "issue_refund")]
    assert [step.state for step in done.runs[0].steps if step.derived][-2:] == ["lookup_order", "issue_refund"]


@OUTSIDE_CI
def test_a_plain_tool_loop_with_no_span_around_it_is_told_the_line_that_joins_its_calls(tmp_path):
    said = drive("clients", tmp_path, LOOP, "tool_loop.py", "openai", "bare", launcher=RUN).stderr
    assert "5 model calls of a tool loop with no parent span" in said
    assert "with otel_handoff.run(" in said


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
        pytest.param(("async",), marks=OUTSIDE_CI),
        pytest.param(("langfuse", "async", "client"), marks=OUTSIDE_CI),
        pytest.param(("mlflow", "async"), marks=OUTSIDE_CI),
        pytest.param(("langsmith", "request", "client"), marks=OUTSIDE_CI),
    ],
    ids=str,
)
def test_a_failure_in_a_service_that_a_tool_calls_is_one_run(spans, tmp_path):
    environment = "vendors" if "mlflow" in spans else "clients"
    done = drive(environment, tmp_path, [call("ask_shipping", order="A-17")], "second_service.py", *spans)
    assert done.stdout == "ask_shipping\n", done.stderr
    assert verdicts(done.runs) == [("failed", "ask_shipping", "book_courier")]


@OUTSIDE_CI
def test_a_failure_in_a_service_that_gets_no_headers_is_said_to_count_twice(tmp_path):
    done = drive("clients", tmp_path, [call("ask_shipping", order="A-17")], "second_service.py", "silent", launcher=RUN)
    assert [run.result for run in done.runs] == ["failed", "failed"]
    assert "1 failed run took place within another failed run (shipping within support)" in done.stderr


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
    assert "openinference.instrumentation.openai" not in done.on_disk
    assert "20 euros" not in done.on_disk


@OUTSIDE_CI
@pytest.mark.parametrize(
    ("framework", "modules", "package"),
    [
        ("haystack", "haystack_integrations", "opentelemetry-haystack"),
        ("dspy", "openinference", "openinference-instrumentation-dspy"),
    ],
)
def test_a_framework_is_told_which_package_it_lacks(framework, modules, package, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules['{modules}'] = None")
    variables = {"DSPY_CACHEDIR": ".", "PYTHONPATH": str(tmp_path)}
    done = drive("more", tmp_path, ["Done."] * 2, "refund_agents.py", framework, launcher=RUN, **variables)
    assert done.stdout == "Done.\n" * 2
    assert done.stderr.count(f"pip install {package}") == 1, done.stderr


@OUTSIDE_CI
def test_a2a_carries_the_trace_and_the_state_to_an_agent_named_by_its_card(tmp_path):
    replies = ["Quote 40 bolts", "8 euros", "Quote 40 bolts", OVERLOADED, OVERLOADED]
    done = drive("more", tmp_path, replies, "a2a_agents.py", launcher=RUN, OTEL_HANDOFF_PROPAGATE="true")
    assert done.stdout.splitlines()[:3] == ["Buyer was called by None", "Supplier was called by Buyer", "8 euros"]
    assert verdicts(done.runs) == [("ok", None, None), ("failed", "Buyer", "Supplier"), ("failed", "(start)", "Buyer")]
