"""The warning that one failure may have been counted in two services."""

import pytest
from click.testing import CliRunner

from otel_handoff._cli import main
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._span import Span

SECOND = 10**9


def agent(trace, service, start, end, status="error"):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": service}
    times = (1_700_000_000 + start) * SECOND, (1_700_000_000 + end) * SECOND
    return Span(f"{trace:032x}", f"{trace:016x}", "", "a", *times, attributes, {"service.name": service}, status=status)


@pytest.mark.parametrize(
    ("inner", "said"),
    [
        (agent(2, "shipping", 1, 2), True),
        (agent(2, "shipping", 1, 2, "ok"), False),
        (agent(2, "shipping", 1, 9), False),
        (agent(2, "support", 1, 2), False),
    ],
)
def test_a_failed_run_within_another_services_is_named(inner, said, tmp_path):
    (tmp_path / "spans.jsonl").write_bytes(encode_line([agent(1, "support", 0, 5), inner]))
    result = CliRunner().invoke(main, ["matrix", str(tmp_path / "spans.jsonl")])
    assert result.exit_code == 0
    assert ("1 failed run took place within another failed run (shipping within support)" in result.output) == said
