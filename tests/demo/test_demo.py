import ast
import csv
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import otel_handoff as oh
from otel_handoff._config import load_config
from otel_handoff._demo import files, planted, scripts
from otel_handoff._engine.runs import CAUSES
from tests.cli.helpers import PROGRAM, TRACE, cli, cli_json, environment, process, refusal, span, write_spans

PUBLISHED = Path(__file__).parents[1] / "data/cases/support-matrix/otel-handoff.toml"


@pytest.fixture(scope="module")
def runs(demo):
    return oh.analyze([demo[0] / ".otel-handoff"])


def run_demo(*options, **env):
    done = process("demo", *options, env=env, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_states_and_workstreams_are_the_published_ones(runs):
    ours, published = load_config(files.CONFIG), load_config(PUBLISHED)
    assert (list(ours.states), ours.workstreams) == (list(published.states), published.workstreams)
    assert {step.state for run in runs for step in run.steps} == set(ours.states)


def test_it_shows_all_that_can_happen(runs):
    assert len(runs) == 300
    assert {run.cause for run in runs if run.result == "failed"} == set(CAUSES)
    assert {fault.resolution for run in runs for fault in run.faults} == {"healed", "absorbed", "unresolved"}
    assert {step.attempt_kind for run in runs for step in run.steps} == {"", "retry", "fallback"}
    rules = {found.rule for run in runs for found in run.findings}
    assert rules == {"contract", "garbled", "duplicate_effect", "model_stopped", "empty_answer", "placeholder"}
    assert "error_result" in {run.error_type for run in runs if run.result == "recovered"}
    assert max(Counter(run.session for run in runs).values()) == 4


def test_derived_pairs_are_the_true_ones(demo, runs):
    with open(demo[0] / "truth.csv", newline="") as file:
        truth = {row["trace"]: row for row in csv.DictReader(file)}
    failed = {run.run_id: run for run in runs if run.result == "failed"}
    assert failed.keys() == truth.keys()
    assert {row["failure_mode"] for row in truth.values()} == {fault.mode for fault in planted.FAULTS if fault.pair}
    kinds = {fault.mode: fault.kind for fault in planted.FAULTS}
    for trace, row in truth.items():
        run, kind = failed[trace], kinds[row["failure_mode"]]
        expected = (row["last_success_state"], row["first_failure_state"], kind)
        if kind == "unplaced":
            expected = ("(unknown)", "(unknown)", "outcome")
        assert (run.last_success, run.first_failure, run.cause) == expected, row


def test_the_truth_works_as_labels(demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    derived, labelled = cli_json("matrix"), cli_json("matrix", "--labels", "truth.csv")
    assert labelled["runs"] == derived["runs"]
    assert derived["column_totals"]["(unknown)"] > 0
    assert not labelled["column_totals"].get("(unknown)")


def test_explain_finds_the_planted_cause(demo, monkeypatch):
    monkeypatch.chdir(demo[0])
    found = cli_json("explain")
    assert (found["from"], found["to"]) == (planted.KNOWLEDGE, planted.REASONING)
    assert (found["common"][0]["attribute"], found["common"][0]["value"]) == ("tenant", "globex")


def test_a_later_matrix_is_the_same(demo):
    folder, done = demo
    assert "Reasoning guardrails" in done.stdout
    assert "Warning" not in done.stderr
    assert process("matrix", cwd=folder, text=True).stdout == done.stdout
    assert "troubleshoot/reasoning" in (folder / ".otel-handoff/report.html").read_text()


def test_no_verdict_needs_the_demos_config(demo, runs):
    configured = oh.analyze([demo[0] / ".otel-handoff"], config=files.CONFIG)
    assert [run.to_dict() for run in configured] == [run.to_dict() for run in runs]


def test_no_payload_is_written(demo):
    written = "".join(path.read_text() for path in (demo[0] / ".otel-handoff").iterdir())
    for topic in scripts.TOPICS:
        assert not [text for text in topic if text in written]


def test_content_lets_a_reader_place_a_failure():
    run_demo("--runs", 40, "--content", "--directory", "out", "--html", "pages/demo.html")
    unplaced = cli_json("search", "out", "--to", "(unknown)")["runs"]
    pages = [cli("show", run["run_id"], "out", "--content").stdout for run in unplaced]
    assert any(topic.article in shown and topic.wrong_reply in shown for topic in scripts.TOPICS for shown in pages)
    assert Path("pages/demo.html").exists()
    assert not Path(".otel-handoff").exists()


def test_a_second_demo_replaces_the_first_and_keeps_the_users_traces(demo):
    shutil.copytree(demo[0] / ".otel-handoff", ".otel-handoff")
    mine = write_spans(Path(".otel-handoff/demo.jsonl"), span("writer", 1))
    before = mine.read_bytes()
    done = run_demo("--runs", 60, "--fault-rate", 0, "--seed", 7)
    assert "No failures in 60 runs" in done.stdout
    assert mine.read_bytes() == before
    listed = cli("search", "--result", "ok", "--limit", 0)
    assert TRACE in listed.stdout
    assert "61 of 61 runs" in listed.stderr
    assert "60 of these 61 runs are the demo's" in listed.stderr
    cli("check", "--fail-on-result", "recovered")


def test_forever_ends_cleanly_on_sigterm():
    command = [*PROGRAM, "demo", "--forever", "--rate", "50", "--fault-rate", "1", "--truth", "truth.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment()) as running:
        deadline = time.monotonic() + 60
        while not (Path("truth.csv").exists() and Path("truth.csv").read_text().count("\n") > 5):
            assert running.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)
        running.send_signal(signal.SIGTERM)
        _, said = running.communicate(timeout=60)
    counts = cli_json("matrix")["runs"]
    assert (running.returncode, said.splitlines()[-1]) == (0, f"Stopped after {counts['total']} runs.")
    assert counts["incomplete"] == counts["cancelled"] == 0


def test_a_switched_off_sdk_is_named():
    done = process("demo", "--runs", 1, env={"OTEL_SDK_DISABLED": "true"}, text=True)
    assert done.returncode == 2
    assert "OTEL_SDK_DISABLED" in done.stderr


def test_shift_only_runs_the_drill(monkeypatch):
    monkeypatch.setattr("otel_handoff._cli.shift_command.run_drill", lambda: print("drill"))
    assert cli("demo", "--shift").stdout == "drill\n"
    assert not Path(".otel-handoff").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--runs", "0"],
        ["--fault-rate", "30"],
        ["--rate", "nan"],
        ["--runs", "5", "--forever"],
        ["--seed", "5", "--shift"],
    ],
)
def test_bad_usage(options):
    assert options[0] in refusal("demo", *options)


def test_an_unwritable_directory_is_one_line():
    Path("file").touch()
    assert "file/out" in refusal("demo", "--directory", "file/out")


def test_the_agent_uses_only_the_public_api():
    nodes = list(ast.walk(ast.parse(files.CONFIG.with_name("agent.py").read_text())))
    assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and "otel_handoff" in node.module]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "oh"}
    assert {"agent", "run"} <= used <= set(oh.__all__)
