import re
import sys
from pathlib import Path

import pytest
from msgspec import structs

from otel_handoff import _dialects
from otel_handoff._dialects import content, registry
from tests.engine.traces import agent, judged, model, span, tool, verdict

PACKAGE = Path(_dialects.__file__).parent
ARCHITECTURE = PACKAGE.parent.parent / "docs" / "architecture.md"


@pytest.fixture
def forget_dialects():
    def forget():
        for module in (registry, content):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()

    forget()
    yield
    forget()


def test_the_manuals_recipe_adds_a_dialect(tmp_path, monkeypatch, forget_dialects):
    recipe = re.search(r"## Add a dialect\n.*?```python\n(.*?)```", ARCHITECTURE.read_text(), re.DOTALL)[1]
    (tmp_path / "acme.py").write_text(recipe)
    monkeypatch.setattr(_dialects, "__path__", [*_dialects.__path__, str(tmp_path)])

    def worker(name, *args, task="Go", **fields):
        return span("work", *args, attributes={"acme.worker": name, "acme.io.task": task}, scope="acme.core", **fields)

    spans = span("job", 0, 9, worker("planner", 1, 2), worker("writer", 3, 4, task="Write up [object Object] now"))
    try:
        assert verdict(spans) == "failed: planner -> writer (bad_input)"
        assert content.strip_content(spans[1]).attributes == {"acme.worker": "planner"}
    finally:
        sys.modules.pop(f"{_dialects.__name__}.acme", None)


def test_a_span_of_unknown_scope_is_offered_only_to_dialects_that_it_points_to(monkeypatch):
    asked = []

    def spied(dialect):
        def claims(one):
            asked.append(dialect.name)
            return dialect.claims is None or dialect.claims(one)

        return structs.replace(dialect, claims=claims)

    spies = {name: spied(dialect) for name, dialect in registry.dialects().items()}
    monkeypatch.setattr(registry, "dialects", lambda: spies)
    judged(span("GET /", 0, 9, model(1, 2), tool("fetch", 3, 4), attributes={"http.route": "/"}))
    assert asked == ["genai", "genai"]
    asked.clear()
    judged(agent("writer", 1, 2))
    assert len(asked) <= 2


def test_a_framework_is_named_only_in_its_own_dialect():
    names = re.compile(
        "langgraph|crewai|autogen|agno|strands|pydantic.ai|smolagents|haystack|vercel|dspy", re.IGNORECASE
    )
    shared = ["base", "content", "content_keys", "endings", "genai", "openinference", "registry", "structure", "tags"]
    files = [*(PACKAGE / f"{name}.py" for name in shared), *PACKAGE.parent.glob("_engine/*.py")]
    files += PACKAGE.parent.glob("_pipeline/*.py")
    assert [(path.name, found) for path in files for found in names.findall(path.read_text())] == []
