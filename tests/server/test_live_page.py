"""What the page and `/api/matrix` show for a time range, a workflow, a service and labels."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone

import pytest
from click.testing import CliRunner

from otel_handoff._cli import main
from otel_handoff._config import load_config
from otel_handoff._labels.followed import FollowedLabels
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._server import limits
from otel_handoff._server.live_page.query import PageQuery
from otel_handoff._server.live_page.rendering import Answers
from tests.server.helpers import Rig, Server, ago, corpus, failures, matrix_of_spans, span, trace, verdicts

MINUTE, HOUR = 60, 3600
PAIR = "research", "writer"


def traffic():
    """One run a minute for three hours, from two services. `shop` has been failing for ten minutes."""
    return [
        each
        for n in range(1, 181)
        for each in ago(n * MINUTE - 30, trace(n, failed=n <= 10 and n % 2, service="shop" if n % 2 else "bank"))
    ]


@pytest.fixture(params=["whole", "summed"])
def rig(request, monkeypatch):
    if request.param == "summed":
        monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    return Rig()


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ({}, 180),
        ({"since": "5m"}, 5),
        ({"since": "2 hours ago", "until": "1h"}, 60),
        ({"service": "shop", "since": "1h"}, 30),
        ({"workflow": "b*"}, 90),
    ],
)
def test_a_query_gives_what_the_command_line_gives(rig, query, total, tmp_path):
    spans = traffic()
    rig.send(spans)
    rig.wait()
    (tmp_path / "spans.jsonl").write_bytes(encode_line(spans))
    options = [f"--{name}={value}" for name, value in query.items()]
    printed = CliRunner().invoke(main, ["matrix", str(tmp_path), "--json", *options]).stdout
    shown = rig.matrix(**query)
    assert (verdicts(shown), shown["runs"]["total"], shown["notices"]) == (verdicts(json.loads(printed)), total, [])


def test_sums_of_real_runs_equal_the_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_HISTORY_CELLS", 300)
    config = {"workstreams": {"starts": ["(start) -> researcher", "researcher -> writer"]}}
    rig = Rig(config)
    rig.send(corpus())
    rig.receiver.drain()
    assert verdicts(rig.matrix()) == verdicts(matrix_of_spans(corpus(), tmp_path, config))


def test_history_is_bounded_and_stays_exact_for_the_last_minutes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_HISTORY_CELLS", 400)
    monkeypatch.setattr(limits, "MAX_EXAMPLE_BYTES", 20_000)
    rig = Rig()
    rig.send([each for n in range(1, 601) for each in ago(n * MINUTE - 30, trace(n))])
    rig.wait()
    history = rig.receiver.board.history
    assert sum(len(matrix.cells) for matrix, _ in history.slices(PageQuery().filters())) <= 400
    assert 5 < len(list(history.examples(PageQuery().filters()))) < 40
    assert (failures(rig.matrix()), failures(rig.matrix(since="2m"))) == ({PAIR: 600}, {PAIR: 2})
    for minutes in range(400, 410):
        shown = rig.matrix(since=f"{minutes}m")
        unsure = sum(int(n) for notice in shown["notices"] for n in re.findall(r"up to (\d+)", notice))
        assert minutes <= shown["runs"]["total"] <= minutes + unsure


def test_too_many_workflows_are_summed_and_said_to_be(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_HISTORY_OWNERS", 3)
    rig = Rig()
    rig.send([each for n in range(1, 11) for each in trace(n, service=f"app-{n}")])
    rig.wait()
    assert (rig.matrix()["runs"]["total"], len(rig.receiver.board.history.owners)) == (10, 4)
    assert "too many workflows" in rig.matrix(workflow="app-*")["notices"][0]


def test_a_hotspot_shows_since_when_it_fails(rig):
    rig.send(traffic())
    rig.wait()
    bars = re.findall(r"UTC: (\d+) failed, \S+ of (\d+)</title>", rig.page(since="3h", service="shop"))
    failed, taken = ([int(bar[side]) for bar in bars] for side in (0, 1))
    assert (sum(failed[-2:]), sum(failed), sum(taken)) == (5, 5, 90)
    assert len(bars) >= 18


def test_a_filter_that_matches_nothing_says_so(rig):
    rig.send(trace())
    rig.wait()
    assert rig.matrix(workflow="shpo")["notices"] == ["No run matches. Known workflows include: shop."]
    assert "No run matches." in rig.page(since="5m")


def test_a_time_zone_survives_being_typed_into_an_address():
    then = datetime(2026, 3, 1, 14, 30, tzinfo=timezone(timedelta(hours=2))).astimezone(UTC)
    assert PageQuery.of([("since", "2026-03-01T14:30 02:00")]).filters().since == then.timestamp() * 10**9


def test_an_address_that_is_not_understood_is_refused_or_named():
    with Server() as server:
        for query, words in {
            "sinse=5m": "'sinse'. It takes since, until, workflow, service.",
            "since=soon": "'soon' is no time",
            "since=1h&since=2h": "once",
            "since=1h&until=2h": "before",
        }.items():
            reply = server.request("GET", f"/api/matrix?{query}")
            assert (reply.status, words in reply.body.decode()) == (400, True)
        assert server.request("GET", "/?since=soon").status == 400
        assert b"Unknown in the address" in server.request("GET", "/?sinse=5m").body
        assert server.request("GET", "/api/matrix?since=&workflow=a&workflow=b").status == 200
        assert server.count("refusals") == 0


def test_a_failed_run_can_be_found_after_its_trace_has_left_memory(rig):
    rig.send(trace(1))
    rig.wait()
    answers = Answers(rig.receiver)
    assert (json.loads(answers.run(f"{1:032x}").body)["pair"], answers.run("nothing")) == (list(PAIR), None)
    assert f'"id":"{1:032x}"' in rig.page()


def test_labels_change_the_page_and_follow_their_file(tmp_path, monkeypatch):
    def write(*rows):
        path.write_text("\n".join(["trace_id,last_success,first_failure", *rows]))

    path, first, second = tmp_path / "labels.csv", f"{0xA << 124:032x}", f"{0xB << 124:032x}"
    write(f"{first[:12]},(start),research")
    rig = Rig(labels=FollowedLabels([str(path)], load_config({})))
    spans = [*trace(1), *trace(2, failed=False), span(3, 1, 0, "other", 0, 5)]
    for each in spans[:6]:
        each.trace_id = first if each in spans[:3] else second
    rig.send(spans)
    rig.wait()
    assert failures(rig.matrix()) == {("(start)", "research"): 1}
    write(f"{second},research,writer")
    assert failures(rig.matrix()) == {PAIR: 2}

    path.unlink()
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    rig.send(trace(4, failed=False))
    rig.wait()
    assert (failures(rig.matrix()), rig.count("transition_failures")) == ({PAIR: 2}, 1)
    assert "labels.csv" in rig.matrix()["notices"][0]


def explained(rig, **query):
    answer = json.loads(Answers(rig.receiver).cell(PageQuery.of(query.items()), PAIR).body)
    return [text for _, lines in answer["explained"] for text, _ in lines], answer["explainedNote"]


def test_a_cell_is_explained_by_its_model_and_the_attributes_that_the_config_keeps():
    def run(n):
        bad = n % 3 == 0
        metadata = json.dumps({"tenant": "acme" if bad else "globex", "diagnosis": "secret" if bad else "none"})
        call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "large" if bad else "small"}
        return [*trace(n, bad, attributes={"metadata": metadata}), span(n, 4, 2, "chat", 11, 12, None, attributes=call)]

    rig = Rig({"keep_attributes": ["metadata.ten*"]})
    rig.send([each for n in range(1, 61) for each in run(n)])
    rig.wait()
    lines, note = explained(rig)
    assert [line.partition(":")[0] for line in lines[2:]] == ["gen_ai.request.model = large", "tenant = acme"]
    assert (lines[0][:8], note, explained(rig, service="bank")) == ("20 runs:", "", ([], ""))


def test_an_explanation_says_when_older_runs_are_only_sums(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECENT_BYTES", 0)
    rig = Rig()
    rig.send(trace())
    rig.wait()
    assert explained(rig) == ([], "Explained from the latest 0 runs: older ones are kept only as sums.")
