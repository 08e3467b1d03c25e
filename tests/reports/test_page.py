import json
import random
import re
import tomllib
from html.parser import HTMLParser
from itertools import combinations, pairwise
from xml.etree import ElementTree

import msgspec
import pytest

from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError
from otel_handoff._reports.html import Report, heat_map_svg, palette, run_lists
from otel_handoff._reports.html.flow import MAX_FLOW_EDGES, draw_flow
from otel_handoff._reports.workstreams import as_toml
from tests.reports.helpers import EPOCH, HOSTILE, MS, cli, failed, matrix_of, page_of, run_of, trace_line, wandering


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def listed(page, source, target):
    (cell,) = (cell for cell in data_of(page)["cells"] if (cell["from"], cell["to"]) == (source, target))
    return cell["runs"]


def tags_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_the_page_refers_to_nothing_outside_itself():
    page = page_of(wandering(100, list("abcde"), failing=0.2))
    assert [value for _, found in tags_of(page) for key, value in found.items() if key in ("src", "href")] == ["data:,"]
    assert not re.search(r"https?://|url\(|@import", page)
    (policy,) = (found["content"] for _, found in tags_of(page) if "http-equiv" in found)
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy and "connect-src" not in policy


def test_hostile_text_makes_no_markup():
    runs = [failed("a", name, workflow=name, session=name, why=name, failure_mode=name) for name in HOSTILE]
    page = page_of(runs, notices=HOSTILE)
    tags = tags_of(page.encode().decode())
    assert [tag for tag, _ in tags if tag in ("script", "img")] == ["script"] * (2 + len(HOSTILE))  # One a workflow.
    assert not [key for _, found in tags for key in found if key.startswith("on")]
    assert len(data_of(page)["cells"]) == len(HOSTILE) + 1


def test_payloads_and_messages_are_left_out_unless_asked_for():
    line = trace_line("a", "b", error=True, content="4111-secret " + "y" * 5000)
    bare, page = (cli("matrix", "-", "--html", "-", *more, input=line).stdout for more in ((), ("--content",)))
    assert "secret" not in bare and "boom" not in bare
    (run,) = listed(page, "a", "b")
    assert run["chat"][0].startswith("4111-secret") and "characters left out" in run["chat"][0]
    assert (run["message"], run["isCut"], listed(bare, "a", "b")[0]["message"]) == ("boom", True, "")
    assert "This page holds payloads" in page


def test_a_failure_that_may_count_twice_is_named_on_the_page_and_in_json_and_warned_of_once():
    outer = trace_line("a", "b", error=True, start=EPOCH)
    inner = trace_line("c", error=True, start=EPOCH + MS).replace('"shop"', '"bank"')
    page, printed = (cli("matrix", "-", *more, input=outer + inner) for more in (("--html", "-"), ("--json",)))
    (notice,) = json.loads(printed.stdout)["notices"]
    assert "(bank within shop)" in notice and "(bank within shop)" in page.stdout
    assert printed.stderr.count("(bank within shop)") == 1


def test_long_lists_give_way_first_whatever_the_order(monkeypatch):
    monkeypatch.setattr(run_lists, "MAX_RUNS", 12)
    many = [failed("many") for _ in range(30)]
    recovered = [run_of("many", result="recovered") for _ in range(30)]
    runs = [*many, *(failed("few") for _ in range(2)), *recovered]
    for seed in range(3):
        random.Random(seed).shuffle(runs)
        page = page_of(runs)
        newest = [run.run_id for run in (*many[:-6:-1], *recovered[:-6:-1])]
        assert [run["id"] for run in listed(page, "(start)", "many")] == newest
        assert len(listed(page, "(start)", "few")) == 2


def test_a_long_run_keeps_the_steps_around_its_fault():
    (run,) = listed(page_of([failed(*["a"] * 499, "b")]), "a", "b")
    assert run["marks"] == [498, 499]
    assert [step.get("gap") or step["n"] for step in run["steps"]] == [0, "450 steps left out", *range(451, 500)]


