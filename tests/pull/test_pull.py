"""`pull` against stand-ins for every backend."""

import base64
import time

import pytest
from msgspec import structs

from otel_handoff._analysis import Analysis, analyze
from otel_handoff._config import Config
from otel_handoff._pull import (
    backend_client,
    jaeger_api,
    langfuse_api,
    langsmith_api,
    mlflow_api,
    phoenix_api,
    pulled_folder,
    tempo_api,
)
from tests.pull.round_trip import HOUR, changed, moved, pull, recordings
from tests.pull.stand_ins import JaegerV1, JaegerV3, Langfuse, LangSmith, MLflow, Phoenix, StandIn, Tempo
from tests.readers.helpers import failed_run, iso

ALL = [JaegerV3, JaegerV1, Tempo, Phoenix, MLflow, Langfuse, LangSmith]
START = (time.time_ns() - 5 * HOUR) // 10**9 * 10**9
SECOND = 10**9
RANGE = "--since", iso(START)[:19] + "Z", "--until", iso(START + 50 * SECOND)[:19] + "Z"
PAIR = ("failed", "writer", "lookup")


@pytest.fixture(autouse=True)
def small_pages(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaeger_api, "PAGE", 10)
    monkeypatch.setattr(tempo_api, "PAGE", 10)
    for backend in (phoenix_api, mlflow_api, langfuse_api, langsmith_api):
        monkeypatch.setattr(backend, "TRACES_AT_ONCE", 9)
    monkeypatch.setattr(pulled_folder, "FILE_TRACES", 7)
    monkeypatch.setattr(backend_client, "BACKOFF_SECONDS", 0)


def runs(count, apart=SECOND, start=START):
    return [span for n in range(count) for span in moved(failed_run(), n, start + n * apart)]


def read(folder="out"):
    """The pairs, and how many spans are stored."""
    analysis = Analysis(folder, Config())
    return [(run.result, run.last_success, run.first_failure) for run in analysis], analysis.read.spans


