import json
import os
import pathlib
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_handoff._analysis import analyze
from otel_handoff._cli import main
from otel_handoff._config import ENVIRONMENT, load_config
from otel_handoff._payloads import compile_contract
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._reports.inference_shapes import Room, SeenShape, merged
from otel_handoff._span import Span
from tests.payloads.capped import run_capped

CORPUS = pathlib.Path(__file__).parents[1] / "data/corpus"
NAMES = ["ana", "bob", "cleo", "dmitri", "eve"]


@pytest.fixture(autouse=True)
def clean_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ENVIRONMENT:
        monkeypatch.delenv(name, raising=False)


def graph_run(number, nodes, *, content=True, status="ok"):
    """The spans that OpenInference writes for a LangGraph run, in which each node's update joins the state."""

    def span(index, name, start, end, taken, gave, metadata):
        attributes = {"openinference.span.kind": "CHAIN", "metadata": json.dumps(metadata)}
        for side, value in (("input", taken), ("output", gave)) if content else ():
            attributes |= {f"{side}.value": json.dumps(value), f"{side}.mime_type": "application/json"}
        ids = (f"{number + 1:032x}", f"{index + 1:016x}", f"{1:016x}" if index else "")
        scope = "openinference.instrumentation.langchain"
        return Span(*ids, name, start, end, attributes, {"service.name": "facts"}, scope, status=status)

    first = state = {"request": f"SECRET {number}", "user": {"id": number}}
    spans = []
    for index, (name, update) in enumerate(nodes, 1):
        metadata = {"langgraph_node": name, "langgraph_step": index}
        spans.append(span(index, name, index * 10, index * 10 + 5, state, update, metadata))
        state = state | update
    return [*spans, span(0, "facts", 1, 1000, first, state, {"ls_integration": "langgraph"})]


def healthy(number, **options):
    fact = {"topic": "SECRET", "fact": "SECRET", "height": 8849, "votes": {NAMES[number % 5]: 1}}
    fact |= {"source": "SECRET"} if number % 4 == 1 else {}
    first = ("research", {"research": fact}) if number % 3 else ("recall", {"memory": ["SECRET"]})
    return graph_run(number, [first, ("writer", {"draft": "SECRET"}), ("editor", {"text": "SECRET"})], **options)


def write(name, runs):
    pathlib.Path(name).write_bytes(b"".join(map(encode_line, runs)))
    return name


def infer(*arguments):
    result = CliRunner().invoke(main, ["infer", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    pathlib.Path("learnt.toml").write_bytes(result.stdout_bytes)
    return result


@pytest.fixture
def learnt():
    return infer(write("healthy.jsonl", map(healthy, range(30)))).stdout


def test_what_is_learnt(learnt):
    config = tomllib.loads(learnt)
    assert {name: state["next"] for name, state in config["states"].items()} == {
        "research": ["writer"],
        "recall": ["writer"],
        "writer": ["editor"],
        "editor": [],
    }
    assert list(config["handoffs"]) == ["recall -> writer", "research -> writer"]
    assert config["handoffs"]["research -> writer"]["accepts"]["properties"]["research"] == {
        "type": "object",
        "required": ["fact", "height", "topic", "votes"],
        "properties": {
            "fact": {"type": "string"},
            "height": {"type": "number"},
            "source": {"type": "string"},
            "topic": {"type": "string"},
            "votes": {"type": "object", "additionalProperties": {"type": "number"}},
        },
    }
    assert '[handoffs."research -> writer".accepts]  # from 20 runs\n' in learnt
    assert '[handoffs."recall -> writer".accepts]  # from 10 runs, too few' in learnt
    assert not [word for word in ("SECRET", "8849", *(f".{name}." for name in NAMES)) if word in learnt]


def test_healthy_runs_pass_those_not_seen_before_too(learnt):
    runs = analyze([write("later.jsonl", map(healthy, range(60)))], config="learnt.toml")
    assert [(run.result, run.findings) for run in runs] == [("ok", [])] * 60


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"claim": "SECRET", "height": 1}, "research.fact"),
        ({"fact": "SECRET"}, "research.height"),
        ({"fact": "SECRET", "height": "8,849 m"}, "research.height"),
        ({"fact": {"text": "SECRET"}, "height": 1}, "research.fact"),
        ({"fact": "SECRET", "height": 1, "votes": {"zoe": "up"}}, "research.votes.*"),
    ],
    ids=["renamed", "missing", "retyped", "nested", "in a map"],
)
def test_a_change_is_caught_on_its_handoff(learnt, change, path):
    nodes = [("research", {"research": {"topic": "a", "votes": {}} | change}), ("writer", {"draft": "a"})]
    (run,) = analyze([write("later.jsonl", [graph_run(0, [*nodes, ("editor", {"text": "a"})])])], config="learnt.toml")
    assert (run.result, run.last_success, run.first_failure, run.cause) == ("failed", "research", "writer", "bad_input")
    assert (run.findings[0].rule, run.findings[0].state, run.findings[0].path) == ("contract", "writer", path)


