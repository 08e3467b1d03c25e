"""Real frameworks with scripted models: the examples under `run`, and inside an app that has its own exporters."""

import json
from collections import Counter

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._engine.counts import counts
from otel_handoff._readers.otlp_json import decode_request
from tests.frameworks.environments import PINS, ROOT, call, verdicts

pytestmark = pytest.mark.frameworks

MARKER = "zq-marker-7"
PRINTED = f"Refunded {MARKER}/1.\nSorry, try again later.\nRefunded {MARKER}/3.\n"
VERDICTS = [("ok", None, None), ("failed", "lookup_order", "issue_refund"), ("ok", None, None)]
PARTS = ("switched_on", "mixed", "by_hand")


def example_of(framework):
    return ROOT / "examples" / f"{framework}_app.py"


def states_of(framework):
    return ["triage"] * (framework in ("langgraph", "openai_agents")) + ["billing", "lookup_order", "issue_refund"]


def runs_in(path):
    return oh.analyze([path], config={})


@pytest.fixture(scope="module", params=PINS)
def framework(request):
    return request.param


@pytest.fixture(scope="module")
def wired(framework, tmp_path_factory):
    folder = tmp_path_factory.mktemp(framework)
    app = ROOT / "tests" / "frameworks" / "apps" / "wired.py"
    done = call(framework, folder, "python", app, framework, example_of(framework), MARKER)
    assert (done.returncode, done.stdout) == (0, PRINTED * 2), done.stderr
    assert "otel-handoff:" not in done.stderr
    assert "already instrumented" not in done.stderr
    return folder


def test_run_gives_the_examples_matrix_and_files_without_content(framework, tmp_path):
    done = call(framework, tmp_path, "otel-handoff", "run", "--", "python", example_of(framework), MARKER)
    assert (done.returncode, done.stdout) == (0, PRINTED), done.stderr
    assert "issue_refund" in done.stderr
    assert "Warning" not in done.stderr
    runs = runs_in(tmp_path / ".otel-handoff")
    assert verdicts(runs) == VERDICTS
    assert [step.state for step in runs[0].steps] == states_of(framework)
    assert {step.payload for step in runs[0].steps if step.state == "lookup_order"} == {"passed"}
    assert not any(MARKER in path.read_text() for path in (tmp_path / ".otel-handoff").iterdir())


@pytest.mark.parametrize("part", ["switched_on", "by_hand"])
def test_each_step_is_seen_once(framework, wired, part):
    runs = runs_in(wired / f"{part}-plain.jsonl")
    assert verdicts(runs) == VERDICTS
    assert [[step.state for step in run.steps] for run in runs] == [states_of(framework)] * 3


@pytest.mark.parametrize("part", PARTS)
def test_counters_verdict_spans_and_tags_equal_the_files_verdict(wired, part):
    runs = runs_in(wired / f"{part}-plain.jsonl")
    assert verdicts(runs_in(wired / f"{part}-stripped.jsonl")) == verdicts(runs)

    expected = Counter()
    for metric, values, n in (count for run in runs for count in counts(run)):
        expected[metric.name, *sorted(zip(metric.labels, values, strict=True))] += n
    live = json.loads((wired / f"{part}-counters.json").read_text())
    assert {(name, *map(tuple, labels)): n for name, *labels, n in live} == dict(+expected)

    spans = decode_request((wired / f"{part}-plain.jsonl").read_bytes())
    said = [
        (span.trace_id, *(span.attributes[name] for name in (names.RUN_RESULT, names.FROM, names.TO)))
        for span in spans
        if span.name == "handoff.verdict"
    ]
    assert said == [(run.trace_id, *verdicts([run])[0]) for run in runs if run.result != "ok"]
    tags = {span.span_id: (span.attributes.get(names.FROM), span.attributes.get(names.TO)) for span in spans}
    steps = [step for run in runs for step in run.steps]
    assert [tags[step.span_id] for step in steps] == [(step.predecessor, step.state) for step in steps]


def test_switching_tracing_on_sends_no_content_to_the_apps_own_processors(wired):
    assert MARKER not in (wired / "switched_on-plain.jsonl").read_text()
    assert MARKER not in (wired / "switched_on-started.txt").read_text()


def test_an_app_that_asks_for_content_gets_it_except_through_the_stripping_exporter(framework, wired):
    assert (MARKER in (wired / "by_hand-plain.jsonl").read_text()) == (framework != "mcp")
    assert MARKER not in (wired / "by_hand-stripped.jsonl").read_text()


def test_decorated_code_and_the_frameworks_spans_are_one_run(wired):
    good, bad = runs_in(wired / "mixed-plain.jsonl")
    assert (good.workflow, good.result, good.behavior, good.findings) == ("good", "ok", "passed", [])
    assert [(step.predecessor, step.state) for step in good.steps] == [
        ("(start)", "greet"),
        ("greet", "billing"),
        ("billing", "lookup_order"),
        ("lookup_order", "check_fraud"),
        ("lookup_order", "issue_refund"),
        ("issue_refund", "check_fraud"),
        ("billing", "greet"),
    ]
    assert (bad.workflow, bad.result, bad.first_failure, bad.cause) == ("bad", "failed", "lookup_order", "bad_output")
