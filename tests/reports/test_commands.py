import csv
import io
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.reports.helpers import EPOCH, cli, cli_json, trace_line, traces

DATA = Path(__file__).parents[1] / "data"
SUPPORT = (
    *("--labels", DATA / "cases/support-matrix/labels.csv"),
    *("--config", DATA / "cases/support-matrix/otel-handoff.toml"),
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text):
    Path(name).write_text(text)
    return name


def test_the_published_support_matrix():
    document = cli_json("matrix", *SUPPORT)
    assert document["runs"]["failed"] == 55
    assert list(document["row_totals"].values()) == [10, 12, 18, 10, 1, 0, 2, 0, 2, 0]
    assert list(document["column_totals"].values()) == [9, 9, 2, 25, 0, 3, 3, 2, 0, 2]
    assert list(document["row_totals"]) == document["states"]
    top = document["cells"][0]
    assert (top["from"], top["to"], top["failures"]) == ("troubleshoot/knowledge", "troubleshoot/reasoning", 18)
    assert [stream["failures"] for stream in document["workstreams"]] == [18, 11, 4, 4, 3]
    assert {(cell["transitions"], cell["rate"]) for cell in document["cells"]} == {(None, None)}

    text = cli("matrix", *SUPPORT, "--html", "out/report.html", "--svg", "map.svg").stdout
    assert "total 9 9 2 25 0 3 3 2 0 2 55" in " ".join(text.split())
    assert "Reasoning guardrails" in Path("out/report.html").read_text(encoding="utf-8")
    assert "55 labelled failures" in Path("map.svg").read_text()


def test_zoom_and_inside_on_the_support_matrix():
    zoomed = cli_json("matrix", *SUPPORT, "--zoom", 1)
    assert zoomed["states"] == ["supervisor", "chitchat", "troubleshoot", "diagnostics", "case_creation"]
    assert list(zoomed["column_totals"].values()) == [9, 9, 27, 3, 7]
    assert [stream["failures"] for stream in zoomed["workstreams"]] == [18, 11, 4, 4, 3]
    inside = cli_json("matrix", *SUPPORT, "--inside", "troubleshoot/")
    assert inside["runs"]["failed"] == zoomed["cells"][0]["failures"] == 23
    assert "the nearest is 'troubleshoot'" in cli("matrix", *SUPPORT, "--inside", "trubleshoot", code=2).stderr


def test_json_and_csv_from_traces():
    path = saved("t.jsonl", traces(8, 2))
    document = cli_json("matrix", path)
    assert document["read"] == {"files": 1, "spans": 24, "traces": 8, "skipped": 0}
    results = {"ok": 6, "recovered": 0, "failed": 2, "paused": 0, "cancelled": 0, "incomplete": 0}
    assert document["runs"] == {"total": 8, **results}
    assert (document["states"], document["workstreams"]) == (["(start)", "plan", "write"], [])
    expected = {"from": "plan", "to": "write", "failures": 2, "faults": 2, "transitions": 8, "rate": 0.25}
    assert expected.items() <= document["cells"][0].items()
    row = next(csv.DictReader(io.StringIO(cli("matrix", path, "--csv").stdout)))
    assert {key: str(value) for key, value in expected.items()}.items() <= row.items()


def test_views_keep_their_totals_on_real_recordings():
    folders = [DATA / "corpus" / name for name in ("langgraph-openinference", "openai_agents-openinference")]
    whole, folded = cli_json("matrix", *folders), cli_json("matrix", *folders, "--agents-only")
    assert folded["runs"] == whole["runs"]
    assert sum(cell["failures"] for cell in folded["cells"]) == whole["runs"]["failed"] > 0
    assert set(folded["states"]) < set(whole["states"])
    for cell in whole["cells"] + folded["cells"]:
        assert cell["no_rate"] or cell["failures"] == cell["rated_failures"] <= cell["transitions"]


def test_the_page_holds_payloads_only_when_asked_and_names_skipped_input():
    path = saved("t.jsonl", traces(2, 1, content="my-secret") + '{"resourceSpans": [\n')
    page = cli("matrix", path, "--html", "-").stdout
    assert page.startswith("<!doctype html>") and "my-secret" not in page
    assert "1 piece of input could not be read" in page
    assert "my-secret" in cli("matrix", path, "--html", "-", "--content").stdout


def test_a_filtered_page_says_what_it_leaves_out():
    page = cli("matrix", saved("t.jsonl", traces(2, 1)), "--service", "sho*", "--html", "-").stdout
    assert "Only some runs are counted: service sho*." in page


