import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.cli.helpers import cli, cli_json, refusal, span, write_spans

PRESET = ("--preset", "behavioral-session")
RATE = "--max-failure-rate"


def broken_rules(*args, code):
    answer = cli_json("check", *args, code=code)
    assert answer["passed"] == (code == 0)
    return sorted(violation["rule"] for violation in answer["violations"])


@pytest.mark.parametrize(
    ("scene", "options", "rules"),
    [
        ("healthy", [], []),
        ("retried", [], []),
        ("retried", ["--fail-on-result", "recovered"], ["result"]),
        ("crashed", [], ["failed_run"]),
        ("duplicate", [], ["duplicate_effect"]),
        ("duplicate", ["--no-findings"], []),
        ("duplicate", ["--ignore-rule", "duplicate-effect"], []),
        ("one_in_ten", [], ["contract", "failed_run"]),
        ("mixed", ["--rule", "duplicate_effect"], ["duplicate_effect"]),
        ("mixed", ["--rule", "loop,garbled"], []),
        ("mixed", ["--ignore-rule", "failed_run"], ["contract", "duplicate_effect"]),
        ("failed", [], ["failed_run"]),
        ("unknown", [], []),
        ("passed", ["--fail-on-observation", "failed,unknown,skipped"], []),
        *[(s, ["--fail-on-observation", s], ["observation"]) for s in ("passed", "unknown", "skipped")],
        ("passed", PRESET, []),
        ("failed", PRESET, ["observation"]),
        ("failed", [*PRESET, "--fail-on-observation", "unknown"], ["observation"]),
        ("one_in_ten", PRESET, []),
        ("duplicate", PRESET, []),
        ("duplicate", [*PRESET, "--rule", "duplicate_effect"], ["duplicate_effect"]),
        ("crashed", PRESET, ["incomplete_run"]),
    ],
)
def test_rules(scenes, scene, options, rules):
    assert broken_rules(scenes / scene, *options, code=int(bool(rules))) == rules


def test_the_preset_lets_an_expected_tool_error_pass():
    root = span("session", 1, kind="workflow", until=9)
    traces = write_spans(Path("t.jsonl"), root, span("delete", 2, 1, kind="tool", at=1, error=True))
    assert broken_rules(traces, code=1) == ["failed_run"]
    assert "No run has an outcome" in cli("check", traces, *PRESET).stderr


def test_text_says_which_and_where(scenes):
    (run,) = cli_json("search", scenes / "one_in_ten", "--result", "failed")["runs"]
    shown = cli("check", scenes / "one_in_ten", code=1).stdout
    assert f"FAIL failed_run  research -> writer (bad_input)\n     {run['why']}\n     run {run['run_id']}\n" in shown
    assert shown.endswith("Failed: checked 10 runs (9 ok, 1 failed); 1 broke a rule.\n")
    assert cli("check", scenes / "healthy").stdout == "Passed: checked 1 run (1 ok).\n"


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (["10%"], 0),
        (["0.1"], 0),
        (["9.99 %"], 1),
        (["0"], 1),
        (["research -> writer=10%"], 0),
        (["research->writer = 0.05"], 1),
        (["50%", "research -> writer=5%"], 1),
        (["5%", "research -> writer=50%"], 1),
        (["(start) -> research=50%"], 1),
        (["50%", "(start) -> research=0"], 0),
    ],
)
def test_rates(scenes, limits, code):
    options = [word for limit in limits for word in (RATE, limit)]
    assert cli_json("check", scenes / "one_in_ten", *options, code=code)["passed"] == (not code)


def test_a_rate_is_shown_with_its_counts(scenes):
    shown = cli("check", scenes / "one_in_ten", RATE, "research -> writer=5%", code=1).stdout
    assert "FAIL failure_rate  research -> writer: 1 of 10 failed (10%), limit 5%" in shown


def test_a_rate_excuses_neither_other_findings_nor_a_named_rule(scenes):
    assert broken_rules(scenes / "mixed", RATE, "100%", code=1) == ["duplicate_effect"]
    assert broken_rules(scenes / "one_in_ten", RATE, "100%", "--rule", "contract", code=1) == ["contract"]


def test_a_limit_on_a_misspelt_transition_does_not_pass(scenes):
    assert "never seen" in cli("check", scenes / "healthy", RATE, "research -> writter=5%", code=1).stdout