def stored(tmp_path):
    return "".join(path.read_text() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("kind", ALL)
def test_it_gets_every_page_and_a_second_pull_adds_nothing(kind, tmp_path):
    with kind(runs(45)) as server:
        first, second = (pull(server.backend, server.url, "out", *RANGE) for _ in range(2))
    assert (first.exit_code, first.stdout) == (0, "Pulled 45 traces (225 spans) into out.\n")
    assert (second.exit_code, "45 more were there already" in second.stdout) == (0, True)
    assert read() == ([PAIR] * 45, 225)
    assert "Évérest" not in stored(tmp_path)
    assert "too slow" not in stored(tmp_path)


@pytest.mark.parametrize("kind", ALL)
def test_a_trace_that_crosses_an_end_of_the_range_comes_whole(kind):
    spans = [structs.replace(span, start=span.start - 50 * 10**6, end=span.end - 50 * 10**6) for span in runs(5)]
    with kind(spans) as server:
        range_ = "--since", iso(START + SECOND)[:19] + "Z", "--until", iso(START + 3 * SECOND)[:19] + "Z"
        assert pull(server.backend, server.url, "out", *range_).exit_code == 0
    assert read() == ([PAIR] * 3, 15)


@pytest.mark.parametrize("kind", ALL)
def test_a_pull_that_broke_off_says_so_and_resumes(kind):
    with kind(runs(30)) as server:
        pull(server.backend, server.url, "trial", *RANGE)
        good, server.requests = len(server.requests) - 1, []
        server.intercept = lambda *_: (500, "down", {}) if len(server.requests) > good else None
        broken = pull(server.backend, server.url, "out", *RANGE)
        assert (broken.exit_code, "The pull is incomplete" in broken.stderr) == (3, True)
        kept = len(read()[0])
        server.intercept = lambda *_: None
        assert pull(server.backend, server.url, "out", *RANGE).stdout.startswith(f"Pulled {30 - kept} trace")
    assert read() == ([PAIR] * 30, 150)


@pytest.mark.parametrize("kind", [JaegerV3, JaegerV1, Tempo])
def test_more_traces_at_one_instant_than_a_page_holds(kind):
    with kind([structs.replace(span, start=START) for span in runs(25)]) as server:
        assert pull(server.backend, server.url, "out", *RANGE).exit_code == 0
    assert read()[1] == 125


def test_a_server_that_keeps_to_its_own_limit_is_found_out():
    with JaegerV1([structs.replace(span, start=START) for span in runs(25)]) as server:
        server.intercept = lambda path, query: query.update(limit=10)
        result = pull("jaeger", server.url, "out", *RANGE)
    assert (result.exit_code, "beyond the 10 that it gives" in result.stderr) == (3, True)


def test_a_partial_trace_is_reported_and_replaced_once_it_is_whole():
    whole = runs(3)
    with Phoenix(whole[1:]) as server:
        assert "1 trace came partial" in pull("phoenix", server.url, "out").stderr
        server.spans = whole
        assert pull("phoenix", server.url, "out").stdout.startswith("Pulled 1 trace (5 spans)")
    assert read() == ([PAIR] * 3, 15)


def test_a_recent_trace_is_fetched_again_since_it_may_grow():
    whole = runs(1, start=time.time_ns() - 60 * SECOND)
    with JaegerV3(whole[:-1]) as server:
        pull("jaeger", server.url, "out")
        server.spans = whole
        pull("jaeger", server.url, "out")
    assert read() == ([PAIR], 5)


def test_content_is_checked_before_it_is_stripped_and_kept_if_asked(tmp_path):
    contract = 'states.research.accepts = { required = ["question"] }'
    with JaegerV3([structs.replace(span, status="ok", events=(), status_message="") for span in runs(1)]) as server:
        pull("jaeger", server.url, "out")
        assert read()[0] == [("ok", None, None)]
        (tmp_path / "otel-handoff.toml").write_text(contract)
        pull("jaeger", server.url, "out")
        assert (read(), "Évérest" in stored(tmp_path)) == (([("failed", "(start)", "research")], 5), False)
        pull("jaeger", server.url, "out", "--content")
    assert (read()[1], "Évérest" in stored(tmp_path)) == (5, True)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"trace": {}, "status": "PARTIAL", "message": "too large"}, "part of trace"),
        ({"trace": {}}, "no spans came"),
        ((422, "trace exceeds max size", {}), "422: trace exceeds max size"),
        ("<html>", "did not answer as this backend does"),
    ],
)
def test_one_trace_that_tempo_does_not_give_is_named_and_the_rest_is_kept(answer, words):
    with Tempo(runs(3)) as server:
        lost = server.spans[0].trace_id
        server.intercept = lambda path, _: answer if path.endswith(lost) else None
        result = pull("tempo", server.url, "out")
    assert (result.exit_code, lost in result.stderr, words in result.stderr) == (3, True, True)
    assert read()[0] == [PAIR] * 2


@pytest.mark.parametrize(("kind", "is_cut"), [(Tempo, True), (Langfuse, False)])
def test_a_long_attribute_comes_whole_or_is_reported(kind, is_cut, tmp_path):
    spans = runs(1)
    spans[1].attributes = {**spans[1].attributes, "app.note": "é" * 3000}
    with kind(spans) as server:
        result = pull(server.backend, server.url, "out", "--content")
    assert ("cut 1 attribute value" in result.stderr, "é" * 3000 in stored(tmp_path)) == (is_cut, not is_cut)


@pytest.mark.parametrize("kind", [JaegerV3, JaegerV1, Tempo, Phoenix, MLflow, Langfuse])
def test_one_service_or_project(kind):
    spans = runs(3)
    for span in spans[:5]:
        span.resource = {"service.name": 'other "one"' if kind is Tempo else "other"}
    option = "--project" if kind in (Phoenix, MLflow) else "--service"
    with kind(spans) as server:
        assert pull(server.backend, server.url, "out", option, spans[0].resource["service.name"]).exit_code == 0
    assert [run.trace_id for run in analyze("out")] == [spans[0].trace_id]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (("jaeger", "{}", "--service", "dsk"), 2, "no service 'dsk'. It has: desk."),
        (("jaeger", "{}", "--project", "desk"), 2, "jaeger takes --service, not --project"),
        (("jaeger", "{}", "--until", "3d"), 2, "--since must be earlier"),
        (("jaeger", "file:///etc"), 2, "must be a server's address"),
        (("jaeger", "{}", "--since", "1m"), 0, "no trace in this range"),
        (("phoenix", "{}"), 3, "/v1/projects answered 404"),
        (("langfuse", "{}"), 3, "needs Langfuse 4"),
    ],
)
def test_mistakes_are_named(arguments, code, words):
    with JaegerV3(runs(1)) as server:
        result = pull(arguments[0], arguments[1].format(server.url), "out", *arguments[2:])
    assert (result.exit_code, words in result.stderr) == (code, True), result.stderr


