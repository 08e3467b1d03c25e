"""The labelling page's server: what it shows, what it saves and whom it refuses."""

import json
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from msgspec.structs import replace

from otel_handoff._labels.page import detail
from otel_handoff._labels.page.server import MAX_REQUEST_BYTES, LabelServer
from tests.labels.helpers import HEADER, chat, cli, edit_file, saved, serving, spans, trace_id, write_csv, write_traces

PAIR = {"result": "failed", "last_success": "route", "first_failure": "search"}


def client(url):
    address, token = url.strip().split("/#")
    return httpx.Client(base_url=address, headers={"X-Token": token}, trust_env=False, verify=False, timeout=60)


@pytest.fixture
def page(monkeypatch):
    """Runs the command up to the point where it serves, and gives a client of a server with its worklist."""
    write_traces("traces.jsonl", "ok", "waiting", "broken", "waiting")

    def page(*options):
        worklists = []
        with monkeypatch.context() as patch:
            patch.setattr(LabelServer, "serve_forever", lambda server: worklists.append(server.worklist))
            result = cli("label", "traces.jsonl", *options)
        assert result.exit_code == 0, result.stderr
        return stack.enter_context(client(stack.enter_context(serving(LabelServer(*worklists))).url))

    with ExitStack() as stack:
        yield page


def order(web):
    return [int(run["id"][:2], 16) for run in web.get("/api/runs").json()["runs"]]


def test_waiting_runs_come_first_and_answered_ones_last(page):
    web = page()
    assert order(web) == [4, 2, 3, 1]
    web.post("/api/runs/0", json=PAIR)
    assert order(page()) == [2, 3, 1, 4]
    assert order(page("--select", "failed", "--limit", 2)) == [2, 3]


def test_the_suggestion_is_the_judges_else_the_derived_pair(page):
    judged = write_csv("judge.csv", f"{trace_id(4)},(start),route,judge,tiny", header=f"{HEADER},source,model")
    web = page("--labels", judged)
    suggestions = [web.get(f"/api/runs/{index}").json()["suggestion"] for index in range(4)]
    assert [(found["by"], found["result"], found["first_failure"]) for found in suggestions] == [
        ("The spans", "failed", ""),
        ("The judge tiny", "failed", "route"),
        ("The spans", "failed", "answer"),
        ("The spans", "ok", ""),
    ]


def test_a_blind_sample_is_seeded_and_tells_nothing(page):
    write_traces("traces.jsonl", *["waiting", "ok", "broken"] * 10)
    rows = [f"{trace_id(number)},route,search,judge,Hidden reason" for number in range(1, 21)]
    options = "--blind", "--limit", 8, "--labels", write_csv("judge.csv", *rows, header=f"{HEADER},source,why")
    web = page(*options)
    sample = order(web)
    assert len(sample) == 8 and max(sample) <= 20 and sample not in (sorted(sample), sorted(sample, reverse=True))
    told = json.dumps([web.get(path).json() for path in ("/api/runs", *(f"/api/runs/{n}" for n in range(8)))])
    assert not any(word in told for word in ("Hidden", "judge", "waiting", "failed", "helpful", '"after": "'))
    web.post("/api/runs/0", json=PAIR)
    assert saved("labels.csv")[0]["blind"] == "yes"
    assert order(page(*options)) == sample
    assert order(page(*options, "--seed", 1)) != sample


def test_a_label_from_another_file_is_not_contradicted(page):
    web = page("--labels", write_csv("theirs.csv", f"{trace_id(1)},search,answer"))
    response = web.post("/api/runs/3", json=PAIR)
    assert response.status_code == 409
    assert "theirs.csv, row 2" in response.json()["error"]


def test_a_label_under_a_short_id_is_replaced(page):
    write_csv("labels.csv", f"{trace_id(1)[:8]},search,answer")
    page("--labels", "labels.csv").post("/api/runs/3", json=PAIR)
    assert [(row["trace"], row["first_failure_state"]) for row in saved("labels.csv")] == [(trace_id(1), "search")]


def test_content_is_shown_as_an_outline(page):
    run = spans(1)
    run[0].attributes["output.value"] = json.dumps({"hits": [{"id": 7, "text": "One\nTwo"}], "note": "", "tags": []})
    run[0].attributes["output.mime_type"] = "application/json"
    write_traces("traces.jsonl", run)
    shown = page().get("/api/runs/0").json()["rows"][1]["output"]
    assert shown == 'hits:\n  - id: 7\n    text:\n      One\n      Two\nnote: ""\ntags: []'


def test_a_huge_run_is_cut_and_says_so(page, monkeypatch):
    monkeypatch.setattr(detail, "MAX_STEPS_SHOWN", 10)
    write_traces("traces.jsonl", spans(1, states=["a"] * 10 + ["rare"] + ["a"] * 10, text="x " * 6000))
    run = page().get("/api/runs/0").json()
    assert (len(run["rows"]), run["steps_left_out"]) == (12, 11)
    assert "rare" in [row["state"] for row in run["rows"] if "step" in row]
    assert "characters left out" in run["rows"][1]["input"] and "characters left out" in run["request"]
    assert (run["is_cut"], [part["gap"] for part in run["parts"] if "gap" in part]) == (
        True,
        ["5 steps left out", "6 steps left out"],
    )
    whole = page().get("/api/runs/0?full=1")
    assert (whole.json()["is_cut"], len(whole.json()["parts"]), "left out" in whole.text) == (False, 21, False)


