import shutil
import uuid
from pathlib import Path

import pytest

from tests.cli.helpers import TRACE, cli, cli_json, refusal, span, write_spans


def line_with(words, text):
    (line,) = [line for line in text.splitlines() if words in line]
    return line


def test_the_fault_is_marked_and_explained(scenes):
    shown = cli("show", scenes / "one_in_ten").stdout
    run = cli_json("show", scenes / "one_in_ten")
    assert "research" in line_with("<- last success", shown)
    assert "✗ writer" in line_with("<- FIRST FAILURE: bad_input", shown)
    assert "contract at writer" in shown
    assert run["why"]
    assert f"Why: {run['why']}" in shown
    assert [step["state"] for step in run["steps"]] == ["research", "writer"]
    assert run["faults"] == [
        {"from": "research", "to": "writer", "cause": "bad_input", "resolution": "unresolved", "step": 1, "first": True}
        | {"error_type": "contract", "origin": "agent", "rule": "contract"}
    ]


def test_inner_steps_are_indented(scenes):
    assert line_with("FIRST FAILURE", cli("show", scenes / "crashed").stdout).startswith("   └─ ✗ delete_account")


def test_attempts(scenes):
    shown = cli("show", scenes / "retried").stdout
    assert "error, healed" in line_with("attempt 1 of invite-7, key k7", shown)
    assert "retry" in line_with("attempt 2 of invite-7", shown)
    assert "FIRST FAILURE" not in shown
    assert cli_json("show", scenes / "retried")["steps"][2]["attempt"]["number"] == 2


def test_the_axes_stay_apart(scenes):
    shown = cli("show", scenes / "failed").stdout
    assert line_with("  execution", shown).split() == ["execution", "ok"]
    assert line_with("  behavior", shown).split() == ["behavior", "failed"]
    assert "grounded failed at writer: factual error" in shown


def test_a_fault_in_no_step_is_shown():
    traces = write_spans(
        Path("t.jsonl"), span("w", 1, kind="workflow", until=9, error=True), span("writer", 2, 1, at=1)
    )
    assert "(workflow)" in line_with("FIRST FAILURE", cli("show", traces).stdout)


def test_a_very_deep_run():
    spans = [span(f"level{n}", n + 1, n, at=n, until=3000 - n) for n in range(1200)]
    shown = cli("show", write_spans(Path("t.jsonl"), *spans)).stdout
    assert len(line_with("level1199", shown)) < 140


@pytest.fixture
def traces():
    ids = [TRACE, TRACE[:6] + "0" * 26, "00" + "c" * 30]
    return write_spans(Path("t.jsonl"), *(span("writer", 0xA1 + n, trace=trace) for n, trace in enumerate(ids)))


@pytest.mark.parametrize("typed", [TRACE, TRACE[:7], TRACE.upper(), f"0x{TRACE}", uuid.UUID(TRACE), f"{0xA1:016x}"])
def test_the_id_may_be_typed_many_ways_and_stand_anywhere(traces, typed):
    assert cli_json("show", typed, traces)["run_id"] == TRACE
    assert cli_json("show", traces, typed)["run_id"] == TRACE


def test_an_id_without_its_leading_zeros(traces):
    assert cli_json("show", traces, "c" * 30)["run_id"] == "00" + "c" * 30


def test_an_id_alone_looks_in_the_default_folder(traces):
    assert ".otel-handoff" in refusal("show", TRACE, code=3)
    Path(".otel-handoff").mkdir()
    shutil.copy(traces, ".otel-handoff")
    assert cli_json("show", TRACE)["run_id"] == TRACE


def test_ids_that_fit_no_run_or_several(traces):
    assert "fits 2 runs" in refusal("show", TRACE[:6], traces)
    assert "no id among the 3 runs in t.jsonl" in refusal("show", "ffff", traces)
    assert "Neither" in refusal("show", "ffff", "eeee", traces)
    assert "lost/traces" in refusal("show", TRACE, "lost/traces", code=3)
