"""`pull` from real Phoenix and MLflow servers, which hold the recordings and more traces than one page."""

import time

import pytest

from tests.pull import real_servers
from tests.pull.round_trip import HOUR, changed, moved, pull, recordings
from tests.readers.helpers import failed_run

pytestmark = [pytest.mark.pull, pytest.mark.timeout(3600)]

LOST = {
    "phoenix": (),
    "mlflow": (),
}
"""Recordings, or folders of them, whose verdict needs something that the backend does not keep."""


@pytest.mark.parametrize("backend", LOST)
def test_a_round_trip(backend, tmp_path):
    sent = recordings()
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
    differences = changed(sent, tmp_path / "out", tmp_path / "sent")
    print(f"{backend}: {len(sent) - 1 - len(differences)} of {len(sent) - 1} recordings keep their verdicts")
    assert {name: both for name, both in differences.items() if not name.startswith(LOST[backend])} == {}
