"""The labelling page, in a real Chromium."""

from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.labels.helpers import saved, serving, spans, trace_id, write_traces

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
    page.keyboard.type("fox, not dog\n" + "3kksrsix expired\n" + "\n" + "x" + "\n")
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
    page.keyboard.type("nu")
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
    expect(page.locator("#rows .long.open")).to_have_count(1)
    page.keyboard.type(f"2m{markup}\n")
    expect(page.locator("#runs small")).to_have_text(f"a → {markup}")
    assert page.locator("img, #rows b, #runs b, #message b").count() == 0

    expect(page.locator("#subtitle")).to_contain_text("Run 2 of")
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
