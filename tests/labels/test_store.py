"""The file that `label` and `judge` write."""

import errno
import os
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
    return [replace(found, place="", time="", declared=False) for found in read_labels([name], Config())]


@pytest.mark.parametrize("name", FORMS)
def test_an_answer_is_added_changed_and_removed_across_sittings(name):
    file = opened(name)
    for answer in (label("1"), label("2"), label("1", source="judge", model="m")):
        file.save(answer)
    opened(name).save(label("1", "c", blind=True))
    assert stored(name) == [label("2"), label("1", source="judge", model="m"), label("1", "c", blind=True)]
    for answer in stored(name):
        file.remove(answer)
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
