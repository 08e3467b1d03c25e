"""Runs the manual: each page's examples in order, in a fresh folder."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from otel_handoff._config import load_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^( *)```(\w*)(?: title="([^"]+)")?\n(.*?)^\1```$', re.MULTILINE | re.DOTALL)
RUNNERS = {"python": [sys.executable, "example.py"], "sh": ["bash", "-e", "example.sh"]}


def blocks(page):
    for indent, language, title, text in FENCE.findall(page.read_text(encoding="utf-8")):
        yield language, title, "".join(line.removeprefix(indent) for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for language, title, text in blocks(page):
        assert language, f"a block with no language: {text}"
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text, encoding="utf-8")
        elif language == "toml":
            load_config(tomllib.loads(text))
        elif language in RUNNERS:
            Path(RUNNERS[language][-1]).write_text(text, encoding="utf-8")
            done = subprocess.run(RUNNERS[language], capture_output=True, text=True, stdin=subprocess.DEVNULL)
            assert done.returncode == 0, f"{text}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


def anchors(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)$", prose)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
