"""The file that `label` and `judge` write."""

import csv
import errno
import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from otel_handoff._config import Config
from otel_handoff._errors import UserError
from otel_handoff._labels.label import Label
from otel_handoff._labels.label_reader import read_labels
from otel_handoff._labels.store import LabelFile, one_line
from tests.labels.helpers import HEADER, saved

SAMPLES = Path(__file__).with_name("samples")
FORMS = ["labels.csv", "labels.json", "labels.jsonl"]


def label(trace, first="b", **more):
    return Label(trace=trace, last_success="a", first_failure=first, **more)


def opened(name="labels.csv", warn=pytest.fail):
    return LabelFile(Path(name), warn)


def stored(name="labels.csv"):
    return [
        replace(found, place="", time="", declared=False, states_mode=False) for found in read_labels([name], Config())
    ]


@pytest.mark.parametrize("name", FORMS)
def test_an_answer_is_added_changed_and_removed_across_sittings(name):
    file = opened(name)
    for answer in (label("1"), label("2"), label("1", source="judge", model="m")):
        file.save(answer)
    opened(name).save(label("1", "c", blind=True))
    assert stored(name) == [label("1", "c", blind=True), label("2"), label("1", source="judge", model="m")]
    for answer in stored(name):
        file.exchange([answer], [])
    assert stored(name) == []
    assert os.listdir() == [name]


@pytest.mark.parametrize("name", FORMS)
def test_files_of_format_1_still_read(name):
    assert stored(SAMPLES / name) == [
        label("4bf92f3577b34da6a3ce929d0e0e4736", failure_mode="=tone", reason='Said "no", in café', blind=True),
        Label(trace="0af7651916cd43dd8448eb211c80319c", result="ok"),
        label(
            "5b8efff798038103d269b633813fc60c", source="judge", model="m", prompt_version="1", prompt_hash="sha256:0"
        ),
        Label(trace="9c1185a5c5e9fc54612808977ee8f548", result="unlabelled", source="judge", model="m"),
    ]


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.sampled_from("=+-@'\",;|\t\r\n #é\0\u200b\ue000a") | st.characters()), st.sampled_from(FORMS))
def test_any_reason_reads_back(text, name):
    Path(name).unlink(missing_ok=True)
    answer = label("1", "-b", reason=one_line(text, 100))
    opened(name).save(answer)
    assert stored(name) == [answer]


def test_no_cell_runs_as_a_formula():
    opened().save(label("1", "+b", failure_mode="@SUM(A1)", reason='=HYPERLINK("x")'))
    (row,) = saved("labels.csv")
    assert [cell for cell in row.values() if cell.startswith(tuple("=+-@"))] == []


def test_a_sheet_with_more_in_it_is_copied_before_it_is_rewritten():
    sheet = f"Week 3\n{HEADER},owner\n1,a,b,support team\n"
    Path("labels.csv").write_text(sheet)
    warnings = []
    file = opened(warn=warnings.append)
    file.save(label("2"))
    file.save(label("2", "c"))
    assert stored() == [label("1"), label("2", "c")]
    assert Path("labels.csv.1.bak").read_text() == sheet
    assert len(warnings) == 1


@pytest.mark.parametrize("name", FORMS)
def test_a_file_of_the_first_release_is_added_to_with_no_copy(name):
    before = stored(shutil.copy(SAMPLES / name, name))
    opened(name).save(label("9", suggested_by="judge", first_span="span 0a"))
    assert stored(name) == [*before, label("9", suggested_by="judge", first_span="span 0a")]
    assert os.listdir() == [name]


def test_the_users_own_columns_stay_with_their_rows():
    rows = "1;Ana;a;b;-5;=A1;;loose\n2;Bo;a;b;;;;\n3;;a;b;;;;\n"
    Path("labels.csv").write_text(f"id;Owner;from;to;score;score;;\n{rows}")
    file = opened(warn=[].append)
    file.save(label("1", "c"))
    file.exchange([label("2")], [])
    file.exchange([label("3")], [])
    opened().save(label("4"))
    with open("labels.csv", encoding="utf-8-sig", newline="") as sheet:
        assert [[row[0], row[2], *row[13:]] for row in csv.reader(sheet)] == [
            ["trace", "first_failure_state", "Owner", "score", "score", ""],
            ["1", "c", "Ana", "-5", "=A1", "loose"],
            ["2", "", "Bo", "", "", ""],
            ["4", "b", "", "", "", ""],
        ]


@pytest.mark.parametrize("name", FORMS[1:])
def test_the_users_own_keys_keep_their_types(name):
    own = {"score": 1.5, "seen": True, "by": {"team": ["a", 2]}}
    Path(name).write_text(json.dumps([{"trace": 1, "from": "a", "to": "b", **own}]))
    opened(name, warn=[].append).save(label("1", "c"))
    row = json.loads(Path(name).read_text().strip("[]\n"))
    assert (row["trace"], row["first_failure_state"], {key: row[key] for key in own}) == ("1", "c", own)


def test_two_writers_lose_nothing():
    def write(name):
        file = opened()
        for number in range(10):
            file.save(label(f"{name}{number}", "first thought"))
            file.save(label(f"{name}{number}"))

    threads = [threading.Thread(target=write, args=(name,)) for name in "xy"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [found.first_failure for found in stored()] == ["b"] * 20


@pytest.mark.parametrize("trace", ["1", "2"], ids=["rewriting", "appending"])
def test_a_full_disk_leaves_the_file_as_it_was(trace, monkeypatch):
    file = opened()
    file.save(label("1"))
    before = Path("labels.csv").read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        file.save(label(trace, "c"))
    assert (Path("labels.csv").read_bytes(), os.listdir()) == (before, ["labels.csv"])
    file.save(label("3"))
    assert stored() == [label("1"), label("3")]


def test_a_file_that_holds_something_else_is_left_alone():
    Path("traces.jsonl").write_text('{"resourceSpans": []}\n')
    for name in ("traces.jsonl", "labels.xlsx", "nowhere/labels.csv"):
        with pytest.raises(UserError, match=name):
            opened(name)
    assert Path("traces.jsonl").read_text() == '{"resourceSpans": []}\n'
