"""The report in Chromium, as large and as sparse as real recordings make it."""

from pathlib import Path

import pytest

from otel_handoff._readers.otlp_writer import encode_line
from tests.reports.helpers import cli, cli_json, failed, page_of, run_of, trace_line
from tests.reports.test_browser import cell, expect, fits_its_width, show, tab  # noqa: F401
from tests.reports.test_explain import outage, swallowed

pytestmark = pytest.mark.browser
# ruff: noqa: F811

CORPUS = Path(__file__).parents[1] / "data" / "corpus"
NAMES_IN_VIEW = """button => {
  const table = button.closest("table");
  const names = [button.closest("tr").cells[0], table.rows[0].cells[button.parentNode.cellIndex]];
  return [button, ...names.map((name) => name.querySelector("bdi"))].every((node) => {
    const { x, y, width, height, right, bottom } = node.getBoundingClientRect();
    const top = document.elementFromPoint(x + width / 2, y + height / 2);
    const isOnTop = node.contains(top) || Boolean(node.closest(".name") && top?.closest(".name, thead .total"));
    return x >= 0 && y >= 0 && right <= innerWidth && bottom <= innerHeight && isOnTop;
  });
}"""


def html(*arguments, **options):
    return cli("matrix", *arguments, "--html", "-", **options).stdout


def sparse():
    """Sixty cells that share no state. The hottest come last in the matrix's order."""
    return [failed(f"agent_number_{n:02}", f"look_up_thing_{n:02}") for n in range(60) for _ in range(1 + n // 10)]


@pytest.mark.parametrize("source", ["corpus", "sparse"])
def test_the_ten_hottest_cells_and_their_names_are_in_view(tab, show, source):
    if source == "corpus":
        hottest = [(each["from"], each["to"]) for each in cli_json("matrix", CORPUS)["cells"][:10]]
    else:
        hottest = [(f"agent_number_{n}", f"look_up_thing_{n}") for n in range(50, 60)]
    show(html(CORPUS) if source == "corpus" else page_of(sparse()))
    for media, width, height in (("screen", 1366, 768), ("screen", 390, 844), ("print", 718, 1046)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": height})
        assert [pair for pair in hottest if not cell(tab, *pair).evaluate(NAMES_IN_VIEW)] == [], width
        assert fits_its_width(tab, "html")


@pytest.mark.parametrize("width", [1366, 390])
def test_names_stay_pinned_at_the_far_corner(tab, show, width):
    tab.set_viewport_size({"width": width, "height": 768})
    show(page_of(sparse()))
    tab.locator("#failures-frame").evaluate("box => { box.scrollIntoView(); scrollBy(0, -40); box.scrollTo(1e4, 1e4) }")
    assert cell(tab, "agent_number_09", "look_up_thing_09").evaluate(NAMES_IN_VIEW)


def test_a_workflow_is_picked_and_kept_in_the_address(tab, show):
    show(page_of([failed("a", "b"), failed("a", "b"), failed("a", "b", workflow="bank"), failed("c", workflow="bank")]))
    tab.get_by_label("Workflow").select_option("bank")
    tab.reload()
    expect(tab.locator("h1")).to_have_text("2 of 2 runs failed (100%)")
    cell(tab, "a", "b").click()
    expect(tab.locator("[data-run]")).to_have_count(1)
    expect(tab.locator(".explained")).to_contain_text("Other workflows take this transition too")
    tab.go_back()
    tab.go_back()
    expect(tab.locator("h1")).to_have_text("4 of 4 runs failed (100%)")


def test_back_goes_from_a_run_to_its_list_to_the_report(tab, show):
    show(page_of([failed("a", "b")]))
    cell(tab, "a", "b").click()
    tab.locator("[data-run]").click()
    expect(tab.get_by_role("dialog")).to_contain_text("A failed run")
    tab.go_back()
    expect(tab.locator("[data-run]")).to_be_visible()
    tab.go_back()
    expect(tab.get_by_role("dialog")).to_be_hidden()
    expect(cell(tab, "a", "b")).to_be_visible()


def test_long_names_stay_apart_and_rates_keep_their_unit(tab, show):
    names = [f"{'customer_support_' * 5}{region}{'_escalation_agent' * 5}" for region in ("emea", "apac", "amer")]
    show(page_of([*(failed("a", name) for name in names), *sparse()[:30]]))
    for shown in (".heat thead .name:visible", "#hotspots .pair:visible", "#flow .node text"):
        texts = [text for text in tab.locator(shown).all_text_contents() if "custom" in text]
        assert len(texts) == len(set(texts)), shown
    tab.get_by_role("button", name="Rates").click()
    assert set(filter(None, tab.locator(".heat button:visible").all_inner_texts())) == {"100%"}


def test_no_failures_shows_where_faults_were_caught_and_opens_their_runs(tab, show):
    show(html("-", input=encode_line(list(swallowed()))))
    expect(tab.locator("h1")).to_have_text("No failures in 80 runs, but 20 had a fault")
    expect(tab.locator("#caught .absorbed")).to_have_text("20 absorbed")
    tab.get_by_role("button", name="20 faults at desk → lookup: 20 absorbed").click()
    expect(tab.locator(".explained")).to_contain_text("tenant = acme: 100% of faulty runs")
    tab.locator("[data-run]").first.click()
    expect(tab.locator(".first-fault")).to_contain_text("KeyError from the tool); absorbed: caught, but not fixed")


def test_a_cell_is_explained_and_its_example_gives_the_message(tab, show):
    show(html("-", "--content", input=encode_line(list(outage()))))
    cell(tab, "triage", "billing").click()
    for words in ("RateLimitError in a model call", "changed then from 1.0 to 2.0", "tenant = acme: 100%"):
        expect(tab.locator(".explained")).to_contain_text(words)
    tab.get_by_role("button", name="example").click()
    expect(tab.locator(".message")).to_contain_text("429 for request req_")


def test_a_run_reads_as_a_conversation_and_leads_to_its_earlier_turns(tab, show):
    session = '{"key": "session.id", "value": {"stringValue": "chat-1"}}, {"key": "gen_ai.workflow.name"'
    turns = [trace_line("plan", "write", error=True, content=text) for text in ("Where is it?", "<b>Still</b> waiting")]
    show(html("-", "--content", input="".join(turns).replace('{"key": "gen_ai.workflow.name"', session)))
    panel = tab.get_by_role("dialog")
    cell(tab, "plan", "write").click()
    tab.locator("[data-run]").first.click()
    for words in ("chat-1, turn 2 of 2", "Request<b>Still</b> waiting", "Turn 1 failed Where is it?"):
        expect(panel).to_contain_text(words)
    expect(panel.locator(".first-failure .error")).to_have_text("boom")
    tab.get_by_role("button", name="Turn 1").click()
    expect(panel).to_contain_text("RequestWhere is it?")
    tab.get_by_role("button", name="All runs").click()
    expect(tab.locator("[data-run]")).to_have_count(2)


def test_an_empty_filter_and_a_label_with_no_cause_say_no_more_than_is_known(tab, show):
    show(html("-", "--workflow", "bank", input=trace_line("a")))
    expect(tab.locator("h1")).to_have_text("No run matches --workflow")
    labelled = run_of("a", "b")
    labelled.result, labelled.source, labelled.cause = "failed", "human", "outcome"
    labelled.last_success, labelled.first_failure = "a", "b"
    tab.goto("about:blank")
    tab.set_content(page_of([labelled]))
    cell(tab, "a", "b").click()
    expect(tab.get_by_role("dialog")).to_contain_text("1 run: a label")
    assert "outcome" not in tab.locator("body").inner_text()
