"""A report says what it did not judge."""

import json

import pytest

from otel_handoff._readers.otlp_writer import encode_line
from tests.cli.helpers import cli
from tests.dialects.test_recordings import RECORDINGS
from tests.engine.traces import agent, model, span


def in_trace(number, spans):
    for one in spans:
        one.trace_id = f"{number:032x}"
    return spans


def mixed_traces():
    traces = [
        agent("writer", 1, 2),
        span("GET /health", 1, 2),
        span("GET /cart", 1, 2, error="KeyError: x"),
        span("POST /chat", 1, 4, model(2, 3, error="E: down"), error="E: down"),
    ]
    return [one for number, spans in enumerate(traces, 1) for one in in_trace(number, spans)]


@pytest.fixture
def mixed(tmp_path):
    (path := tmp_path / "mixed.jsonl").write_bytes(encode_line(mixed_traces()))
    return str(path)


def test_the_terminal_counts_traces_not_judged_and_runs_with_no_state(mixed):
    said = " ".join(cli("matrix", mixed).stdout.split())
    assert "1 of 2 runs failed" in said
    assert "2 traces not judged, 1 of them with errors; 1 run with no state." in said
    assert "1 of them with errors" in cli("search", mixed).stderr


def test_json_has_the_same_counts(mixed):
    unseen = json.loads(cli("matrix", mixed, "--json").stdout)["unseen"]
    assert [unseen[key] for key in ("unjudged_traces", "unjudged_with_errors", "stateless_runs")] == [2, 1, 1]


def test_the_page_has_them_too(mixed, tmp_path):
    cli("matrix", mixed, "--html", "page.html")
    page = " ".join((tmp_path / "page.html").read_text().split())
    assert "Traces not judged</dt> <dd><b>2</b>" in page
    assert "With errors: 1." in page
    assert "Runs with no state</dt> <dd><b>1</b>" in page


def test_model_calls_with_no_parent_get_the_line_that_joins_them():
    said = cli("matrix", str(RECORDINGS / "openai_loop-openinference" / "ok.jsonl.gz")).stderr
    assert "3 model calls of a tool loop with no parent span" in said
    assert 'with otel_handoff.run("name"):' in said
