"""What all reading commands share: paths, labels, filters and warnings."""

import json
import time
from pathlib import Path

import pytest

from otel_handoff import analyze
from tests.cli.helpers import NOON, TRACE, cli, cli_json, refusal, span, write_spans

PUBLISHED = Path(__file__).parents[1] / "data/cases/support-matrix/labels.csv"
OTHER = "ab" * 16


@pytest.fixture
def traces():
    """Two runs in the default folder, a day apart."""
    path = Path(".otel-handoff/mine.jsonl")
    write_spans(path, span("articles", 1, kind="workflow", until=9), span("writer", 2, 1, at=1))
    root = span("orders", 1, kind="workflow", trace=OTHER, at=86400, until=86409)
    return write_spans(path, root, span("billing", 2, 1, trace=OTHER, at=86401), service="bank")


@pytest.fixture
def labels():
    Path("labels.csv").write_text(f"trace,last_success_state,first_failure_state\n{TRACE},writer,writer\n")
    return "labels.csv"


@pytest.fixture
def in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def workflows(*args):
    return [run["workflow"] for run in cli_json("search", *args)["runs"]]


def test_standard_input(traces):
    assert TRACE in cli("search", "-", stdin=traces.read_bytes()).stdout


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["articles", "orders"]),
        (["--workflow", "orders"], ["orders"]),
        (["--workflow", "art*", "--workflow", "orders"], ["articles", "orders"]),
        (["--service", "shop"], ["articles"]),
        (["--service", "shop", "--workflow", "orders"], []),
        (["--since", "2026-03-01T12:00Z"], ["articles", "orders"]),
        (["--since", "2026-03-01t12:00:01z"], ["orders"]),
        (["--until", "2026-03-01T12:00Z"], []),
        (["--since", "2026-03-01 21:00"], ["articles", "orders"]),
        (["--since", "2026-03-01 21:01"], ["orders"]),
        (["--until", "2026-03-01"], ["articles"]),
        (["--since", "2026-03-02", "--until", "2026-03-02"], ["orders"]),
    ],
)
def test_filters(traces, in_tokyo, options, expected):
    assert workflows(*options) == expected


@pytest.mark.parametrize("age", ["90m", "2h", "1.5 hours ago", "1d"])
def test_ages(age):
    now = int(time.time()) - NOON
    write_spans(Path("t.jsonl"), span("new", 1, at=now - 3600), span("old", 1, trace=OTHER, at=now - 2 * 86400))
    assert [run["run_id"] for run in cli_json("search", "t.jsonl", "--since", age)["runs"]] == [TRACE]


def test_a_filter_that_leaves_nothing_says_what_there_is(traces):
    assert "Workflows include: articles, orders." in cli("search", "--workflow", "order").stderr


def test_labels_and_filters_reach_every_command(traces, labels):
    assert cli_json("matrix", "--labels", labels)["runs"]["failed"] == 1
    assert workflows("--labels", labels, "--result", "failed") == ["articles"]
    assert cli_json("show", "--labels", labels)["source"] == "human"
    assert "writer -> writer (human label)" in cli("check", "--labels", labels, code=1).stdout
    filtered = cli("check", "--labels", labels, "--workflow", "orders")
    assert filtered.stderr == ""


def test_labels_work_without_traces():
    assert len(cli_json("search", "--labels", PUBLISHED)["runs"]) == 55
    assert "case_creation/confirm -> case_creation/post" in cli("show", "5", "--labels", PUBLISHED).stdout
    assert "--since needs traces" in refusal("search", "--labels", PUBLISHED, "--since", "1h")


def test_labels_are_not_mixed_with_leftover_traces_that_they_are_not_about(traces):
    matrix = cli_json("matrix", "--labels", PUBLISHED)
    assert (matrix["runs"]["total"], matrix["runs"]["failed"]) == (55, 55)
    assert matrix["cells"][0]["transitions"] is None
    assert "read alone" in cli("matrix", "--labels", PUBLISHED).stderr


