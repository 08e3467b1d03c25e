import subprocess
import sys

import pytest

from otel_handoff._reports.html.run_lists import MAX_RUNS_PER_CELL
from otel_handoff._reports.plain import plain
from tests.reports.helpers import HOSTILE, failed, page_of, run_of, wandering

pytestmark = pytest.mark.browser
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture
def tab(browser):
    """Fails its test on a script error or a breach of the content security policy."""
    tab = browser.new_page(viewport={"width": 1360, "height": 900})
    problems = []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
    yield tab
    tab.close()
    assert problems == []


@pytest.fixture
def show(tab, tmp_path):
    def show(page):
        path = tmp_path / "report.html"
        path.write_text(page, encoding="utf-8")
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        assert requests == [path.as_uri()]

    return show


def cell(tab, source, target):
    return tab.locator(f'.heat button[aria-label^="{source} → {target}:"]')


def fits_its_width(tab, selector):
    return tab.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")


def test_from_a_cell_to_a_run_to_its_trace(tab, show):
    broken = failed("plan", "write", why="write raised after plan ended well.")
    runs = [broken, run_of("plan", "write", result="recovered"), run_of("plan", "write"), run_of("plan", "write")]
    show(page_of(runs, trace_url="http://localhost:16686/trace/{trace_id}"))
    expect(cell(tab, "plan", "write")).to_have_text("1", use_inner_text=True)
    tab.get_by_role("button", name="Rates").click()
    expect(cell(tab, "plan", "write")).to_have_text("25%", use_inner_text=True)

    cell(tab, "plan", "write").click()
    panel = tab.get_by_role("dialog")
    expect(panel).to_contain_text("25% (95% interval 4.6-70%)")
    expect(panel.locator("[data-run]")).to_have_count(2)
    panel.locator("[data-run]").first.click()
    for _ in range(2):
        expect(panel.locator(".why")).to_have_text(broken.why)
        expect(panel.locator(".last-success bdi")).to_have_text("plan")
        expect(panel.locator(".first-failure bdi")).to_have_text("write")
        expect(panel.get_by_role("link")).to_have_attribute("href", f"http://localhost:16686/trace/{broken.trace_id}")
        tab.reload()


def test_the_keyboard_alone_reaches_a_run_and_comes_back(tab, show):
    show(page_of([failed("a", "b"), failed("a", "b"), failed("a", "b", "c")]))
    tab.get_by_role("button", name="Rates").focus()
    tab.keyboard.press("Tab")
    expect(cell(tab, "a", "b")).to_be_focused()
    for key in ("ArrowDown", "Enter", "Tab", "Enter"):
        tab.keyboard.press(key)
    expect(tab.locator(".why")).to_have_text("c broke.")
    tab.keyboard.press("Escape")
    expect(tab.locator("[data-run]")).to_be_focused()
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("dialog")).to_be_hidden()
    expect(cell(tab, "b", "c")).to_be_focused()
    tab.keyboard.press("ArrowLeft")
    expect(cell(tab, "a", "b")).to_be_focused()


def test_hostile_names_stay_text_in_every_view(tab, show):
    runs = [failed("a", name, workflow=name, why=name, failure_mode=name, run_id=name) for name in HOSTILE]
    for run, name in zip(runs, HOSTILE, strict=True):
        run.steps[1].input = name
    show(page_of(runs, content=True, notices=HOSTILE))
    shown = set()
    for button in tab.locator('.heat button[aria-label^="a → "]').all():
        button.dispatch_event("click")
        tab.locator("[data-run]").dispatch_event("click")
        shown.add(tab.locator(".why").text_content())
    assert shown == set(map(plain, HOSTILE))
    assert "pwned" not in tab.title()
    assert tab.locator("img, [onload], [onerror]").count() == 0
    assert fits_its_width(tab, "html") and fits_its_width(tab, "#panel")


def test_light_and_dark(tab, show):
    def lightness():
        return int(tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    show(page_of([failed("a", "b")]))
    assert lightness() > 200
    tab.emulate_media(color_scheme="dark")
    assert lightness() < 50
    tab.get_by_role("button", name="Light / dark").click()
    assert lightness() > 200


def test_forty_states_fit_a_laptop_and_a_phone_scrolls_only_the_figures(tab, show):
    states = [f"team_{number // 5}/worker_{number}" for number in range(40)]
    show(page_of([run_of(*states), *(failed(*states[:end]) for end in (3, 20, 39))]))
    expect(tab.locator(".heat tbody tr:visible")).to_have_count(3)
    assert fits_its_width(tab, "#matrix .scroll")
    tab.get_by_label("Only states with failures").uncheck()
    expect(tab.locator(".heat tbody tr:visible")).to_have_count(41)
    tab.set_viewport_size({"width": 390, "height": 800})
    assert fits_its_width(tab, "html")


def test_many_runs_make_a_small_page_that_says_where_it_is_cut(tab, show):
    page = page_of(list(wandering(5000, list("abcdefgh"), failing=0.1)) * 4)
    assert len(page) < 4_000_000
    show(page)
    expect(tab.locator("h1")).to_contain_text("of 20,000 runs failed")
    tab.locator(".lead button").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Listed: the newest")
    assert 0 < tab.locator("[data-run]").count() <= MAX_RUNS_PER_CELL


def test_the_demos_report_leads_to_a_marked_step(tab, show, tmp_path):
    subprocess.run([sys.executable, "-m", "otel_handoff", "demo", "--runs", "60"], cwd=tmp_path, check=True)
    show((tmp_path / ".otel-handoff/report.html").read_text(encoding="utf-8"))
    tab.locator("#flow .tag").first.click()
    tab.locator("[data-run]").first.click()
    expect(tab.locator(".first-failure")).to_have_count(1)
