"""The labelling page, in a real Chromium."""

from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.labels.helpers import HEADER, chat, cli, edit_file, saved, serving, spans, trace_id, write_csv, write_traces

pytestmark = pytest.mark.browser
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect


@pytest.fixture
def visit(browser, start):
    context = browser.new_context()
    errors = []

    def visit(*runs, options=()):
        process = start("label", write_traces("traces.jsonl", *runs), *options)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(process.stdout.readline())
        expect(page.locator("#subtitle")).to_contain_text("Run 1 of")
        return page, process

    yield visit
    context.close()
    assert errors == []


def read(page, number):
    """Waits for a run, and looks at it for as long as it takes a person."""
    expect(page.locator("#subtitle")).to_contain_text(f"Run {number} of")
    page.wait_for_timeout(450)


def come_back(page):
    """As from another window. It saves waiting for the page's own timer."""
    page.evaluate("dispatchEvent(new Event('focus'))")


def answers():
    names = "result", "last_success_state", "first_failure_state", "failure_mode", "annotation_reason"
    return {int(row["trace"][:2], 16): tuple(row[name] for name in names) for row in saved("labels.csv")}


def test_a_sitting_from_the_keyboard_alone(visit):
    page, _ = visit("ok", "broken", "broken", "waiting", "waiting")
    expect(page.locator("#rows")).to_contain_text("What is the refund window? (run 5)")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("Pick the first failure")

    # With no pause at all, so that keys arrive while the page is still saving and loading.
    page.keyboard.type("jfmwrong article")
    page.keyboard.press("Tab")
    page.keyboard.type("fox, not dog\n" + "3kksrsix expired\n")
    for number, key in enumerate(["Enter", "x", "Enter"], 3):
        read(page, number)
        page.keyboard.press(key)
    expect(page.locator("#message")).to_contain_text("That was the last run")
    assert answers() == {
        5: ("failed", "route", "search", "wrong article", "fox, not dog"),
        4: ("failed", "route", "answer", "", "six expired"),
        3: ("failed", "search", "answer", "", ""),
        2: ("ok", "", "", "", ""),
        1: ("ok", "", "", "", ""),
    }

    page.reload()
    expect(page.locator("#reason")).to_have_value("fox, not dog")
    page.keyboard.type("nuu")
    expect(page.locator("#count")).to_contain_text("4 of 5")
    page.keyboard.type("p1\nb")
    expect(page.locator("#suggestion")).to_have_text("Labelled: (start) → route")
    assert (answers()[5][1:3], 4 in answers()) == (("(start)", "route"), False)


def test_blind_labelling_with_the_mouse(visit):
    page, _ = visit("broken", options=["--blind"])
    expect(page.locator("#suggestion")).to_be_hidden()
    page.locator("#rows li", has_text="Reply of answer").get_by_text("first failure").click()
    expect(page.locator("#first")).to_have_text("answer")
    expect(page.locator("#last")).to_be_empty()
    page.locator("#rows li", has_text="(start)").get_by_text("last success").click()
    page.locator("#save").click()
    expect(page.locator("#count")).to_contain_text("1 of 1")
    assert [(row["trace"], row["last_success_state"], row["blind"]) for row in saved("labels.csv")] == [
        (trace_id(1), "(start)", "yes")
    ]


def test_text_stays_text_and_an_unsaved_answer_says_so(visit):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    page, process = visit("ok", spans(2, states=["a", markup], text=markup + "\nmore" * 40))
    expect(page.locator("#rows strong").nth(2)).to_have_text(markup)
    page.keyboard.type("o")
    expect(page.locator("#rows li.open .long")).to_have_count(1)
    page.keyboard.type(f"2m{markup}\n")
    expect(page.locator("#runs small")).to_have_text(f"a → {markup}")
    assert page.locator("img, #rows b, #runs b, #message b").count() == 0

    read(page, 2)
    process.kill()
    process.wait()
    page.keyboard.type("x")
    expect(page.locator("#message")).to_contain_text("Not saved")
    assert answers() == {2: ("failed", "a", markup, markup, "")}


def test_another_site_can_neither_read_nor_label(visit):
    page, _ = visit("waiting")
    address, token = page.url.split("/#")
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)) as other:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        outcomes = page.evaluate(
            """([url, token]) => Promise.allSettled([
                fetch(url, {headers: {"X-Token": token}}),
                fetch(url, {method: "POST", mode: "no-cors", body: '{"result": "ok"}'}),
            ]).then((all) => all.map((one) => one.value?.ok ?? false))""",
            [f"{address}/api/runs/0", token],
        )
    assert (outcomes, Path("labels.csv").exists()) == ([False, False], False)
    page.goto(address)
    expect(page.locator("#message")).to_contain_text("Open the whole address")


