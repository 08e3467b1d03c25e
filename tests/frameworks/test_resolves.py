"""Agent frameworks cap the SDK and protobuf. The base install must resolve beside each, with its instrumentor."""

import re
import sys
import tomllib

import pytest

from tests.frameworks.environments import DATA, ROOT, uv

pytestmark = pytest.mark.frameworks

OWN_PACKAGE = re.compile(
    r"(lang(graph|chain)|openai-agents|pydantic-ai-slim|google-adk|strands-agents|agent-framework-core|crewai"
    r"|smolagents|autogen-agentchat|mcp|agno|llama-index-core|ag2|agentscope|haystack-ai|dspy|semantic-kernel"
    r"|openinference-instrumentation-[\w-]+"
    r"|opentelemetry-instrumentation-(genai|langchain|openai|mcp)[\w-]*)=="
)
PINS = {
    tuple(filter(OWN_PACKAGE.match, path.read_text().splitlines())): path.parent.name
    for path in sorted(DATA.glob("*/*/versions.txt"), reverse=True)
    if not path.parent.name.startswith(("vercel", "langgraphjs"))
}


@pytest.mark.parametrize("pins", PINS, ids=PINS.values())
def test_the_base_install_resolves_beside_the_recorded_version(pins):
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    done = uv("pip", "compile", "--python", sys.executable, "--prerelease=allow", "-", input="\n".join([*ours, *pins]))
    assert done.returncode == 0, done.stderr
    assert pins
    assert set(pins) <= set(done.stdout.splitlines())


EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"serve", "judge", "shift", "postgres", "test", "dev"}))
def test_an_extra_resolves_to_one_release_of_opentelemetry(extra):
    done = uv("pip", "compile", "--python", sys.executable, "--extra", extra, ROOT / "pyproject.toml")
    assert done.returncode == 0, done.stderr
    pins = dict(re.findall(r"^opentelemetry-([\w-]+)==(\S+)", done.stdout, re.MULTILINE))
    assert pins["api"] == pins["sdk"]
    assert pins["sdk"].split(".")[:2] == pins["exporter-otlp"].split(".")[:2]
    assert pins.get("instrumentation") in (None, pins["semantic-conventions"])
