import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest


@pytest.fixture
def sqlite_url():
    """In a memory file system where there is one: a kill does not need the disk, whose syncs take half the time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder:
        yield f"sqlite:///{folder}/desk.db"


def trial(name, url, folder):
    command = [sys.executable, "-m", "tests.shift.scenarios", name, url, folder]
    output, errors = folder / "stdout", folder / "stderr"
    with output.open("w") as out, errors.open("w") as err:
        process = subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=out, stderr=err, process_group=0)
    try:
        assert process.wait() == 0, errors.read_text()
    finally:
        with suppress(ProcessLookupError):  # a failed trial may leave a stopped child
            os.killpg(process.pid, signal.SIGKILL)
    return json.loads(output.read_text())


def test_a_kill_at_every_point_of_once_sends_exactly_once(url, tmp_path):
    found = trial("kill_at_every_point", url, tmp_path)
    assert set(found) == {"None, sent 0", "unknown, sent 0", "unknown, sent 1", "done, sent 1"}


def test_200_random_kills_duplicate_nothing_and_lose_nothing(url, tmp_path):
    found = trial("random_kills", url, tmp_path)
    assert (found["lost"], found["not once"]) == ([], [])
    assert found["keys"] > 2


def test_eight_processes_race_and_one_wins(url, tmp_path):
    found = trial("race", url, tmp_path)
    assert found == {"rounds": [["held"] * 7 + [f"won-{token}"] for token in (1, 2, 3)], "sent": {"invite": 1}}


def test_a_holder_stopped_past_its_lease_neither_writes_nor_acts(url, tmp_path):
    assert trial("stopped_holder", url, tmp_path) == {"holder": "night", "facts": ["day", "night"], "sent": {}}


def test_a_holder_stopped_after_recording_its_intent_does_not_act(url, tmp_path):
    assert trial("stopped_between_intent_and_action", url, tmp_path) == {"invite": 1}


@pytest.mark.postgres
def test_a_holder_stopped_inside_a_transaction_does_not_block_its_successor(postgres_url, tmp_path):
    assert trial("stopped_in_a_transaction", postgres_url, tmp_path) == 2


def test_a_forked_child_neither_uses_nor_ends_its_parents_shift(url, tmp_path):
    assert trial("forked_child", url, tmp_path) == {"invite": 1}
