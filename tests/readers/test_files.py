"""Encodings, damage, folders and pipes."""

import codecs
import gzip
import io
import os
import sys
import threading

import pytest

from otel_handoff._errors import UnknownFormat, UnreadableInput
from otel_handoff._readers import file_blocks, reading
from otel_handoff._readers.read_limits import MAX_PROBLEMS
from tests.readers.helpers import WRITERS, failed_run, in_order, otlp_lines, read_paths, samples

GOOD = otlp_lines(failed_run())
LINES = GOOD.splitlines(keepends=True)
TEXT_SAMPLES = {name: data for name, data in samples().items() if "protobuf" not in name and "gzip" not in name}
SAVED_AS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "carriage returns": lambda text: text.replace("\n", "\r").encode(),
    "empty lines": lambda text: ("\n\n" + text.replace("\n", "\n \n")).encode(),
    "indented": lambda text: ("  " + text.replace("\n", "\n  ")).encode(),
    "pasted": lambda text: f"```json\n// from staging\n{text}\n```\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip in members": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()) + b"\0" * 9,
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(file_blocks, "BLOCK_BYTES", 200)
    monkeypatch.setattr(reading, "SNIFF_BYTES", 700)
    monkeypatch.setattr("otel_handoff._readers.streams.CHUNK_BYTES", 100)
    monkeypatch.setattr(reading, "CHUNK_BYTES", 100)


@pytest.mark.parametrize("way", SAVED_AS)
def test_how_a_file_was_saved_changes_nothing(way, read_bytes):
    for name, data in TEXT_SAMPLES.items():
        assert read_bytes(SAVED_AS[way](data.decode())) == read_bytes(data), name


def test_where_blocks_are_cut_changes_nothing(read_bytes, request):
    files = {name: data * 3 for name, data in samples().items() if name not in ("agent-inspect", "phoenix-columns")}
    files["damaged"] = GOOD + LINES[0][:-9] + b"\nwords\n" + GOOD + LINES[1][:18] + b"\n" + GOOD
    whole = {name: read_bytes(data) for name, data in files.items()}
    request.getfixturevalue("small_blocks")
    assert {name: read_bytes(data) for name, data in files.items()} == whole


def test_a_log_that_was_emptied_under_its_writer_begins_with_zeros(read_bytes):
    spans, read = read_bytes(b"\0" * 999 + GOOD)
    assert (spans, read.skipped) == (failed_run(), 1)


def test_files_with_marks_joined_end_to_end(read_bytes):
    spans, read = read_bytes(b"".join(codecs.BOM_UTF8 + line for line in LINES))
    assert (spans, read.skipped) == (failed_run(), 0)


