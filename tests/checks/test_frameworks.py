"""Failures that raise nothing, recorded on real frameworks: each gives its verdict raw, live and once stripped."""

import gzip
import json
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits

import otel_handoff as oh
from otel_handoff._readers.otlp_json import decode_request
from tests.dialects.corpus import worst
from tests.live.rig import summary
from tests.live.test_replay import RecordedIds, replay

QUIET = Path(__file__).parent.parent / "data" / "quiet"
REPORTS = json.loads((QUIET / "reports" / "expected.json").read_text())

# What each scenario of apps/quiet_failures.py should give: the result, the pair, and the rules that are reported.
USUAL = {
    "ok": "ok",
    "team_ok": "ok",
    "silent_after_tool_ok": "ok",
    "cut_off": "failed (start)>clerk model_stopped",
    "filtered": "failed (start)>clerk model_stopped",
    "team_clerk_says_nothing": "failed lead>clerk empty_answer",
    "unknown_tool": "recovered clerk>cancel_order bad_tool_call",
    "unparsable_arguments": "recovered (start)>clerk bad_tool_call",
    "wrong_argument_type": "recovered clerk>find_order",
    "call_as_text": "failed (start)>clerk tool_call_as_text",
    "error_result": "recovered clerk>refund error_result",
    "same_failing_call": "recovered clerk>refund error_result loop",
    "out_of_turns": "failed find_order>clerk loop step_limit",
    "placeholder": "failed find_order>clerk placeholder",
    "made_up_id": "ok unsourced_id",
    "garbled_result": "failed clerk>find_order garbled",
    "encoded_twice": "ok double_encoded",
}
OTHERWISE = {
    # The framework itself raises, or marks the tool's span.
    "crewai/filtered": "failed (start)>clerk",
    "crewai/silent_after_tool_ok": "failed find_order>clerk",
    "crewai/team_clerk_says_nothing": "recovered lead>clerk",
    "google_adk/unknown_tool": "recovered clerk>cancel_order",
    "google_adk/out_of_turns": "failed find_order>clerk loop",
    "openai_agents/filtered": "failed (start)>clerk",
    "openai_agents/unknown_tool": "failed clerk>cancel_order bad_tool_call",
    "openai_agents/unparsable_arguments": "recovered clerk>find_order",
    "pydantic_ai/filtered": "failed (start)>clerk",
    "pydantic_ai/out_of_turns": "failed find_order>clerk loop",
    "pydantic_ai/silent_after_tool_ok": "failed find_order>clerk",
    "pydantic_ai/team_clerk_says_nothing": "failed lead>clerk",
    "pydantic_ai/unparsable_arguments": "recovered clerk>find_order",
    "strands/unknown_tool": "recovered clerk>cancel_order",
    "strands/cut_off": "failed (start)>clerk",
    "strands/unparsable_arguments": "recovered clerk>find_order",
    # The program did something else: it ran the text as a call, stopped at the bad call, or asked again to its limit.
    "google_adk/call_as_text": "failed find_order>clerk loop",
    "google_adk/unparsable_arguments": "failed (start)>clerk model_stopped",
    "langchain/unparsable_arguments": "failed (start)>clerk bad_tool_call",
    "smolagents/cut_off": "failed (start)>clerk loop step_limit",
    "smolagents/filtered": "failed (start)>clerk loop step_limit",
    # The tool has no failed span, so the error is the caller's.
    "agent_framework/wrong_argument_type": "recovered (start)>clerk bad_tool_call",
    "google_adk/wrong_argument_type": "recovered (start)>clerk bad_tool_call",
    "smolagents/wrong_argument_type": "recovered (start)>clerk bad_tool_call",
    # The spans show less: no result on the tool's span, no mark of the limit, or no offer.
    "autogen/garbled_result": "failed find_order>clerk garbled",
    "autogen/out_of_turns": "ok step_limit",
    "crewai/out_of_turns": "ok step_limit",
    "openai_agents/call_as_text": "ok tool_call_as_text",
    # Misses. Nothing marks the forced answer, and no finish reason is recorded.
    "agent_framework/out_of_turns": "ok",
    "crewai/cut_off": "ok",
    "openai_agents/cut_off": "ok",
}
PARTICULAR = {
    "agent_framework/waits": "paused",
    "autogen/swarm_error_result": "recovered clerk>refund error_result",
    "autogen/swarm_says_nothing": "failed lead>clerk empty_answer loop",
    "autogen/swarm_speaks_on": "ok loop",
    "autogen/swarm_two_handoffs": "ok dropped_handoff",
    "autogen/swarm_unknown_tool": "recovered clerk>cancel_order bad_tool_call",
    "google_adk/goes_round": "ok loop",
    "google_adk/transfer_says_nothing": "failed lead>clerk empty_answer",
    "google_adk/transfer_twice": "ok dropped_handoff",
    "langchain/graph_drops_the_call": "failed (start)>clerk bad_tool_call",
    "langchain/graph_goes_round": "failed find_order>(workflow) loop",
    "langchain/graph_unknown_tool": "recovered clerk>cancel_order bad_tool_call",
    "openai_agents/handoff_as_text": "failed (start)>lead tool_call_as_text",
    "openai_agents/handoff_says_nothing": "failed lead>clerk empty_answer",
    "openai_agents/waits": "paused",
    "pydantic_ai/waits": "paused",
    "strands/swarm_says_nothing": "failed lead>clerk empty_answer",
    "strands/swarm_two_handoffs": "ok dropped_handoff",
}
"""Scenarios that one app adds. Those whose name ends in `_ok` are healthy."""
RULES = {word for label in USUAL.values() for word in label.split()[1:] if ">" not in word}
RECORDINGS = sorted(QUIET.glob("*/*.jsonl.gz")) + sorted(QUIET.glob("reports/*/*.jsonl.gz"))


