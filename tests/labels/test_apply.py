"""Which label stands, and on which run."""

import json
from pathlib import Path

import pytest

from otel_handoff._config import Config
from otel_handoff._engine.runs import Run, Step
from otel_handoff._errors import UserError
from otel_handoff._labels.apply import apply_labels, runs_from_labels
from otel_handoff._labels.label_reader import read_labels
from tests.labels.helpers import HEADER, cli, trace_id, write_csv, write_traces

ONE, TWO, THREE = map(trace_id, (1, 2, 3))
FULL = f"{HEADER},source,result,prompt_version"


def search(*rows, header=HEADER):
    traces = write_traces("traces.jsonl", "ok", "broken", "waiting")
    result = cli("search", traces, "--labels", write_csv("labels.csv", *rows, header=header), "--json")
    assert result.exit_code == 0, result.stderr
    return {run["run_id"]: run for run in json.loads(result.stdout)["runs"]}, result.stderr


def verdict(run):
    return run["result"], run["last_success"], run["first_failure"], run["source"]


def test_a_label_fails_a_run_that_looked_ok():
    runs, warnings = search(
        f"{ONE},Search,ANSWER,invented,Cites no article", header=f"{HEADER},failure_mode,annotation_reason"
    )
    assert verdict(runs[ONE]) == ("failed", "search", "answer", "human")
    assert (runs[ONE]["failure_mode"], runs[ONE]["why"]) == ("invented", "Cites no article")
    assert verdict(runs[TWO]) == ("failed", "search", "answer", "derived")
    assert warnings == ""


def test_a_person_overrides_a_judge_and_a_judge_the_spans():
    runs, _ = search(f"{TWO},route,search,judge", f"{THREE},(start),route,", f"{THREE},route,search,judge", header=FULL)
    assert verdict(runs[TWO]) == ("failed", "route", "search", "judge")
    assert verdict(runs[THREE]) == ("failed", "(start)", "route", "human")


def test_the_later_prompt_stands_unless_it_gave_no_answer():
    rows = f"{TWO},route,search,judge,,1", f"{TWO},(start),route,judge,,2", f"{TWO},,,judge,unlabelled,3"
    assert search(*rows, header=FULL)[0][TWO]["first_failure"] == "route"


def test_not_a_failure_clears_the_pair():
    runs, _ = search(f"{TWO},,,,Not a failure", header=FULL)
    assert (*verdict(runs[TWO]), runs[TWO]["cause"]) == ("ok", None, None, "human", None)


def test_a_label_that_agrees_keeps_the_cause():
    assert search(f"{TWO},search,answer")[0][TWO]["cause"] == "error"


def test_labels_for_no_run_are_reported():
    runs, warnings = search(f"{ONE},route,search", "feedfacefeedface,route,search", ",route,search")
    assert len(runs) == 3
    assert "2 labels for no run in these traces: labels.csv, row 3 (feedfacefeedface); labels.csv, row 4" in warnings


@pytest.mark.parametrize("typed", [ONE.upper(), f"0x{ONE}", ONE[:8], ONE[1:], "01c0ffee-aaaa-aaaa-aaaa-aaaaaaaaaaaa"])
def test_an_id_as_other_tools_show_it(typed):
    assert search(f"{typed},route,search")[0][ONE]["source"] == "human"


def test_a_state_of_the_traces_need_not_be_in_the_config():
    Path("otel-handoff.toml").write_text("[states.answer]\n")
    assert search(f"{ONE},route,answer")[0][ONE]["last_success"] == "route"
    result = cli("matrix", "traces.jsonl", "--labels", write_csv("typo.csv", f"{ONE},route,anser"))
    assert result.exit_code == 2
    assert "typo.csv, row 2: the config has no state 'anser'; the nearest is 'answer'" in result.stderr


def test_with_no_config_a_state_in_no_trace_is_reported():
    _, warnings = search(f"{ONE},route,anser")
    assert "labels.csv, row 2: no run has the state 'anser'; the nearest is 'answer'" in warnings


def test_what_search_exports_reads_back():
    before, _ = search(f"{ONE},route,search,=1+1;@x", header=f"{HEADER},annotation_reason")
    Path("export").write_text(cli("search", "traces.jsonl", "--labels", "labels.csv", "--json").stdout)
    result = cli("search", "traces.jsonl", "--labels", "export", "--json")
    assert {run["run_id"]: run for run in json.loads(result.stdout)["runs"]} == before
    assert result.stderr == ""


def test_an_edited_row_that_is_still_marked_derived_is_reported():
    runs, warnings = search(f"{TWO},route,search,derived", header=FULL)
    assert runs[TWO]["first_failure"] == "answer"
    assert "set source to human" in warnings


def run_of(span, *states):
    steps = [Step(state, "agent", "", -1, 0, 1, "well", "(start)", "order") for state in states]
    return Run(run_id=f"{ONE}-{span:016x}" if span else ONE, trace_id=ONE, workflow="w", result="ok", steps=steps)


def failed(runs, *rows):
    warnings = []
    labels = read_labels([write_csv("labels.csv", *rows, header=FULL)], Config())
    labelled = list(apply_labels(runs, labels, warnings.append))
    assert sorted(run.run_id for run in labelled) == sorted(run.run_id for run in runs)
    return {run.run_id: run.source for run in labelled if run.result == "failed"}, warnings


@pytest.mark.parametrize("order", [1, -1])
def test_a_trace_id_fails_one_run_of_its_trace(order):
    label = f"{ONE},a,b"
    first, second, third = run_of(0, "a", "b"), run_of(2, "a", "b"), run_of(3, "a", "c")
    assert failed([first, second][::order], label) == ({ONE: "human"}, [])
    assert failed([second, third][::order], label) == ({second.run_id: "human"}, [])
    chosen, warnings = failed([second, run_of(4, "a", "b")][::order], label)
    assert chosen == {}
    assert "fits several runs; give the run id" in warnings[0]


def test_the_two_ids_of_one_run_are_one_run():
    run = run_of(2, "a", "b")
    rows = f"{ONE},a,b,human", f"{run.run_id},(start),a,judge"
    assert failed([run], *rows) == ({run.run_id: "human"}, [])
    assert [alone.source for alone in runs_from_labels(read_labels(["labels.csv"], Config()))] == ["human"]
    with pytest.raises(UserError, match="keep one"):
        failed([run], f"{ONE},a,b", f"{run.run_id},(start),a")


def test_runs_stream():
    labels = read_labels([write_csv("labels.csv", f"{ONE},a,b")], Config())
    runs = iter([run_of(0, "a", "b"), run_of(2, "a")])
    assert next(apply_labels(runs, labels)).result == "failed"
    assert len(list(runs)) == 1