def test_the_last_output_and_a_new_path_are_caught(learnt):
    nodes = [("recall", {"memory": [], "draft": "a"}), ("editor", {"body": "a"})]
    (run,) = analyze([write("later.jsonl", [graph_run(0, nodes)])], config="learnt.toml")
    assert (run.first_failure, run.cause) == ("editor", "bad_output")
    assert {finding.rule for finding in run.findings} == {"contract", "unexpected_transition"}


def test_failed_runs_teach_nothing():
    failed = graph_run(9, [("other", {})], status="error")
    result = infer(write("mixed.jsonl", [healthy(1), failed]))
    assert "other" not in load_config("learnt.toml").states
    assert "Left out 1 run" in result.stderr
    result = CliRunner().invoke(main, ["infer", write("failed.jsonl", [failed])])
    assert (result.exit_code, result.stdout) == (3, "")
    assert "no healthy run" in result.stderr


def test_traces_with_no_content():
    result = infer(write("bare.jsonl", [healthy(1, content=False)]))
    assert "hold no content" in result.stdout
    assert "hold no content" in result.stderr
    assert tomllib.loads(result.stdout)["states"]["research"] == {"next": ["writer"]}


def test_the_config_in_use_is_carried_over(monkeypatch):
    pathlib.Path("otel-handoff.toml").write_text(
        'counters = false\nloops.repeats = 4\nworkstreams."A b" = ["find -> writer"]\n'
        'states.find.match = ["re*"]\nstates.writer.next = ["a", "editor"]\nstates.unseen.side_effect = true\n'
        """states.editor.accepts = '{"not": {"const": null}}'\nhandoffs."a -> b".accepts = {}"""
    )
    before = load_config()
    with monkeypatch.context() as patch:
        patch.setenv("OTEL_HANDOFF_CAPTURE_CONTENT", "true")
        infer(write("healthy.jsonl", map(healthy, range(3))))
    after = load_config("learnt.toml")
    for key in ("counters", "capture_content", "loops", "workstreams", "handoffs"):
        assert getattr(after, key) == getattr(before, key)
    assert (after.states["find"].match, after.states["find"].next) == (("re*",), ("writer",))
    assert after.states["writer"].next == ("a", "editor")
    assert after.states["editor"].accepts == before.states["editor"].accepts
    assert after.states["unseen"] == before.states["unseen"]


def test_odd_names_stay_text():
    names = ['a"]\n[x \x1b[2J\\', "b.c é 🙂", "d -> e", "f*"]
    result = infer(write("odd.jsonl", [graph_run(0, [(name, {"a": 1}) for name in names])]))
    assert "\x1b" not in result.stdout
    (run,) = analyze(["odd.jsonl"], config="learnt.toml")
    assert list(load_config("learnt.toml").states) == [step.state for step in run.steps]
    assert (run.result, run.findings) == ("ok", [])


