from pathlib import Path

import pytest

import otel_handoff as oh
from tests.cli.helpers import cli, cli_json, span, write_spans

HEALTHY, BAD_INPUT, RETRIED, DUPLICATE, CRASHED, JUDGED = range(6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--from", "research", "--to", "writer"], [BAD_INPUT]),
        (["--to", "writer"], [BAD_INPUT, JUDGED]),
        (["--pair", "research->writer", "--pair", "admin → delete_account"], [BAD_INPUT, CRASHED]),
        (["--from", "planning"], [RETRIED]),
        (["--from", "plan"], []),
        (["--state", "send_*"], [RETRIED, DUPLICATE]),
        (["--state", "research", "--result", "OK"], [HEALTHY]),
        (["--result", "ok,recovered"], [HEALTHY, RETRIED, DUPLICATE]),
        (["--cause", "bad-input", "--cause", "outcome"], [BAD_INPUT, JUDGED]),
        (["--session", "c-4"], [HEALTHY]),
        (["--rule", "duplicate_effect"], [DUPLICATE]),
        (["--finding", "any"], [BAD_INPUT, DUPLICATE]),
        (["--behaviour", "failed"], [JUDGED]),
        (["--behavior", "none", "--result", "failed"], [BAD_INPUT, CRASHED]),
        (["--execution", "error"], [CRASHED]),
        (["--failure-mode", "factual*"], [JUDGED]),
        (["--limit", "2"], [CRASHED, JUDGED]),
    ],
)
def test_filters(scenes, options, expected):
    everything = cli_json("search", scenes / "mixed")["runs"]
    assert cli_json("search", scenes / "mixed", *options)["runs"] == [everything[index] for index in expected]


def test_json_is_what_analyze_gives(scenes):
    assert cli_json("search", scenes / "mixed")["runs"] == [run.to_dict() for run in oh.analyze([scenes / "mixed"])]


def test_text_gives_the_id_the_pair_and_the_finding(scenes):
    (run,) = cli_json("search", scenes / "mixed", "--cause", "bad_input")["runs"]
    result = cli("search", scenes / "mixed", "--cause", "bad_input")
    heading, pair, finding = result.stdout.splitlines()
    assert heading.startswith(run["run_id"])
    assert heading.split()[-2:] == ["failed", "articles"]
    assert (pair.strip(), finding.strip()) == ("research -> writer (bad_input, contract)", "contract at writer, fact")
    assert result.stderr == "1 of 6 runs: 1 failed.\n"


def test_only_text_has_a_default_limit():
    traces = write_spans(Path("t.jsonl"), *(span("writer", 1, trace=f"{n + 1:032x}", at=n) for n in range(60)))
    result = cli("search", traces)
    assert [line[:32] for line in result.stdout.splitlines()] == [f"{n + 1:032x}" for n in range(10, 60)]
    assert "60 of 60 runs" in result.stderr
    assert len(cli("search", traces, "--limit", "0").stdout.splitlines()) == 60
    assert len(cli_json("search", traces)["runs"]) == 60


def test_a_misspelt_state_gets_a_hint(scenes):
    result = cli("search", scenes / "mixed", "--to", "writter")
    assert result.stdout == ""
    assert "Did you mean 'writer'?" in result.stderr
