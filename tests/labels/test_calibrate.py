"""Agreement between two sets of labels."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score

from otel_handoff._config import Config
from otel_handoff._labels.calibration import agreement, uncalibrated
from otel_handoff._labels.label_reader import read_labels
from tests.labels.helpers import HEADER, SUPPORT, cli, trace_id, write_csv, write_traces

JUDGED = f"{HEADER},source,model,prompt_version,result"


def calibrate(*arguments):
    result = cli("calibrate", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def write_pairs(path, pairs, tail=""):
    rows = [f"{number},{last},{first}{tail}" for number, (last, first) in enumerate(pairs)]
    return write_csv(path, *rows, header=JUDGED)


@pytest.mark.parametrize("noise", [0.1, 0.5, 1])
def test_the_arithmetic_is_scikit_learns(noise):
    random = Random(1)
    truth = [(random.choice("abc"), random.choice("wwwxyz")) for _ in range(120)]
    other = [
        tuple(
            random.choice(states) if random.random() < noise else state
            for state, states in zip(pair, ("abd", "vwx"), strict=True)
        )
        for pair in truth
    ]
    report = calibrate(write_pairs("a.csv", truth), write_pairs("b.csv", other))
    views = [(report["pair"], "".join), (report["last_success"], min), (report["first_failure"], max)]
    views += [(row, lambda pair, state=row["state"]: pair[1] == state) for row in report["states"]]
    assert (report["n"], len(report["states"])) == (120, 5)
    for scores, view in views:
        left, right = list(map(view, truth)), list(map(view, other))
        assert scores["agreement"] == pytest.approx(accuracy_score(left, right))
        assert scores["kappa"] == pytest.approx(cohen_kappa_score(left, right))
        assert scores["kappa_interval"][0] <= scores["kappa"] <= scores["kappa_interval"][1]


@pytest.mark.parametrize(("n", "kappa"), [(30, 0.9), (30, 0.3), (100, 0.6)])
def test_kappas_interval_holds_the_true_value(n, kappa):
    """A labeller who copies with probability k, and otherwise draws from the same shares, has a kappa of k."""
    random = Random(2)

    def draw():
        return random.choices("abcde", (8, 4, 2, 1, 1))[0]

    held = 0
    for _ in range(500):
        table = Counter((truth := draw(), truth if random.random() < kappa else draw()) for _ in range(n))
        low, high = agreement(table)["kappa_interval"]
        held += low <= kappa <= high
    assert 0.92 <= held / 500 <= 0.99


def test_the_gate():
    truth = write_pairs("a.csv", ["ab", "ab", "ac", "ac"])
    other = write_pairs("b.csv", ["ab", "ab", "ac", "ab"])
    assert cli("calibrate", truth, other, "--min-kappa", 0.5).exit_code == 0
    failed = cli("calibrate", truth, other, "--min-kappa", 0.51, "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["pair"]["kappa"]) == (1, 0.5)
    assert cli("calibrate", truth, other, "--min-kappa", "nan").exit_code == 2


def test_one_pair_throughout_has_no_kappa_and_passes_no_gate():
    same = write_pairs("a.csv", ["ab", "ab"])
    assert calibrate(same, same)["pair"]["kappa"] is None
    result = cli("calibrate", same, same, "--min-kappa", 0)
    assert result.exit_code == 1
    assert "undefined" in result.stderr


def test_a_file_agrees_with_itself_within_an_interval():
    pair = calibrate(SUPPORT / "labels.csv", SUPPORT / "labels.csv")["pair"]
    assert (pair["agreement"], pair["kappa"]) == (1, 1)
    assert 0.9 < pair["kappa_interval"][0] < 0.95


def test_confusions_runs_prompts_and_what_was_left_out():
    truth = write_csv("a.csv", "1,a,b", "2,a,b", "3,a,c", "4,a,c", "5,a,c")
    other = write_csv(
        "b.csv",
        *(f"{number},a,b,judge,m,1" for number in (1, 2, 3)),
        *("1,a,[red]\x1b[2J,judge,m,2", "2,a,[red]\x1b[2J,judge,m,2", "3,,,judge,m,2,ok"),
        *("4,,,judge,m,2,unlabelled", "9,a,b,judge,m,2"),
        header=JUDGED,
    )
    report = calibrate(truth, other)
    assert report["n"] == 3
    assert report["left_out"] == {"only_reference": 1, "only_other": 1, "unlabelled": 1}
    assert [(row["reference"]["to"], row["runs"]) for row in report["confusions"]] == [("b", 2), ("c", 1)]
    assert [row["run_id"] for row in report["disagreements"]] == ["1", "2", "3"]
    prompts = [(row["version"], row["n"], row["unlabelled"], row["pair"]["agreement"]) for row in report["prompts"]]
    assert prompts == [("1", 3, 0, 2 / 3), ("2", 3, 1, 0)]
    shown = cli("calibrate", truth, other).stdout
    assert "a -> [red]\\x1b[2J" in shown
    assert "not a failure" in shown


def test_one_file_with_both_sources_is_not_held_against_itself():
    both = write_csv("a.csv", "1,a,b", "2,a,c", "1,a,b,judge", "2,a,b,judge", "3,a,b,judge", header=JUDGED)
    report = calibrate(both, both)
    assert (report["n"], report["pair"]["agreement"]) == (2, 0.5)


def test_labels_against_derived_pairs():
    traces = write_traces("traces.jsonl", "broken", "broken", "ok", "waiting", "ok")
    pairs = "search,answer", "route,search", "route,search", "route,search"
    report = calibrate(write_csv("a.csv", *(f"{trace_id(n)},{pair}" for n, pair in enumerate(pairs, 1))), traces)
    assert (report["n"], report["pair"]["agreement"]) == (3, 1 / 3)
    assert report["left_out"] == {"only_reference": 0, "only_other": 1, "unlabelled": 1}


def test_states_from_traces_need_not_be_in_the_config():
    Path("otel-handoff.toml").write_text("[states.writer]\n")
    judged = write_csv("b.csv", "1,research,writer,2026-03-01T10:00:00Z", header=f"{HEADER},labelled_at")
    assert calibrate(write_csv("a.csv", "1,research,writer"), judged)["n"] == 1
    assert "no state 'writter'" in cli("calibrate", write_csv("a.csv", "1,research,writter"), judged).stderr


def test_a_label_is_no_evidence_about_the_side_that_it_saw():
    traces = write_traces("traces.jsonl", *["broken"] * 4)
    seen = ["judge", "judge", "derived", "nobody"]
    rows = [f"{trace_id(n)},search,answer,{who}" for n, who in enumerate(seen, 1)]
    people = write_csv("a.csv", *rows, header=f"{HEADER},suggested_by")
    judged = write_csv("b.csv", *(f"{trace_id(n)},route,search,judge,m,1" for n in (1, 2, 3, 4)), header=JUDGED)
    for sides, left_out in (((people, judged), 2), ((judged, people), 2), ((people, traces), 1), ((people, people), 3)):
        report = calibrate(*sides)
        assert (report["n"], report["left_out"]["suggested"]) == (4 - left_out, left_out)
    assert calibrate(people, judged)["prompts"][0]["n"] == 2
    assert "2 labelled with the suggestion in view" in cli("calibrate", people, judged).stdout
    more = write_csv("c.csv", "9,a,b,judge,m,1", header=JUDGED)
    assert "labelled 2 of its runs" in uncalibrated(read_labels([people, judged, more], Config()))


@pytest.mark.parametrize(
    ("mode", "day", "blind", "compared"),
    [("tone", 3, "", 1), ("rude", 3, "", 3), ("tone", 1, "", 3), ("tone", 3, "yes", 3)],
    ids=["copied", "own words", "before the judge", "blind"],
)
def test_the_first_releases_labels_are_left_out_if_they_copy_the_judge(mode, day, blind, compared):
    header = f"{HEADER},failure_mode,labelled_at,source,blind"
    rows = (f"{n},a,{first},{mode},2026-03-0{day}T10:00:00Z,human,{blind}" for n, first in enumerate("bc"))
    people = write_csv("a.csv", *rows, "2,a,b", header=header)
    judged = write_csv("b.csv", *(f"{n},a,b,tone,2026-03-02T10:00:00Z,judge" for n in range(3)), header=header)
    assert calibrate(people, judged)["n"] == compared


def test_mistakes():
    truth = write_csv("a.csv", "1,a,b")
    Path("cut.json").write_text('[{"from": "a", "to": ')
    for other, code, message in (
        (write_csv("b.csv", "2,a,b"), 2, "No run has an answer in both"),
        ("missing.csv", 3, "missing.csv"),
        ("cut.json", 3, "cut.json, line 1: not valid JSON"),
    ):
        result = cli("calibrate", truth, other)
        assert (result.exit_code, result.stderr.count("\n")) == (code, 1)
        assert message in result.stderr


@pytest.mark.parametrize(
    ("by_people", "expected"),
    [
        ([], "people have labelled 0 of its runs"),
        (["ab", "ac"] * 14, "people have labelled 28 of its runs"),
        (["ab", "ac"] * 15, None),
        (["ab", "ab", "ac"] * 10, "agrees poorly with people: kappa is 0.00 on 30 runs"),
        (["ad"] * 40, None),
    ],
    ids=["none", "too few", "enough", "poor", "all overridden"],
)
def test_the_warning_about_an_unchecked_judge(by_people, expected):
    paths = [write_pairs("judge.csv", ["ab", "ac"] * 20, ",judge,m,1"), write_pairs("people.csv", by_people)]
    warning = uncalibrated(read_labels(paths, Config()))
    assert expected in warning if expected else warning is None
    assert uncalibrated(read_labels(paths[1:], Config())) is None