@pytest.mark.parametrize("limit", ["5", "-1%", "nan", "1e999", "", "a -> b", "a=5%"])
def test_a_rate_that_could_be_misread_is_refused(limit):
    assert RATE in refusal("check", RATE, limit)


def test_options_that_contradict_each_other():
    assert "both" in refusal("check", "--rule", "loop", "--no-findings")
    assert "nothing to check" in refusal("check", "--no-findings", "--ignore-rule", "failed_run,incomplete_run")
    assert "two limits" in refusal("check", RATE, "1%", RATE, "2%")
    assert "standard output" in refusal("check", "--json", "--junit", "-")


@pytest.mark.parametrize("options", [[], PRESET, [RATE, "100%"], ["--rule", "loop"]])
def test_input_with_no_run_does_not_pass(scenes, options):
    traces = write_spans(Path("t.jsonl"), span("GET /", 1, kind="http"))
    assert "holds no run" in cli("check", traces, *options, code=1).stdout
    assert "holds no run" in cli("check", scenes / "healthy", "--workflow", "other", *options, code=1).stdout


@pytest.mark.parametrize("options", [[], PRESET, [RATE, "100%"]])
def test_a_run_that_never_ended_does_not_pass(options):
    traces = write_spans(Path("t.jsonl"), span("writer", 2, 1))
    assert broken_rules(traces, *options, code=1) == ["incomplete_run"]
    assert broken_rules(traces, *options, "--ignore-rule", "incomplete_run", code=0) == []


def test_damaged_input_does_not_pass():
    traces = write_spans(Path("t.jsonl"), span("writer", 1))
    traces.write_bytes(traces.read_bytes() + traces.read_bytes()[:90])
    answer = cli_json("check", traces, "--junit", "out.xml", code=3)
    assert (answer["passed"], answer["runs"]["ok"]) == (False, 1)
    assert "t.jsonl" in answer["problems"][1]
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"


def test_junit(scenes):
    cli("check", scenes / "one_in_ten", RATE, "(start) -> research=1%", "--junit", "reports/gate.xml", code=1)
    suite = ElementTree.parse("reports/gate.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["12", "1", "0"]
    (case,) = suite.findall("testcase[failure]")
    assert (case.get("classname"), case[0].get("type")) == ("articles", "failed_run")
    assert "contract: writer" in case[0].text


def test_junit_stays_valid_with_hostile_names(scenes):
    root = ElementTree.fromstring(cli("check", scenes / "hostile", "--junit", "-", code=1).stdout_bytes)
    assert '\\x1b[2J\\x07 <a b="c">&]]> \\u202e日本語' in root.find(".//failure").get("message")


def test_unreadable_input_leaves_no_stale_junit(scenes):
    cli("check", scenes / "healthy", "--junit", "out.xml")
    cli("check", "missing.jsonl", "--junit", "out.xml", code=3)
    assert "missing.jsonl" in ElementTree.parse("out.xml").find(".//error").get("message")


def test_source_files_are_never_changed(scenes):
    (traces,) = Path(shutil.copytree(scenes / "crashed", ".otel-handoff")).glob("*.jsonl")
    before = traces.read_bytes()
    assert "other than XML" in refusal("check", "--junit", traces)
    cli("check", code=1)
    assert traces.read_bytes() == before


def test_an_unwritable_report_is_one_line(scenes):
    Path("file").touch()
    assert "file" in refusal("check", scenes / "healthy", "--junit", "file/out.xml")


def test_the_json_keeps_its_released_keys(scenes):
    answer = cli_json("check", scenes / "mixed", RATE, "research -> writer=50%", code=1)
    assert answer.keys() >= {"passed", "violations", "rates", "problems", "runs", "read"}
    assert answer["violations"][0].keys() >= {"rule", "where", "detail", "run_id", "trace_id", "workflow"}
    rate = {"from": "research", "to": "writer", "failures": 1, "total": 2, "rate": 0.5, "limit": 0.5, "passed": True}
    assert answer["rates"][0].items() >= rate.items()


def test_one_place_lists_each_of_its_reasons(tmp_path):
    for number, error in enumerate(["KeyError", "ValueError", "ValueError"], 1):
        step = span("pay", 1, trace=f"{number:032x}", error=True)
        step["attributes"].append({"key": "error.type", "value": {"stringValue": error}})
        traces = write_spans(tmp_path / "t.jsonl", step)
    first, second = cli("check", traces, code=1).stdout.splitlines()[1:3]
    assert "ValueError" in first
    assert first.endswith("(2x)")
    assert "KeyError" in second
