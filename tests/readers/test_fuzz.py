"""Whatever is done to a file, the result is well-formed spans and runs, or a one-line refusal.

A longer search: FUZZ_EXAMPLES=20000 pytest tests/readers/test_fuzz.py --timeout 0
"""

import contextlib
import json
import os

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_handoff._analysis import Analysis
from otel_handoff._analysis.stages import BUG
from otel_handoff._config import Config
from otel_handoff._errors import UnreadableInput, UserError
from otel_handoff._readers import otlp_json, otlp_protobuf
from otel_handoff._span import Span
from tests.readers import helpers
from tests.readers.helpers import agent_inspect, failed_run, read_paths, samples

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
SPANS = failed_run()
SAMPLES = samples()
DOCUMENTS = {
    "otlp": helpers.otlp(SPANS),
    "tempo": helpers.tempo(SPANS),
    "jaeger": helpers.jaeger(SPANS),
    "zipkin": [helpers.zipkin(span) for span in SPANS],
    "console": [helpers.console(span) for span in SPANS],
    "phoenix": [helpers.phoenix_api(span) for span in SPANS[:3]] + [helpers.phoenix_frame(span) for span in SPANS[3:]],
    "phoenix-columns": helpers.phoenix_columns(SPANS),
    "langfuse": {"trace": {"scores": [{"dataType": "CATEGORICAL"}]}, "observations": [*map(helpers.langfuse, SPANS)]},
    "agent-inspect": agent_inspect(),
}
ODD = [
    *(None, True, 0, -1, 2**63, 10**400, 0.5, 1e308, float("nan"), float("inf"), [], {}, [None], [[]], {"a": None}),
    *("", "0", "-", "٣" * 19, "²" * 17, "1e99", "\ud800", "\0", "0001-01-01T00:00+23:00", "9999-12-31", "=" * 12),
    *("{", "[]", '{"attributes": 1}', "[" * 2000, "000000000000fe01", "000000000000fe05", "s2", "outcome_observed"),
]


def holds_up(data, path):
    path.write_bytes(data)
    for decode in (otlp_json.decode_request, otlp_protobuf.decode_request):
        with contextlib.suppress(UnreadableInput):
            decode(data)
    try:
        spans, read = read_paths(path)
    except UserError as error:
        assert path.name in str(error)
        assert "\n" not in str(error)
        return
    assert read.spans == len(spans)
    assert read.problems or not read.skipped
    msgspec.convert(msgspec.to_builtins(spans), list[Span])  # every field has its declared type
    json.dumps(msgspec.to_builtins(spans), ensure_ascii=False).encode()  # and all text can be printed
    assert all(0 <= time < 2**64 for span in spans for time in (span.start, span.end))
    analysis = Analysis([path], Config(), keep_content=True, follow_sessions=True)
    assert all(run.result != "failed" or run.first_failure for run in analysis)
    assert [problem for problem in analysis.read.problems if BUG in problem] == []


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "input.dat"


@pytest.mark.parametrize("name", DOCUMENTS)
@fuzz
@given(random=st.randoms(use_true_random=True), changes=st.integers(1, 4))
def test_fields_changed(name, path, random, changes):
    document = json.loads(json.dumps(DOCUMENTS[name]))
    for parent, key in random.sample(list(places(document)), changes):
        if isinstance(parent, dict) and random.random() < 0.2:
            del parent[key]
        else:
            parent[key] = random.choice(ODD)
    holds_up(json.dumps(document).encode(), path)


@settings(fuzz, max_examples=fuzz.max_examples * 5)
@given(
    name=st.sampled_from(sorted(SAMPLES)),
    edits=st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 40), st.binary(max_size=4)), min_size=1, max_size=3),
)
def test_bytes_changed(path, name, edits):
    data = bytearray(SAMPLES[name])
    for at, length, insert in edits:
        data[at % len(data) : at % len(data) + length] = insert
    holds_up(bytes(data), path)