def test_an_uncalibrated_judge_is_flagged_everywhere():
    line = trace_line("plan", "write")
    trace = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]
    labels = saved("labels.csv", f"trace,last_success_state,first_failure_state,source\n{trace},plan,write,judge\n")
    arguments = "matrix", saved("t.jsonl", line + traces(3, 2)), "--labels", labels

    document = cli_json(*arguments)
    assert document["cells"][0]["sources"] == {"derived": 2, "judge": 1}
    assert "not calibrated" in document["notices"][0]
    result = cli(*arguments, "--html", "report.html", "--svg", "map.svg")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "2 from spans, 1 by a judge" in result.stdout and "2 from spans, 1 by a judge" in page
    assert all("not calibrated" in text for text in (result.stderr, page, Path("map.svg").read_text()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matrix", "--html", "t.jsonl"], "would overwrite t.jsonl"),
        (["matrix", "t.jsonl", "--svg", "."], "is a folder"),
        (["matrix", "t.jsonl", "--html", "t.jsonl/report.html"], "t.jsonl"),
        (["matrix", "t.jsonl", "--html", "--json"], "needs the name of a file"),
        (["matrix", "t.jsonl", "--json", "--csv"], "choose one"),
        (["matrix", "t.jsonl", "--content"], "add --html"),
        (["matrix", "t.jsonl", "--html", "r.html", "--trace-url", "localhost"], "{trace_id}"),
        (["matrix", "t.jsonl", "--zoom", "0"], "--zoom"),
        (["matrix", "t.jsonl", "--inside", "wirte"], "the nearest is 'write'"),
        (["compare", "t.jsonl"], "Give two inputs"),
        (["compare", "t.jsonl", "--by", "service.version"], "No run has one"),
        (["compare", "t.jsonl", "--by", "service.name"], "Found: shop"),
        (["compare", "t.jsonl", "--by", "colour"], "two values of colour"),
        (["compare", "--before", "t.jsonl", "--after", "t.jsonl"], "compare BEFORE AFTER"),
        (["compare", *SUPPORT, "--by", "service.version"], "needs traces"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(arguments, message):
    text = traces(2, 1)
    saved("t.jsonl", text)
    (line,) = cli(*arguments, code=2).stderr.splitlines()
    assert message in line
    assert Path("t.jsonl").read_text() == text


def test_compare_two_inputs_as_a_gate():
    good, bad = saved("good.jsonl", traces(60, 1)), saved("bad.jsonl", traces(60, 20))
    cell = cli_json("compare", good, bad)["cells"][0]
    assert (cell["from"], cell["to"], cell["change"]) == ("plan", "write", "worse")
    assert cell["after"] == {"failures": 20, "runs": 60, "rate": 20 / 60}
    assert 0 < cell["interval"][0] < cell["difference"] < cell["interval"][1]
    text = cli("compare", good, bad, "--fail-on-worse", code=1).stdout
    assert "worse    plan -> write\n         1.7% (1/60) to 33% (20/60): +31.7 points" in text
    assert cli("compare", bad, good, "--fail-on-worse").stdout.startswith("Better in 1 cell")


def test_one_failure_in_three_runs_is_too_few():
    arguments = "compare", saved("a.jsonl", traces(3, 0)), saved("b.jsonl", traces(3, 1)), "--fail-on-worse"
    assert {cell["change"] for cell in cli_json(*arguments)["cells"]} == {"too_few"}
    assert cli(*arguments).stdout.startswith("Too few runs to tell.")


def test_a_side_with_no_runs_is_an_error_and_not_a_pass():
    path = saved("t.jsonl", traces(3, 0))
    assert "no runs" in cli("compare", path, "--at", "1m", "--fail-on-worse", code=3).stderr


def test_by_version_takes_the_last_two_by_time():
    path = saved("t.jsonl", traces(5, 0, version="3") + traces(30, 0, version="2") + traces(30, 15, version="1"))
    document = cli_json("compare", path, "--by", "service.version")
    assert (document["before"], document["after"], document["worse"]) == (
        "service.version 2",
        "service.version 1",
        True,
    )
    chosen = cli_json("compare", path, "--by", "service.version", "--before", "1", "--after", "2")
    assert chosen["cells"][0]["change"] == "better"
    assert "Found: 3, 2, 1" in cli("compare", path, "--by", "service.version", "--after", "9", code=2).stderr


def test_versions_that_ran_side_by_side_go_by_number():
    path = saved("t.jsonl", "".join(trace_line("plan", version=version) for version in ["1.10", "1.9"] * 5))
    assert cli_json("compare", path, "--by", "service.version")["after"] == "service.version 1.10"


def test_at_splits_by_time():
    path = saved("t.jsonl", traces(30, 0, start=EPOCH - 10**9) + traces(30, 15, start=EPOCH))
    document = cli_json("compare", path, "--at", datetime.fromtimestamp(EPOCH // 10**9, UTC).isoformat())
    assert (document["overall"]["before"]["runs"], document["overall"]["change"]) == (30, "worse")