@pytest.mark.parametrize("folder", sorted(path.name for path in CORPUS.iterdir() if path.is_dir()))
def test_healthy_recordings_pass_what_is_learnt_from_them(folder):
    before = {run.run_id: run for run in analyze([CORPUS / folder]) if run.result in ("ok", "paused")}
    infer(CORPUS / folder)
    after = [run for run in analyze([CORPUS / folder], config="learnt.toml") if run.run_id in before]
    assert after
    assert [(run.result, run.findings) for run in after] == [
        (before[run.run_id].result, before[run.run_id].findings) for run in after
    ]


def test_what_is_learnt_from_decorated_code_holds_live():
    app = """
import sys
import otel_handoff as oh

@oh.agent
def research(URL, depth=None): return {"topic": "SECRET", sys.argv[2]: "SECRET"}
@oh.agent
def writer(found): return "SECRET"
@oh.tool
def fetch(URL): return 1
@oh.tool
def log(note=None): return None

oh.instrument(directory=sys.argv[1])
with oh.run("facts"):
    fetch("a")
    writer(research("a"))
    log(*sys.argv[3:])
"""

    def record(*arguments, **environment):
        subprocess.run([sys.executable, "-c", app, *arguments], env=os.environ | environment, check=True)
        return analyze([arguments[0]])[0]

    record("healthy", "fact", OTEL_HANDOFF_CAPTURE_CONTENT="true", OTEL_HANDOFF_STRIP_CONTENT="false")
    assert "SECRET" not in infer("healthy").stdout
    run = record("later", "claim", "a note", OTEL_HANDOFF_CONFIG="learnt.toml")
    assert (run.last_success, run.first_failure, run.cause) == ("research", "writer", "bad_input")
    assert [finding.path for finding in run.findings] == ["found.fact"]


def place_of(payloads):
    place, room = SeenShape(), Room()
    for number, payload in enumerate(payloads):
        place.add(payload, number, room)
    return place


@pytest.mark.parametrize(
    "keys",
    [
        ["ana@example.com"],
        ["2026-03-01"],
        ["4111111111111111"],
        ["Lyon", "Oslo"],
        ["New York", "Oslo"],
        ["user_42", "user_7"],
        ["北京"],
        ["9f1c2e", "a3f9b2c1"],
        ["a" * length + "b" * other for length in range(1, 20) for other in range(19)],
    ],
)
def test_keys_that_are_data_are_not_printed(keys):
    schema = place_of([dict.fromkeys(keys, 1)] * 3).schema()
    assert schema == {"type": "object", "additionalProperties": {"type": "number"}}


def test_a_key_that_is_data_is_left_out_from_among_fields():
    schema = place_of([{"total": 1, "note": None, name: 1, "a@b.c": 1} for name in NAMES]).schema()
    assert schema == {"type": "object", "required": ["note", "total"], "properties": {"total": {"type": "number"}}}


def test_chat_messages_are_not_described():
    assert place_of([[{"role": "user", "content": "a"}]]).schema() == {"type": "array"}


keys = st.sampled_from(["a", "b", "Oslo", "a@b", "type", "properties", "$ref"])
values = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(values, min_size=1, max_size=3), st.lists(values, min_size=1, max_size=3))
def test_every_payload_passes_what_is_learnt_from_it(some, others):
    for place in (place_of(some + others), merged([place_of(some), place_of(others)])):
        contract = compile_contract(place.schema())
        assert {contract.check(value).result for value in some + others} == {"passed"}


def test_memory_is_bounded_whatever_the_keys():
    code = """
from otel_handoff._reports.inference_shapes import MAX_PLACES, Room, SeenShape
def size(place): return 1 + sum(map(size, place.fields.values()))
place, room = SeenShape(), Room()
for run in range(150):
    place.add({f"k{run}": {f"a{a}": {f"b{b}": 1 for b in range(40)} for a in range(40)}}, run, room)
print(size(place) <= MAX_PLACES + 1)
"""
    assert run_capped(code) == ["True"]


def test_too_many_states_are_refused():
    run = graph_run(0, [(f"node{number}", {}) for number in range(501)], content=False)
    result = CliRunner().invoke(main, ["infer", write("many.jsonl", [run])])
    assert result.exit_code == 2
    assert "more than 500 states" in result.stderr
