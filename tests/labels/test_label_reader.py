"""Label files as people really save them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_handoff._config import Config, load_config
from otel_handoff._errors import UserError
from otel_handoff._labels import label_reader, tables, text
from otel_handoff._labels.apply import runs_from_labels
from otel_handoff._labels.label_reader import read_labels
from tests.labels.helpers import HEADER, SUPPORT, cli, write_csv

CONFIG = load_config(SUPPORT / "otel-handoff.toml")
CLEAN = f"{HEADER},annotation_reason\n1,chitchat,supervisor/routing,Café\n2,(start),chitchat,Rude\n"
ROWS = [
    {"trace": 1, "last_success_state": "chitchat", "first_failure_state": "supervisor/routing", "reason": "Café"},
    {"trace": 2, "last_success_state": "(start)", "first_failure_state": "chitchat", "reason": "Rude"},
]
QUICK = settings(derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))


def read(content, config=CONFIG, warn=None):
    Path("labels").write_bytes(content if isinstance(content, bytes) else content.encode())
    runs = runs_from_labels(read_labels(["labels"], config), warn)
    return [(run.run_id, run.last_success, run.first_failure, run.why, run.source) for run in runs]


def test_the_published_matrix():
    result = cli("matrix", "--labels", SUPPORT / "labels.csv", "--config", SUPPORT / "otel-handoff.toml", "--json")
    matrix = json.loads(result.stdout)
    assert matrix["runs"]["failed"] == 55
    assert [matrix["row_totals"][state] for state in CONFIG.states] == [10, 12, 18, 10, 1, 0, 2, 0, 2, 0]
    assert [matrix["column_totals"][state] for state in CONFIG.states] == [9, 9, 2, 25, 0, 3, 3, 2, 0, 2]
    hottest = matrix["cells"][0]
    assert (hottest["from"], hottest["to"]) == ("troubleshoot/knowledge", "troubleshoot/reasoning")
    assert (hottest["failures"], hottest["transitions"]) == (18, None)
    assert [stream["failures"] for stream in matrix["workstreams"]] == [18, 11, 4, 4, 3]


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows": CLEAN.encode("cp1252"),
    "UTF-8 with a row from Windows": CLEAN.encode() + "# „groß“\n".encode("cp1252"),
    "title": '[Draft] Review of "week 3, all teams\n,,,\n' + CLEAN,
    "spaces": CLEAN.replace(",", " ,\u00a0").replace("Rude", "\u200bRude "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,\n"),
    "header spelling": CLEAN.replace(HEADER, "Trace ID,Last Success State (required),firstFailureState"),
    "from and to": CLEAN.replace(HEADER, "id,From,To"),
    "state spelling": CLEAN.replace("supervisor/routing", "Supervisor / Routing").replace("(start)", "(START)"),
    "ids as floats": CLEAN.replace("\n1,", "\n1.0,"),
    "two files joined": CLEAN + "\ufeff" + CLEAN,
    "comments": "# week 3\n" + CLEAN + "# 3,chitchat,chitchat\n",
    "Markdown": "".join(f"| {line} |\n" for line in CLEAN.replace("\n", "\n---,---\n", 1).replace(",", "|").split()),
    "JSON": json.dumps(ROWS, indent=2),
    "JSON under a key": json.dumps({"labels": ROWS}),
    "JSON in a fence": f"```json\n// from the review\n{json.dumps(ROWS, indent=1)}\n```\n",
    "JSON Lines": "\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-16"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_labels(content):
    assert read(content) == [
        ("1", "chitchat", "supervisor/routing", "Café", "human"),
        ("2", "(start)", "chitchat", "Rude", "human"),
    ]


MISTAKES = [
    (CLEAN + "3,chitchat,supervisor/ruoting\n", 2, "row 4: the config has no state 'supervisor/ruoting'"),
    (CLEAN + "3,chitchat,reasoning\n", 2, "the nearest is 'troubleshoot/reasoning'"),
    (CLEAN + "1,chitchat,chitchat\n", 2, "row 4: trace 1 is labelled 'chitchat -> chitchat' here, but"),
    (CLEAN + "3,,chitchat\n", 2, "row 4: last_success_state is empty; write (start)"),
    (CLEAN + "3,chitchat\n", 2, "row 4: first_failure_state is empty"),
    (CLEAN + "3,chitchat,chitchat,slow, rude\n", 2, "row 4: it has more cells than the header"),
    (CLEAN + '3,chitchat,chitchat,"slow\n4,chitchat,chitchat\n', 2, "row 4: a quotation mark is opened and never"),
    (CLEAN + "1.23457E+31,chitchat,chitchat\n", 2, "a spreadsheet has rounded the id"),
    (CLEAN + f"3,chitchat,{'x' * 501}\n", 2, "longer than 500 characters"),
    (f"{HEADER},source\n1,chitchat,chitchat,ana\n", 2, "source is 'ana', but must be one of human, judge"),
    (f"{HEADER},result\n1,chitchat,chitchat,ok\n", 2, "result is 'ok', yet first_failure_state is filled in"),
    (f"{HEADER},label_format\n1,chitchat,chitchat,2\n", 2, "label_format is '2'"),
    (f"{HEADER},first failure\n", 2, "two columns both mean first_failure_state"),
    ("trace,last_success_state,failed\n", 2, "the header has no column first_failure_state"),
    ('[{"from": "chitchat", "to": ["a"]}]', 2, "entry 1: first_failure_state must be text, not a list"),
    ('{"from": "chitchat", "to": "chitchat"}\n7\n', 2, "line 2: expected an object"),
    ('[{"from": "chitchat", "to": "chitchat"},\n]', 3, "not valid JSON"),
    ('{"from": "chitchat", "to": "chitchat"}\n{"from": ', 3, "line 2: not valid JSON: it ends too early"),
    (" \n", 3, "the label file is empty"),
    ("name,age\nAna,30\n", 4, "found no header row"),
    ('{"resourceSpans": []}', 4, "this is not a label"),
    (b"PK\x03\x04\x14\0", 4, "save the sheet as CSV"),
    (b"\x89PNG\r\n\x1a\n\0\0", 4, "not a text file"),
]


@pytest.mark.parametrize(("content", "code", "message"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_one_line_that_names_its_place(content, code, message):
    Path("mine.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = cli("matrix", "--labels", "mine.csv", "--config", SUPPORT / "otel-handoff.toml")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert result.stderr.startswith("Error: mine.csv")
    assert message in result.stderr


@pytest.mark.parametrize("path", ["missing.csv", "."])
def test_a_file_that_cannot_be_opened(path):
    result = cli("matrix", "--labels", path)
    assert result.exit_code == 3
    assert f"{path}: cannot read the label file" in result.stderr


def test_two_files_of_one_source_may_not_differ():
    paths = [write_csv("a.csv", "AB,route,search"), write_csv("b.csv", "0xab,route,answer")]
    with pytest.raises(UserError, match=r"b\.csv, row 2: .* in a\.csv, row 2"):
        read_labels(paths, Config())


def test_rows_with_no_usable_id_each_count():
    assert len(read(f"{HEADER}\n,a,b\n,a,b\n#REF!,a,b\n#REF!,a,c\n", Config())) == 4


def test_a_row_not_yet_filled_in_is_reported():
    warnings = []
    assert len(read(CLEAN + "3,,\n", warn=warnings.append)) == 2
    assert warnings == ["1 label without a pair: labels, row 4 (3)"]


def test_with_no_config_the_commonest_spelling_stands():
    assert {run[2] for run in read(f"{HEADER}\n1,a,Writer\n2,a,writer\n3,a,writer\n", Config())} == {"writer"}


def test_a_name_that_the_config_merges_counts_as_its_state():
    config = load_config({"states": {"knowledge": {"match": ["retrieve*"]}, "writer": {}}})
    assert read(f"{HEADER}\n1,retrieve_faq,writer\n", config)[0][1] == "knowledge"


PIECES = [*',;\t|"\r\n#{}[]:\\\0\ufeff', HEADER, "chitchat", "result", "ok", '"to":', '"from":', "null", "\\ud800", "1"]


@QUICK
@given(
    st.sampled_from(list(SAME.values())),
    st.lists(
        st.tuples(
            st.integers(0, 250), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from(PIECES).map(str.encode)
        )
    ),
)
def test_damage_gives_labels_or_a_message(content, edits):
    data = content if isinstance(content, bytes) else content.encode()
    for position, length, piece in edits:
        data = data[:position] + piece + data[position + length :]
    try:
        runs = read(data)
    except UserError as error:
        assert str(error).startswith("labels")
    else:
        assert {state for run in runs for state in run[1:3]} <= {*CONFIG.states, "(start)", None}


OVERSIZED = {
    "file": (lambda: b"x" * (text.MAX_FILE_BYTES + 1), "at most 64 MiB"),
    "line": (lambda: HEADER.encode() + b"\n" + b"," * 30_000_000, "longer than 131,072 characters"),
    "cell": (lambda: HEADER.encode() + b'\n1,a,"' + b"xxxxx\n" * 1_000_000, "a cell is longer than"),
    "nesting": (lambda: b"[" * 1_000_000, "nested too deeply"),
    "values": (lambda: b"[" + b"[]," * tables.MAX_JSON_VALUES, "at most 3,000,000 JSON values"),
    "rows": (lambda: HEADER.encode() + b"\n1,a,b" * 1_900_000, "at most 100,000 labels"),
    "empty rows": (lambda: HEADER.encode() + b"\n" * 50_000_000, "at most 2,000,000 lines"),
}
UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from otel_handoff._config import Config
from otel_handoff._errors import UnreadableInput
from otel_handoff._labels.label_reader import read_labels
for path in sys.argv[1:]:
    try:
        print(len(read_labels([path], Config())))
    except UnreadableInput as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_input_past_a_limit_is_refused_under_a_memory_cap():
    for name, (content, _) in OVERSIZED.items():
        Path(name).write_bytes(content())
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *OVERSIZED], capture_output=True, text=True)
    for name in OVERSIZED:
        Path(name).unlink()
    assert done.returncode == 0, done.stderr
    for line, (name, (_, message)) in zip(done.stdout.splitlines(), OVERSIZED.items(), strict=True):
        assert line.startswith(name)
        assert message in line


def test_the_limit_on_labels_spans_the_files(monkeypatch):
    monkeypatch.setattr(label_reader, "MAX_LABELS", 2)
    first, second = write_csv("a.csv", "1,a,b", "2,a,b"), write_csv("b.csv", "3,a,b")
    assert len(read_labels([first], Config())) == 2
    with pytest.raises(UserError, match="at most 2 labels"):
        read_labels([first, second], Config())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("last_success_state", '"Last success\nstate"').replace(
            "annotation_reason", '"Annotation\nreason"'
        ),
        'Failures on the 5" screen\n' + CLEAN,
        "Run," + CLEAN.replace("\n1,", "\nnightly,1,").replace("\n2,", "\nnightly,2,"),
        CLEAN.replace("trace", "Run", 1),
    ],
    ids=["wrapped headings", "a quote in the title", "a column of one's own called Run", "Run as the id"],
)
def test_headings_of_a_real_sheet(content):
    assert read(content) == read(CLEAN)


def test_a_matrix_is_no_label_file():
    Path("cells.csv").write_text(cli("matrix", "--labels", SUPPORT / "labels.csv", "--csv").stdout, encoding="utf-8")
    assert cli("matrix", "--labels", "cells.csv").exit_code == 4
