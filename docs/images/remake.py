"""Remakes report.png from the demo: `python docs/images/remake.py`. It needs Playwright and Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1280


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder) / "report.html"
        subprocess.run([sys.executable, "-m", "otel_handoff", "demo", "--html", report], cwd=folder, check=True)
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        height = page.locator("#hotspots").evaluate("card => card.offsetTop - 1")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=clip)


if __name__ == "__main__":
    main()
