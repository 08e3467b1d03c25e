"""Stripping, held to what the recorded programs really said: nothing here asks the dialects what content is."""

import re

import pytest

from otel_handoff._dialects.content import strip_content
from otel_handoff._span import Event
from tests.dialects.corpus import LABELS, spans_of
from tests.engine.traces import span

# Words of the recordings' prompts, arguments, results and exception messages.
SAID = re.compile(
    r"Everest|Oslo|Lisbon|kim@example|A-17|XY123|charged twice|standup|You are |Refund me|Check the clause|VPN"
    r"|timed out|gateway|API down|no seats|Traceback|endpoint down|framework prompt|Do review|Contract 4"
)


@pytest.mark.parametrize("folder", sorted({name.partition("/")[0] for name in LABELS}))
def test_nothing_that_was_said_is_left(folder):
    spans = [one for name in LABELS if name.startswith(folder + "/") for one in spans_of(name)]
    assert any(SAID.search(repr(one)) for one in spans) or folder.startswith("mcp-")
    assert [found for one in spans for found in SAID.findall(repr(strip_content(one)))] == []


def test_a_new_attribute_beside_known_content_goes_and_other_attributes_stay():
    attributes = {
        "gen_ai.brand_new": "SECRET",
        "gen_ai.tool.name": "x",
        "http.route": "/chat",
        "messaging.system": "kafka",
    }
    (own,) = span("x", 1, 2, attributes=attributes, events=[Event("user said SECRET", 0, {"body": "SECRET"})])
    stripped = strip_content(own)
    assert "SECRET" not in repr(stripped)
    assert set(stripped.attributes) == {"gen_ai.tool.name", "http.route", "messaging.system"}
