"""Remakes the screenshots from the demo: `python -m docs.images.remake`. It needs Playwright and Chromium."""

import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from tests.chromium import launch

WIDTH = 1280
COMMAND = [sys.executable, "-m", "otel_handoff"]


def report(browser: Browser, folder: str) -> None:
    path = Path(folder) / "report.html"
    subprocess.run([*COMMAND, "demo", "--html", path], cwd=folder, check=True)
    page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5)
    page.goto(path.as_uri())
    height = page.locator("#hotspots").evaluate("card => card.offsetTop - 1")
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
    page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=clip)


def labelling(browser: Browser, folder: str) -> None:
    subprocess.run([*COMMAND, "demo", "--content", "--runs", "200"], cwd=folder, check=True)
    with subprocess.Popen([*COMMAND, "label"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = browser.new_page(viewport={"width": WIDTH, "height": 830})
            page.goto(server.stdout.readline())
            page.wait_for_selector("#rows .step")
            page.screenshot(path=Path(__file__).with_name("labelling.png"))
        finally:
            server.terminate()


def main() -> None:
    with sync_playwright() as playwright:
        browser = launch(playwright)
        for picture in (report, labelling):
            with tempfile.TemporaryDirectory() as folder:
                picture(browser, folder)


if __name__ == "__main__":
    main()
