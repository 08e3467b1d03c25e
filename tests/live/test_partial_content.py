"""Content that a scrubber or the SDK's length limit has changed is neither compared nor held to a contract."""

import json

import pytest
from opentelemetry.sdk.trace import SpanLimits

import otel_handoff as oh
from tests.live.rig import rules

LETTER = "Dear customer, " * 30
CONFIG = {
    "states": {"mail": {"side_effect": True, "accepts": {"pattern": "@|^$", "properties": {"to": {"pattern": "@"}}}}}
}


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (json.dumps({"to": "[REDACTED]", "text": "Shipped"}), []),
        (json.dumps({"to": "[Scrubbed due to 'email']"}), []),
        ("", []),
        (LETTER + "ana@example.com", []),
        (json.dumps({"to": "ana@example.com"}), ["duplicate_effect"]),
        (json.dumps({"to": "ana"}), ["contract", "contract", "duplicate_effect"]),
    ],
    ids=["redacted", "scrubbed", "empty", "cut", "whole", "whole and wrong"],
)
def test_two_calls_that_look_alike(make_rig, arguments, found):
    rig = make_rig(CONFIG, span_limits=SpanLimits(max_span_attribute_length=256))
    with oh.run():
        for _ in range(2):
            with rig.tool_span("mail", **{"gen_ai.tool.call.arguments": arguments}):
                pass
    assert sorted(rules(rig.only_run())) == found
