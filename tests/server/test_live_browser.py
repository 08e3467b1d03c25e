"""The live page in Chromium, against a real server."""

import pytest

from otel_handoff._reports.html.run_lists import MAX_RUNS_PER_CELL
from tests.reports.test_browser import cell, expect, tab  # noqa: F401
from tests.server.helpers import Server, ago, span, trace

pytestmark = pytest.mark.browser
# ruff: noqa: F811


@pytest.fixture
def server():
    with Server("--grace", 0.05, "--trace-url", "http://localhost:16686/trace/{trace_id}") as running:
        running.runs = 0
        yield running


def send(server, *traces):
    server.send([each for spans in traces for each in spans])
    server.runs += len(traces)
    server.shows(server.runs)


def update(tab, server, *traces):
    """As the page's timer would, some seconds later."""
    send(server, *traces)
    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(tab.locator("h1")).to_contain_text(f"of {server.runs} run")


def broken(number, first, second):
    return [
        span(number, 2, 1, first, 10, 20),
        span(number, 3, 1, second, 30, 40, failed=True),
        span(number, 1, 0, "GET /", 0, 50, kind=None, failed=True),
    ]


def test_the_choice_of_runs_is_kept_in_the_address(tab, server):
    odd = "a&b <c> 100%"
    send(server, ago(7200, trace(1)), ago(60, trace(2)), ago(60, trace(3, failed=False, service=odd)))
    tab.goto(server.url)
    expect(tab.locator("h1")).to_contain_text("2 of 3")
    tab.get_by_label("Time range").select_option(label="Last 5 minutes")
    expect(tab.locator("h1")).to_contain_text("1 of 2")
    expect(tab.locator("#hotspots .trend")).to_be_visible()
    tab.get_by_label("Service").select_option(label=odd)
    tab.wait_for_url("**/?since=5m&service=a%26b*")
    tab.reload()
    expect(tab.locator("#filters option:checked")).to_have_text(["Last 5 minutes", "All workflows", odd])
    tab.go_back()
    expect(tab.locator("#filters option:checked")).to_have_text(["Last 5 minutes", "All workflows", "All services"])


def test_updates_go_on_under_an_open_panel_and_a_selection_and_an_outage_shows(tab, server):
    send(server, trace(1))
    tab.goto(f"{server.url}/#from=research&to=writer")
    panel = tab.get_by_role("dialog")
    tab.evaluate("getSelection().selectAllChildren(document.querySelector('#hotspots h2'))")
    send(server, trace(2), trace(3))
    expect(panel).to_contain_text("3 failed runs")
    assert tab.evaluate("getSelection().toString()") == "Hotspots"

    tab.get_by_role("button", name="Pause updates").click()
    expect(tab.locator("#live")).to_contain_text("Paused: this is from")
    server.stop()
    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(tab.locator("#live")).to_contain_text("No answer from the server")
    for width in (1366, 390):
        tab.set_viewport_size({"width": width, "height": 700})
        tab.evaluate("scrollTo(0, 400)")
        on_top = (
            "node => { const r = node.getBoundingClientRect(); return document.elementFromPoint(r.x + 9, r.y + 9) }"
        )
        assert tab.locator("#live").evaluate(f"node => ({on_top})(node) === node")


def test_new_states_do_not_move_what_is_being_read(tab, server):
    tab.set_viewport_size({"width": 1366, "height": 500})
    tab.goto(server.url)
    update(tab, server, broken(1, "m", "n"), broken(2, "m", "o"))
    tab.get_by_role("button", name="Rates").click()
    tab.locator("#suggestion summary").click()
    cell(tab, "m", "o").focus()
    row = tab.locator("#hotspots tbody tr", has_text="m → o")
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    row.hover()
    top, names = row.bounding_box()["y"], tab.locator(".heat tbody th").all_inner_texts()

    update(tab, server, *(broken(10 + n, f"a{n % 6}", f"b{n % 6}") for n in range(18)))
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)
    assert tab.locator(".heat tbody th").all_inner_texts()[: len(names)] == names
    expect(cell(tab, "m", "o")).to_be_focused()
    expect(cell(tab, "m", "o")).to_have_text("100%", use_inner_text=True)
    expect(tab.locator("#suggestion pre")).to_be_visible()
    under = "button => button.closest('table').rows[0].cells[button.parentNode.cellIndex].textContent"
    assert [cell(tab, *pair).evaluate(under) for pair in (("m", "o"), ("a3", "b3"))] == ["o", "b3"]
    cell(tab, "a3", "b3").click()
    expect(tab.get_by_role("dialog")).to_contain_text("a3 → b3")


def test_a_link_opens_its_run_or_says_how_to_get_it(tab, server):
    link = f"{server.url}/#from=research&to=writer&run="
    panel = tab.get_by_role("dialog")
    tab.goto(f"{link}{1:032x}")
    expect(panel).to_contain_text(f"This run is not on the pageRun{1:032x}")
    expect(panel.get_by_role("link")).to_have_attribute("href", f"http://localhost:16686/trace/{1:032x}")

    update(tab, server, trace(1))
    expect(panel).to_contain_text("A failed run")
    update(tab, server, *(ago(60, trace(n)) for n in range(2, MAX_RUNS_PER_CELL + 5)))
    expect(panel).to_contain_text("A failed run")
    tab.reload()
    expect(panel).to_contain_text("A failed run")
    expect(panel).to_contain_text(f"{1:032x}")


def test_an_open_cell_is_explained_for_the_runs_that_the_address_picks(tab, server):
    send(server, *(trace(n, failed=n % 3 == 0, service="bank" if n % 3 else "shop") for n in range(1, 61)))
    tab.goto(server.url)
    cell(tab, "research", "writer").click()
    explained = tab.locator(".explained")
    expect(explained).to_contain_text("service.name = shop: 100% of failing runs, 0% of passing")
    update(tab, server, trace(61, service="shop"))
    expect(explained).to_contain_text("21 runs: ")
    tab.get_by_role("button", name="example").click()
    expect(tab.get_by_role("dialog")).to_contain_text("A failed run")
    tab.goto(f"{server.url}/?service=shop#from=research&to=writer")
    expect(explained).to_contain_text("There is no passing run here")


@pytest.mark.parametrize("width", [1366, 390])
def test_an_open_trace_is_named_and_moves_nothing(tab, server, width):
    tab.set_viewport_size({"width": width, "height": 800})
    send(server, trace(1))
    tab.goto(server.url)
    place = cell(tab, "research", "writer").bounding_box()
    server.send(trace(2)[:1])
    update(tab, server, trace(3))
    expect(tab.locator("#filters")).to_contain_text("Not shown yet: 1 open trace.")
    assert cell(tab, "research", "writer").bounding_box() == place