@pytest.mark.parametrize("ending", [b"\n", b""], ids=["then a new line", "then the next writer's line"])
def test_a_line_cut_anywhere_loses_only_itself(ending, read_bytes):
    for length in [*range(1, 60), *range(60, len(LINES[1]) - 1, 7)]:
        spans, read = read_bytes(LINES[0] + LINES[1][:length] + ending + b"".join(LINES[2:]))
        assert [span.name for span in spans] == ["support", "writer", "chat", "lookup"], length
        assert read.skipped == 1
        assert "input.dat, line 2: " in read.problems[0]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"some words", "not JSON"),
        (b"\0" * 500, "not JSON"),
        (LINES[0][70:-1], "not JSON"),
        (b'{"level": "info"}', "JSON in no known trace format"),
        (b"[42]", "JSON in no known trace format"),
        (LINES[0][:-2] + b",}", "no comma before"),
        (LINES[0].replace(b'"code":2', b'"code":"BROKE"').strip(), "a status is none of"),
        (b'{"resourceSpans": "x"}', "Expected `array`"),
        (LINES[0].replace(b'"1750000000000000000"', b'"-5"').strip(), "a time is"),
        (b'{"resourceSpans":' + b"[" * 5000, "levels deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_skipped_counted_and_named(line, reason, read_bytes):
    spans, read = read_bytes(b"".join([*LINES[:2], b"\n", line, b"\n", *LINES[2:]]))
    assert (spans, read.skipped) == (failed_run(), 1)
    assert "input.dat, line 4: " in read.problems[0]
    assert reason in read.problems[0]


def test_every_bad_line_is_counted_and_the_first_are_named(read_bytes):
    _, read = read_bytes(GOOD + b'{"a":\nwords\n' * 500)
    assert (read.skipped, len(read.problems)) == (1000, MAX_PROBLEMS)


@pytest.mark.parametrize("name", ["otlp-array", "otlp-array-by-line", "otlp-back-to-back", "zipkin", "console"])
def test_a_file_that_breaks_off_keeps_its_whole_parts(name, read_bytes):
    data = WRITERS[name](failed_run())
    spans, read = read_bytes(data[:-60])
    assert (len(spans), read.skipped) == (4, 1)


def test_an_array_that_breaks_off_between_elements_is_noticed(read_bytes):
    spans, read = read_bytes(WRITERS["otlp-array-by-line"](failed_run())[:-1])
    assert (len(spans), read.skipped) == (5, 1)


@pytest.mark.parametrize("name", ["otlp-array", "otlp-back-to-back", "console", "console-array"])
def test_damage_inside_an_indented_document_counts_once(name, read_bytes):
    spans, read = read_bytes(WRITERS[name](failed_run()).replace(b'"name": "writer"', b'"name": "wri'))
    assert (len(spans), read.skipped) == (4, 1)


@pytest.mark.parametrize("name", ["protobuf", "protobuf-collector", "protobuf-delimited"])
def test_protobuf_that_breaks_off(name, read_bytes):
    spans, read = read_bytes(WRITERS[name](failed_run())[:-5])
    assert (len(spans), read.skipped) == (4, 1)
    assert read.problems[0].endswith("message 5: cut off or damaged protobuf")


def test_gzip_that_breaks_off_or_is_damaged(read_bytes):
    data = gzip.compress(b"".join(otlp_lines(failed_run(number)) for number in range(50)))
    spans, read = read_bytes(data[: len(data) // 2])
    assert (50 < len(spans) < 250, read.skipped) == (True, 1)
    assert read.problems[0].endswith(f"line {len(spans) + 1}: the gzip data is cut off")
    spans, read = read_bytes(data[:-8] + b"checksum")
    assert (len(spans), read.skipped) == (250, 1)


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (b"", UnreadableInput, "is empty"),
        (codecs.BOM_UTF8 + b" \r\n", UnreadableInput, "is empty"),
        (gzip.compress(b"", mtime=0), UnreadableInput, "is empty"),
        (b"[]", UnreadableInput, "holds no spans"),
        (b'{"data": null, "errors": [{"code": 404}]}', UnreadableInput, "holds no spans"),
        (b'{"resourceSpans": []}', UnreadableInput, "no spans"),
        (b'{"resourceMetrics": []}', UnreadableInput, "only logs, metrics"),
        (LINES[0][:90], UnreadableInput, "line 1: cut off"),
        (LINES[0][:9], UnreadableInput, "line 1: cut off"),
        (gzip.compress(GOOD, mtime=0)[:12], UnreadableInput, "gzip data is cut off"),
        (b"Dear diary\n", UnknownFormat, "no known trace format"),
        (b'{"name": "a package", "version": "1"}', UnknownFormat, "no known trace format"),
        (b'{"level": "info", "traceId": "ab"}\n', UnknownFormat, "no known trace format"),
        (bytes(range(256)) * 4, UnknownFormat, "no known trace format"),
        (b"trace,last_success_state,first_failure_state\n", UnknownFormat, "--labels"),
        (b"id,traceId,name\n", UnknownFormat, "CSV"),
        (b"PK\x03\x04", UnknownFormat, "unpack"),
        (b"\0\0\1\x09\x28\xb5\x2f\xfd", UnknownFormat, "Zstandard"),
        (b"\0\0\0\x09\x28\xb5\x2f\xfd", UnknownFormat, "Zstandard"),
    ],
    ids=lambda value: value[:16] if isinstance(value, bytes) else "",
)
def test_a_file_with_no_traces_is_named_in_one_line(data, error, words, read_bytes):
    with pytest.raises(error, match=words) as raised:
        read_bytes(data)
    assert "input.dat" in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_refused_before_any_is_read(tmp_path):
    with pytest.raises(UnreadableInput, match=r"gone\\n.json': no such file"):
        reading.Reading([str(tmp_path), str(tmp_path / "gone\n.json")])


@pytest.fixture
def folder(tmp_path):
    """Everything but traces."""
    for name, data in {
        "report.html": b'<!doctype html>\n<script>\n{"traceId": "a",\n</script>',
        "labels.csv": b"trace,last_success_state,first_failure_state\n",
        "labels.jsonl": b'{"trace_id": "a", "last_success_state": "x"}\n',
        "otel-handoff.toml": b'[states."batches"]\n',
        "app.log": b'{"traceId": "a", "level": "info"}\nwords\n',
        "just-opened.jsonl": b"",
        ".hidden.jsonl": GOOD,
        "node_modules/fixture.json": GOOD,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe")
    return tmp_path


def test_a_folder_is_searched_and_other_files_are_passed_over(folder):
    (folder / "deep/er").mkdir(parents=True)
    (folder / "deep/er/a").write_bytes(b"".join(LINES[:2]))
    (folder / "b.txt").write_bytes(WRITERS["protobuf"](failed_run()[2:]))
    spans, read = read_paths(folder)
    assert (in_order(spans), read.files, read.skipped) == (in_order(failed_run()), 2, 0)


@pytest.mark.parametrize("data", [LINES[0][:5], LINES[0][:200], gzip.compress(GOOD)[:12], b"\0" * 99], ids=len)
def test_a_damaged_trace_file_in_a_folder_counts(data, folder):
    (folder / "good.jsonl").write_bytes(GOOD)
    (folder / "bad.jsonl").write_bytes(data)
    spans, read = read_paths(folder)
    assert (len(spans), read.skipped) == (5, 1)
    assert "bad.jsonl" in read.problems[0]


def test_a_folder_with_no_traces(folder):
    with pytest.raises(UnknownFormat, match=folder.name):
        read_paths(folder)
    (folder / "empty").mkdir()
    with pytest.raises(UnreadableInput, match="empty: no trace files"):
        read_paths(folder / "empty")


def test_a_file_that_is_rotated_away_while_its_folder_is_read(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(GOOD)
    spans, read = read_paths(tmp_path, progress=lambda *_: (tmp_path / "b").unlink())
    assert (len(spans), read.skipped) == (5, 0)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(GOOD + b"{"))))
    spans, read = read_paths("-")
    assert (spans, read.problems) == (failed_run(), ["standard input, line 6: cut off or damaged JSON"])


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(GOOD,), daemon=True).start()
    assert read_paths(pipe)[0] == failed_run()


def test_progress_rises_to_the_size_on_disk(tmp_path, small_blocks):
    (tmp_path / "a").write_bytes(GOOD * 3)
    (tmp_path / "b").write_bytes(gzip.compress(GOOD))
    seen = []
    read_paths(tmp_path, progress=lambda *both: seen.append(both))
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert (len(seen) > 5, seen[-1]) == (True, (size, size))
    assert seen == sorted(seen)
