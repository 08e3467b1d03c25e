"""What the first release stored opens whole, and means what it meant then. See data/released/write.py."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import otel_handoff as oh
from otel_handoff._cli import main
from otel_handoff.shift import Desk, KeyConflict, NeedsApproval, OutcomeUnknown, Quarantined, Rejected

RELEASED = Path(__file__).parent / "data" / "released"
FREE_TO_CHANGE = {"why", "detail", "now"}
"""Explanations may be reworded, and the clock has moved on."""


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


def printed(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def assert_holds(now, then, where):
    """Everything that the release printed is still there. Fields and kinds of finding may have been added."""
    if isinstance(then, dict):
        for name in then.keys() - FREE_TO_CHANGE:
            value = now[name]
            if name == "findings":
                value = [each for each in value if each["rule"] in {old["rule"] for old in then[name]}]
            assert_holds(value, then[name], f"{where} {then.get('workflow', '')} {name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, where)
    else:
        assert now == then, where


@pytest.mark.parametrize(
    ("record", "command"),
    [
        ("verdicts.json", ["search", "traces"]),
        ("labelled-verdicts.json", ["search", "traces", "--labels", "labels.csv"]),
        ("desk.json", ["shift", "show"]),
    ],
)
def test_commands_print_what_the_release_printed(record, command):
    assert_holds(printed(*command), json.loads(Path(record).read_text()), record)


def test_every_step_of_the_trace_folder_is_read():
    runs = oh.analyze("traces")
    assert (len(runs), sum(len(run.steps) for run in runs)) == (13, 27)
    assert all(run.counted for run in runs)


def test_the_label_file_keeps_its_text():
    runs = printed("search", "traces", "--labels", "labels.csv")["runs"]
    labelled = {run["workflow"]: run for run in runs if run["source"] != "derived"}
    assert labelled.keys() == {"healthy", "bad-output", "error"}
    assert labelled["healthy"]["why"] == '=1+1, "naïve"'


def test_the_desk_finishes_its_drafts_and_repeats_nothing():
    sent = []

    def send(to):
        sent.append(to)

    desk = Desk("calendar", "sqlite:///desk.db")
    with desk.take_over("later") as shift:
        assert shift.once("done", send, "ana") == shift.once("done-by-lambda", lambda to: send(to), "bo") == {"id": 81}
        for key, to, error in (
            ("unknown", "cy", OutcomeUnknown),
            ("held", "ed", Quarantined),
            ("draft", "flo", NeedsApproval),
            ("rejected", "hal", Rejected),
            ("approved", "everyone", KeyConflict),
        ):
            with pytest.raises(error):
                shift.once(key, send, to)
        assert sent == []

        desk.approve("draft")
        desk.resolve("lunch")
        desk.resolve("unknown", happened=False)
        for _ in range(2):
            for key, to in {"unknown": "cy", "failed": "di", "held": "ed", "draft": "flo", "approved": "gus"}.items():
                shift.once(key, send, to)
            shift.once("approved-lambda", lambda to: send(to), "ivy")
    assert sent == ["cy", "di", "ed", "flo", "gus", "ivy"]
    assert desk.status().note.pending == ()