def test_langsmith_takes_the_address_that_its_own_client_is_given():
    with LangSmith(runs(2)) as server:
        assert pull("langsmith", f"{server.url}/api/v1/", "out", "--project", "desk").exit_code == 0
    assert read() == ([PAIR] * 2, 10)


def test_a_backend_that_is_away():
    with JaegerV3([]) as server:
        pass
    result = pull("jaeger", server.url.replace("//", "//me:hunter2@"), "out")
    assert (result.exit_code, f"No answer from {server.url}: Connection refused." in result.stderr) == (3, True)


BASIC = "Basic " + base64.b64encode(b"user:hunter2").decode()
CREDENTIALS = [
    (Phoenix, {"PHOENIX_API_KEY": "hunter2"}, "Authorization", "Bearer hunter2"),
    (MLflow, {"MLFLOW_TRACKING_TOKEN": "hunter2\n"}, "Authorization", "Bearer hunter2"),
    (MLflow, {"MLFLOW_TRACKING_USERNAME": "user", "MLFLOW_TRACKING_PASSWORD": "hunter2"}, "Authorization", BASIC),
    (Langfuse, {"LANGFUSE_PUBLIC_KEY": "user", "LANGFUSE_SECRET_KEY": "hunter2"}, "Authorization", BASIC),
    (LangSmith, {"LANGSMITH_API_KEY": "hunter2"}, "x-api-key", "hunter2"),
    (Tempo, {"OTEL_HANDOFF_PULL_HEADERS": "X-Scope-OrgID=hunter2"}, "X-Scope-OrgID", "hunter2"),
]


@pytest.mark.parametrize(("kind", "variables", "header", "value"), CREDENTIALS)
def test_credentials_reach_the_backend_and_nothing_else(kind, variables, header, value, monkeypatch, tmp_path):
    for name, secret in variables.items():
        monkeypatch.setenv(name, secret)
    with kind(runs(1)) as server, StandIn([]) as other:
        outputs = [pull(server.backend, server.url, "out").output]
        assert {headers[header] for _, _, headers in server.requests} == {value}
        for answer in ((400, f"bad {value} hunter2", {}), (307, "", {"Location": other.url}), (401, "", {})):
            server.intercept = lambda *_, answer=answer: answer
            result = pull(server.backend, server.url, "out")
            assert result.exit_code == 3
            outputs.append(result.output)
    assert (other.requests, f"redirects to {other.url}" in outputs[2]) == ([], True)
    assert next(iter(variables)) in outputs[3]
    assert [secret for secret in ("hunter2", BASIC[6:]) if secret in "".join(outputs) + stored(tmp_path)] == []


@pytest.mark.parametrize(("asked", "code", "waits"), [("7", 0, [7, 7]), ("soon", 0, []), ("86400", 3, [])])
def test_retry_after_is_honoured(asked, code, waits, monkeypatch):
    slept = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", slept.append)
    with Langfuse(runs(1)) as server:
        server.intercept = lambda *_: (429, "", {"Retry-After": asked}) if len(server.requests) < 3 else None
        result = pull("langfuse", server.url, "out")
    assert (result.exit_code, slept, result.stderr.count("Waiting 7 s")) == (code, waits, len(waits))


def test_a_round_trip_with_stripping_changes_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(jaeger_api, "PAGE", 1000)
    sent = recordings()
    with JaegerV3(span for spans in sent.values() for span in spans) as server:
        assert pull("jaeger", server.url, "out").exit_code == 0
    assert changed(sent, tmp_path / "out", tmp_path / "sent") == {}