def test_the_page_follows_a_spreadsheet(visit):
    page, _ = visit("waiting", "waiting", "waiting")
    page.keyboard.type("2\n")
    read(page, 2)
    older = Path("labels.csv").read_text(encoding="utf-8-sig").replace(",", ";").splitlines()
    page.keyboard.type("3\n")
    read(page, 3)
    page.keyboard.type("b")
    read(page, 2)

    # The spreadsheet saves the copy that it opened, with a correction and a new column.
    Path("labels.csv").write_text(f"{older[0]};owner\n{older[1].replace('route;search', '(start);route')};Ana\n")
    expect(page.locator("#count")).to_contain_text("1 of 3")
    expect(page.locator("#runs small")).to_have_text("(start) → route")
    expect(page.locator("#lost")).to_contain_text("took 1 answer out of labels.csv")
    page.get_by_role("button", name="Put back").click()
    expect(page.locator("#count")).to_contain_text("2 of 3")
    expect(page.locator("#lost")).to_be_hidden()
    rows = [(row["first_failure_state"], row["owner"]) for row in saved("labels.csv")]
    assert rows == [("route", "Ana"), ("answer", "")]

    edit_file("(start),route", ",route")
    come_back(page)
    expect(page.locator("#problem")).to_contain_text("row 2: last_success_state is empty")
    page.keyboard.type("n1\n")
    expect(page.locator("#message")).to_contain_text("Not saved")
    edit_file(",,route", ",(start),route")
    come_back(page)
    expect(page.locator("#problem")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_contain_text("3 of 3")


def test_a_second_tab_is_shown_the_conflict(visit):
    first, _ = visit("waiting")
    second = first.context.new_page()
    second.add_init_script("window.setInterval = () => 0")  # So that it saves before it has heard of the change.
    second.goto(first.url)
    read(second, 1)
    second.keyboard.type("3")
    first.keyboard.type("2\n")
    expect(first.locator("#status")).to_have_text("Saved")
    for _ in range(2):
        second.keyboard.press("Enter")
        expect(second.locator("#message")).to_contain_text("Not saved. This run was changed elsewhere")
    expect(second.locator("#conflict")).to_contain_text("now has route → search")
    assert answers()[1][2] == "search"

    second.get_by_role("button", name="Keep mine").click()
    second.keyboard.press("Enter")
    expect(second.locator("#status")).to_have_text("Saved")
    come_back(first)
    expect(first.locator("#first")).to_have_text("answer")
    assert answers()[1][2] == "answer"


def test_a_change_to_the_file_does_not_interrupt_typing(visit):
    page, _ = visit("waiting")
    page.keyboard.type("2rit is ")
    write_csv("labels.csv", f"{trace_id(1)},search,answer")
    come_back(page)
    expect(page.locator("#conflict")).to_be_visible()
    page.keyboard.type("unsure")
    expect(page.locator("#reason")).to_have_value("it is unsure")
    page.get_by_role("button", name="Take the file's").click()
    expect(page.locator("#first")).to_have_text("answer")
    expect(page.locator("#status")).to_have_text("Saved")


def test_a_double_click_or_a_double_key_labels_one_run(visit):
    page, _ = visit(*["broken"] * 5)
    page.locator("#save").dblclick(delay=120)
    read(page, 2)
    page.locator("#fine").dblclick()
    read(page, 3)
    page.keyboard.type("\n\n")
    expect(page.locator("#message")).to_contain_text("it had only just appeared")
    assert {number: answer[0] for number, answer in answers().items()} == {5: "failed", 4: "ok", 3: "failed"}


def test_a_stray_key_takes_no_label_and_a_change_can_be_undone(visit):
    page, _ = visit("waiting")
    page.keyboard.type("2rwhy\n")
    expect(page.locator("#status")).to_have_text("Saved")
    before = Path("labels.csv").read_bytes()
    page.keyboard.type("ujxjzju")
    expect(page.locator("#message")).to_have_text("Press u again to remove the label route → search.")
    assert Path("labels.csv").read_bytes() == before
    page.keyboard.type("u")
    expect(page.locator("#count")).to_contain_text("0 of 1")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#reason")).to_have_value("why")
    assert Path("labels.csv").read_bytes() == before
    page.keyboard.type("zz")
    expect(page.locator("#count")).to_contain_text("0 of 1")


def test_a_draft_does_not_look_saved(visit):
    page, _ = visit("broken", "broken")
    expect(page.locator("#status")).to_have_text("Suggested, not saved")
    page.keyboard.type("\nb2")
    expect(page.locator("#status")).to_have_text("Unsaved changes")
    page.keyboard.type("n")
    expect(page.locator("#runs .tag")).to_have_text(["unsaved", "failed"])
    page.keyboard.type("p")
    expect(page.locator("#first")).to_have_text("search")
    with page.expect_event("dialog") as leaving:
        page.close(run_before_unload=True)
    leaving.value.dismiss()
    assert answers()[2][2] == "answer"


def test_rows_with_a_short_id_lock_nothing(visit):
    write_csv("labels.csv", f"{trace_id(1)[:8]},route,search", f"{trace_id(1)},search,answer")
    page, _ = visit("waiting")
    expect(page.locator("#suggestion")).to_contain_text("Labelled twice: route -> search, and search -> answer")
    page.keyboard.type("1\n")
    expect(page.locator("#suggestion")).to_have_text("Labelled: (start) → route")
    write_csv("labels.csv", f"{page.locator('#runs code').inner_text()},route,search", header=HEADER)
    come_back(page)
    expect(page.locator("#first")).to_have_text("search")
    page.keyboard.type("3\n")
    expect(page.locator("#suggestion")).to_have_text("Labelled: search → answer")
    assert [row["trace"] for row in saved("labels.csv")] == [trace_id(1)]


def test_in_a_loop_the_label_keeps_its_step_and_its_order(visit):
    page, _ = visit(spans(1, states=["plan", "act"] * 3))
    page.keyboard.type("4js\n")
    expect(page.locator("#message")).to_contain_text("Not saved. plan ran after act")
    page.keyboard.type("kks\n")
    expect(page.locator("#status")).to_have_text("Saved")
    page.reload()
    expect(page.locator(":is(.is-last, .is-first) .number")).to_have_text(["3", "4"])
    shown = cli("show", "traces.jsonl", "--labels", "labels.csv").stdout
    steps = [line for line in shown.splitlines() if "✓" in line]
    assert ["<-" in line for line in steps] == [False, False, True, True, False, False]


def test_a_turn_reads_as_a_conversation_and_leads_to_the_earlier_ones(visit):
    page, _ = visit(*chat(4), options=["--select", "waiting"])
    expect(page.locator("#subtitle")).to_contain_text("session thread-7, turn 4 of 4")
    expect(page.locator("#exchange .text")).to_have_text(["Question 4", "Answer 4"])
    expect(page.locator("#runs .question")).to_have_text("Question 4")
    expect(page.locator("#rows .entry.error")).to_contain_text("The replica is read-only")
    expect(page.locator("#rows")).not_to_contain_text("Question 1")
    page.locator("summary", has_text="Turn 2").click()
    expect(page.locator("details[open] .entry.call")).to_have_text('callslookup{"order": 2}')

    page.locator("#rows > li", has_text="goes on").get_by_text("first failure").click()
    page.locator("#rows > li", has_text="read-only").get_by_text("last success").click()
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Saved")
    page.reload()
    expect(page.locator(".is-first")).to_contain_text("Answer 4")


def test_a_long_run_opens_in_full(visit):
    run = spans(1, states=["a"] * 310)
    run[0].attributes["output.value"] = "word " * 2500 + "needle" + " word" * 1500
    page, _ = visit(run)
    expect(page.locator("#rows .gap")).to_contain_text("10 steps left out")
    expect(page.locator("#rows")).to_contain_text("characters left out")
    page.keyboard.type("2w")
    expect(page.locator("#rows .step")).to_have_count(310)
    expect(page.locator("#rows")).to_contain_text("needle")
    expect(page.locator(".is-first .number")).to_have_text("2")
    page.locator("#rows .more").click()
    assert page.locator("#rows .text.open").evaluate("text => text.scrollHeight === text.clientHeight")


@pytest.mark.parametrize("width", [1366, 390])
def test_the_list_can_be_searched(visit, width):
    page, _ = visit(*(spans(n, text=text) for n, text in enumerate(["Refund?", "Lost bag", "A refund", "Seat"], 1)))
    page.set_viewport_size({"width": width, "height": 800})
    if width < 820:
        page.get_by_role("button", name="All runs").click()
    page.get_by_label("Search runs").fill("zebra")
    expect(page.locator("#matches")).to_have_text("No run matches.")
    page.get_by_label("Search runs").fill("REFUND helpdesk")
    expect(page.locator("#runs .question:visible")).to_have_text(["A refund (run 3)", "Refund? (run 1)"])
    page.keyboard.type("\n1\n")
    expect(page.locator("#exchange")).to_contain_text("Refund? (run 1)")
    expect(page.locator("#save")).to_be_in_viewport()
    assert (list(answers()), page.evaluate("document.documentElement.scrollWidth")) == ([3], width)
