"""Each worked trace in the manual gets the verdict and the findings that are printed under it."""

import json
import re

import pytest

from tests.docs.test_examples import PAGES, blocks
from tests.engine import traces

LINE = re.compile(
    r'( *)(\w+) (?:(\w+) )?(\d)-(\d)(?: raises (.+)|((?: (?:takes|gives|asks|ends) `.*?`| (?:takes|gives) ".*")*))'
)
PART = re.compile(r' (\w+) (?:`(.*?)`|"(.*)")')
TRACES = [text for page in PAGES for language, _, text in blocks(page) if language == "trace"]


def spans_of(lines):
    indent, kind, name, start, end, error, content = LINE.fullmatch(lines.pop(0)).groups()
    children = []
    while lines and lines[0].startswith(indent + " "):
        children.append(spans_of(lines))
    options = {"error": error} | {key: a or b for key, a, b in PART.findall(content or "")}
    if ending := options.pop("ends", None):
        options["tags"] = {"gen_ai.response.finish_reasons": [ending]}
    if asked := options.pop("asks", None):
        calls = [{"type": "tool_call", "name": name, "arguments": {}} for name in asked.split(", ")]
        options["tags"] = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": calls}])}
    if kind == "model" and ("gives" in options or asked):
        options.setdefault("takes", "Help me.")
        offer = [{"name": name} for name in ("find_order", "transfer_to_billing", "transfer_to_shipping")]
        options["tags"] = options.get("tags", {}) | {"gen_ai.tool.definitions": json.dumps(offer)}
    if kind == "effect":
        kind, options["tags"] = "tool", {"handoff.side_effect": True}
    make = getattr(traces, "declared_run" if kind == "run" else kind)
    return make(*filter(None, [name]), int(start), int(end), *children, **options)


def test_there_are_worked_traces():
    assert len(TRACES) >= 10


@pytest.mark.parametrize("text", TRACES, ids=lambda text: text.rpartition("=> ")[2].strip())
def test_a_worked_trace_gets_its_verdict(text):
    *lines, said = text.splitlines()
    spans = spans_of(lines)
    findings = "".join(f" [{rule}]" for rule, _ in traces.rules(spans))
    assert f"=> {traces.verdict(spans)}{findings}" == said