def test_labels_that_miss_the_named_traces_are_reported(traces):
    assert "55 labels for no run" in cli("search", traces, "--labels", PUBLISHED).stderr


def test_skipped_input_is_reported(traces):
    with traces.open("a") as file:
        file.write('{"resourceSpans": [{"scopeSp\n')
    result = cli("search")
    assert TRACE in result.stdout
    assert "mine.jsonl" in result.stderr
    assert "1 piece" in result.stderr


def test_lone_tool_spans_are_reported(traces):
    write_spans(traces, span("lookup", 1, kind="tool", trace="cd" * 16))
    assert "1 tool span" in cli("search").stderr


def test_spans_with_no_agent_are_explained():
    assert "no agent" in cli("search", write_spans(Path("t.jsonl"), span("GET /", 1, kind="http"))).stderr


def broken_run(**options):
    return [
        span("shop", 1, kind="workflow", until=9, error=True, **options),
        span("plan", 2, 1, at=1, **options),
        span("pay", 3, 1, at=3, error=True, **options),
    ]


def test_a_span_with_no_id_does_not_hide_its_trace(tmp_path):
    spans = broken_run()
    spans[1]["spanId"] = ""
    traces = write_spans(tmp_path / "t.jsonl", *spans, spans[1])
    result = cli("matrix", traces, "--json")
    cells = json.loads(result.stdout)["cells"]
    assert [(c["from"], c["to"], c["failures"], c["transitions"]) for c in cells] == [
        ("plan", "pay", 1, 1),
        ("(start)", "plan", 0, 1),
    ]
    assert "ids are missing on 2 of its spans" in result.stderr


@pytest.mark.parametrize("key", ["traceId", "spanId"])
def test_spans_with_no_id_do_not_pass_the_gate(tmp_path, key):
    traces = write_spans(tmp_path / "t.jsonl", span("plan", 1) | {key: ""})
    assert "ids are missing" in cli_json("check", traces, code=3)["problems"][0]
    with pytest.warns(UserWarning, match="ids are missing"):
        analyze(traces)


def test_a_trace_whose_parents_form_a_cycle_is_named_and_does_not_pass(tmp_path):
    spans = broken_run(trace="c" * 32)
    spans[0]["parentSpanId"] = spans[1]["spanId"]
    report = cli_json("check", write_spans(tmp_path / "t.jsonl", span("plan", 1), *spans), code=3)
    assert (report["runs"]["total"], report["read"]["skipped"]) == (1, 1)
    assert f"trace {'c' * 32}: its spans are each other's parents" in report["problems"][1]


@pytest.mark.parametrize("time", ["-5", "9" * 22])
def test_an_impossible_time_is_called_out_of_range(tmp_path, time):
    traces = write_spans(tmp_path / "t.jsonl", span("plan", 1) | {"startTimeUnixNano": time})
    assert "a time is out of range" in refusal("matrix", traces, code=3)


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_a_file_after_an_output_flag_gets_a_hint(tmp_path, kind):
    traces = write_spans(tmp_path / "t.jsonl", span("plan", 1))
    assert f"--{kind} takes no file" in refusal("matrix", traces, f"--{kind}", f"out.{kind}", code=3)


def test_a_doubt_about_the_config_is_one_warning(tmp_path):
    write_spans(tmp_path / ".otel-handoff/t.jsonl", *broken_run())
    (tmp_path / "otel-handoff.toml").write_text('[states.confirm]\n[states.pay]\nrequires = ["confrim"]\n')
    (tmp_path / "labels.csv").write_text("last_success_state,first_failure_state\nconfirm,pay\n")
    (line,) = [line for line in cli("matrix", "--labels", "labels.csv").stderr.splitlines() if "confrim" in line]
    assert line.startswith("Warning: otel-handoff.toml: ")
