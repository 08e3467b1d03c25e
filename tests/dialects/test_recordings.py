"""The dialects and the generic reading, held to the recordings of real libraries in tests/data/recordings."""

import gzip
import json
import re
from pathlib import Path

import pytest
from msgspec import structs
from opentelemetry.sdk.trace import SpanLimits

import otel_handoff as oh
from otel_handoff._dialects.content import strip_content
from otel_handoff._readers.otlp_json import decode_request
from tests.dialects.corpus import pairs, runs_in, worst
from tests.live.rig import counts_of, summary
from tests.live.test_replay import RecordedIds, replay

RECORDINGS = Path(__file__).parent.parent / "data" / "recordings"
LABELS = {
    f"{path.parent.name}/{name}": label
    for path in sorted(RECORDINGS.glob("*/expected.json"))
    for name, label in json.loads(path.read_text()).items()
}
SEEN = [name for name, label in LABELS.items() if label["grade"] != "blind"]
SHOPS = ("agno", "llama_index", "vercel_ai")
"""These ran one program, whose tool is `lookup_order`."""
SAID = re.compile(
    "SECRET|Acme|db1 down|disk full|flood|rest the dough|rattle|P0420|Renew my book|Lisbon|Refill|Hire a cook"
    "|backend unavailable|server had an error"
)


def path_of(name):
    return RECORDINGS / f"{name}.jsonl.gz"


def spans_of(name):
    return [span for line in gzip.decompress(path_of(name).read_bytes()).splitlines() for span in decode_request(line)]


@pytest.mark.parametrize("name", SEEN)
def test_each_recording_gives_its_labelled_verdict(name):
    label, runs = LABELS[name], oh.analyze([path_of(name)], config={})
    run = worst(runs)
    assert len(runs) == (2 if "resumed" in name else 1)
    assert [run.result, run.last_success, run.first_failure] == [
        label[key] for key in ("result", "last_success", "first_failure")
    ]
    assert not run.findings or label["result"] != "ok"


@pytest.mark.parametrize("name", [name for name in LABELS if name not in SEEN and LABELS[name]["result"] != "failed"])
def test_what_the_spans_cannot_show_raises_no_alarm(name):
    assert [run.why for run in oh.analyze([path_of(name)], config={}) if run.result == "failed"] == []


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("agno-openinference/native_handoff", ["triage", "billing", "lookup_order"]),
        ("agno-openinference/streamed_ok", ["Order Support", "lookup_order"]),
        ("agno-openinference/workflow_ok", ["research", "write", "writer"]),
        ("ag2-native/delegation_ok", ["planner", "botanist", "test_soil"]),
        ("ag2-group_chat/ok", ["chat_manager", "usher", "cashier", "find_seat", "print_ticket"]),
        ("beeai-openinference/tool_raises", ["navigator", "read_tides", "book_berth"]),
        ("deepagents-openinference/ok", ["due_diligence", "write_file", "market-scout", "ledger-auditor"]),
        ("dspy-openinference/ok", ["OnCall", "Triage", "Investigator", "tail_logs", "restart_pod", "Scribe"]),
        ("haystack-native/second_agent_500", ["fact_checker", "search_archive", "relay", "headline_editor"]),
        ("haystack-openinference/ok", ["Agent", "Relay", "Agent 2"]),
        ("haystack-openinference/agent_tool_500", ["Agent", "Agent/Agent"]),
        ("langgraph_react-openinference/ok", ["casting", "list_actors", "locations", "scout_site", "get_permit"]),
        ("langgraphjs-openinference/ok", ["screener", "parse_cv", "interviewer", "find_room", "send_invite"]),
        ("openai_loop-openinference_server_span/ok", ["find_member", "renew_loan"]),
        ("semantic_kernel-native/handoff_ok", ["FrontDesk", "Mechanic", "Garage-scan_codes"]),
        ("semantic_kernel-native/plugin_ok", ["FrontDesk", "Mechanic", "Garage-scan_codes", "Garage-order_part"]),
        ("llama_index-openinference/native_handoff", ["triage", "lookup_order", "billing"]),
        ("llama_index-openinference/person_answers", ["organiser", "delete_event"]),
        ("llama_index-openinference/react_ok", ["support", "lookup_order"]),
        ("llama_index-openinference/workflow_ok", ["research", "writer", "editor", "lookup_order"]),
        ("vercel_ai-v6/handoff", ["triage", "ask_billing", "billing"]),
        ("vercel_ai-v7/handoff", ["triage", "ask_billing", "billing"]),
    ],
)
def test_only_what_the_author_named_is_a_state(name, states):
    (run,) = oh.analyze([path_of(name)], config={})
    assert [step.state for step in run.steps] == states


@pytest.mark.parametrize("folder", sorted({name.partition("/")[0] for name in LABELS if name.startswith(SHOPS)}))
def test_a_contract_sees_a_tools_real_result(folder):
    def verdict(kind):
        returns = {"type": "object", "properties": {"total": {"type": kind}}, "required": ["total"]}
        (run,) = oh.analyze([path_of(f"{folder}/ok")], config={"states": {"lookup_order": {"returns": returns}}})
        return run.result, run.cause

    assert verdict("number") == ("ok", None)
    is_repr = folder.startswith("agno")  # Which is unchecked, since it could have been anything.
    assert verdict("string") == (("ok", None) if is_repr else ("failed", "bad_output"))


@pytest.mark.parametrize("name", LABELS)
def test_stripping_leaves_nothing_that_was_said_and_recordings_hold_no_local_path(name):
    spans = spans_of(name)
    assert "SECRET" in repr(spans) or not name.startswith(SHOPS)
    assert SAID.findall(repr([strip_content(span) for span in spans])) == []
    assert not re.search(r"/(tmp|home|root|work|Users)/", repr(spans))


@pytest.mark.parametrize("name", SEEN)
def test_an_export_without_scopes_gives_the_same_verdict(name):
    spans = spans_of(name)
    unscoped = pairs(runs_in([structs.replace(span, scope="") for span in spans]))
    assert unscoped == pairs(runs_in(spans))


@pytest.mark.parametrize("name", LABELS)
def test_live_and_its_stripped_export_agree_with_the_file(make_rig, name):
    expected = oh.analyze([path_of(name)], config={})
    ids = RecordedIds()
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET)
    rig = make_rig(service=spans_of(name)[0].resource["service.name"], strip=True, id_generator=ids, span_limits=limits)
    replay(spans_of(name), rig.provider, ids, late="-native" not in name)
    rig.provider.shutdown()
    assert sorted(map(summary, rig.runs), key=str) == sorted(map(summary, expected), key=str)
    assert rig.counters() == counts_of(expected)
    assert list(map(summary, rig.from_file())) == list(map(summary, expected))