def name_of(path):
    return path.relative_to(QUIET).as_posix().removesuffix(".jsonl.gz")


def described(run):
    rules = {finding.rule for finding in run.findings} | ({fault.error_type for fault in run.faults} & RULES)
    pair = [f"{run.last_success}>{run.first_failure}"] if run.first_failure else []
    return " ".join([run.result, *pair, *sorted(rules)])


def test_every_scenario_is_recorded_on_every_framework():
    frameworks = [path.parent.name for path in QUIET.glob("*/versions.txt")]
    wanted = {f"{framework}/{name}" for framework in frameworks for name in USUAL} | PARTICULAR.keys()
    assert len(frameworks) == 9
    assert wanted | {f"reports/{name}" for name in REPORTS} <= set(map(name_of, RECORDINGS))


@pytest.mark.parametrize("path", RECORDINGS, ids=name_of)
def test_the_verdict_is_right_raw_live_and_stripped(make_rig, path):
    name, runs = name_of(path), oh.analyze([path], config={})
    run = worst(runs)
    if (label := REPORTS.get(name.removeprefix("reports/"))) is None:
        usual = "ok" if name.endswith("_ok") else USUAL.get(name.partition("/")[2])
        assert described(run) == (OTHERWISE | PARTICULAR).get(name, usual)
    elif label["grade"] != "blind":
        assert (run.result, run.last_success, run.first_failure) == tuple(list(label.values())[:3])
        if "finding" in label or "no_finding" in label:
            assert bool(run.findings) == ("finding" in label)

    spans = [span for line in gzip.decompress(path.read_bytes()).splitlines() for span in decode_request(line)]
    ids, limits = RecordedIds(), SpanLimits(max_span_attributes=SpanLimits.UNSET)
    rig = make_rig(service=run.service, strip=True, id_generator=ids, span_limits=limits)
    replay(spans, rig.provider, ids, late=True)
    rig.provider.shutdown()
    expected = sorted(map(summary, runs), key=str)
    assert sorted(map(summary, rig.runs), key=str) == expected
    assert sorted(map(summary, rig.from_file()), key=str) == expected
    exported = encode_spans(rig.spans).SerializeToString()
    assert [word for word in (b"SECRET", b"PK4821", b"ZX9910", b"customer.name") if word in exported] == []
