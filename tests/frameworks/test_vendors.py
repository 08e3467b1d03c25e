"""Each vendor's real SDK, sending to a stand-in: it gets what it did without the package, and the runs are right."""

import re
from collections import Counter
from functools import cache

import pytest

from tests.frameworks.environments import ROOT, drive, verdicts
from tests.frameworks.servers import OVERLOADED, call
from tests.frameworks.test_clients import LOOP

IN_CI, OUTSIDE_CI = pytest.mark.frameworks, pytest.mark.more_frameworks
ENVIRONMENTS = {
    "langfuse": "clients",
    "langsmith": "clients",
    "logfire": "vendors",
    "phoenix": "vendors",
    "mlflow": "vendors",
    "traceloop": "traceloop",
}


def refund(order):
    return [call("transfer_to_billing"), call("lookup_order", order=order), call("issue_refund", order=order)]


REPLIES = [*refund("A-17"), "Refunded.", "Done.", *refund("B-4"), call("transfer_to_billing"), OVERLOADED]
VERDICTS = [("ok", None, None), ("failed", "lookup_order", "issue_refund"), ("failed", "supervisor", "billing")]
STATES = ["supervisor", "billing", "lookup_order", "issue_refund"]


def beside(environment, folder, *steps):
    launcher = ["otel-handoff", "run", "--"] if "run" in steps else []
    arguments = [step for step in steps if step != "run"]
    done = drive(environment, folder, REPLIES, "beside_vendor.py", *arguments, launcher=launcher)
    assert done.stdout.split() == ["Done.", "PermissionError", "OpenAIAPIError"], done.stderr
    assert bool(done.spans) == any(step in ENVIRONMENTS for step in steps), done.stderr
    return done


def content_in(text):
    return frozenset(words for words in ("Refund A-17", "B-4", "euros", "gateway refused", "Done.") if words in text)


def _from_status(span):
    return ("logfire.level_num", "logfire.exception.fingerprint") if span.scope == "langsmith" else ()


def received(spans):
    """Each span's name, its parent's, its service, its attributes' keys but for our tags, and the content in it.

    How many spans Logfire sends ahead, and which status LangSmith gives, depends on timing, with or without us.
    """
    spans = [span for span in spans if span.attributes.get("logfire.span_type") != "pending_span"]
    names = {span.span_id: span.name for span in spans}
    return Counter(
        (
            span.name,
            names.get(span.parent_id, span.parent_id),
            span.resource.get("service.name"),
            frozenset(key for key in span.attributes if not key.startswith(("handoff.", *_from_status(span)))),
            content_in(repr([span.attributes, span.events, span.status_message])),
        )
        for span in spans
    )


@pytest.fixture(scope="module")
def without_us(tmp_path_factory):
    return cache(lambda *steps: received(beside(ENVIRONMENTS[steps[0]], tmp_path_factory.mktemp("v"), *steps).spans))


def check_runs(done):
    assert verdicts(done.runs) == VERDICTS
    assert [step.state for step in done.runs[1].steps] == STATES
    assert {step.payload for step in done.runs[0].steps} == {"passed"}
    assert [run.findings for run in done.runs] == [[], [], []]
    assert sum(step.tokens for step in done.runs[1].steps) == 3 * 25
    assert not content_in(done.on_disk)


@pytest.mark.parametrize(
    ("vendor", "way"),
    [
        pytest.param(vendor, way, marks=IN_CI if environment == "clients" and way != "run" else OUTSIDE_CI)
        for vendor, environment in ENVIRONMENTS.items()
        for way in ("before", "after", "run")
    ],
)
def test_the_vendor_gets_what_it_did_and_each_run_is_seen_once(vendor, way, without_us, tmp_path):
    steps = {"before": ("instrument", vendor), "after": (vendor, "instrument"), "run": ("run", vendor)}[way]
    done = beside(ENVIRONMENTS[vendor], tmp_path, *steps)
    assert "otel-handoff:" not in done.stderr and "Warning:" not in done.stderr
    assert received(done.spans) == without_us(vendor)
    assert {"Refund A-17", "euros", "Done."} <= content_in(repr(done.spans))
    check_runs(done)


@OUTSIDE_CI
@pytest.mark.parametrize("vendor", ENVIRONMENTS)
def test_a_plain_tool_loop_that_the_vendor_traces(vendor, tmp_path_factory):
    alone, *with_us = (
        drive(ENVIRONMENTS[vendor], tmp_path_factory.mktemp("loop"), LOOP, "loop_beside_vendor.py", *steps)
        for steps in ([vendor], ["instrument", vendor], [vendor, "instrument"])
    )
    assert len(received(alone.spans)) > 1
    for done in with_us:
        assert received(done.spans) == received(alone.spans)
        assert verdicts(done.runs) == VERDICTS[:2]
        assert not content_in(done.on_disk)
        assert "handoff.switched_on" not in done.on_disk


@IN_CI
def test_a_supervisor_with_no_vendor_has_each_streamed_model_call_once(tmp_path):
    done = beside("clients", tmp_path, "run", "stream")
    check_runs(done)
    assert "openinference.instrumentation.openai" not in done.on_disk


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(("langsmith", "declared"), marks=IN_CI),
        pytest.param(("langsmith", "request"), marks=OUTSIDE_CI),
        pytest.param(("langfuse", "request"), marks=OUTSIDE_CI),
        pytest.param(("phoenix", "request"), marks=OUTSIDE_CI),
        pytest.param(("mlflow", "request"), marks=OUTSIDE_CI),
    ],
    ids="-".join,
)
def test_a_span_around_the_request_does_not_split_the_run(steps, tmp_path):
    check_runs(beside(ENVIRONMENTS[steps[0]], tmp_path, "instrument", *steps))


@OUTSIDE_CI
@pytest.mark.parametrize("around", ["declared", "under_mlflow"])
def test_mlflows_own_trace_makes_no_second_run_of_a_declared_one(around, without_us, tmp_path):
    done = beside("vendors", tmp_path, "instrument", "mlflow", around)
    check_runs(done)
    assert done.stderr.count("use @mlflow.trace in place of") == 1
    if around == "declared":
        assert received(done.spans) == without_us("mlflow")


@OUTSIDE_CI
@pytest.mark.parametrize("vendor", ["langfuse", "langsmith", "mlflow"])
def test_an_app_that_has_two_tracers_of_its_own_has_each_step_once(vendor, tmp_path):
    check_runs(beside(ENVIRONMENTS[vendor], tmp_path, vendor, "openinference", "instrument"))


@OUTSIDE_CI
@pytest.mark.parametrize("vendor", ["langfuse", "langsmith", "mlflow"])
def test_a_pause_a_cancellation_and_a_closed_stream_are_no_failures(vendor, tmp_path):
    runs = drive(ENVIRONMENTS[vendor], tmp_path, [], "beside_vendor.py", "instrument", vendor, "endings").runs
    assert [(run.result, run.cause) for run in runs] == [
        ("paused", None),
        ("cancelled", None),
        ("failed", "timeout"),
        ("ok", None),
    ]


def test_the_manuals_recipes_are_the_tested_ones():
    app = (ROOT / "tests" / "frameworks" / "apps" / "beside_vendor.py").read_text()
    rows = re.findall(r"^\| (\w+) \| (`.*?) \|", (ROOT / "docs" / "vendors.md").read_text(), re.MULTILINE)
    assert {vendor.lower() for vendor, _ in rows} == set(ENVIRONMENTS)
    for _, cell in rows:
        for code in re.findall("`(.*?)`", cell):
            assert all(word in app for word in re.findall(r"[\w.]+", code)), code