def test_a_client_of_the_first_release_cannot_overwrite_what_it_has_not_seen(page):
    web = page()
    web.post("/api/runs/0", json=PAIR)
    edit_file("route,search", "search,answer")
    refused = web.post("/api/runs/0", json=PAIR)
    assert (refused.status_code, saved("labels.csv")[0]["first_failure_state"]) == (409, "answer")
    assert web.post("/api/runs/0", json=PAIR).json()["answer"]["first_failure"] == "search"


def test_an_older_answer_that_comes_back_counts_as_a_loss(page):
    web = page()
    web.post("/api/runs/0", json=PAIR)
    older = Path("labels.csv").read_bytes()
    web.post("/api/runs/0", json={"result": "ok"})
    for stage in (b"", older):  # A spreadsheet empties the file before it writes.
        Path("labels.csv").write_bytes(stage)
        assert web.get("/api/runs").json()["lost"] == [0]
    assert web.post("/api/runs/lost", json={"restore": True}).json()["lost"] == []
    assert [row["result"] for row in saved("labels.csv")] == ["ok"]


def test_undo_does_not_take_back_a_correction_made_elsewhere(page):
    web = page()
    web.post("/api/runs/0", json=PAIR)
    edit_file("route,search", "search,answer")
    web.get("/api/runs/0")
    assert web.post("/api/runs/0", json={"result": "undo"}).status_code == 409
    assert saved("labels.csv")[0]["first_failure_state"] == "answer"


def test_the_short_id_on_the_page_names_its_run_in_a_file(page):
    ids = ["abcdef12" + tail * 24 for tail in "ab"] + [
        "1234e567" + "8" * 3 + "c" * 21,
        "01234567" + "d" * 24,
        "0" * 30 + "c8",
    ]
    runs = [[replace(span, trace_id=trace) for span in spans(n)] for n, trace in enumerate(ids)]
    write_traces("traces.jsonl", *runs)
    short = {run["id"]: run["short_id"] for run in page().get("/api/runs").json()["runs"]}
    assert [short[trace] for trace in ids] == ["abcdef12a", "abcdef12b", "1234e567888c", "01234567d", "c8"]
    write_csv("labels.csv", *(f"{each},route,search" for each in short.values()))
    assert all(run["answer"] for run in page().get("/api/runs").json()["runs"])
    assert cli("matrix", "traces.jsonl", "--labels", "labels.csv").stderr == ""

    write_csv("labels.csv", "abcdef12,route,search")  # It fits a run that is not on the page as well.
    assert not any(run["answer"] for run in page("--limit", 4).get("/api/runs").json()["runs"])


def test_a_success_after_the_failure_is_refused(page):
    write_traces("traces.jsonl", spans(9, states=["a", "b", "a", "c"]), *chat(1))
    web = page()

    def status(index, last, first, **steps):
        reply = {"result": "failed", "last_success": last, "first_failure": first, **steps}
        return web.post(f"/api/runs/{index}", json=reply).status_code

    assert [status(0, "c", "b"), status(0, "a", "b"), status(0, "b", "a"), status(0, "a", "a")] == [409, 200, 200, 200]
    assert [status(0, "a", "b", last_step=step, first_step=1) for step in (0, 2, 1, 99, -2)] == [
        200,
        409,
        409,
        409,
        409,
    ]
    assert [status(1, "lookup", "clerk", last_step=1, first_step=0, first_part=part) for part in (0, 1)] == [200, 200]
    assert status(1, "clerk", "clerk", last_step=0, last_part=1, first_step=0) == 409
    warned = cli("matrix", "traces.jsonl", "--labels", write_csv("sheet.csv", f"{trace_id(9)},c,b")).stderr
    assert "1 label whose last success ran after its first failure" in warned


def modes(*options):
    runs = json.loads(cli("search", "traces.jsonl", "--json", *options).stdout)["runs"]
    return {int(run["run_id"][:2], 16): run["failure_mode"] for run in runs}


def test_a_failure_mode_stays_cleared_and_has_one_spelling(page):
    runs = [spans(number) for number in (1, 2, 3, 4)]
    for run in runs:
        run[-1].events[0].attributes["handoff.failure_mode"] = "WRONG ARTICLE"
    write_traces("traces.jsonl", *runs)
    assert set(modes().values()) == {"WRONG ARTICLE"}
    web = page()
    for index, mode in enumerate(["", "Wrong article", "wrong  Article"]):
        web.post(f"/api/runs/{index}", json=PAIR | {"failure_mode": mode})
    assert web.get("/api/runs").json()["modes"] == ["Wrong article"]
    assert modes("--labels", "labels.csv") == {4: None, 3: "Wrong article", 2: "Wrong article", 1: "Wrong article"}
    rows = (f"{trace_id(n)},route,search,{mode}" for n, mode in enumerate(["Tone", "tone", "tone"], 1))
    sheet = write_csv("sheet.csv", *rows, header=f"{HEADER},failure_mode")
    assert modes("--labels", sheet) == {1: "tone", 2: "tone", 3: "tone", 4: "WRONG ARTICLE"}


