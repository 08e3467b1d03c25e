"""How many recordings keep their verdicts through each backend. Phoenix and MLflow are real servers."""

import time

import pytest

from tests.pull import real_servers, stand_ins
from tests.pull.round_trip import HOUR, changed, every_recording, moved, pull
from tests.readers.helpers import failed_run

pytestmark = [pytest.mark.pull, pytest.mark.timeout(3600)]

_LINKED = ("autogen-native", "quiet/autogen", "agent_framework-native/parallel_fanout", "recordings/semantic_kernel")
_TOLD_BY_EVENTS = (
    *("strands-native", "crewai-openinference/flow_human_feedback"),
    *("langgraph-openinference/interrupt", "langgraph-openinference/stream_closed"),
    *("langgraph-traceloop/caller_timeout", "langgraph-traceloop/stream_closed"),
    *("quiet/strands", "recordings/deepagents-openinference/approval"),
    "recordings/langchain_middleware-openinference/hitl",
)
_EMPTY_OUTPUT = ("quiet/smolagents/team_clerk_says_nothing",)
_LONG_VALUES = ("quiet/langchain/out_of_turns",)
_SCOPED = ("recordings/haystack-openinference/object_for_text", "quiet/agent_framework/team_clerk_says_nothing")
LOST = {
    "phoenix": _LINKED + _SCOPED,
    "mlflow": _SCOPED,
    "langfuse": _LINKED + _TOLD_BY_EVENTS + _EMPTY_OUTPUT,
    "tempo": _LONG_VALUES,
}
"""Recordings, or folders of them, whose verdict needs something that the backend does not keep."""


def assert_verdicts_stay(backend, sent, folder):
    differences = changed(sent, folder / "out", folder / "sent")
    count = len(sent.keys() - {"many"})
    print(f"\n{backend}: {count - len(differences)} of {count} recordings keep their verdicts; not:", *differences)
    assert not {name: both for name, both in differences.items() if not name.startswith(LOST.get(backend, ()))}


@pytest.mark.parametrize("kind", ["JaegerV3", "JaegerV1", "Tempo", "Langfuse", "LangSmith"])
def test_through_a_stand_in(kind, tmp_path):
    sent = every_recording()
    if kind == "LangSmith":  # its runs come from LangChain's callbacks, as these spans do
        sent = {name: spans for name, spans in sent.items() if name.startswith("langgraph-openinference")}
    with getattr(stand_ins, kind)(span for spans in sent.values() for span in spans) as server:
        assert pull(server.backend, server.url, tmp_path / "out").exit_code == 0
    assert_verdicts_stay(server.backend, sent, tmp_path)


@pytest.mark.parametrize("backend", ["phoenix", "mlflow"])
def test_through_a_real_server(backend, tmp_path):
    sent = every_recording()
    start = time.time_ns() - 30 * HOUR
    sent["many"] = [span for n in range(300) for span in moved(failed_run()[:2], n, start + n * 10**9)]
    spans = [span for each in sent.values() for span in each]
    whole = f"Pulled {len({span.trace_id for span in spans}):,} traces ({len(spans):,} spans)"
    with getattr(real_servers, backend)(tmp_path) as url:
        for each in sent.values():
            real_servers.send(url, each)
        real_servers.wait_until_stored(backend, url, sent["many"][-1])
        first, second = (pull(backend, url, tmp_path / "out") for _ in range(2))
    assert (first.exit_code, first.stdout.startswith(whole)) == (0, True), first.output
    assert (second.exit_code, "there already" in second.stdout) == (0, True)
    assert_verdicts_stay(backend, sent, tmp_path)
