"""The one place that finds Chromium: `CHROMIUM`, else the system's, else Playwright's own."""

import os
import shutil


def launch(playwright):
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    return playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