@pytest.mark.parametrize("out", ["labels.csv", "blind.csv"])
def test_accepted_suggestions_pass_no_gate_and_are_asked_again_blind(page, out):
    write_traces("traces.jsonl", *["waiting"] * 4)
    rows = [f"{trace_id(n)},{pair},judge" for n, pair in enumerate(["route,search", "search,answer"] * 2, 1)]
    judged = write_csv("judge.csv", *rows, header=f"{HEADER},source")
    web = page("--labels", judged)
    for index in range(4):
        suggestion = web.get(f"/api/runs/{index}").json()["suggestion"]
        web.post(f"/api/runs/{index}", json={key: suggestion[key] for key in PAIR})
    gate = cli("calibrate", "labels.csv", judged, "--min-kappa", 0.7)
    assert (gate.exit_code, "Left out 4 labels made with the suggestion in view" in gate.stderr) == (1, True)

    web = page("--blind", "--labels", judged, "--labels", "labels.csv", "--out", out)
    assert [run["answer"] for run in web.get("/api/runs").json()["runs"]] == [None] * 4
    for index in range(4):
        assert web.post(f"/api/runs/{index}", json=PAIR).status_code == 200
    page("--labels", judged, "--out", out).post("/api/runs/0", json=PAIR)  # Saving it again does not spoil it.
    report = json.loads(cli("calibrate", out, judged, "--json").stdout)
    assert (report["n"], report["blind"], report["pair"]["agreement"]) == (4, 4, 0.5)
    found = json.loads(cli("search", "traces.jsonl", "--labels", out, "--labels", "labels.csv", "--json").stdout)
    assert {run["first_failure"] for run in found["runs"]} == {"search"}


def test_answers_that_the_file_lost_outlast_the_command(start):
    process = start("label", write_traces("traces.jsonl", "waiting"))
    with client(process.stdout.readline()) as web:
        web.post("/api/runs/0", json=PAIR)
    write_csv("labels.csv")
    process.send_signal(signal.SIGINT)
    out, errors = process.communicate(timeout=60)
    assert "0 of 1 run labelled" in out and "labels.lost.csv" in errors
    assert [row["first_failure_state"] for row in saved("labels.lost.csv")] == ["search"]


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Token": ""},
        {"X-Token": "é".encode("latin-1")},
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_other_sites_are_refused(page, headers):
    web = page()
    assert web.get("/api/runs/0", headers=headers).status_code == 403
    assert web.post("/api/runs/0", json=PAIR, headers=headers).status_code == 403
    assert not Path("labels.csv").exists()


def test_the_page_itself_holds_no_data_and_cannot_be_framed(page):
    web = page()
    response = web.get("/", headers={"X-Token": "", "Host": "localhost:8000"})
    assert response.status_code == 200
    assert web.headers["X-Token"] not in response.text
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert web.base_url.host == "127.0.0.1"


def test_bad_answers_are_refused(page):
    web = page()
    for path, body, status in (
        ("/api/runs/0", json.dumps(PAIR | {"first_failure": "billing"}), 409),
        ("/api/runs/0", json.dumps(PAIR | {"reason": 3}), 400),
        ("/api/runs/0", b'{"result": "ok", "reason": "\xff"}', 400),
        ("/api/runs/0", "[" * 5000, 400),
        ("/api/runs/4", json.dumps(PAIR), 404),
        ("/worklist.py", "", 404),
    ):
        assert web.post(path, content=body).status_code == status
    with socket.create_connection((web.base_url.host, web.base_url.port)) as connection:
        head = f"POST /api/runs/0 HTTP/1.1\r\nHost: localhost\r\nX-Token: {web.headers['X-Token']}\r\n"
        connection.sendall(f"{head}Content-Length: {MAX_REQUEST_BYTES + 1}\r\n\r\n".encode())
        assert b" 413 " in connection.makefile("rb").readline()
    assert not Path("labels.csv").exists()


def test_a_port_in_use_and_nothing_to_label(page):
    assert "Choose another --port" in cli("label", "traces.jsonl", "--port", page().base_url.port).stderr
    result = cli("label", write_traces("fine.jsonl", "ok"), "--select", "waiting")
    assert (result.exit_code, "no run to label" in result.stderr) == (2, True)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 0)])
def test_an_answer_survives_the_end_of_the_command(start, stop, code):
    process = start("label", write_traces("traces.jsonl", "waiting"))
    with client(process.stdout.readline()) as web:
        assert web.post("/api/runs/0", json=PAIR).status_code == 200
    process.send_signal(stop)
    assert process.wait(60) == code
    (cell,) = [
        cell
        for cell in json.loads(cli("matrix", "traces.jsonl", "--labels", "labels.csv", "--json").stdout)["cells"]
        if cell["failures"]
    ]
    assert (cell["from"], cell["to"]) == ("route", "search")