def test_a_page_with_no_runs_or_no_failures_says_so():
    assert "<h1>No runs</h1>" in page_of([])
    assert "<h1>No failures in 1 run</h1>" in page_of([run_of("a")])
    assert "No runs" in heat_map_svg(matrix_of([]))


def test_the_page_leads_with_a_place_and_not_with_unknown():
    unlocated = [failed("(unknown)", "(unknown)") for _ in range(3)]
    assert "No span shows where" in page_of(unlocated)
    lead = re.search(r'(?s)<p class="lead">(.*?)</p>', page_of([*unlocated, failed("plan", "write")]))[1]
    assert "write" in lead and "(unknown)" not in lead


def test_the_page_says_how_many_failures_were_silent():
    runs = [failed("a", cause=cause) for cause in ("error", "bad_input", "bad_output", "outcome")]
    assert "75% were silent" in page_of(runs)


def test_an_impossible_time_does_not_break_the_page():
    assert "<h1>1 of 1 run failed" in page_of([failed("a", start=10**30)])


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)//{trace_id}", "http://host/trace", "//host/{trace_id}", "http://me:pw@host/{trace_id}"]
)
def test_a_bad_trace_link_is_refused(url):
    with pytest.raises(UserError, match="trace link"):
        Report(Config(), trace_url=url)


def test_the_suggested_grouping_works_as_a_config():
    runs = [failed('say "hi"', "b\\c"), failed("a", "b\\c"), failed("a", "é")]
    suggested = matrix_of(runs).suggested_workstreams()
    config = msgspec.convert(tomllib.loads(as_toml(suggested)), Config)
    assert matrix_of(runs, config).workstreams() == suggested


def test_the_svg_is_well_formed_and_shows_counts_and_totals():
    runs = [*(failed("a", "b") for _ in range(17)), *(failed("b", name) for name in HOSTILE)]
    root = ElementTree.fromstring(heat_map_svg(matrix_of(runs), ["a notice"]).encode())
    assert {node.tag.partition("}")[2] for node in root.iter()} == {"svg", "title", "rect", "circle", "text"}
    texts = [node.text for node in root.iter()]
    assert texts.count("17") == 3
    assert {str(len(runs)), "<!--<script>", "a notice"} <= set(texts)


@pytest.mark.parametrize(
    "runs",
    [
        list(wandering(300, [f"team/worker-{number}" for number in range(40)])),
        [run_of("hub", f"tool-{number}", "hub") for number in range(40)],
        [run_of(*random.Random(seed).choices("abcdefghijkl", k=8)) for seed in range(60)],
        [run_of("a", "a")],
    ],
    ids=["chain", "hub", "tangle", "loop"],
)
def test_the_flow_keeps_its_boxes_apart_and_in_the_picture(runs):
    matrix = matrix_of(runs)
    flow = draw_flow(matrix.hottest_first())
    assert len(flow.edges) == len(matrix.cells) - flow.left_out <= MAX_FLOW_EDGES
    if len(flow.nodes) < 20:
        assert {node.state for node in flow.nodes} - {edge.cell.target for edge in flow.edges} == {"(start)"}
    for node in flow.nodes:
        assert 0 <= node.x <= flow.width - node.width and 0 <= node.y <= flow.height - node.height
    for a, b in combinations(flow.nodes, 2):
        assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


def luminance(colour):
    channels = (int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5))
    linear = (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels)
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def test_the_scale_is_ordered_by_lightness_and_its_figures_are_legible():
    assert all(a > b for a, b in pairwise(map(luminance, palette.LIGHT)))
    assert all(a < b for a, b in pairwise(map(luminance, palette.DARK)))
    for colours in zip(palette.LIGHT + palette.DARK, palette.LIGHT_INK + palette.DARK_INK, strict=True):
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
