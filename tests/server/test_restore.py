"""Spans that come while the directory is being read back."""

import pytest

from otel_handoff._server.restore import restore
from tests.server.helpers import Rig, ago, failures, late_outcome, trace

STORED = 200


@pytest.fixture
def folder(tmp_path):
    rig = Rig(directory=str(tmp_path))
    rig.send([each for number in range(1, STORED + 1) for each in trace(number)])
    rig.receiver.drain()
    return tmp_path


def test_a_new_trace_is_taken_and_counted_before_the_restore_ends(folder):
    rig = Rig({"limits": {"max_open_runs": 10}}, directory=str(folder), forward=True)
    steps = restore(rig.receiver, folder)
    next(steps)
    rig.send(ago(-1, trace(999)))
    rig.wait()
    assert rig.count("runs") == 1
    assert "still being read" in rig.matrix()["notices"][0]
    list(steps)
    assert (failures(rig.matrix()), rig.matrix()["notices"]) == ({("research", "writer"): STORED + 1}, [])
    assert (rig.count("runs"), rig.lost(), len(rig.forwarded())) == (1, {}, 4)


@pytest.mark.parametrize("number", [1, STORED])
def test_a_stored_trace_that_is_resent_meanwhile_is_not_counted_again(folder, number):
    rig = Rig(forward=True)
    steps = restore(rig.receiver, folder)
    next(steps)
    rig.send(trace(number))
    rig.wait()
    list(steps)
    rig.wait()
    assert (rig.matrix()["runs"]["total"], rig.counters(), rig.sent) == (STORED, {}, [])
    assert (rig.receiver.memory.open, rig.receiver.memory.open_bytes) == ({}, 0)


def test_a_shutdown_in_the_middle_counts_only_what_is_new(folder):
    rig = Rig()
    next(restore(rig.receiver, folder))
    rig.send(trace(999))
    rig.receiver.drain()
    assert rig.count("runs") == 1


def test_an_outcome_finds_a_run_that_is_still_to_be_read(tmp_path):
    first = Rig(directory=str(tmp_path))
    first.send(trace(1, failed=False))
    first.receiver.drain()
    rig = Rig()
    steps = restore(rig.receiver, tmp_path)
    rig.send([late_outcome(2, about=1)])
    rig.wait()
    list(steps)
    rig.wait()
    assert (failures(rig.matrix()), rig.lost()) == ({("research", "writer"): 1}, {})
